"""RLS, and ARRLS which adds the adaptation penalties to it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._core.mixins import atomic_fit
from .._core.numeric.classes import mmd_factor
from .._core.params import NON_NEGATIVE, integer
from .._core.typing import Array, Data, Matrix
from ..base import Domains
from ._base import BaseLeastSquares
from ._solve import arrls


class RLSClassifier(BaseLeastSquares):
    """Regularised least squares: ``ARRLSClassifier`` without adaptation.

    A target, if given, only helps to centre and scale the rows, exactly as it does in ARRLS.

    Parameters
    ----------
    sigma : float, default=0.1
        The ridge penalty.
    kernel : {"rbf", "linear"}, default="rbf"
    bandwidth : float, default=1.0
        The RBF kernel's deviation, in units of the rows' root mean square distance from
        their mean.
    normalize : bool or "auto", default="auto"
        Scale the centred rows to unit length. "auto" does so from 16 features on.
    solver : {"auto", "exact", "scalable"}, default="auto"
        "scalable" iterates for the linear kernel and uses landmarks for RBF. "auto" is exact up
        to 1,800 rows, and for the linear kernel also up to 2,048 features. RLS counts labelled
        rows only.
    n_landmarks : int, default=1500
        The number of Nystroem landmarks of the scalable solver.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. "balanced" makes each class count the same.
    random_state : int, RandomState or None, default=0
        Picks the landmarks.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.

    See Also
    --------
    skda.ARRLSClassifier : Kernel ridge classification that adapts.

    Examples
    --------
    >>> from skda import RLSClassifier
    >>> RLSClassifier().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).predict([[4]]).tolist()
    ['b']
    """

    _adapts = False

    def __init__(
        self,
        *,
        sigma: float = 0.1,
        kernel: str = "rbf",
        bandwidth: float = 1.0,
        normalize: bool | str = "auto",
        solver: str = "auto",
        n_landmarks: int = 1500,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.sigma = sigma
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.normalize = normalize
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.class_weight = class_weight
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Fit on the source ``X, y`` and on any labelled target rows."""
        data = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
        )
        # The solution lies in the span of the labelled rows, so only they make good landmarks.
        weights = data.weights(with_costs=True)
        labeled = data.parts if data.target is None else data.parts[:-1]
        features = self._features(labeled, data.parts, weights)
        W, intercept, _ = arrls(features, data.labels, weights, sigma=self.sigma)
        self._set_solution(features, W, intercept)
        return self


class BaseAdaptationRegularized(BaseLeastSquares):
    """The parameters and the fit of ARRLS and MEDA."""

    _rules = {
        "lam": NON_NEGATIVE,
        "gamma": NON_NEGATIVE,
        "n_neighbors": integer(1),
        "max_rounds": integer(1),
    }

    def __init__(
        self,
        *,
        lam: float = 10.0,
        gamma: float = 0.3,
        sigma: float = 0.1,
        n_neighbors: int = 5,
        max_rounds: int = 10,
        kernel: str = "rbf",
        bandwidth: float = 1.0,
        normalize: bool | str = "auto",
        solver: str = "auto",
        n_landmarks: int = 1500,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.lam = lam
        self.gamma = gamma
        self.sigma = sigma
        self.n_neighbors = n_neighbors
        self.max_rounds = max_rounds
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.normalize = normalize
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.class_weight = class_weight
        self.random_state = random_state

    def _represent(self, data: Domains) -> Sequence[Matrix]:
        return data.parts

    def _mmd_factor(self, parts: Sequence[Matrix], data: Domains, target: Array) -> Matrix:
        n_classes = len(self.classes_)
        return mmd_factor(data.y, target, n_classes, n_classes, weights=data.source.weight)

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Fit on the source ``X, y``, the unlabelled ``X_target`` and any labelled target rows."""
        data = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
        )
        parts, known = self._represent(data), data.labels[len(data.y) :]
        weights = data.weights(with_costs=True)
        features = self._features(parts, parts, weights)
        W, intercept, self.n_rounds_ = arrls(
            features,
            data.labels,
            weights,
            sigma=self.sigma,
            gamma=0.0 if data.X_target is None else self.gamma,
            n_neighbors=self.n_neighbors,
            exact_graph=self.solver == "exact",
            lam=self.lam,
            mmd=lambda guessed: self._mmd_factor(parts, data, np.concatenate([known, guessed])),
            max_rounds=self.max_rounds,
        )
        self._set_solution(features, W, intercept)
        return self


class ARRLSClassifier(BaseAdaptationRegularized):
    """Adaptation-regularised least squares.

    Kernel ridge classification with two more penalties: on the gap between the domains' mean
    outputs, overall and in each class, and on differences between neighbouring rows.

    Parameters
    ----------
    lam : float, default=10.0
        The weight of the gaps between the means.
    gamma : float, default=0.3
        The weight of smoothness on the neighbour graph. The kernel's width is ``bandwidth``.
    n_neighbors : int, default=5
        Neighbours of each row in the graph. With unit rows they are the cosine neighbours.
    max_rounds : int, default=10
        The most times to refresh the target's pseudo-labels.
    sigma, kernel, bandwidth, normalize, solver, n_landmarks, class_weight, random_state
        As in ``RLSClassifier``. Unless ``solver="exact"``, neighbours are sought within cells
        of at most 4,000 nearby rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    n_rounds_ : int
        The relabelling rounds run.

    See Also
    --------
    skda.RLSClassifier : Kernel ridge classification with no adaptation.
    skda.MEDAClassifier : ARRLS on geodesic features, with adaptive weights.

    References
    ----------
    Long, Wang, Ding, Pan, Yu. Adaptation regularization: a general framework for transfer
    learning. 2014.

    Examples
    --------
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> ARRLSClassifier().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.9
    True
    """
