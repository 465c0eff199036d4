"""The course of a model in service."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from .._core.extras import as_text, make_axes
from .._core.metric import METRICS
from .._core.typing import Data
from ..ensemble import AdaptationReport, RegressionReport


class DriftDisplay:
    """The estimated score, its interval and the distance from the source, over batches.

    Parameters
    ----------
    reports : list of AdaptationReport or RegressionReport
        The ``report_`` of each batch, in order. A model keeps only its latest.
    names : list, default=None
        Of the batches. By default they count from 1.

    Attributes
    ----------
    ax_ : list of two matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skda.ensemble.AdaptationReport : The classifier's report.

    Examples
    --------
    >>> from skda import AutoAdaptClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(strength=0.3, random_state=0)
    >>> model = AutoAdaptClassifier(preset="fast", random_state=0).fit(Xs, ys, X_target=Xt)
    >>> display = DriftDisplay.from_estimator(model, [Xt, Xt + 0.1])
    """

    def __init__(self, reports: Iterable[Any], *, names: Sequence[Any] | None = None) -> None:
        self.reports = list(reports)
        self.names = names
        kinds = AdaptationReport, RegressionReport
        if not self.reports or not all(isinstance(report, kinds) for report in self.reports):
            raise ValueError("reports must hold the report_ of one or more batches.")
        if len({getattr(report, "metric", None) for report in self.reports}) > 1:
            raise ValueError("reports must all be of one metric.")
        if names is not None and len(names) != len(self.reports):
            raise ValueError(f"names has {len(names)} entries for {len(self.reports)} reports.")

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        batches: Iterable[Data],
        *,
        names: Sequence[Any] | None = None,
        ax: Any = None,
    ) -> Self:
        """Adapt copies of a fitted estimator to each unlabelled batch in turn, and draw them."""
        if not (hasattr(estimator, "adapt") and hasattr(estimator, "report_")):
            raise TypeError(
                "estimator must be a fitted AutoAdapt estimator, or what skda.adapt returns."
            )
        reports = [(estimator := estimator.adapt(batch)).report_ for batch in batches]
        return cls(reports, names=names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the estimates on the first axes, and the distances on the second."""
        self.ax_ = scores, distances = make_axes(ax, 2, 6.5, 2.3, columns=1)
        self.figure_ = scores.figure
        places = np.arange(1, len(self.reports) + 1)
        if isinstance(first := self.reports[0], AdaptationReport):
            rows = [(r.estimated_score, *r.score_interval) for r in self.reports]
        else:
            rows = [(r.estimated_rmse, *r.rmse_interval) for r in self.reports]
        estimate, low, high = np.transpose(rows)
        scores.plot(places, estimate, marker="o", label="estimate")
        scores.fill_between(places, low, high, alpha=0.2, label="90% range")
        scores.set_ylabel(METRICS[first.metric] if hasattr(first, "metric") else "RMSE")
        scores.legend(loc="best")
        distances.plot(places, [r.distance for r in self.reports], marker="o", color="tab:red")
        distances.set(xlabel="batch", ylabel="A-distance", ylim=(-0.05, 2.05))
        shown = slice(None, None, -(-len(places) // 12))
        for axes in self.ax_:
            names = places if self.names is None else list(self.names)
            axes.set_xticks(places[shown], [as_text(name) for name in names[shown]])
        return self
