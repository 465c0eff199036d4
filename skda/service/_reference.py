"""What the service keeps of the rows that each batch is set against. It keeps no row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from .._core.domains import Domain
from .._core.numeric.blocks import dense, map_rows
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._stats.clusters import relevance_of_columns
from .._stats.cross_validation import near_duplicates
from .._stats.discriminant import class_moments, linear_discriminant
from .._stats.gaussian import GaussianSummary, Location
from .._stats.held_out import HeldOut
from .._stats.label_shift import shares_of
from .._stats.ridge import leave_one_out_ridge
from .._stats.sampling import fixed_sample, sample_of_each_class
from .._stats.scaling import Standardize
from .._stats.source_classes import PENALTY
from .._tables.column_summary import ColumnSummary, sample_size
from .._tables.diagnostics import ColumnProfile
from .._tables.reader import TableReader
from ._model import Reading

#: The chance that any column of an unshifted target counts as shifted.
_FALSE_ALARMS = 0.005
_MAX_RIDGE_ROWS = 1500


@dataclass(frozen=True)
class LinearScores(Saved):
    """A ridge regression of the source's ``y`` on its standardised columns.

    For classes it is a linear discriminant whose scores a drift of the columns merely moves. So
    labelled rows of any one class show that drift.
    """

    columns: Array
    scaler: Standardize
    coef: Array
    #: Classes also have their proportions, and their means and covariance among held-out scores.
    shares: Array
    means: Array
    within: Array

    @classmethod
    def fit(cls, source: Domain, columns: Array, is_classes: bool) -> Self:
        if is_classes:
            rows = sample_of_each_class(source)
            Y = np.eye(rows.y.max() + 1)[rows.y]
        else:
            rows = source.take(fixed_sample(len(source), _MAX_RIDGE_ROWS))
            Y = rows.y[:, None]
        X = dense(rows.X[:, columns])
        w = np.ones(len(Y)) if rows.weight is None else rows.weight
        scaler = Standardize().fit(X, sample_weight=w)
        mean = np.average(Y, axis=0, weights=w)
        scaler.factor_ = scaler.factor_ / np.sqrt(len(columns))
        coef, scores = leave_one_out_ridge(scaler.transform(X), Y - mean, PENALTY, w / w.mean())
        if not is_classes:
            return cls(columns, scaler, coef, *np.zeros((3, 0)))
        # The scores sum to zero, so the first adds nothing.
        means, within = class_moments(scores[:, 1:], Y * w[:, None])
        within += (0.1 * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
        return cls(columns, scaler, coef[:, 1:], mean, means, within)

    def __call__(self, X: Matrix) -> Array:
        """Return the scores of filled rows, of shape (n_rows, n_classes - 1)."""

        def scores(rows: Matrix) -> Array:
            return self.scaler.transform(dense(rows[:, self.columns])) @ self.coef

        return map_rows(scores, X, len(self.columns))

    def probabilities(self, scores: Array) -> Array:
        slopes, intercepts = linear_discriminant(self.means, self.within, self.shares)
        return softmax(scores @ slopes + intercepts, axis=1)

    @property
    def separation(self) -> float:
        """The part of the scores' variance that the classes explain."""
        between = self.shares @ np.sum((self.means - self.shares @ self.means) ** 2, axis=1)
        return float(between / (between + np.trace(self.within)))


@dataclass(frozen=True)
class Reference(Saved):
    """The source; or if that is not known, the first batch."""

    columns: ColumnSummary
    gaussian: GaussianSummary
    n_rows: int
    is_source: bool
    #: What the checks for mistakes need, of the table's numbers or of the signals.
    profile: ColumnProfile | None = None
    held_out: HeldOut | None = None
    linear: LinearScores | None = None
    #: The class proportions, or the mean of ``y``.
    summary_of_y: Any = np.nan

    @classmethod
    def of_batch(cls, reader: TableReader, rows: Reading) -> Self:
        width = rows.filled.shape[1]
        columns = ColumnSummary.fit(reader, rows.table, rows.encoded, np.full(width, np.nan))
        return cls(
            columns,
            GaussianSummary.fit(rows.filled, np.ones(width)),
            sample_size(rows.encoded),
            False,
        )

    @classmethod
    def of_source(
        cls,
        reader: TableReader,
        table: Data,
        source: Domain,
        n_classes: int,
        profile: ColumnProfile | None,
        held_out: HeldOut | None,
    ) -> Self:
        """Describe a sample of the encoded source. ``n_classes`` is 0 for a regressor."""
        present, codes = np.unique(source.y, return_inverse=True)
        filled = Domain(reader.filled(source.X), codes if n_classes else source.y, source.weight)
        gaussian = GaussianSummary.fit(filled.X, relevance_of_columns(filled, n_classes > 0))
        # Repeated measurements of one case say less than so many rows would.
        distinct = len(np.unique(near_duplicates(filled.X[:_MAX_RIDGE_ROWS][:, gaussian.columns])))
        distinct_share = distinct / min(len(filled), _MAX_RIDGE_ROWS)
        gaussian = replace(gaussian, error=gaussian.error / distinct_share)
        held_out = held_out and replace(held_out, n_rows=distinct_share * held_out.n_rows)
        linear = LinearScores.fit(filled, gaussian.columns, n_classes > 0)
        reliance = np.zeros(filled.X.shape[1])
        reliance[linear.columns] = np.linalg.norm(linear.coef, axis=1)
        return cls(
            ColumnSummary.fit(reader, table, source.X, reliance / (reliance.sum() or 1.0)),
            gaussian,
            round(distinct_share * sample_size(source.X)),
            True,
            profile,
            held_out,
            linear if len(present) == n_classes else None,
            shares_of(source.y, n_classes, source.weight)
            if n_classes
            else float(np.average(source.y, weights=source.weight)),
        )

    def shifts(self, columns: Mapping[str, Any], reader: TableReader, encoded: Matrix) -> Array:
        """Return how far each column of a batch has shifted beyond chance, from 0 to 1.

        Chance is the Dvoretzky-Kiefer-Wolfowitz bound for all columns at once. A column of many
        categories is also allowed the total variation that sampling gives them.
        """
        error = 1 / sample_size(encoded) + 1 / self.n_rows
        widths = np.bincount(reader.owner, minlength=len(columns["shift"]))
        chance = np.sqrt(np.log(2 * len(reader.owner) / _FALSE_ALARMS) * error / 2)
        chance += np.sqrt((widths - 1).clip(0) * error / (2 * np.pi))
        return (columns["shift"] - chance).clip(0) / (1 - chance).clip(0.1)

    def distance(self, location: Location, shifts: Array) -> float:
        """Return the A-distance that the means show, or any one column if it shows more."""
        return float(np.clip(max(location.a_distance, 2 * shifts.max(initial=0)), 0, 2))
