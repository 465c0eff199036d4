"""Selective pseudo-labelling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from .._core.estimators import changed
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import map_rows, row_blocks, stored_width, unit_rows
from .._core.numeric.classes import admit_confident, class_totals, one_hot
from .._core.numeric.features import SOLVER, linear_solver
from .._core.numeric.maps import FeatureMap, Scaling, to_array
from .._core.numeric.subspaces import principal_axes
from .._core.params import AUTO, FLAG, integer
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._stats.label_shift import SHARES
from .._stats.scaling import normalize_used, wants_unit_rows
from .._stats.standardizing import StandardizeMixin
from ..base import BaseAdapter
from ..reweighting import finds_no_shift, fit_class_prior
from ._base import resolve_components

_DEFAULT_COMPONENTS = 128
_KMEANS_STEPS = 10
_SHRINKAGE = 0.3
#: Distances between unit rows differ by little. This sharpens them and keeps their order.
_INVERSE_TEMPERATURE = 10.0


def locality_preserving_projection(
    Z: Array, labels: Array, n_classes: int, weights: Array | None = None
) -> Array:
    """Return all vectors of ``Z' D Z p = phi (Z' L Z + r I) p`` for the same-class graph, of length
    one.

    Rows labelled -1 take no part. The graph has one block a class, so class sums stand for it.
    The paper's r = 1 fades as rows are added, and then the directions in which the source hardly
    varies take over, though the target may lie far off along them. So r grows with ``Z' L Z``.
    """
    Y = one_hot(labels, n_classes, weights)
    degrees = Y @ class_totals(labels, n_classes, weights)
    spread = sum((Z[b].T * degrees[b]) @ Z[b] for b in row_blocks(*Z.shape))
    sums = Y.T @ Z
    within = spread - sums.T @ sums
    ridge = 1 + _SHRINKAGE * np.trace(within) / len(within)
    vectors = linalg.eigh(spread, within + ridge * np.eye(len(within)))[1]
    return vectors / np.linalg.norm(vectors, axis=0)


def _distances(Z: Array, centers: Array) -> Array:
    squared = np.einsum("ij,ij->i", Z, Z)[:, None] + np.sum(centers**2, axis=1) - 2 * Z @ centers.T
    return np.sqrt(np.maximum(squared, 0))


def _class_means(Z: Array, labels: Array, fallback: Array, weights: Array | None = None) -> Array:
    counts = class_totals(labels, len(fallback), weights)[:, None]
    sums = one_hot(labels, len(fallback), weights).T @ Z
    return np.divide(sums, counts, out=fallback.copy(), where=counts > 0)


def _k_means(Z: Array, centers: Array) -> Array:
    # sklearn's KMeans moves an empty cluster elsewhere; here it must keep standing for its class.
    for _ in range(_KMEANS_STEPS):
        nearest = np.argmax(Z @ centers.T - np.sum(centers**2, axis=1) / 2, axis=1)
        previous = centers
        centers = _class_means(Z, nearest, centers)
        if np.array_equal(centers, previous):
            break
    return centers


@dataclass
class Prototypes(Saved):
    """A subspace, and in it each class's source mean and target cluster."""

    projection: Array
    mean: Array
    unit: bool
    centers: tuple[Array, ...] = ()

    def embed(self, Z: Array) -> Array:
        embedded = (Z - self.mean) @ self.projection
        return unit_rows(embedded) if self.unit else embedded

    def scores(self, embedded: Array) -> Array:
        """Return, for each class, the larger of its two soft assignments."""
        each = [softmax(-_distances(embedded, c), axis=1) for c in self.centers]
        return np.max(each, axis=0)


def spl(Z: Array, y: Array, weights: Array | None, n_rounds: int, unit: bool) -> Prototypes:
    """Learn from ``Z``, whose first ``len(y)`` rows are the source and the rest the target."""
    n_classes = y.max() + 1
    mean = np.average(Z, axis=0, weights=weights)
    source_weights = None if weights is None else weights[: len(y)]
    admitted = np.full(len(Z) - len(y), -1)
    for done in range(n_rounds + 1):
        projection = locality_preserving_projection(
            Z, np.concatenate([y, admitted]), n_classes, weights
        )
        model = Prototypes(projection, mean, unit)
        source, target = np.split(map_rows(model.embed, Z, Z.shape[1]), [len(y)])
        means = _class_means(source, y, np.zeros((n_classes, Z.shape[1])), source_weights)
        model.centers = (unit_rows(means) if unit else means,)
        if not len(target):
            break
        clusters = _k_means(target, model.centers[0])
        model.centers += (unit_rows(clusters) if unit else clusters,)
        scores = model.scores(target)
        admitted = admit_confident(scores.argmax(axis=1), scores.max(axis=1), (done + 1) / n_rounds)
    return model


class SPLClassifier(ClassifierMixin, StandardizeMixin, BaseAdapter):
    """Selective pseudo-labelling: learn a subspace from more and more of the target.

    Each round learns a projection that draws each class together, labels the target by its
    nearest source class mean and by k-means started from those means, and admits a growing
    share of each class. It is strongest on features of pretrained networks, where classes
    form clusters.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of principal components kept. "auto" is 128, or as many as the data allow.
    max_rounds : int, default=10
        The number of rounds over which the target is admitted.
    standardize, normalize, solver
        As in ``TCA`` with the linear kernel.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions or counts: by label, or in the order of ``classes_``. With
        None they are estimated. "source" assumes no label shift, as the paper does. Otherwise, a
        target that a two-sample test cannot tell from the source takes no part in the fit.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. "balanced" makes each class count the same.
        The costs multiply the probabilities, since prototypes do not depend on a class's size.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    target_shares_ : ndarray of shape (n_classes,)
        The target's class proportions, as given or estimated.
    prior_estimator_ : ClassPriorEstimator or None
        The model of the shift. It is None with "source", or with under 5 target rows.
        Where it finds other proportions, up to half of each prediction is this model's.
    n_components_ : int
        The number of principal components kept.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.MEDAClassifier : ARRLS on geodesic features, with adaptive weights.
    skda.AutoAdaptClassifier : An ensemble that needs no tuning.

    References
    ----------
    Wang, Breckon. Unsupervised domain adaptation via structured prediction based selective
    pseudo-labeling. 2020.

    Examples
    --------
    >>> from skda import SPLClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> SPLClassifier().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    _rules = {
        "n_components": integer(1) | AUTO,
        "max_rounds": integer(1),
        "normalize": FLAG | AUTO,
        "solver": SOLVER,
        "target_shares": SHARES,
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_rounds: int = 10,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
        target_shares: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.n_components = n_components
        self.max_rounds = max_rounds
        self.standardize = standardize
        self.normalize = normalize
        self.solver = solver
        self.target_shares = target_shares
        self.class_weight = class_weight

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Fit on the labelled source ``X, y`` and the unlabelled ``X_target``.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
        )
        data = self._fit_scaler(data)
        # Prototypes do not depend on a class's size, so the source is not weighted to the target.
        self._shift_ = fit_class_prior(self, data)
        if finds_no_shift(self, data):
            data = replace(data, target=None)
        weights = data.weights()
        n_rows = sum(rows.shape[0] for rows in data.parts)
        width = data.X.shape[1]
        k = resolve_components(self.n_components, _DEFAULT_COMPONENTS, min(n_rows - 1, width))
        scaling = Scaling.fit(data.parts, wants_unit_rows(self.normalize, width), weights)
        axes = principal_axes(data.parts, scaling, k, self.solver, weights)[1]
        self.n_components_ = axes.shape[1]
        self._pca_ = FeatureMap(scaling, weights=axes)
        unit = wants_unit_rows(self.normalize, self.n_components_)
        self._use(
            n_components=k,
            normalize=normalize_used(self.normalize, width, self.n_components_),
            **linear_solver(self.solver, width),
        )
        Z = np.concatenate([self._by_blocks(lambda Z: Z, rows, unit) for rows in data.parts])
        self._prototypes_ = spl(Z, data.y, weights, self.max_rounds, unit)
        self._inverse_temperature_ = _INVERSE_TEMPERATURE
        self._costs_ = 1.0 if data.costs is None else data.costs
        return self

    def _by_blocks(self, function: Callable[[Array], Array], X: Matrix, unit: bool) -> Array:
        def one_block(rows: Matrix) -> Array:
            Z = to_array(self._pca_(rows))
            return function(unit_rows(Z) if unit else Z)

        return map_rows(one_block, X, max(self._pca_.working_width(X), len(self.classes_)))

    def predict_proba(self, X: Data) -> Array:
        """Return soft assignments of target rows to the classes. They are not calibrated."""
        X = self._scaled_rows(X)
        model = self._prototypes_

        def probabilities(Z: Array) -> Array:
            scores = self._costs_ * model.scores(model.embed(Z)) ** self._inverse_temperature_
            return scores / scores.sum(axis=1, keepdims=True)

        def averaged(rows: Matrix) -> Array:
            P = self._by_blocks(probabilities, rows, model.unit)
            return P if self._shift_ is None else self._shift_.averaged(P, rows, self._costs_)

        return map_rows(averaged, X, 8 * max(stored_width(X), len(self.classes_)))

    def as_source(self) -> Self:
        """Return a view that takes source rows."""
        return changed(self, _shift_=None)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
