"""A committee of cheap adapted models, whose guess at the target's labels is a yardstick."""

import threading
from collections import OrderedDict

import joblib
import numpy as np

from .._core.domains import Domain
from .._core.predictions import soft_predictions
from .._core.screening import already_screened, is_wild
from .._core.typing import Array, Matrix
from .._core.views import ARRLS_ON_VIEWS, ARRLS_SHARPNESS, Reduction, views_for
from ..kernel import ARRLSClassifier
from ..subspace import SPLClassifier

_MAX_REMEMBERED = 32
_remembered: OrderedDict[str, Array] = OrderedDict()
_lock = threading.Lock()


def _votes(held: Domain, X_target: Matrix, seed: int) -> list[Array]:
    held, is_ordinary = held.take(np.flatnonzero(~is_wild(held.X, held.y))), ~is_wild(X_target)
    votes, X = [], held.X
    for view in views_for(X.shape[1]):
        view.fit(X, X_target[is_ordinary])
        parts = view(X, is_source=True), view(X_target, is_source=False)
        source, target = map(Reduction(parts), parts)
        for member in ARRLSClassifier(**ARRLS_ON_VIEWS, random_state=seed), SPLClassifier():
            with already_screened():
                member.fit(source, held.y, X_target=target[is_ordinary], sample_weight=held.weight)
            votes.append(soft_predictions(member, target, ARRLS_SHARPNESS))
    return votes


def committee_probabilities(held: Domain, X_target: Matrix, seed: int) -> Array:
    """The members' mean class probabilities for the target, in the order of ``unique(y)``.

    Every candidate of a search asks with the same fold, and in a worker each has its own copy
    of the scorer. So recent answers are kept for the process, under a hash of the question.
    """
    key = joblib.hash((held, X_target, seed))
    answer = _remembered.get(key)
    if answer is None:
        answer = np.mean(_votes(held, X_target, seed), axis=0)
        with _lock:
            _remembered[key] = answer
            if len(_remembered) > _MAX_REMEMBERED:
                _remembered.popitem(last=False)
    return answer
