"""Transformers that are fitted on the source alone, and whose fitted state gives away no value."""

from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._core.domains import GROUP_SIZE
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import dense, map_rows
from .._core.params import NON_NEGATIVE, NONE, integer
from .._core.typing import Array, Data, Matrix
from .._stats.robust import quantiles
from .._stats.scaling import has_few_values, measured_rows, root_rows
from .._stats.tails import Tails, squash
from ..base import BaseAdapter

#: Blocks are sized for so many copies of each row, which also keeps them in the cache.
_TEMPORARIES = 16
_WIDTH_BEYOND_THE_MARGIN = 0.1


class BaseSourceTransformer(OneToOneFeatureMixin, TransformerMixin, BaseAdapter):
    """A map that is fitted on the source alone, and gives dense rows."""

    _adapts = False
    __metadata_request__fit: dict[str, bool] = {}

    def _map(self, X: Array) -> Array:
        raise NotImplementedError

    def transform(self, X: Data) -> Data:
        """Map the rows of either domain."""
        X = self.validate_rows(X)
        return map_rows(lambda rows: self._map(dense(rows)), X, _TEMPORARIES * X.shape[1])


class ArcsinhScaler(BaseSourceTransformer):
    """Scale each column robustly and draw in its long tails: ``arcsinh((x - median) / spread)``.

    The spread is half the distance between the 10th and the 90th percentile. A column with three
    values at most, such as an indicator, is only centred and divided by its range.

    Parameters
    ----------
    margin : float or None, default=1.0
        From this far beyond the source's range, the result grows by a further logarithm. That
        keeps a linear model from following a clock for ever. None leaves it out.

    Attributes
    ----------
    center_, scale_ : ndarray of shape (n_features,)
        The median and the spread. The scale of a constant column is infinite.
    is_quantity_ : boolean ndarray of shape (n_features,)
        The columns that get the arcsinh.
    bounds_ : ndarray of shape (2, n_features)
        Where that further logarithm starts.

    See Also
    --------
    skda.DomainScaler : Standardises each domain by itself.

    Examples
    --------
    >>> incomes = np.geomspace(1e3, 1e6, 100)[:, None]
    >>> ArcsinhScaler().fit(incomes).transform([[1e3], [1e6]]).round(1).ravel().tolist()
    [-0.1, 2.1]
    """

    _rules = {"margin": NON_NEGATIVE | NONE}

    def __init__(self, *, margin: float | None = 1.0) -> None:
        self.margin = margin

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Measure each column of ``X``."""
        X = measured_rows(self.validate_domains(X).X)
        levels = quantiles(X, [0, 0.1, 0.5, 0.9, 1])
        least, low, self.center_, high, most = np.where(np.isnan(levels), X.mean(axis=0), levels)
        self.is_quantity_ = ~has_few_values(X)
        spread = np.where(high > low, (high - low) / 2, X.std(axis=0))
        # The range would give away a value that few rows have, so it is then a power of two.
        ranges = np.ptp(X, axis=0)
        is_rare = ~np.isclose(ranges, most - least, rtol=1e-6, atol=0)
        ranges[is_rare] = 2 ** np.round(np.log2(ranges[is_rare]))
        spread = np.where(self.is_quantity_, spread, ranges)
        self.scale_ = np.where(spread > 0, spread, np.inf)
        margin = np.inf if self.margin is None else self.margin
        bounds = np.array([self._scaled(least) - margin, self._scaled(most) + margin])
        self._tails_ = Tails(bounds, np.full(bounds.shape, _WIDTH_BEYOND_THE_MARGIN))
        return self

    @property
    def bounds_(self) -> Array:
        return self._tails_.bounds

    def _scaled(self, X: Matrix) -> Array:
        Z = X - self.center_
        Z /= self.scale_
        return np.where(self.is_quantity_, np.arcsinh(Z), Z)

    def _map(self, X: Array) -> Array:
        return squash(self._scaled(X), self._tails_)


class QuantileBinner(BaseSourceTransformer):
    """Replace each value by the number of its bin, where a bin holds five source rows or more.

    Boosted trees split between the values that they are shown, so a saved model would give those
    values away. Behind this transformer it holds only edges that are means of five rows.

    Parameters
    ----------
    max_bins : int, default=128
        The most bins of a column.

    Attributes
    ----------
    edges_ : ndarray of shape (n_edges, n_features)

    See Also
    --------
    skda.ArcsinhScaler : Draws in long tails, for linear models.

    Examples
    --------
    >>> QuantileBinner(max_bins=4).fit(np.arange(100)[:, None]).transform([[3], [60]]).tolist()
    [[0.0], [2.0]]
    """

    _rules = {"max_bins": integer(2)}

    def __init__(self, *, max_bins: int = 128) -> None:
        self.max_bins = max_bins

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the edges of each column of ``X``."""
        X = measured_rows(self.validate_domains(X).X)
        n_bins = int(np.clip(len(X) // GROUP_SIZE, 2, self.max_bins))
        self.edges_ = np.nan_to_num(quantiles(X, np.arange(1, n_bins) / n_bins))
        return self

    def _map(self, X: Array) -> Array:
        # A value that equals an edge is common, and gets a bin of its own.
        bins = [
            np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
            for edges, values in zip(self.edges_.T, X.T, strict=True)
        ]
        return np.column_stack(bins) / 2


class RootNormalizer(BaseSourceTransformer):
    """Divide each row by its sum, and take square roots, which keeps large counts from dominating.

    The distance between two results is the Hellinger distance between the histograms. A negative
    value keeps its sign.

    See Also
    --------
    skda.ArcsinhScaler : Draws in the long tails of each column.

    Examples
    --------
    >>> RootNormalizer().fit_transform([[9, 16], [0, 4]]).tolist()
    [[0.6, 0.8], [0.0, 1.0]]
    """

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Check ``X``. Nothing is learned from it."""
        self.validate_domains(X)
        return self

    def _map(self, X: Array) -> Array:
        return root_rows(X)
