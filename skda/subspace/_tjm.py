"""Transfer joint matching."""

from typing import Self

import numpy as np
from scipy import linalg

from .._core.mixins import atomic_fit
from .._core.numeric.features import MAX_EXACT_WIDTH, Features
from .._core.typing import Array, Data
from ._jda import BaseIteratedComponents
from ._tca import gram_root, mean_gap, transfer_components


def tjm(features: Features, n_source: int, lam: float, k: int, n_rounds: int) -> Array:
    """Return the projection ``w = Phi' a`` of kernel TCA with the penalty ``a' G a``, reweighted.

    The cheapest ``a`` that gives ``w`` is ``G^-1 Phi (Phi' G^-1 Phi)^-1 w``, and it costs
    ``w' (Phi' G^-1 Phi)^-1 w``. So no round needs an n x n matrix.
    """
    scatter = features.scatter()
    gap = mean_gap(features, n_source)
    is_source = np.arange(features.n_rows) < n_source
    target_gram = features.gram(1.0 * ~is_source)
    inverse_G = 1.0 * is_source
    for _ in range(n_rounds):
        root = gram_root(target_gram + features.gram(inverse_G))
        W = transfer_components(scatter, gap, lam, k, root)
        coefficients = features.dot(linalg.cho_solve((root, True), W))
        inverse_G = 2 * inverse_G * np.linalg.norm(coefficients, axis=1)
    return W


class TJM(BaseIteratedComponents):
    """Transfer joint matching: kernel TCA that also plays down irrelevant source rows.

    An L2,1 penalty on the source's dual coefficients makes the projection rest on few source
    rows. It is solved by reweighting.

    Parameters
    ----------
    n_components, lam, kernel, bandwidth, standardize, normalize, n_landmarks, random_state
        As in ``TCA``, but the penalty is on the dual coefficients for both kernels.
    max_rounds : int, default=10
        The number of reweighting rounds.
    solver : {"auto", "exact", "scalable"}, default="auto"
        As in ``TCA``. The linear kernel is exact up to 2,048 features; wider data are treated
        as for RBF, with landmarks beyond 1,800 rows.

    Attributes
    ----------
    n_components_ : int
        The output width.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.TCA : Finds a subspace in which the domains' means match.

    References
    ----------
    Long, Wang, Ding, Sun, Yu. Transfer joint matching for unsupervised domain adaptation. 2014.

    Examples
    --------
    >>> from skda import TJM
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> TJM(n_components=10).fit(Xs, X_target=Xt).transform(Xt).shape
    (898, 10)
    """

    @atomic_fit
    def fit(
        self, X: Data, y: Data = None, X_target: Data = None, *, source_domain: Data = None
    ) -> Self:
        """Learn the projection from the source ``X`` and ``X_target``. ``y`` is ignored.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(X, y, X_target, source_domain=source_domain)
        data = self._fit_scaler(data)
        primal = self.kernel == "linear" and data.X.shape[1] <= MAX_EXACT_WIDTH
        features = self._features(data, kernelized=not primal)
        # The reweighted penalty needs its Gram matrix as an array.
        features.implicit = False
        weights = tjm(features, data.X.shape[0], self.lam, self.n_components_, self.max_rounds)
        self._set_components(features, weights)
        return self
