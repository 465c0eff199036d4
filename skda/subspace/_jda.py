"""Joint distribution adaptation."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from .._core.mixins import atomic_fit
from .._core.numeric.blocks import unit_rows
from .._core.numeric.classes import mmd_factor, one_hot
from .._core.numeric.features import Features
from .._core.numeric.linalg import ridge_solver
from .._core.params import integer
from .._core.typing import Array, Data
from .._stats.label_shift import SHARES
from .._stats.scaling import wants_unit_rows
from .._stats.shift_model import with_shares
from ..reweighting import fit_class_prior
from ._tca import BaseTransferComponents, gram_root, mean_gap, transfer_components


def least_squares_labels(Z: Array, y: Array, weights: Array | None = None) -> Array:
    """Return labels for the rows of ``Z`` after the first ``len(y)``, from a ridge fit on those."""
    w = np.ones(len(y)) if weights is None else weights
    mean = w @ Z[: len(y)] / w.sum()
    source = Z[: len(y)] - mean
    Y = one_hot(y, y.max() + 1, w)
    gram = (source.T * w) @ source
    W = ridge_solver(gram, 0.1 * np.trace(gram) / len(gram) or 1.0)((Y.T @ source).T)
    return np.argmax(Z[len(y) :] @ W + (np.bincount(y, w) / w.sum() - mean @ W), axis=1)


def jda(
    features: Features,
    y: Array,
    weights: Array | None,
    lam: float,
    k: int,
    max_rounds: int,
    kernelized: bool,
    unit: bool,
) -> tuple[Array, int]:
    """Run JDA, and return the projection of ``Phi`` and the number of rounds.

    The first round is TCA.
    """
    scatter = features.scatter()
    root = gram_root(features.gram()) if kernelized else None
    W = transfer_components(scatter, mean_gap(features, len(y), weights), lam, k, root)
    labels = np.full(features.n_rows - len(y), -1)
    n_rounds = 1
    while n_rounds < max_rounds:
        Z = features.dot(W)
        previous = labels
        labels = least_squares_labels(unit_rows(Z) if unit else Z, y, weights)
        if np.array_equal(labels, previous):
            break
        gaps = features.sums(mmd_factor(y, labels, y.max() + 1, weights=weights))
        W = transfer_components(scatter, gaps, lam, k, root)
        n_rounds += 1
    return W, n_rounds


class BaseIteratedComponents(BaseTransferComponents):
    """The parameters of JDA and TJM."""

    _rules = {"max_rounds": integer(1)}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        lam: float = 1.0,
        max_rounds: int = 10,
        kernel: str = "linear",
        bandwidth: float = 1.0,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
        n_landmarks: int = 1500,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.lam = lam
        self.max_rounds = max_rounds
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.standardize = standardize
        self.normalize = normalize
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.random_state = random_state


class JDA(BaseIteratedComponents):
    """Joint distribution adaptation: TCA that also matches the mean of each class.

    The target's classes are pseudo-labels, refreshed in each round. They come from a ridge
    classifier in the current subspace, where the paper uses the nearest neighbour, whose cost
    is the product of the two domains' sizes.

    Parameters
    ----------
    n_components, lam, kernel, bandwidth, standardize, normalize, solver, n_landmarks, random_state
        As in ``TCA``.
    max_rounds : int, default=10
        The most projections to compute. It stops earlier when no pseudo-label changes.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions or counts: by label, or in the order of ``classes_``. With
        None they are estimated. "source" assumes no label shift, as the paper does.

    Attributes
    ----------
    n_components_ : int
        The output width.
    target_shares_ : ndarray of shape (n_classes,)
        The target's class proportions, as given or estimated.
    prior_estimator_ : ClassPriorEstimator or None
        The model of the shift. It is None with "source", or with under 5 target rows.
    n_rounds_ : int
        The number of projections computed.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.TCA : Finds a subspace in which the domains' means match.
    skda.ARRLSClassifier : Kernel ridge classification that adapts.

    References
    ----------
    Long, Wang, Ding, Sun, Yu. Transfer feature learning with joint distribution adaptation. 2013.

    Examples
    --------
    >>> from skda import JDA
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> JDA(n_components=10).fit(Xs, ys, X_target=Xt).transform(Xt).shape
    (898, 10)
    """

    _rules = {"target_shares": SHARES}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        lam: float = 1.0,
        max_rounds: int = 10,
        kernel: str = "linear",
        bandwidth: float = 1.0,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
        n_landmarks: int = 1500,
        target_shares: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.lam = lam
        self.max_rounds = max_rounds
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.standardize = standardize
        self.normalize = normalize
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.target_shares = target_shares
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @atomic_fit
    def fit(self, X: Data, y: Data, X_target: Data = None, *, source_domain: Data = None) -> Self:
        """Learn the projection from the labelled source ``X, y`` and ``X_target``.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(X, y, X_target, source_domain=source_domain)
        data = self._fit_scaler(data)
        fit_class_prior(self, data)
        source = with_shares(data, self.target_shares_).source
        kernelized = self.kernel != "linear"
        features = self._features(data, kernelized)
        k = self.n_components_
        unit = wants_unit_rows(self.normalize, k)
        weights, self.n_rounds_ = jda(
            features, data.y, source.weight, self.lam, k, self.max_rounds, kernelized, unit
        )
        self._set_components(features, weights)
        return self
