"""What the least squares classifiers share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from .._core.numeric.features import (
    KERNEL,
    MAX_EXACT_ROWS,
    MAX_EXACT_WIDTH,
    SOLVER,
    Features,
    kernel_features,
    kernel_solver,
    linear_features,
)
from .._core.numeric.maps import FeatureMap, Scaling
from .._core.params import AUTO, FLAG, POSITIVE, SEED, integer
from .._core.typing import Array, Data, Matrix
from .._stats.scaling import wants_unit_rows
from .._stats.standardizing import StandardizeMixin
from ..base import BaseAdapter
from ._graph import CELL_ROWS


class BaseLeastSquares(ClassifierMixin, StandardizeMixin, BaseAdapter):
    """A linear or kernel function of the rows, fitted to one-hot labels."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _rules = {
        "sigma": POSITIVE,
        "kernel": KERNEL,
        "bandwidth": POSITIVE,
        "normalize": FLAG | AUTO,
        "solver": SOLVER,
        "n_landmarks": integer(3),
        "random_state": SEED,
    }

    kernel: str
    bandwidth: float
    normalize: bool | str
    solver: str
    n_landmarks: int
    random_state: Any
    _function_: FeatureMap
    _intercept_: Array

    def _features(
        self, parts: Sequence[Matrix], scale_by: Sequence[Matrix], weights: Array | None
    ) -> Features:
        """Return the features of ``parts``, with the scaling fitted on the rows of ``scale_by``."""
        n_rows = sum(X.shape[0] for X in parts)
        width = parts[0].shape[1]
        scaling = Scaling.fit(scale_by, wants_unit_rows(self.normalize, width), weights)
        gamma = 0.5 / self.bandwidth**2 if self.kernel == "rbf" else None
        dual_is_smaller = width > max(n_rows, MAX_EXACT_WIDTH) and (
            self.solver == "exact" or (self.solver == "auto" and n_rows <= MAX_EXACT_ROWS)
        )
        if gamma is not None:
            self._use(**kernel_solver(self.solver, n_rows, self.n_landmarks))
        elif self.solver == "auto":
            is_direct = n_rows <= CELL_ROWS and (dual_is_smaller or width <= MAX_EXACT_WIDTH)
            self._use(solver="exact" if is_direct else "scalable")
        self._use(normalize=scaling.unit)
        if gamma is None and not dual_is_smaller:
            return linear_features(parts, scaling, self.solver)
        rng = self._rng()
        return kernel_features(parts, scaling, gamma, self.solver, self.n_landmarks, rng)

    def _scores(self, X: Matrix) -> Array:
        scores = self._function_.apply(X)
        scores += self._intercept_
        return scores

    def _outputs(self, X: Matrix) -> Array:
        return self._scores(X)

    def decision_function(self, X: Data) -> Array:
        """Return the fitted one-hot values of target rows.

        With two classes, it is the second minus the first.
        """
        scores = self._outputs(self._scaled_rows(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = np.argmax(self._outputs(self._scaled_rows(X)), axis=1)
        return self.classes_[best]
