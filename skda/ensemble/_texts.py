"""The members for texts: linear models of the words and any embedding, which self-train.

Scaling each column, as the other members do, would make a rare word count as much as a common one.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.linear_model import RidgeClassifier

from .._core.domains import Domain
from .._core.label_shift import offsets_for_shares
from .._core.numeric.blocks import column_moments, dense, stack_rows
from .._core.numeric.classes import admit_confident
from .._core.saving import Saved
from .._core.scaling import MIN_ROWS_TO_ALIGN
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._data import TrainingData
from ._members import Member, View
from ._views import ClassMoments

#: The fitted values run from -1 to 1, and not from 0.
_SHARPNESS = defaults.KERNEL_INVERSE_TEMPERATURE / 2


@dataclass(eq=False)
class Moved(Saved):
    """Sparse rows, whose leading columns are less ``gap`` in the target."""

    classes: ClassMoments
    gap: Array

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        mean = column_moments([X[:, : len(self.gap)]])[0]
        return replace(self, gap=mean - self.classes.mixed(shares)[0])

    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        if is_source:
            return X
        k = len(self.gap)
        return sparse.hstack([sparse.csr_matrix(dense(X[:, :k]) - self.gap), X[:, k:]], "csr")


def _self_train(
    source: Domain, X_target: Matrix | None, anchored: bool, shares: Array | None
) -> RidgeClassifier:
    """Each round admits more of the surest target rows of each predicted class.

    If ``anchored``, the pseudo-labels keep to ``shares``, or else to the proportions of the first
    predictions. On words alone, the commoner class would otherwise grow with each round.
    """
    weight = np.ones(len(source)) if source.weight is None else source.weight / source.weight.mean()
    model = RidgeClassifier(defaults.TEXT_RIDGE, solver="sparse_cg", tol=1e-3)
    model.fit(source.X, source.y, sample_weight=weight)
    for part in () if X_target is None else defaults.TEXT_ROUNDS:
        scores = 2 * _SHARPNESS * model.decision_function(X_target)
        scores = np.c_[0 * scores, scores] if scores.ndim == 1 else scores
        if anchored:
            shares = softmax(scores, axis=1).mean(axis=0) if shares is None else shares
            scores += offsets_for_shares(scores, shares, shares + 1e-30)
        sureness = log_softmax(scores, axis=1).max(axis=1)
        guessed = admit_confident(scores.argmax(axis=1), sureness, part)
        rows = np.flatnonzero(guessed >= 0)
        model.fit(
            stack_rows([source.X, X_target[rows]]),  # type: ignore[index]
            np.r_[source.y, model.classes_[guessed[rows]]],
            sample_weight=np.r_[weight, np.ones(len(rows))],
        )
    return model


def text_members(data: TrainingData, shares: Array, known: bool) -> list[Member]:
    """With an embedding, two that hedge each other.

    Aligning it gains most if the target has these ``shares``, and loses if it has not.
    """
    k, source = data.width_of_embedding, replace(data.source, y=data.task.decode(data.source.y))
    X = data.target.X if data.target and len(data.target) >= MIN_ROWS_TO_ALIGN else None

    def member(name: str, X_target: Matrix | None, view: View) -> Member:
        model = _self_train(source, X_target, not k, shares if known else None)
        return Member(name, "adapting", name, model, view, 1.0, "aligned" in name, _SHARPNESS)

    if not k or X is None:
        return [member("self-training", X, ())]
    moved = Moved(ClassMoments.of(data.imputed_source), np.zeros(k)).for_target(X, shares)
    aligned = member("self-training (aligned)", moved(X, False), (moved,))
    return [member("self-training", X, ()), aligned]
