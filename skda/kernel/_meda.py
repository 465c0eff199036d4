"""Manifold embedded distribution alignment."""

from collections.abc import Sequence

import numpy as np

from .._core.numeric.blocks import map_rows, spaced_rows
from .._core.numeric.classes import mmd_factor
from .._core.numeric.linalg import ridge_solver
from .._core.numeric.maps import FeatureMap, Scaling
from .._core.numeric.subspaces import gfk
from .._core.typing import Array, Matrix
from ..base import Domains
from ..reweighting import finds_no_shift
from ._arrls import BaseAdaptationRegularized

_SUBSPACE_DIMENSION = 20
_MAX_DISTANCE_ROWS = 2000


def _linear_a_distance(source: Array, weights: Array, target: Array) -> float:
    """Return ``2 (1 - 2 e)`` for the balanced training error ``e`` of a linear discriminant.

    It is needed for each class in each round, on groups too small to hold rows out of.
    """
    source, weights, target = (
        A[spaced_rows(len(A), _MAX_DISTANCE_ROWS)] for A in (source, weights, target)
    )
    shares = weights / weights.sum()
    middle = (shares @ source + target.mean(axis=0)) / 2
    source = source - middle
    target = target - middle
    spread = (source.T * shares) @ source + target.T @ target / len(target)
    direction = ridge_solver(spread, np.trace(spread) / len(spread) or 1.0)(shares @ source)
    error = (shares @ (source @ direction <= 0) + np.mean(target @ direction > 0)) / 2
    return max(0.0, float(2 * (1 - 2 * error)))


def conditional_share(
    Xs: Array, ys: Array, Xt: Array, yt: Array, weights: Array | None = None
) -> float:
    """Return how much of the distance between the domains lies within the classes."""
    w = np.ones(len(ys)) if weights is None else weights
    within = np.mean(
        [_linear_a_distance(Xs[ys == c], w[ys == c], Xt[yt == c]) for c in np.unique(yt)]
    )
    total = within + _linear_a_distance(Xs, w, Xt)
    return float(within / total) if total else 0.5


class MEDAClassifier(BaseAdaptationRegularized):
    """Manifold embedded distribution alignment: ARRLS on geodesic flow features.

    Rows first go through ``GFK`` of dimension 20. In each round, A-distances decide how much
    weight goes to the overall means and how much to the class means. Between domains that a
    two-sample test cannot tell apart there is no flow, so unless ``target_shares`` is "source", the
    method is then ARRLS.

    Parameters
    ----------
    lam, gamma, sigma, n_neighbors, max_rounds, kernel, bandwidth, standardize, normalize, solver, \
n_landmarks, target_shares, class_weight, random_state
        As in ``ARRLSClassifier``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    target_shares_ : ndarray of shape (n_classes,)
        The target's class proportions, as given or estimated.
    prior_estimator_ : ClassPriorEstimator or None
        The model of the shift. It is None with "source", or with under 5 target rows.
        As in ``ARRLSClassifier``, up to half of each prediction may be this model's.
    n_rounds_ : int
        The relabelling rounds run.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.ARRLSClassifier : Kernel ridge classification that adapts.
    skda.GFK : Interpolates between the domains' subspaces.

    References
    ----------
    Wang, Feng, Chen, Yu, Huang, Yu. Visual domain adaptation with manifold embedded
    distribution alignment. 2018.

    Examples
    --------
    >>> from skda import MEDAClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> MEDAClassifier().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.9
    True
    """

    def _represent(self, data: Domains) -> Sequence[Matrix]:
        self._flow_: FeatureMap | None = None
        if finds_no_shift(self, data):
            return data.parts
        solver = "exact" if self.solver == "exact" else "auto"
        root = gfk(data.parts, _SUBSPACE_DIMENSION, False, solver, data.source.weight)
        self._flow_ = FeatureMap(Scaling.fit(data.parts, weights=data.weights()), weights=root)
        return [self._embed(X) for X in data.parts]

    def _embed(self, X: Matrix) -> Matrix:
        if self._flow_ is None:
            return X
        return map_rows(self._flow_, X, self._flow_.working_width(X))

    def _mmd_factor(self, parts: Sequence[Matrix], data: Domains, target: Array) -> Matrix:
        if self._flow_ is None:
            return super()._mmd_factor(parts, data, target)
        weights = data.source.weight
        mu = conditional_share(parts[0], data.y, np.concatenate(parts[1:]), target, weights)
        n_classes = len(self.classes_)
        return mmd_factor(data.y, target, n_classes, (1 - mu) * n_classes, mu, weights)

    def _scores(self, X: Matrix) -> Array:
        return super()._scores(self._embed(X))
