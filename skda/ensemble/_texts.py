"""The members for texts: linear models of the words and any embedding, which self-train.

Scaling each column, as the other members do, would make a rare word count as much as a common one.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.linear_model import RidgeClassifier

from .._core.label_shift import offsets_for_shares
from .._core.numeric.blocks import column_moments, dense, stack_rows
from .._core.numeric.classes import admit_confident
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._data import TrainingData
from ._members import Member, View

#: The fitted values run from -1 to 1, and not from 0.
_SHARPNESS = defaults.KERNEL_INVERSE_TEMPERATURE / 2


@dataclass(eq=False)
class Moved(Saved):
    """Sparse rows, whose leading columns are less ``gap`` in the target."""

    gap: Array

    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        if is_source:
            return X
        k = len(self.gap)
        return sparse.hstack([sparse.csr_matrix(dense(X[:, :k]) - self.gap), X[:, k:]], "csr")


def _self_train(
    data: TrainingData, X_target: Matrix | None, shares: Array | None
) -> RidgeClassifier:
    """Each round admits more of the surest target rows of each predicted class.

    With ``shares``, the predictions are first moved to those class proportions.
    """
    source, labels = data.source, data.task.decode(data.source.y)
    weight = np.ones(len(source)) if source.weight is None else source.weight / source.weight.mean()
    model = RidgeClassifier(defaults.TEXT_RIDGE, solver="sparse_cg", tol=1e-3)
    model.fit(source.X, labels, sample_weight=weight)
    for share in () if X_target is None else defaults.TEXT_ROUNDS:
        scores = model.decision_function(X_target)
        scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
        if shares is not None:
            scores = _SHARPNESS * scores
            scores += offsets_for_shares(scores, shares, shares + 1e-30)
        guessed = admit_confident(scores.argmax(axis=1), scores.max(axis=1), share)
        rows = np.flatnonzero(guessed >= 0)
        model.fit(
            stack_rows([source.X, X_target[rows]]),  # type: ignore[index]
            np.r_[labels, model.classes_[guessed[rows]]],
            sample_weight=np.r_[weight, np.ones(len(rows))],
        )
    return model


def text_members(data: TrainingData, shares: Array, adapts: bool) -> list[Member]:
    """Two that hedge each other.

    Aligning the embedding, or else the pseudo-labels, gains most if the target has these
    ``shares``, and loses if it has not.
    """

    def member(
        name: str, X_target: Matrix | None, view: View = (), shares: Array | None = None
    ) -> Member:
        model = _self_train(data, X_target, shares)
        return Member(
            name, "adapting", "self-training", model, view, 1.0, "aligned" in name, _SHARPNESS
        )

    if data.target is None or not adapts:
        return [member("ridge", None)]
    X, k = data.target.X, data.width_of_embedding
    if not k:
        aligned = member("self-training (aligned)", X, (), shares)
        return [member("self-training", X), replace(aligned, weight=defaults.ALIGNED_WORDS)]
    source = data.imputed_source
    means = [column_moments([source.X[source.y == c]])[0] for c in range(len(shares))]
    moved = Moved(column_moments([X[:, :k]])[0] - shares @ means)
    aligned = member("self-training (aligned)", moved(X, False), (moved,))
    return [member("self-training", X), aligned]
