"""Ridge regression of the classes, which learns from its own predictions for the target."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

from .._core.domains import GROUP_SIZE, sample_domain
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import map_rows, sample_rows, stack_rows
from .._core.numeric.classes import admit_confident
from .._core.numeric.maps import FeatureMap, Scaling
from .._core.numeric.subspaces import leading_axes
from .._core.params import AUTO, FLAG, NONE, POSITIVE, SEED, draw_seed, integer, one_of
from .._core.typing import Array, Data, Matrix
from .._stats.label_shift import SHARES, check_shares, offsets_for_shares, shares_of
from .._stats.microaggregation import neighbour_weights
from .._stats.ridge import best_penalty
from .._stats.scaling import wants_unit_rows
from .._stats.standardizing import StandardizeMixin
from ..base import BaseAdapter

#: This turns fitted one-hot values into probabilities that are about as confident as right.
_INVERSE_TEMPERATURE = 8.0
#: The weight of the neighbours' mean against a row's own log-probabilities, and the steps taken.
_NEIGHBOUR_WEIGHT = 2.0
_SMOOTHING_STEPS = 10
_ALPHAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_LINEAR_ALPHA = 0.3
_MAX_SOURCE_ROWS = 20_000
_MAX_TARGET_ROWS = 10_000


def smooth(logits: Array, neighbours: Array) -> Array:
    """Return logits that lean towards those of each row's neighbours (LAME; Boudiaf et al. 2022).

    ``logits`` has shape (n_rows, n_classes), and ``neighbours`` holds positions, of shape
    (n_rows, n_neighbors). Each step sets ``Q = softmax(logits + 2 * mean(Q[neighbours]))``.
    """
    smoothed = logits
    for _ in range(_SMOOTHING_STEPS if neighbours.size else 0):
        smoothed = logits + _NEIGHBOUR_WEIGHT * softmax(smoothed, axis=1)[neighbours].mean(axis=1)
    return smoothed


def _ridge(X: Matrix, Y: Array, weight: Array, alpha: float) -> tuple[Array, Array]:
    """Return the coefficients and intercepts. With two classes one regression gives both."""
    if Y.shape[1] == 2 and sparse.issparse(X):
        fit = Ridge(alpha, tol=1e-3).fit(X, Y[:, 1], weight)
        return np.outer(fit.coef_, [-1, 1]), np.array([1 - fit.intercept_, fit.intercept_])
    fit = Ridge(alpha, tol=1e-3).fit(X, Y, weight)
    return fit.coef_.T, fit.intercept_


def self_train(
    X: Matrix,
    y: Array,
    weight: Array,
    X_target: Matrix,
    neighbours: Array,
    alpha: float,
    n_rounds: int,
    shares: Array | None,
) -> tuple[Array, Array]:
    """Return the coefficients and intercepts of a ridge regression of one-hot labels.

    In round ``r``, the surest ``r / n_rounds`` of the target rows of each predicted class join the
    source. With ``shares``, the pseudo-labels are first moved to these class proportions.
    """
    one_hot = np.eye(y.max() + 1)
    coef, intercept = _ridge(X, one_hot[y], weight, alpha)
    for done in range(1, n_rounds + 1):
        logits = _INVERSE_TEMPERATURE * (X_target @ coef + intercept)
        if shares is not None:
            logits += offsets_for_shares(logits, shares, shares + 1e-30)
        logits = log_softmax(smooth(logits, neighbours), axis=1)
        labels = admit_confident(logits.argmax(axis=1), logits.max(axis=1), done / n_rounds)
        rows = np.flatnonzero(labels >= 0)
        Y = one_hot[np.r_[y, labels[rows]]]
        weights = np.r_[weight, np.ones(len(rows))]
        coef, intercept = _ridge(stack_rows([X, X_target[rows]]), Y, weights, alpha)
    return coef, intercept


class SelfTrainingRidgeClassifier(ClassifierMixin, StandardizeMixin, BaseAdapter):
    """Kernel ridge regression of the classes, refitted on its own surest target predictions.

    Each round admits more of the target, class by class, and each row's neighbours vote on its
    pseudo-label. It matches no means, so it makes no assumption about the class proportions. It
    gains where the classes form clusters. It learns from at most 20,000 source and 10,000 target
    rows.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" is the one from 0.01 to 3 with the least leave-one-out error on
        the source, for "rbf"; and 0.3 for "linear".
    kernel : {"rbf", "linear"}, default="rbf"
        "rbf" is ``exp(-|a - b|^2 / 2)`` on rows of mean squared length 1. "linear" takes the rows
        as they are and keeps them sparse, which suits words.
    max_rounds : int, default=4
        The rounds of self-training. With 0 it does not adapt.
    n_neighbors : int, default=5
        The target rows that vote on each pseudo-label. With 0 none do.
    pseudo_label_shares : None, "source", dict, Series or array-like, default=None
        Class proportions that the pseudo-labels are held to. None leaves them free.
    n_components : int or None, default=100
        With "rbf", wider rows are reduced to so many principal components of both domains.
    n_landmarks : int, default=300
        With "rbf", the number of Nyström landmarks. Each is the mean of five rows.
    standardize : bool, "auto" or "clip", default="auto"
        As in ``RLSClassifier``.
    normalize : bool or "auto", default="auto"
        With "rbf", whether to scale each centred row to unit length. "auto" does from 16 columns.
    random_state : int, RandomState or None, default=None
        It draws the landmarks.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    scaler_ : transformer or None
        What ``standardize`` fitted.

    See Also
    --------
    skda.RLSClassifier : Kernel ridge regression of the classes, without adaptation.
    skda.SPLClassifier : Self-training of class prototypes.

    References
    ----------
    Boudiaf, Mueller, Ben Ayed, Bertinetto. Parameter-free online test-time adaptation. 2022.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.7, random_state=0)
    >>> SelfTrainingRidgeClassifier(random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.9
    True
    """

    _rules = {
        "alpha": POSITIVE | AUTO,
        "kernel": one_of("rbf", "linear"),
        "max_rounds": integer(0),
        "n_neighbors": integer(0),
        "pseudo_label_shares": SHARES,
        "n_components": integer(1) | NONE,
        "n_landmarks": integer(3),
        "normalize": FLAG | AUTO,
        "random_state": SEED,
    }

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        kernel: str = "rbf",
        max_rounds: int = 4,
        n_neighbors: int = 5,
        pseudo_label_shares: Any = None,
        n_components: int | None = 100,
        n_landmarks: int = 300,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.max_rounds = max_rounds
        self.n_neighbors = n_neighbors
        self.pseudo_label_shares = pseudo_label_shares
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.standardize = standardize
        self.normalize = normalize
        self.random_state = random_state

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
        rng = self._rng()
        self._use(normalize=wants_unit_rows(self.normalize, data.X.shape[1]))
        source = sample_domain(data.source, _MAX_SOURCE_ROWS, rng, data.y)
        adapts = data.target is not None and data.has_measurable_target
        target = sample_domain((adapts and data.target) or source, _MAX_TARGET_ROWS, rng, None)
        self._maps_: list[FeatureMap] = []
        S = source.X[:]
        T = target.X[:]
        close = T
        if self.kernel == "rbf":
            S, T, close = self._fit_features(S, T, rng)

        k = min(self.n_neighbors, len(target) - 1)
        neighbours = np.zeros((len(target), 0), int)
        if k and adapts:
            search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(close)
            neighbours = search.kneighbors(return_distance=False)
        weight = np.ones(len(source)) if source.weight is None else source.weight
        shares = self.pseudo_label_shares
        if isinstance(shares, str):
            shares = shares_of(source.y, len(self.classes_), weight)
        elif shares is not None:
            shares = check_shares(shares, self.classes_)
        rounds = self.max_rounds * adapts
        alpha = self.alpha
        weight = weight / weight.mean()
        if isinstance(alpha, str):
            Y = np.eye(len(self.classes_))[source.y]
            alpha = best_penalty(S, Y, weight, _ALPHAS) if self._maps_ else _LINEAR_ALPHA
        self._use(alpha=alpha)
        self._coef_: Any
        self._coef_, self._intercept_ = self_train(
            S, source.y, weight, T, neighbours, alpha, rounds, shares
        )
        if self._maps_:
            self._maps_[-1] = self._maps_[-1].then(self._coef_)
            self._coef_ = None
        self._inverse_temperature_ = _INVERSE_TEMPERATURE
        return self

    def _fit_features(self, S: Matrix, T: Matrix, rng: np.random.Generator) -> list[Matrix]:
        """Return each domain's kernel features, and the target rows that the kernel compares."""
        rows = stack_rows([S, T])
        unit = self._used_["normalize"]
        k = self.n_components or rows.shape[1]
        if k < rows.shape[1]:
            scaling = Scaling.fit([rows])
            axes = leading_axes(scaling(rows), k, draw_seed(rng))
            self._maps_.append(FeatureMap(scaling, weights=axes))
            rows = self._maps_[0].apply(rows)
        rows = rows.toarray() if sparse.issparse(rows) else rows
        scaled = (scaling := Scaling.fit([rows], unit))(rows)
        seeds = sample_rows(len(rows), min(self.n_landmarks, len(rows) * 2 // GROUP_SIZE + 1), rng)
        landmarks = neighbour_weights(scaled, seeds) @ scaled
        self._maps_.append(FeatureMap.nystroem(scaling, landmarks, 0.5))
        features = self._maps_[-1].apply(rows).astype(np.float32)
        return [*np.split(features, [S.shape[0]]), scaled[S.shape[0] :]]

    def _logits(self, X: Matrix) -> Array:
        X = X.astype(np.float64)
        for feature_map in self._maps_:
            X = feature_map.apply(X)
        values = X if self._coef_ is None else X @ self._coef_
        return self._inverse_temperature_ * (values + self._intercept_)

    def predict_proba(self, X: Data) -> Array:
        """Return the softmax of the fitted one-hot values of target rows."""
        X = self._scaled_rows(X)
        width = len(self.classes_) if sparse.issparse(X) else max(X.shape[1], len(self.classes_))
        return map_rows(lambda rows: softmax(self._logits(rows), axis=1), X, width)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
