"""What the ensemble of regressors can say about its own result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._base_report import BaseReport

if TYPE_CHECKING:
    import pandas as pd

#: The two means disagree if they are this part of the source's error apart.
_APART = 0.5
#: How many times the source's error the estimate may be.
_GROWTH = 1.5


@dataclass(frozen=True, repr=False, eq=False)
class RegressionReport(BaseReport):
    """The ``report_`` of ``AutoAdaptRegressor``. Print it, or read its fields.

    Means and errors are in the units of ``y``, and come from a sample of the target's rows.

    Attributes
    ----------
    estimated_rmse : float
        The likeliest root mean squared error on the target.
    rmse_interval : (float, float)
        A 90% range for it. Without labels it is a heuristic: it assumes that the shift does about
        as much harm as on our benchmarks. Random labels make it a fair interval.
    source_rmse : float
        The error on held-out source rows.
    source_mean, target_mean : float
        The mean of ``y``, and the model's mean prediction for the target.
    unaligned_mean, aligned_mean : float
        The mean prediction if the shift of the columns is real, and if it is an instrument's.
    mean_given : bool
        Whether ``target_mean`` came from the user.
    aligned : float
        The part of the vote that aligned rows hold.
    distance : float
        The proxy A-distance between the domains, from 0 (alike) to 2 (always told apart).
    unfamiliar_share : float
        The part of the target's rows that are unlike any source row.
    n_target, n_labels : int
        The rows of ``X_target``, and the labelled ones that the model has learned from.
    notes : list of str
        Columns and rows that were not used.
    """

    estimated_rmse: float
    rmse_interval: tuple[float, float]
    source_rmse: float
    source_mean: float
    target_mean: float
    unaligned_mean: float
    aligned_mean: float
    mean_given: bool
    aligned: float
    distance: float
    unfamiliar_share: float
    n_target: int
    n_labels: int
    notes: list[str]
    _members: dict[str, list[Any]]
    _unfamiliar: Any
    _columns: Any

    @property
    def members(self) -> "pd.DataFrame":
        """One row a member, with its weight and its mean prediction before any label."""
        import pandas as pd

        return pd.DataFrame(self._members).set_index("member")

    def _doubts(self) -> list[str]:
        found, gap = [], abs(self.aligned_mean - self.unaligned_mean)
        if gap > _APART * self.source_rmse and not (self.mean_given or self.n_labels):
            found.append(
                f"The mean prediction is {self.unaligned_mean:.4g} if the target really differs, "
                f"and {self.aligned_mean:.4g} if only its instrument does. Unlabelled rows cannot "
                "settle which. Pass target_mean, or a few labels to update."
            )
        if self.estimated_rmse > _GROWTH * self.source_rmse:
            found.append(
                f"The RMSE may be as high as {self.rmse_interval[1]:.3g}, against "
                f"{self.source_rmse:.3g} on the source. {self._advice()}"
            )
        return found

    def _sentences(self) -> list[str]:
        basis = (
            f"It rests on {self.n_labels} label(s), and assumes that their rows are random ones."
            if self.n_labels
            else "With no labels this is a rule of thumb: it assumes that a row means the same in "
            "both domains."
        )
        low, high = self.rmse_interval
        return [
            f"The estimated target RMSE is {self.estimated_rmse:.3g}, with a 90% range of "
            f"{low:.3g} to {high:.3g}. {basis}",
            f"On held-out source rows it is {self.source_rmse:.3g}.",
            f"The source's mean is {self.source_mean:.4g}, and the target's is "
            f"{'given' if self.mean_given else 'predicted'} as {self.target_mean:.4g}.",
            f"The members predict a mean of {self.unaligned_mean:.4g} without alignment and "
            f"{self.aligned_mean:.4g} with it. Aligned rows hold {self.aligned:.0%} of the vote.",
        ]
