"""Joint feature selection and subspace learning."""

from typing import Self

import numpy as np
from scipy import linalg
from sklearn.utils import Tags

from .._core.mixins import atomic_fit
from .._core.numeric.classes import one_hot
from .._core.numeric.features import Features, linear_features, linear_solver
from .._core.numeric.linalg import ridge_solver
from .._core.numeric.maps import Scaling
from .._core.params import POSITIVE, integer
from .._core.typing import Array, Data
from .._stats.scaling import normalize_used, wants_unit_rows
from ._base import BaseProjection


def label_embedding(y: Array) -> Array:
    """Return orthonormal top eigenvectors of the same-class graph, without the constant one."""
    roots = np.sqrt(np.bincount(y))
    return one_hot(y, len(roots)) @ (linalg.null_space(roots[None]) / roots[:, None])


def fssl(features: Features, y: Array, lam: float, max_rounds: int) -> Array:
    """Minimise ``|Phi W - Y|^2 + penalty * sum_j |W_j|`` by reweighted ridge regression.

    The penalty is ``lam`` times the smallest one that would discard every feature.
    """
    gram = features.gram()
    moments = features.sums(label_embedding(y))
    penalty = 2 * lam * np.linalg.norm(moments, axis=1).max()
    W = ridge_solver(gram, features.n_rows / features.width)(moments)
    for _ in range(max_rounds if W.any() else 0):
        lengths = np.linalg.norm(W, axis=1)
        W = ridge_solver(gram, penalty / (2 * np.maximum(lengths, 1e-9 * lengths.max())))(moments)
    return W


class FSSL(BaseProjection):
    """Joint feature selection and subspace learning: a sparse discriminant projection.

    It regresses a graph embedding of the labels on the features, with an L2,1 penalty that
    drops whole features. The output has one column fewer than there are classes. It is a
    baseline of the adaptation papers: the target only helps to centre and scale the rows.

    Parameters
    ----------
    lam : float, default=0.1
        The penalty, as a share of the smallest one that would drop every feature.
    max_rounds : int, default=10
        The number of reweighting rounds.
    standardize, normalize, solver
        As in ``TCA`` with the linear kernel.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the projection's L2,1 norm.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.TCA : Finds a subspace in which the domains' means match.

    References
    ----------
    Gu, Li, Han. Joint feature selection and subspace learning. 2011.

    Examples
    --------
    >>> from skda import FSSL
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> FSSL().fit(Xs, ys, X_target=Xt).transform(Xt).shape
    (898, 9)
    """

    _rules = {"lam": POSITIVE, "max_rounds": integer(1)}

    def __init__(
        self,
        *,
        lam: float = 0.1,
        max_rounds: int = 10,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
    ) -> None:
        self.lam = lam
        self.max_rounds = max_rounds
        self.standardize = standardize
        self.normalize = normalize
        self.solver = solver

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @atomic_fit
    def fit(self, X: Data, y: Data, X_target: Data = None, *, source_domain: Data = None) -> Self:
        """Learn the projection from the labelled source ``X, y``.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(X, y, X_target, source_domain=source_domain)
        data = self._fit_scaler(data)
        scaling = Scaling.fit(data.parts, wants_unit_rows(self.normalize, data.X.shape[1]))
        features = linear_features([data.X], scaling, self.solver)
        weights = fssl(features, data.y, self.lam, self.max_rounds)
        lengths = np.linalg.norm(weights, axis=1)
        self.feature_importances_ = lengths / (lengths.sum() or 1.0)
        self._set_projection(features.map, weights)
        normalize = normalize_used(self.normalize, *weights.shape)
        self._use(normalize=normalize, **linear_solver(self.solver, data.X.shape[1]))
        return self
