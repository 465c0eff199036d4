"""What is done to the rows of a fit, and to all later ones, before a method sees them.

A target in other units is converted, outliers are left out, and columns that would swamp the
others are scaled down or not used. On ordinary data, none of this does anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .column_types import is_identifier
from .domains import Domains
from .numeric.blocks import column_moments, dense, map_rows, result_dtype, spaced_rows
from .outliers import FAR, MAX_COLUMNS, MIN_ROWS, Bounds, drop_outliers, fences, sample
from .saving import Saved
from .typing import Array, Data, Matrix
from .units import PLAIN_GAIN, Quantiles
from .validation import PIPELINE_HINT, holds_numbers, holds_vectors

#: More columns than this that count or run on are what the data are made of.
_MAX_IDENTIFIERS = 3

Names = Sequence[Any] | None


def _listed(columns: Array, names: Names, what: str = "column") -> str:
    some = [f"{what} {j if names is None else names[j]!r}" for j in columns[:5].tolist()]
    return ", ".join(some) + (f" and {len(columns) - 5} more" if len(columns) > 5 else "")


def _gain_words(gain: Array, names: Names, ndim: int) -> str:
    columns = np.flatnonzero(gain != 1)
    where = _listed(columns, names, "column" if ndim == 2 else "channel")
    return f"by a factor of {gain[columns[0]]:.3g} in {where}"


@dataclass(frozen=True)
class Rescaling(Saved):
    """``factor * clip(X / gain)``, for each column or channel. Source rows have no gain."""

    gain: Array | float = 1.0
    bounds: Bounds = None
    factor: Array | float = 1.0
    #: Of the two domains as they were given. With no target, they are the same.
    source: Quantiles | None = None
    target: Quantiles | None = None
    #: Which columns are quantities, and so may be in other units.
    measured: Array | bool = True

    @classmethod
    def of(cls, data: Domains, measured: Array | bool = True) -> Self:
        """What converts the target to the source's units."""
        quantiles, target = Quantiles.of(data.X), data.target or data.labeled
        rescaling = cls(source=quantiles, target=quantiles, measured=measured)
        return rescaling if target is None else rescaling.for_target(target.X)

    def for_source(self) -> Self:
        return replace(self, gain=1.0, target=self.source)

    def for_target(self, X: Matrix) -> Self:
        if self.source is None or not holds_numbers(X):
            return self
        target = Quantiles.of(X)
        return replace(self, gain=self._gains(self.source, target), target=target)

    def _gains(self, ours: Quantiles, theirs: Quantiles) -> Array:
        return np.where(self.measured & (self.factor != 0), ours.gains(theirs), 1.0)

    def check(self, X: Matrix, names: Names) -> None:
        """Refuse rows that are plainly in other units than the target of the fit."""
        if self.target is None or not holds_numbers(X) or X.shape[0] < MIN_ROWS:
            return
        gain = self._gains(self.target, Quantiles.of(X))
        gain = np.where(np.abs(np.log(gain)) > np.log(PLAIN_GAIN), gain, 1.0)
        if (gain != 1).any():
            raise ValueError(
                "These rows seem to be in other units than those that the model was fitted for, "
                f"{_gain_words(gain, names, X.ndim)}. Convert them, or fit for them with "
                "skda.DomainScaler first. For source rows, use skda.as_source(model)."
            )

    @property
    def is_identity(self) -> bool:
        return self.bounds is None and bool(np.all(self.gain == 1) and np.all(self.factor == 1))

    def by_channel(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The gain and the factor, shaped for rows of this shape."""
        ones, axes = np.ones(shape[0]), (-1, *[1] * (len(shape) - 1))
        return (ones * self.gain).reshape(axes), (ones * self.factor).reshape(axes)

    def __call__(self, X: Matrix) -> Matrix:
        if self.is_identity:
            return X
        gain, factor = self.by_channel(X.shape[1:])
        if sparse.issparse(X) and self.bounds is None:
            return (X @ sparse.diags(factor / gain)).astype(result_dtype(X))

        def one_block(rows: Matrix) -> Array:
            rows = dense(rows) / gain
            return factor * (rows if self.bounds is None else rows.clip(*self.bounds))

        return map_rows(one_block, X, int(np.prod(X.shape[1:])), result_dtype(X))

    def apply(self, data: Domains) -> Domains:
        target, labeled = (d and replace(d, X=self(d.X)) for d in (data.target, data.labeled))
        source = replace(data.source, X=self.for_source()(data.X))
        return replace(data, source=source, target=target, labeled=labeled)

    def conversions(self, names: Names, ndim: int) -> list[str]:
        if np.all(self.gain == 1):
            return []
        return [
            f"X_target seems to be in other units than X, "
            f"{_gain_words(np.asarray(self.gain), names, ndim)}. It is converted to those of X."
        ]


@np.errstate(over="ignore", invalid="ignore")
def missed_scaling(X: Data, X_target: Data) -> list[str]:
    """The commonest missed step: a source standardised exactly beside a raw target."""
    if not (holds_vectors(X) and holds_vectors(X_target)):
        return []
    columns = spaced_rows(X.shape[1], 32)
    mean, variance = column_moments([X[:, columns]])
    varies = variance > 0
    if not (
        varies.any() and np.abs(mean).max() <= 1e-4 and np.abs(variance[varies] - 1).max() <= 1e-3
    ):
        return []
    mean, variance = column_moments([sample(X_target)[:, columns]])
    size = np.median((mean**2 + variance)[varies])
    if not (size <= 1 / 16 or size >= 16):
        return []
    return [
        "X is standardised, but X_target is on a very different scale. Did X_target miss a "
        f"scaling step? {PIPELINE_HINT}"
    ]


def _lie_apart(X: Matrix, X_target: Matrix | None) -> Array:
    """Which columns tell the domains apart by themselves."""
    if X_target is None or X_target.shape[0] < MIN_ROWS:
        return np.zeros(X.shape[1], dtype=bool)
    source, target = (np.sort(dense(sample(rows)).T) for rows in (X, X_target))
    # Other class proportions can part the bulks, but the target then stays within the source.
    middle = target[:, target.shape[1] // 2]
    apart = (middle < source[:, 0]) | (middle > source[:, -1])
    # The bulk of a rare count is one value, which scaling each domain moves by a trifle.
    gap = target.mean(axis=1) - source.mean(axis=1)
    return apart & (gap**2 > source.var(axis=1) + target.var(axis=1))


def _identifiers(data: Domains, names: Names, apart: Array, eligible: Array | bool) -> Array:
    """The few columns that number the rows, or are a clock which runs on in the target."""
    head = dense(data.X[:50])
    steps = np.diff(head, axis=0)
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    candidates = eligible & np.where(apart & is_sorted, steps.any(axis=0), steps.all(axis=0))
    candidates &= (apart & is_sorted) | (head == np.round(head)).all(axis=0)

    def identifies(j: int) -> bool:
        values = dense(data.X[:, [j]])[:, 0]
        signs = np.sign(np.diff(values))
        is_clock = apart[j] and abs(signs.sum()) == np.count_nonzero(signs) > len(values) / 2
        return bool(is_clock) or is_identifier(j if names is None else names[j], values)

    found = np.array([j for j in np.flatnonzero(candidates).tolist() if identifies(j)], dtype=int)
    return found if len(found) <= min(_MAX_IDENTIFIERS, len(apart) - 1) else found[:0]


def _balance(X: Matrix, X_target: Matrix | None, weight: Array | None, used: Array) -> Array:
    """Factors for the columns that would decide all distances.

    Those are a few in far larger units than the rest, or any that vary far more in the target
    than in the source, as after scaling by the source alone. They get a typical column's size.
    """
    mean, variance = column_moments([X], weight)
    reach, factor = variance, np.ones(len(mean))
    if X_target is not None:
        target_mean, target_variance = column_moments([X_target])
        reach = target_variance + (target_mean - mean) ** 2
    variance, reach = used * variance, used * reach
    if np.count_nonzero(reach) > 1:
        usual = np.maximum(variance, np.median(reach[reach > 0]))
        inflated = reach > FAR * usual
        if reach[inflated].sum() > reach.sum() / 2:
            factor[inflated] = np.sqrt(usual / reach.clip(1e-300))[inflated]
    size = np.maximum(variance, factor**2 * reach)
    order = np.argsort(-size)[: np.count_nonzero(size)]
    rest = np.cumsum(size[order][::-1])[::-1][1 : 1 + (len(order) + 2) // 4]
    if len(swamping := np.flatnonzero(size[order[: len(rest)]] > FAR**2 * rest)):
        k = swamping[-1] + 1
        factor[order[:k]] *= np.sqrt(size[order[k:]].mean() / size[order[:k]])
    return factor


@np.errstate(over="ignore", invalid="ignore")
def _column_factors(
    data: Domains, names: Names, eligible: Array | bool, balances: bool
) -> tuple[Array | float, list[str]]:
    X, width = data.X, data.X.shape[1]
    if X.ndim != 2 or X.shape[0] < MIN_ROWS or not 1 < width <= MAX_COLUMNS:
        return 1.0, []
    apart, factor, found = _lie_apart(X, data.X_target), np.ones(width), []
    factor[_identifiers(data, names, apart, eligible)] = 0
    if not factor.all():
        found.append(
            f"The values of {_listed(np.flatnonzero(factor == 0), names)} identify the row or the "
            "domain, as a counter or a timestamp does, so they are not used."
        )
    if balances:
        factor *= _balance(X, data.X_target, data.source.weight, factor)
    return factor, found


def screen(
    data: Domains,
    groups: Array | None,
    names: Names,
    *,
    converts: bool = True,
    balances: bool = False,
    measured: Array | bool = True,
) -> tuple[Domains, Rescaling, list[str]]:
    """The rows to fit on, what to do to later ones, and a sentence for each finding.

    A method that maps each domain by itself needs no ``converts``, and one that compares rows by
    their distance needs ``balances``. Only ``measured`` columns may be in other units, or be
    identifiers.
    """
    if not all(map(holds_numbers, data.parts)):
        data, found = drop_outliers(data, groups)
        return data, Rescaling(), found
    rescaling = Rescaling.of(data, measured)
    rescaling = rescaling if converts else replace(rescaling, gain=1.0)
    found, data = rescaling.conversions(names, data.X.ndim), rescaling.apply(data)

    real, clipped = fences(data.X, data.source.y, groups)
    kept, dropped = drop_outliers(data, groups, Rescaling(bounds=real))
    # By distance, a row far beyond the others has no neighbours to learn from.
    clipped = real if balances else clipped
    kept, rescaling = Rescaling(bounds=clipped).apply(kept), replace(rescaling, bounds=clipped)
    if not converts:
        return kept, rescaling, found + dropped
    factor, unused = _column_factors(kept, names, measured, balances)
    kept = Rescaling(factor=factor).apply(kept)
    return kept, replace(rescaling, factor=factor), found + dropped + unused
