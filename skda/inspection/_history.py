"""The course of a deep fit."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from .._core.estimators import steps_of
from .._core.extras import as_text, make_axes

_BOOKKEEPING = ("epoch", "step", "dur")
_TITLES = {
    "train_loss": "training loss",
    "marginal": "gap between mean features",
    "conditional": "gap between mean predictions",
    "n_admitted": "pseudo-labels trained on",
    "n_changed": "pseudo-labels changed",
}


class HistoryDisplay:
    """Each loss term and count of a deep fit against the training step, one panel each.

    Parameters
    ----------
    history : list of dict
        A deep estimator's ``history_``.

    Attributes
    ----------
    ax_ : list of matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skda.inspection.DomainDisplay : Plots the domains before and after adaptation.

    Examples
    --------
    >>> from skda import DTNClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(random_state=0)
    >>> display = HistoryDisplay.from_estimator(DTNClassifier().fit(Xs, ys, X_target=Xt))
    """

    def __init__(self, *, history: Sequence[Mapping[str, Any]]) -> None:
        self.history = history

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, keys: Sequence[str] | None = None, ax: Any = None
    ) -> Self:
        """Draw a fitted deep estimator, or the one in a pipeline or search. See ``plot``."""
        check_is_fitted(estimator)
        deep = [step for step in steps_of(estimator) if hasattr(step, "history_")]
        if not deep:
            raise TypeError("estimator has no history_; only the deep estimators record one.")
        return cls(history=deep[-1].history_).plot(ax, keys=keys)

    def plot(self, ax: Any = None, *, keys: Sequence[str] | None = None) -> Self:
        """Draw the history entries ``keys``, by default all terms and counts, one to an axes."""
        known = [key for key, value in self.history[-1].items() if type(value) in (int, float)]
        keys = [keys] if isinstance(keys, str) else keys
        keys = keys or [key for key in known if key not in _BOOKKEEPING]
        if unknown := [key for key in keys if key not in known]:
            raise ValueError(f"keys has {unknown}; the history has {known}.")
        self.ax_ = make_axes(ax, len(keys), 3.6, 2.7)
        self.figure_ = self.ax_[0].figure
        # DTN's first round has no target: its gaps are not measured, and every label is new.
        warmed_up = "n_changed" in known and len(self.history) > 1
        for axes, key in zip(self.ax_, keys, strict=True):
            rows = list(self.history)[
                warmed_up and key in ("marginal", "conditional", "n_changed") :
            ]
            axes.plot([row["step"] for row in rows], [row[key] for row in rows], marker=".")
            axes.set(title=as_text(_TITLES.get(key, key.replace("_", " "))), xlabel="step")
            axes.set_xlim(left=0)
            axes.set_ylim(bottom=min(0, *(row[key] for row in rows)))
        return self
