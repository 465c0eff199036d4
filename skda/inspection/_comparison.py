"""A summary of many estimators on many tasks."""

import re
from itertools import starmap
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core.extras import as_text, make_axes
from .._core.params import integer

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["estimator", "source", "target", "seed", "score", "seconds"]
_LATEX = {mark: f"\\{mark}" for mark in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _in_latex(name: str) -> str:
    return " ".join(name.split()).translate(str.maketrans(_LATEX))


def _in_markdown(name: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~!#@:])", r"\\\1", " ".join(name.split()))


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

    def _cells(
        self, percent: bool | None, decimals: int
    ) -> tuple[list[tuple[str, str]], dict[str, list[tuple[str, str, bool]]]]:
        """The tasks; and for each and their average, each mean, deviation and whether it leads."""
        integer(0).check("decimals", decimals)
        results, means = self.results, self.table
        in_percent = results["score"].dropna().between(0, 1).all() if percent is None else percent
        seeds = results.set_index(["estimator", "seed", "source", "target"])["score"].unstack(
            [2, 3]
        )
        seeds = seeds[means.columns].set_axis(range(means.shape[1]), axis=1)
        seeds = (100 if in_percent else 1) * seeds.assign(average=seeds.mean(axis=1, skipna=False))
        groups, rows = seeds.groupby("estimator"), {}
        shown = groups.agg(lambda scores: scores.mean(skipna=False)).round(decimals)
        for name in means.index:
            pairs = zip(shown.loc[name], groups.std().loc[name], shown.max(), strict=True)
            rows[str(name)] = [
                (
                    "failed" if np.isnan(mean) else f"{mean:.{decimals}f}",
                    "" if np.isnan(mean + deviation) else f"{deviation:.{decimals}f}",
                    mean == best,
                )
                for mean, deviation, best in pairs
            ]
        return [(str(source), str(target)) for source, target in means.columns], rows

    def to_markdown(self, *, percent: bool | None = None, decimals: int = 1) -> str:
        """A paper's table: tasks across, mean ± deviation over seeds, an average, the best in bold.

        By default it is in per cent if all scores lie between 0 and 1.
        """
        tasks, rows = self._cells(percent, decimals)

        def cell(mean: str, deviation: str, is_best: bool) -> str:
            return (f"**{mean}**" if is_best else mean) + (f" ± {deviation}" if deviation else "")

        lines = [["", *(" → ".join(map(_in_markdown, task)) for task in tasks), "average"]]
        lines.append(["---", *["---:"] * (len(tasks) + 1)])
        lines += [[_in_markdown(name), *starmap(cell, cells)] for name, cells in rows.items()]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def to_latex(self, *, percent: bool | None = None, decimals: int = 1) -> str:
        """The table of ``to_markdown``, as a ``tabular`` that needs no package."""
        tasks, rows = self._cells(percent, decimals)

        def cell(mean: str, deviation: str, is_best: bool) -> str:
            mean = mean.replace("-", "$-$")
            mean = rf"\textbf{{{mean}}}" if is_best else mean
            return mean + (rf" $\pm$ {deviation}" if deviation else "")

        header = ["", *(r" $\rightarrow$ ".join(map(_in_latex, task)) for task in tasks), "average"]
        # The braces keep a name's bracket or star from being read as part of the line break.
        body = [[f"{{{_in_latex(name)}}}", *starmap(cell, cells)] for name, cells in rows.items()]
        first, *rest = (" & ".join(line) + r" \\" for line in (header, *body))
        begin = rf"\begin{{tabular}}{{l{'r' * (len(tasks) + 1)}}}"
        return "\n".join([begin, r"\hline", first, r"\hline", *rest, r"\hline", "\\end{tabular}\n"])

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
