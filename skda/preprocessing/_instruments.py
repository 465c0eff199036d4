"""Calibration transfer between instruments that measured the same few standards."""

from typing import Any, Self

import numpy as np
from scipy import ndimage, sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.estimators import changed
from .._core.mixins import AdapterTransformerMixin, atomic_fit
from .._core.numeric.blocks import dense, map_rows, result_dtype
from .._core.params import POSITIVE, integer
from .._core.typing import Array, Data, Matrix
from .._core.validation import (
    check_like_source,
    check_rows,
    check_same_width,
    column_names,
    naming,
    warn,
)
from ..base import BaseAdapter, NoTargetWarning


def _gains(source: Array, target: Array, size: int) -> Array:
    """Return the factor that gives the target the source's spread, in a window about each column.

    Both hold the centred standards, of shape (n_columns, n_standards).
    """

    def in_windows(products: Array) -> Array:
        return ndimage.convolve1d(products.sum(axis=1), np.ones(size), mode="constant")

    spread = in_windows(target**2)
    ratios = np.divide(in_windows(source**2), spread, out=np.ones(len(spread)), where=spread > 0)
    return np.copysign(np.sqrt(ratios), np.vdot(source, target))


def piecewise_direct_standardization(
    source: Array, target: Array, half_window: int, alpha: float
) -> tuple[Matrix, Array]:
    """Return the banded ``F`` and the ``b`` in ``source ~ target @ F + b``.

    ``source`` and ``target`` hold the same standards, of shapes (n_standards, n_source_columns) and
    (n_standards, n_target_columns). Each source column is regressed on the target's columns around
    the same place (Wang, Veltkamp and Kowalski 1991). Where the paper truncates principal
    components, a ridge penalty here draws the coefficients towards plain interpolation, times
    the gain between the instruments.
    """
    n_standards, width = source.shape
    target_width = target.shape[1]
    size = min(2 * half_window + 1, target_width)
    places = np.linspace(0, target_width - 1, width)
    starts = np.clip(places.round().astype(int) - half_window, 0, target_width - size)
    windows = starts[:, None] + np.arange(size)
    interpolation = (1 - np.abs(windows - places[:, None])).clip(0)

    # One small regression for each source column: A has shape (width, n_standards, size).
    A = (target - target.mean(axis=0))[:, windows].swapaxes(0, 1)
    centered = (source - source.mean(axis=0)).T
    interpolated = np.einsum("jik,jk->ji", A, interpolation)
    gains = _gains(centered, interpolated, size)[:, None]
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    along = np.einsum("jik,ji->jk", U, centered - gains * interpolated)
    penalty = alpha * np.sum(s**2, axis=1, keepdims=True) / (n_standards - 1) + 1e-300
    coef = gains * interpolation + np.einsum("jkl,jk->jl", Vt, s / (s**2 + penalty) * along)
    entries = coef.ravel(), (windows.ravel(), np.arange(width).repeat(size))
    F = sparse.csr_matrix(entries, (target_width, width))
    return F, source.mean(axis=0) - target.mean(axis=0) @ F


class PiecewiseDirectStandardization(AdapterTransformerMixin, BaseAdapter):
    """Make a second instrument's spectra look like the first's, from standards measured on both.

    Each wavelength of the source is predicted from a window of the target's around it. That mends
    offsets, gains, small shifts of the wavelengths and changes of resolution. Source rows pass
    unchanged. The target may have another number of wavelengths, if both cover the same range
    evenly. It makes no assumption about the samples that either instrument sees.

    Parameters
    ----------
    half_window : int, default=10
        How many of the target's wavelengths on either side are used.
    alpha : float, default=0.1
        The ridge penalty, as a part of the standards' total variance in a window. So it suits any
        units, and counts for less the more standards there are. A very large one leaves only a
        gain and an offset.

    Attributes
    ----------
    coef_ : sparse matrix of shape (n_target_features, n_source_features)
    intercept_ : ndarray of shape (n_source_features,)
        A target row ``x`` becomes ``x @ coef_ + intercept_``.
    n_features_in_ : int
        The target's number of wavelengths, which ``transform`` takes.

    See Also
    --------
    skda.DIPLSRegressor : Calibration transfer without standards.

    References
    ----------
    Wang, Veltkamp, Kowalski. Multivariate instrument standardization. 1991.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 30)).cumsum(axis=1)
    >>> X_target = 1.1 * X + 3
    >>> step = PiecewiseDirectStandardization()
    >>> step = step.fit(X, X_standards=X[:10], X_target_standards=X_target[:10])
    >>> bool(np.abs(step.transform(X_target) - X).mean() < 0.1)
    True
    """

    __metadata_request__fit = {"X_standards": True, "X_target_standards": True}

    _adapts = False
    #: The two instruments may have other units, and other numbers of columns.
    _has_two_maps = _has_two_widths = True
    _rules = {"half_window": integer(0), "alpha": POSITIVE}

    def __init__(self, half_window: int = 10, *, alpha: float = 0.1) -> None:
        self.half_window = half_window
        self.alpha = alpha

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data = None,
        X_target: Data = None,
        *,
        X_standards: Data = None,
        X_target_standards: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Fit the map on the standards. ``X`` and ``X_target`` are only checked against them.

        Any ``source_domain`` is checked, and the sources are pooled.

        Parameters
        ----------
        X : array-like of shape (n_source, n_source_features)
        y : ignored
        X_target : array-like of shape (n_target, n_target_features), default=None
        X_standards, X_target_standards : array-like, default=None
            Two or more samples, row for row as the source's and the target's instrument measured
            them. Without them nothing is adapted, and the fit warns.
        """
        if (X_standards is None) != (X_target_standards is None):
            raise ValueError("X_standards and X_target_standards must be given together.")
        rows = self.validate_domains(
            X, None, X_target if X_standards is None else None, source_domain=source_domain
        ).X
        self._source_input_ = {
            k: vars(self).get(k) for k in ("n_features_in_", "feature_names_in_", "_column_names_")
        }
        if X_standards is None:
            warn(
                "PiecewiseDirectStandardization got no X_standards and X_target_standards, so it "
                "does not adapt.",
                NoTargetWarning,
            )
            self.coef_ = sparse.identity(rows.shape[1], format="csr")
            self.intercept_ = np.zeros(rows.shape[1])
            return self
        check_like_source(X, X_standards, "X_standards")
        source_standards = check_rows(X_standards, "X_standards")
        target_standards = check_rows(X_target_standards, "X_target_standards")
        check_same_width(rows, source_standards, "X_standards")
        if not source_standards.shape[0] == target_standards.shape[0] > 1:
            raise ValueError(
                "X_standards and X_target_standards must be the same two or more samples, row for "
                f"row; they have {source_standards.shape[0]} and {target_standards.shape[0]} rows."
            )
        # From here on the input is the target's.
        has_names = column_names(X_target_standards) is not None
        self._column_names_ = None
        validate_data(
            self, X_target_standards if has_names else target_standards, skip_check_array=True
        )
        if X_target is not None:
            with naming("X_target"):
                self.validate_rows(X_target)
        self.coef_, self.intercept_ = piecewise_direct_standardization(
            dense(source_standards), dense(target_standards), self.half_window, self.alpha
        )
        return self

    def as_source(self) -> Self:
        """Return a view that takes source rows, and leaves them as they are."""
        width = len(self.intercept_)
        known = self._source_input_
        view = changed(
            self, coef_=sparse.identity(width, format="csr"), intercept_=np.zeros(width), **known
        )
        if known["feature_names_in_"] is None:
            del view.feature_names_in_
        return view

    def transform(self, X: Data) -> Data:
        """Return target rows as the source's instrument would have measured them."""
        X = self.validate_rows(X)
        width = max(self.coef_.shape)
        return map_rows(
            lambda rows: dense(rows) @ self.coef_ + self.intercept_, X, width, result_dtype(X)
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the source's columns."""
        check_is_fitted(self)
        if (names := self._source_input_["feature_names_in_"]) is not None:
            return names
        if input_features is not None and len(input_features) == len(self.intercept_):
            return np.asarray(input_features, dtype=object)
        return np.array([f"x{j}" for j in range(len(self.intercept_))], dtype=object)
