"""RLS, and ARRLS which adds the adaptation penalties to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from .._core.estimators import changed
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import map_rows, result_dtype, stored_width
from .._core.numeric.classes import logarithm, mmd_factor
from .._core.numeric.features import Features
from .._core.params import AUTO, NON_NEGATIVE, integer
from .._core.typing import Array, Data, Matrix
from .._stats.calibration import INVERSE_TEMPERATURE
from .._stats.label_shift import SHARES
from .._stats.microaggregation import class_means, on_means, without_rows
from .._stats.shift_model import with_shares
from ..base import Domains
from ..reweighting import fit_class_prior
from ._base import BaseLeastSquares
from ._graph import smoothing_harms
from ._solve import arrls

_GAMMA = 0.3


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
    standardize : bool, "auto" or "clip", default="auto"
        True draws in each column's far tails, so that wild values do no harm, and gives it unit
        variance over both domains. "clip" does only the first, and False leaves the rows as they
        are.
        "auto" is True if a column's deviation is over ten times the median column's, as in a table
        of mixed units, and otherwise "clip". Word counts get a scale by which rare words count
        less.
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
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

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
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
        n_landmarks: int = 1500,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.sigma = sigma
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.standardize = standardize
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
        source_domain: Data = None,
    ) -> Self:
        """Fit on the source ``X, y`` and on any labelled target rows.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
            source_domain=source_domain,
        )
        data = self._fit_scaler(data)
        # The solution lies in the span of the labelled rows, so only they make good landmarks.
        weights = data.weights(with_costs=True)
        labeled = data.parts if data.target is None else data.parts[:-1]
        features = self._features(labeled, data.parts, weights)
        points = class_means(data.X, data.y, data.source.weight, features.map.scaling)
        if (means := on_means(features.map, self.solver, points)) is not features.map:
            features = Features(means, labeled)
        W, self._intercept_, _ = arrls(features, data.labels, weights, sigma=self.sigma)
        self._function_ = features.map.then(W)
        return self


class BaseAdaptationRegularized(BaseLeastSquares):
    """The parameters and the fit of ARRLS and MEDA."""

    _rules = {
        "lam": NON_NEGATIVE,
        "gamma": NON_NEGATIVE | AUTO,
        "n_neighbors": integer(1),
        "max_rounds": integer(1),
        "target_shares": SHARES,
    }

    def __init__(
        self,
        *,
        lam: float = 10.0,
        gamma: float | str = "auto",
        sigma: float = 0.1,
        n_neighbors: int = 5,
        max_rounds: int = 10,
        kernel: str = "rbf",
        bandwidth: float = 1.0,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
        n_landmarks: int = 1500,
        target_shares: Any = None,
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
        self.standardize = standardize
        self.normalize = normalize
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.target_shares = target_shares
        self.class_weight = class_weight
        self.random_state = random_state

    def _outputs(self, X: Matrix) -> Array:
        if (shift := self._shift_) is None:
            return self._scores(X)

        def averaged(rows: Matrix) -> Array:
            P = softmax(self._inverse_temperature_ * self._scores(rows), axis=1)
            scores = logarithm(shift.averaged(P, rows, self._costs_)) / self._inverse_temperature_
            return scores - scores.mean(axis=1, keepdims=True) + 1 / P.shape[1]

        return map_rows(averaged, X, 8 * max(stored_width(X), len(self.classes_)), result_dtype(X))

    def as_source(self) -> Self:
        """Return a view that takes source rows."""
        return changed(self, _shift_=None)

    def _graph_weight(self, data: Domains, features: Features) -> float:
        if data.X_target is None:
            gamma = 0.0
        elif isinstance(self.gamma, str):
            harms = smoothing_harms(data.source, features.map, _GAMMA, self.sigma, self.n_neighbors)
            gamma = 0.0 if harms else _GAMMA
        else:
            gamma = self.gamma
        self._use(gamma=gamma)
        return gamma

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
        source_domain: Data = None,
    ) -> Self:
        """Fit on the source ``X, y``, the unlabelled ``X_target`` and any labelled target rows.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
            source_domain=source_domain,
        )
        data = self._fit_scaler(data)
        shift = fit_class_prior(self, data)
        # Labelled target rows know better than the shift's own probabilities.
        self._shift_ = shift if data.labeled is None else None
        self._costs_ = 1.0 if data.costs is None else data.costs
        self._inverse_temperature_ = INVERSE_TEMPERATURE
        data = with_shares(data, self.target_shares_)
        parts = self._represent(data)
        known = data.labels[len(data.y) :]
        weights = data.weights(with_costs=True)
        features = self._features(parts, parts, weights)
        W, self._intercept_, self.n_rounds_ = arrls(
            features,
            data.labels,
            weights,
            sigma=self.sigma,
            gamma=self._graph_weight(
                replace(data, source=replace(data.source, X=parts[0])), features
            ),
            n_neighbors=self.n_neighbors,
            exact_graph=self.solver == "exact",
            lam=self.lam,
            mmd=lambda predicted: self._mmd_factor(parts, data, np.concatenate([known, predicted])),
            max_rounds=self.max_rounds,
        )
        points = class_means(parts[0], data.y, data.source.weight, features.map.scaling)
        self._function_ = without_rows(features.map.then(W), self.solver, points)
        return self


class ARRLSClassifier(BaseAdaptationRegularized):
    """Adaptation-regularised least squares.

    Kernel ridge classification with two more penalties: on the gap between the domains' mean
    outputs, overall and in each class, and on differences between neighbouring rows. Under label
    shift, the source is weighted to the target's class proportions, and the prediction is averaged
    with that of ``prior_estimator_``, which counts for ``(1 - probability_unchanged_) / 2``.
    With ``standardize=False, solver="exact", target_shares="source"`` it is the textbook formula.

    Parameters
    ----------
    lam : float, default=10.0
        The weight of the gaps between the means.
    gamma : float or "auto", default="auto"
        The weight of smoothness on the neighbour graph. "auto" is 0.3, or 0 if held-out source rows
        are clearly more accurate without the graph. The kernel's width is ``bandwidth``.
    n_neighbors : int, default=5
        Neighbours of each row in the graph. With unit rows they are the cosine neighbours.
    max_rounds : int, default=10
        The most times to refresh the target's pseudo-labels.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions or counts: by label, or in the order of ``classes_``. With
        None they are estimated. "source" assumes no label shift, as the paper does.
    sigma, kernel, bandwidth, standardize, normalize, solver, n_landmarks, class_weight, \
random_state
        As in ``RLSClassifier``. Unless ``solver="exact"``, neighbours are sought within cells
        of at most 4,000 nearby rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    target_shares_ : ndarray of shape (n_classes,)
        The target's class proportions, as given or estimated.
    prior_estimator_ : ClassPriorEstimator or None
        The model of the shift. It is None with "source", or with under 5 target rows.
    n_rounds_ : int
        The relabelling rounds run.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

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
