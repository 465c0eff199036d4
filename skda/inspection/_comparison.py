"""A summary of many estimators on many tasks."""

import re
from itertools import starmap
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core.extras import as_text, make_axes
from .._core.params import FRACTION, integer
from ._ranks import draw_ranks, holm, holm_factors, wilcoxon, wilcoxon_interval

if TYPE_CHECKING:
    import pandas as pd

_BASELINE = "no adaptation"
_ALPHA = 0.05
_COLUMNS = ["estimator", "source", "target", "seed", "score", "seconds"]
_LATEX = {mark: f"\\{mark}" for mark in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _names_in(column: "pd.Series") -> list[str]:
    return [name for name in column.dropna().unique() if name]


def _last_steps(models: "pd.Series") -> str:
    """Return a short name for the models of a column: the steps that tell what kind they are."""
    steps = [name.split(" + ") for name in _names_in(models)]
    short = [
        " + ".join([s for s in each[:-1] if "without target" in s] + each[-1:]) for each in steps
    ]
    return " or ".join(dict.fromkeys(short))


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
        The estimator that the others are set against. With "no adaptation", an estimator that has
        an unadapted twin in ``results`` is set against that.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
        These two exist after a plot, which alone needs matplotlib.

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
        self.results = results
        self.baseline = baseline

    @property
    def table(self) -> "pd.DataFrame":
        """The mean score on each (source, target) of each estimator, and then of each twin.

        It is NaN if a seed failed.
        """
        return self._means(self._with_twins, "score")

    @property
    def _scores(self) -> "pd.DataFrame":
        return self._means(self.results, "score")

    @property
    def _with_twins(self) -> "pd.DataFrame":
        """The results, with rows of its own for each distinct twin that is not an estimator too."""
        import pandas as pd

        results = self.results
        if "twin" not in results:
            return results
        by_estimator = dict(list(results.groupby("estimator", sort=False)))
        keys = ["source", "target", "seed"]

        def identity(rows: "pd.DataFrame", model: str, score: str) -> str:
            return rows[[*keys, model, score]].to_csv(header=False, index=False)

        shown = {identity(rows, "model", "score") for rows in by_estimator.values()}
        owners: dict[str, list[Any]] = {}
        for name, rows in by_estimator.items():
            if (
                _names_in(rows["twin"])
                and (twin := identity(rows, "twin", "twin_score")) not in shown
            ):
                owners.setdefault(twin, []).append(name)
        twins = []
        for names in owners.values():
            rows = by_estimator[names[0]]
            label = f"{_last_steps(rows['twin'])} (twin of {', '.join(map(str, names))})"
            twins.append(rows[keys].assign(estimator=label, score=rows["twin_score"]))
        return pd.concat([results, *twins], ignore_index=True)

    @staticmethod
    def _means(results: "pd.DataFrame", column: str) -> "pd.DataFrame":
        cells = results.groupby(["estimator", "source", "target"], sort=False)[column]
        means = cells.agg(lambda scores: scores.mean(skipna=False)).unstack(["source", "target"])
        tasks = results.set_index(["source", "target"]).index.unique()
        return means.reindex(index=results["estimator"].unique(), columns=tasks)

    @property
    def gains(self) -> "pd.DataFrame":
        """Each estimator's gain on each task, over its twin or else over the baseline."""
        table = self._scores
        gains = table - table.loc[self.baseline]
        if twins := list(self._twins):
            gains.loc[twins] = (table - self._means(self.results, "twin_score")).loc[twins]
        # Means of the same scores in another order may differ by rounding, which is no win.
        return gains.mask(gains.abs() <= 1e-12 * table.abs(), 0.0)

    @property
    def _twins(self) -> dict[Any, str]:
        if self.baseline != _BASELINE or "twin" not in self.results:
            return {}
        twins = self.results.groupby("estimator", sort=False)["twin"]
        return {name: " or ".join(_names_in(each)) for name, each in twins if _names_in(each)}

    @property
    def _against(self) -> "pd.Series":
        """The name of the model that each estimator's gain is over."""
        rows = self.results[self.results["estimator"] == self.baseline]
        name = self.baseline
        if name == _BASELINE and "model" in rows:
            name = " or ".join(rows["model"].dropna().unique()) or name
        return self._scores.index.to_series().map(
            lambda estimator: self._twins.get(estimator, name)
        )

    @property
    def _varies(self) -> "pd.Series":
        """Whether an estimator's seeds differ at all. One that was fitted once has no spread."""
        cells = self._with_twins.groupby(["estimator", "source", "target"], sort=False)["score"]
        return (cells.nunique() > 1).groupby("estimator").any()

    @property
    def ranks(self) -> "pd.Series":
        """Each estimator's average rank over the tasks, from 1. A failed fit ranks last."""
        ranks = self._scores.round(12).rank(ascending=False, na_option="bottom")
        return ranks.mean(axis=1).sort_values(kind="stable")

    @property
    def p_values(self) -> "pd.DataFrame":
        """Wilcoxon's signed-rank test over the tasks, for each pair, with Holm's correction."""
        import pandas as pd

        names = self.ranks.index
        scores = self._scores.loc[names].to_numpy(float)
        P = np.ones((len(names), len(names)))
        i, j = np.triu_indices(len(names), 1)
        P[i, j] = P[j, i] = holm(np.array([wilcoxon(gains) for gains in scores[i] - scores[j]]))
        return pd.DataFrame(P, names, names)

    @property
    def summary(self) -> "pd.DataFrame":
        """One row an estimator, the best first.

        ``mean`` is over the tasks, and NaN if any ``failed``. ``spread`` is that mean's deviation
        over the seeds, if they differ. ``gain``, ``wins``, ``losses`` and ``worst`` are over the
        model named in ``against``, on the tasks that did not fail. ``p_value`` is Wilcoxon's for
        the gains, with Holm's correction over the estimators. ``low`` and ``high`` are the typical
        gains that the same test does not reject at 5%, so they hold zero exactly if ``p_value`` is
        at least 0.05; with few tasks they are infinite. The test takes the tasks to be independent,
        so it is too sure where they share a domain. ``rank`` is the average one, and ``seconds``
        that of a mean fit.
        """
        import pandas as pd

        table = self._scores
        gains = self.gains
        by_name = self.results.groupby("estimator")
        by_seed = self.results.groupby(["estimator", "seed"])["score"].mean()
        tested = gains.drop(index=self.baseline)
        p_values = np.array([wilcoxon(row) for row in tested.to_numpy(float)])
        levels = _ALPHA / holm_factors(p_values)
        ends = list(map(wilcoxon_interval, tested.to_numpy(float), levels))
        intervals = pd.DataFrame(ends, tested.index, ["low", "high"], float)
        columns = {
            "mean": table.mean(axis=1, skipna=False),
            "spread": by_seed.groupby("estimator").std().where(self._varies),
            "rank": self.ranks,
            "gain": gains.mean(axis=1),
            "low": intervals["low"],
            "high": intervals["high"],
            "p_value": pd.Series(holm(p_values), tested.index),
            "wins": (gains > 0).sum(axis=1),
            "losses": (gains < 0).sum(axis=1),
            "worst": gains.min(axis=1),
            "failed": table.isna().sum(axis=1),
            "seconds": by_name["seconds"].mean(),
            "against": self._against,
        }
        summary = pd.DataFrame(columns, index=table.index)
        return summary.sort_values("mean", ascending=False, kind="stable")

    def _label(self, name: Any) -> str:
        """Return a row's name in a printed table, which says what model "no adaptation" is."""
        rows = self.results[self.results["estimator"] == name]
        if name != _BASELINE or "model" not in rows or not _names_in(rows["model"]):
            return str(name)
        return f"{name} ({_last_steps(rows['model'])})"

    @property
    def _printed(self) -> "pd.DataFrame":
        """The summary, with the mean of each twin in a row of its own."""
        import pandas as pd

        summary = self.summary
        twins = self.table.drop(index=summary.index).mean(axis=1, skipna=False)
        return pd.concat([summary.astype(object), twins.to_frame("mean")])

    def _cells(
        self, percent: bool | None, decimals: int
    ) -> tuple[list[tuple[str, str]], dict[str, list[tuple[str, str, bool]]]]:
        """Return the tasks, and the table's cells for each task and for their average.

        A cell is a mean, a deviation, and whether it leads.
        """
        integer(0).check("decimals", decimals)
        results = self._with_twins
        means = self.table
        in_percent = results["score"].dropna().between(0, 1).all() if percent is None else percent
        seeds = results.set_index(["estimator", "seed", "source", "target"])["score"].unstack(
            [2, 3]
        )
        seeds = seeds[means.columns].set_axis(range(means.shape[1]), axis=1)
        seeds = (100 if in_percent else 1) * seeds.assign(average=seeds.mean(axis=1, skipna=False))
        groups = seeds.groupby("estimator")
        rows = {}
        shown = groups.agg(lambda scores: scores.mean(skipna=False)).round(decimals)
        deviations = groups.std().where(self._varies, axis=0)
        for name in means.index:
            pairs = zip(shown.loc[name], deviations.loc[name], shown.max(), strict=True)
            rows[self._label(name)] = [
                (
                    "failed" if np.isnan(mean) else f"{mean:.{decimals}f}",
                    "" if np.isnan(mean + deviation) else f"{deviation:.{decimals}f}",
                    mean == best,
                )
                for mean, deviation, best in pairs
            ]
        return [(str(source), str(target)) for source, target in means.columns], rows

    def to_markdown(self, *, percent: bool | None = None, decimals: int = 1) -> str:
        """Return a paper's table in Markdown.

        It has a column for each task and for their average, with the mean ± deviation over seeds
        and the best in bold. Each twin has a row, and "no adaptation" is named.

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
        """Return the table of ``to_markdown``, as a ``tabular`` that needs no package."""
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
        """Draw each task's gain as a dot, their mean as a bar, and a finite interval as a line."""
        summary = self.summary.drop(index=self.baseline)
        (self.ax_,) = make_axes(ax, 1, 6.5, 1.3 + 0.4 * len(summary))
        self.figure_ = self.ax_.figure
        places = np.arange(len(summary))
        gains = self.gains.loc[summary.index].to_numpy(float)
        colors = np.where(gains < 0, "tab:red", "tab:blue").ravel()
        self.ax_.barh(places, summary["gain"].fillna(0), 0.6, color="0.85")
        self.ax_.scatter(
            gains.ravel(), places.repeat(gains.shape[1]), 18, colors, alpha=0.7, zorder=2
        )
        self.ax_.hlines(places, summary["low"], summary["high"], color="0.3", zorder=1)
        self.ax_.axvline(0, color="0.3", linewidth=1)
        failures = [f" ({count} failed)" if count else "" for count in summary["failed"]]
        self.ax_.set_yticks(
            places, [as_text(a) + b for a, b in zip(summary.index, failures, strict=True)]
        )
        self.ax_.invert_yaxis()
        names = summary["against"].unique()
        over = as_text(names[0]) if len(names) == 1 else "the unadapted model"
        self.ax_.set_xlabel(f"gain in score over {over}, on each task", wrap=True)
        return self

    def plot_critical_difference(self, ax: Any = None, *, alpha: float = 0.05) -> Self:
        """Draw the average ranks. A bar joins estimators of which no two differ at level ``alpha``.

        The tests are those of ``p_values``. Unlike Nemenyi's, each depends on its own pair alone.
        """
        FRACTION.check("alpha", alpha)
        ranks = self.ranks
        (self.ax_,) = make_axes(ax, 1, 6.5, 1.3 + 0.2 * len(ranks))
        self.figure_ = self.ax_.figure
        draw_ranks(self.ax_, list(ranks.index), ranks.to_numpy(), self.p_values.to_numpy() < alpha)
        return self

    def __repr__(self) -> str:
        return self._printed.to_string(float_format="{:.4g}".format, na_rep="")

    def _repr_html_(self) -> str:
        table = self._printed.to_html(float_format="{:.4g}".format, na_rep="")
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'
