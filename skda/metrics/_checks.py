"""What a person should look at before trusting a model of two domains."""

from typing import TYPE_CHECKING

import numpy as np

from .._core.typing import Data
from .._core.validation import check_like_source, check_same_width, check_signals
from .._tables.column_summary import ColumnSummary
from .._tables.column_types import Numbers
from .._tables.diagnostics import ColumnProfile, as_frame, findings_of_table
from .._tables.reader import TableReader, check_table

if TYPE_CHECKING:
    import pandas as pd


def check_domains(X: Data, X_target: Data) -> "pd.DataFrame":
    """List what may be a mistake in two domains, and change nothing.

    The data cannot tell a mistake from a shift: a column may be twice as large because it is in
    pounds, or because the target's people are heavier. So skda's estimators take the data as they
    are, and this function shows what you may want to correct first.

    Parameters
    ----------
    X : frame or array-like of shape (n_source, n_features) or (n_source, n_channels, n_steps)
        A table, which may have text, categories and missing values, or signals.
    X_target : frame or array-like
        Rows with the same columns or channels.

    Returns
    -------
    findings : pandas.DataFrame
        One row for each finding, and none if nothing stands out. ``column`` is the name of a column
        or the position of a channel, ``detail`` is a sentence, and ``finding`` is one of these:

        - "other units": the target's values are the source's times a factor of 1.6 or more.
        - "counter": the column numbers the source's rows, or is a clock that runs on in the target.
        - "sentinel": a value far from the others repeats, or is a code such as -9999.
        - "new categories": five or more target rows have one that the source hardly has.
        - "missing values": their rates differ by over ten points.
        - "another order": some channels of the target are more like others of the source.

        A sparse matrix is taken for counts, and has no findings.

    See Also
    --------
    skda.DomainScaler : Removes any change of units by scaling each domain.
    skda.metrics.mmd_test : Tests whether the domains differ.

    Examples
    --------
    >>> import pandas as pd
    >>> kilograms, pounds = np.random.default_rng(0).normal(75, 10, (2, 300)) * [[1], [2.2]]
    >>> found = check_domains(pd.DataFrame({"weight": kilograms}), pd.DataFrame({"weight": pounds}))
    >>> found[["column", "finding"]]
       column      finding
    0  weight  other units
    """
    check_like_source(X, X_target, "X_target")
    is_signals = np.ndim(X[0]) == 2 if isinstance(X, list) and X else getattr(X, "ndim", 2) > 2
    check = check_signals if is_signals else check_table
    X = check(X, "X")
    X_target = check(X_target, "X_target")
    check_same_width(X, X_target, "X_target")
    if is_signals:
        profile = ColumnProfile.fit(X)
        return as_frame(profile.check(X_target, None) if profile else [])
    encoder = TableReader(strict=False).fit(X)
    source = encoder.encode(X)
    target = encoder.encode(X_target, "X_target")
    profile = ColumnProfile.fit(source, encoder.comes_from(Numbers))
    findings = profile.check(target, encoder.output_names) if profile else []
    columns = ColumnSummary.fit(encoder, X, source, np.zeros(0)).describe(encoder, X_target, target)
    return as_frame(findings + findings_of_table(columns))
