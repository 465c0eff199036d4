"""The geodesic flow kernel."""

from typing import Self

from .._core.mixins import atomic_fit
from .._core.numeric.features import linear_solver
from .._core.numeric.maps import FeatureMap, Scaling
from .._core.numeric.subspaces import gfk
from .._core.params import integer, one_of
from .._core.typing import Data
from ._base import BaseProjection, resolve_components

_DEFAULT_DIMENSION = 20
_MAX_SDM_DIMENSION = 100


class GFK(BaseProjection):
    """Geodesic flow kernel: average over all subspaces between the source's and the target's.

    The output has ``2 * n_components_`` columns. With ``normalize=False`` their inner product
    is the kernel of the centred rows.

    Parameters
    ----------
    n_components : int, "auto" or "sdm", default="auto"
        The dimension of each domain's principal subspace. "auto" is 20, or as many as the data
        allow. "sdm" takes the first dimension, up to 100, at which the subspace disagreement
        measure passes 0.99.
    standardize : bool, "auto" or "clip", default="auto"
        True draws in each column's far tails, so that wild values do no harm, and gives it unit
        variance over both domains. "clip" does only the first, and False leaves the rows as they
        are.
        "auto" is True if a column's deviation is over ten times the median column's, as in a table
        of mixed units, and otherwise "clip".
    normalize : bool or "auto", default="auto"
        Scale output rows to unit length. "auto" does so from 16 output columns on.
    solver : {"auto", "exact", "scalable"}, default="auto"
        "scalable" finds the same subspaces by iteration, without a covariance matrix. "auto"
        does so beyond 2,048 features.

    Attributes
    ----------
    n_components_ : int
        The dimension used, which is never more than either domain's rank.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.MEDAClassifier : ARRLS on geodesic features, with adaptive weights.
    skda.TCA : Finds a subspace in which the domains' means match.

    References
    ----------
    Gong, Shi, Sha, Grauman. Geodesic flow kernel for unsupervised domain adaptation. 2012.

    Examples
    --------
    >>> from skda import GFK
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> GFK(n_components=10).fit(Xs, X_target=Xt).transform(Xt).shape
    (898, 20)
    """

    _rules = {"n_components": integer(1) | one_of("auto", "sdm")}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.normalize = normalize
        self.solver = solver

    @atomic_fit
    def fit(
        self, X: Data, y: Data = None, X_target: Data = None, *, source_domain: Data = None
    ) -> Self:
        """Learn the kernel from the source ``X`` and ``X_target``. ``y`` is ignored.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        parts = self._fit_scaler(
            self.validate_domains(X, y, X_target, source_domain=source_domain)
        ).parts
        sdm = self.n_components == "sdm"
        limit = min(parts[0].shape[1], *(rows.shape[0] - 1 for rows in parts))
        default = _MAX_SDM_DIMENSION if sdm else _DEFAULT_DIMENSION
        dimension = resolve_components(self.n_components, default, limit)
        root = gfk(parts, dimension, sdm, self.solver)
        self.n_components_ = root.shape[1] // 2
        self._set_projection(FeatureMap(Scaling(Scaling.fit(parts).center)), root)
        self._use(normalize=self._unit_output_, **linear_solver(self.solver, parts[0].shape[1]))
        self._use(n_components="sdm" if sdm else dimension)
        return self
