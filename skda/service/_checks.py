"""The findings of ``check_domains`` for a target, and its rows as they would be without them.

The model takes the data as they are. Its predictions for the other reading, in which each finding
is a mistake, show how much rests on that. With -9999 in a third of the column that counts most, it
makes the report warn on 27% of the tables, where otherwise it never would.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.typing import Array, Matrix
from .._stats.robust import sample
from .._tables import diagnostics
from .._tables.column_summary import ColumnSummary
from .._tables.diagnostics import ColumnProfile, Finding, findings_of_table
from .._tables.reader import TableReader

#: The report warns of a column if this part of the reliance is on the cells that it has lost.
_MUCH_LOST = 0.2


class Checks(NamedTuple):
    findings: list[Finding]
    #: Those that the other reading changes, with the columns that the model uses most first.
    relied_on: list[Finding]
    #: The model's outputs for some target rows under both readings; None if those are the same.
    outputs: tuple[Array, Array] | None = None


def _new_sentinels(profile: ColumnProfile | None, findings: list[Finding]) -> list[Finding]:
    """Leave out the sentinels that the source has too, as the model has learned what they mean."""
    known = {(f.position, f.value) for f in (profile.findings if profile else ())}
    return [
        f for f in findings if f.kind != diagnostics.SENTINEL or (f.position, f.value) not in known
    ]


def check_signals(profile: ColumnProfile, X: Array, predict: Callable[[Array], Array]) -> Checks:
    """Look for mistakes in signals, and predict them under both readings.

    In the other reading, channels are converted and reordered, and sentinels are gaps.
    """
    findings = profile.check(X, None)
    X = sample(X).astype(np.float64)
    if not (doubtful := _new_sentinels(profile, findings)):
        return Checks(findings, [])
    other = X.copy()
    order = np.arange(X.shape[1])
    for finding in doubtful:
        channel = other[:, finding.position]
        if finding.kind == diagnostics.ORDER:
            order[finding.value] = finding.position
        elif finding.kind == diagnostics.UNITS:
            channel /= finding.value
        else:
            channel[X[:, finding.position] == finding.value] = np.nan
    return Checks(findings, doubtful, (predict(X), predict(other[:, order])))


def check_table(
    profile: ColumnProfile | None,
    reader: TableReader,
    summary: ColumnSummary,
    columns: Mapping[str, Any],
    encoded: Matrix,
    predict: Callable[[Array], Array] | None = None,
) -> Checks:
    """Look for mistakes in a table, and predict it under both readings if encoded rows can be.

    In the other reading, units are converted, and other doubtful cells are like the source's.

    ``columns`` is what ``summary`` says of the target, of which ``encoded`` is a sample.
    """
    of_numbers = [] if profile is None else profile.check(encoded, reader.output_names)
    of_table = findings_of_table(columns)
    if predict is None or sparse.issparse(encoded) or not len(summary.cuts):
        return Checks(of_numbers + of_table, [])
    X = sample(encoded).astype(np.float64)
    rng = np.random.default_rng(0)
    drawn = summary.cuts[rng.integers(len(summary.cuts), size=X.shape), np.arange(X.shape[1])]
    other = X.copy()
    reliance = []
    for finding in _new_sentinels(profile, of_numbers):
        j = finding.position
        if finding.kind == diagnostics.UNITS:
            other[:, j] /= finding.value
        else:
            cells = (finding.kind == diagnostics.COUNTER) | (X[:, j] == finding.value)
            other[cells, j] = drawn[cells, j]
        reliance.append((summary.reliance[reader.owner[j]], finding))
    for finding in of_table:
        cells = np.isnan(X) & (reader.owner == finding.position)
        other[cells] = drawn[cells]
        reliance.append((summary.reliance[finding.position] * cells.any(axis=1).mean(), finding))
    if not reliance:
        return Checks(of_numbers + of_table, [])
    reliance.sort(key=lambda pair: -pair[0])
    relied_on = [finding for share, finding in reliance if share >= reliance[0][0] / 4]
    return Checks(of_numbers + of_table, relied_on, (predict(X), predict(other)))


def lost_columns(
    findings: list[Finding], columns: Mapping[str, Any], shifts: Array
) -> tuple[float, list[Finding]]:
    """Return the part of the reliance that is on cells which the target lacks and the source had.

    Also return the findings of the columns that account for much of it.
    """
    gaps = (columns["missing in target"] - columns["missing in source"]).clip(0)
    gaps = np.where(list(map(bool, columns["new categories"])), shifts, gaps * (shifts > 0))
    lost = np.nan_to_num(columns["reliance"]) * gaps
    kinds = (diagnostics.CATEGORIES, diagnostics.MISSING)
    much = [f for f in findings if f.kind in kinds and lost[f.position] > _MUCH_LOST]
    return float(lost.sum()), much
