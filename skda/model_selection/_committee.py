"""A committee of cheap adapted models, whose guess at the target's labels is a yardstick."""

import threading
from collections import OrderedDict

import joblib
import numpy as np

from .._predictions import soft_predictions
from .._typing import Array, Matrix
from ..kernel import ARRLSClassifier
from ..preprocessing._views import Reduction, views_for
from ..subspace import SPLClassifier

#: Turns ARRLS's fitted one-hot values into probabilities about as confident as they are right.
ARRLS_SHARPNESS = 8.0

_MAX_REMEMBERED = 32
_remembered: OrderedDict[str, Array] = OrderedDict()
_lock = threading.Lock()


def cheap_members(seed: int) -> dict[str, ARRLSClassifier | SPLClassifier]:
    return {
        "ARRLS": ARRLSClassifier(solver="scalable", n_landmarks=800, random_state=seed),
        "SPL": SPLClassifier(),
    }


def _votes(X: Matrix, y: Array, X_target: Matrix, seed: int) -> list[Array]:
    votes = []
    for view in views_for(X.shape[1]):
        view.fit(X, X_target)
        parts = view(X, is_source=True), view(X_target, is_source=False)
        source, target = map(Reduction(parts, seed), parts)
        for member in cheap_members(seed).values():
            member.fit(source, y, X_target=target)
            votes.append(soft_predictions(member, target, ARRLS_SHARPNESS))
    return votes


def committee_probabilities(X: Matrix, y: Array, X_target: Matrix, seed: int) -> Array:
    """The members' mean class probabilities for the target, in the order of ``unique(y)``.

    Every candidate of a search asks with the same fold, and in a worker each has its own copy
    of the scorer. So recent answers are kept for the process, under a hash of the question.
    """
    key = joblib.hash((X, y, X_target, seed))
    answer = _remembered.get(key)
    if answer is None:
        answer = np.mean(_votes(X, y, X_target, seed), axis=0)
        with _lock:
            _remembered[key] = answer
            if len(_remembered) > _MAX_REMEMBERED:
                _remembered.popitem(last=False)
    return answer
