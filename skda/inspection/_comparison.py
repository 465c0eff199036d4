"""A summary of many estimators on many tasks."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core.extras import as_text, make_axes

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["estimator", "source", "target", "seed", "score", "seconds"]


class ComparisonDisplay:
    """The result of ``skda.model_selection.compare_domains``, as tables and a plot. Print it.

    Parameters
    ----------
    results : pandas.DataFrame
    baseline : str, default="no adaptation"
        The estimator that the others are set against.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
        These two exist after ``plot``, which alone needs matplotlib.

    See Also
    --------
    skda.model_selection.compare_domains : Benchmarks estimators on labelled domains.

    Examples
    --------
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> from skda.model_selection import compare_domains
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> results = compare_domains({"arrls": ARRLSClassifier()}, {"a": (Xs, ys), "b": (Xt, yt)})
    >>> int(ComparisonDisplay(results).summary.loc["arrls", "wins"])
    2
    """

    def __init__(self, results: "pd.DataFrame", *, baseline: str = "no adaptation") -> None:
        if missing := [name for name in _COLUMNS if name not in getattr(results, "columns", ())]:
            raise ValueError(f"results must come from compare_domains; it lacks {missing}.")
        if baseline not in (names := results["estimator"].unique().tolist()):
            raise ValueError(f"baseline must be one of {names}; got {baseline!r}.")
        self.results, self.baseline = results, baseline

    @property
    def table(self) -> "pd.DataFrame":
        """Each estimator's mean score on each (source, target); NaN if a seed failed."""
        results = self.results
        cells = results.groupby(["estimator", "source", "target"], sort=False)["score"]
        means = cells.agg(lambda scores: scores.mean(skipna=False)).unstack(["source", "target"])
        tasks = results.set_index(["source", "target"]).index.unique()
        return means.reindex(index=results["estimator"].unique(), columns=tasks)

    @property
    def summary(self) -> "pd.DataFrame":
        """One row an estimator, the best first.

        ``mean`` is over the tasks, and NaN if any ``failed``. ``spread`` is that mean's deviation
        over the seeds. On the tasks that did not fail, ``gain``, ``wins``, ``losses`` and ``worst``
        set the estimator against the baseline. ``seconds`` is that of a mean fit.
        """
        import pandas as pd

        table, by_name = self.table, self.results.groupby("estimator")
        gains = table - table.loc[self.baseline]
        by_seed = self.results.groupby(["estimator", "seed"])["score"].mean()
        columns = {
            "mean": table.mean(axis=1, skipna=False),
            "spread": by_seed.groupby("estimator").std(),
            "gain": gains.mean(axis=1),
            "wins": (gains > 0).sum(axis=1),
            "losses": (gains < 0).sum(axis=1),
            "worst": gains.min(axis=1),
            "failed": table.isna().sum(axis=1),
            "seconds": by_name["seconds"].mean(),
        }
        summary = pd.DataFrame(columns, index=table.index)
        return summary.sort_values("mean", ascending=False, kind="stable")

    def plot(self, ax: Any = None) -> Self:
        """Draw each task's gain over the baseline as a dot, and their mean as a bar."""
        summary, table = self.summary.drop(index=self.baseline), self.table
        (self.ax_,) = make_axes(ax, 1, 6.5, 1.3 + 0.4 * len(summary))
        self.figure_, places = self.ax_.figure, np.arange(len(summary))
        gains = (table.loc[summary.index] - table.loc[self.baseline]).to_numpy(float)
        colors = np.where(gains < 0, "tab:red", "tab:blue").ravel()
        self.ax_.barh(places, summary["gain"].fillna(0), 0.6, color="0.85")
        self.ax_.scatter(
            gains.ravel(), places.repeat(gains.shape[1]), 18, colors, alpha=0.7, zorder=2
        )
        self.ax_.axvline(0, color="0.3", linewidth=1)
        failures = [f" ({count} failed)" if count else "" for count in summary["failed"]]
        self.ax_.set_yticks(
            places, [as_text(a) + b for a, b in zip(summary.index, failures, strict=True)]
        )
        self.ax_.invert_yaxis()
        self.ax_.set_xlabel(f"gain in score over {as_text(self.baseline)}, on each task")
        return self

    def __repr__(self) -> str:
        return self.summary.to_string(float_format="{:.4g}".format)

    def _repr_html_(self) -> str:
        table = self.summary.to_html(float_format="{:.4g}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'
