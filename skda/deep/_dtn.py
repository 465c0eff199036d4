"""The Deep Transfer Network."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from .._core.params import AUTO, NON_NEGATIVE, integer, one_of
from ._adapting import BaseAdaptingClassifier
from ._objective import WARMUP_SHARE, Batch, Objective, Outputs, split_evenly
from ._pseudo_labels import PseudoLabeling
from ._settings import PRESET, Settings, is_published
from .losses import _dtn_terms


class DTNObjective(PseudoLabeling):
    """A source-only round, then rounds on the DTN loss with refreshed pseudo-labels."""

    _warms_up = True

    def __init__(self, lam: float, mu: float, n_rounds: int, gradual: bool) -> None:
        super().__init__()
        self.lam, self.mu, self.n_rounds, self.gradual = lam, mu, n_rounds, gradual

    def plan(self, n_steps: int) -> list[int]:
        warmup = max(1, round(WARMUP_SHARE * n_steps))
        rounds = split_evenly(n_steps - warmup, self.n_rounds)
        self.n_rounds = len(rounds)
        return [warmup, *rounds]

    def needs_target(self, round_index: int) -> bool:
        return round_index > 0

    def admitted_share(self, round_index: int) -> float:
        return (round_index + 1) / max(1, self.n_rounds) if self.gradual else 1.0

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        likelihood = self.supervised_loss(out, batch) * batch.n_labeled
        marginal = conditional = likelihood.new_zeros(())
        if batch.n_labeled < len(batch.rows):
            # Pseudo-labels carry no cost: it has moved them once, and would do so in each round.
            labels = self.labels[batch.rows].masked_fill(batch.rows < self.n_labeled, -1)
            guessed, marginal, conditional = _dtn_terms(
                out.features, out.scores, labels, batch.n_source
            )
            likelihood = likelihood + guessed
        loss = likelihood.add(marginal, alpha=self.lam).add(conditional, alpha=self.mu)
        return {
            # Dividing all of it keeps the balance of the terms, and lr keeps its usual meaning.
            "loss": loss / batch.n_source,
            "likelihood": likelihood,
            "marginal": marginal,
            "conditional": conditional,
        }


@dataclass(kw_only=True, eq=False, repr=False)
class DTNClassifier(BaseAdaptingClassifier):
    """Deep Transfer Network: match the domains' mean features and mean predictions.

    A fifth of the steps train on the source alone. The rest are divided into rounds that train
    on ``skda.deep.losses.dtn_loss`` and then relabel the target.

    Parameters
    ----------
    lam : float, default=10.0
        The weight of the gap between the domains' mean features.
    mu : float, default=10.0
        The weight of the gap between their mean class probabilities. Both weights are relative
        to a log-likelihood that is summed over the batch.
    max_rounds : int or "auto", default="auto"
        The rounds of relabelling; "auto" is 20. The fit ends early once every target row is
        admitted and no pseudo-label changes.
    pseudo_labels : {"auto", "gradual", "all"}, default="auto"
        "gradual", which is "auto", admits the most confident r / T of each predicted class to the
        likelihood in round r of T. "all" admits every row at once.
    preset : {"default", "paper"}, default="default"
        "paper" makes each "auto" the published setting: SGD, all pseudo-labels at once, and no
        dropout, noise or warps. Vectors have one round. Images have batches of 4,000, and only
        they are scaled. ``target_shares=None`` then means "source".
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, the source-only round first. It has the means of the unweighted terms
        ``likelihood``, ``marginal`` and ``conditional``; ``train_loss``, the objective for each
        source row of a batch; ``n_admitted``, the pseudo-labels trained on; and ``n_changed``,
        those that the round changed (in the first round, all).

    See Also
    --------
    skda.DSANClassifier : Matches the features within each class.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Zhang, Yu, Chang, Wang. Deep transfer network: unsupervised domain adaptation. 2015.

    Examples
    --------
    >>> from skda import DTNClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> DTNClassifier(random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85
    True
    """

    lam: float = 10.0
    mu: float = 10.0
    max_rounds: int | str = "auto"
    pseudo_labels: str = "auto"
    preset: str = "default"

    _rules = {
        "lam": NON_NEGATIVE,
        "mu": NON_NEGATIVE,
        "max_rounds": integer(1) | AUTO,
        "pseudo_labels": one_of("auto", "gradual", "all"),
        "preset": PRESET,
    }

    def _objective(self) -> Objective:
        auto = self._automatic()
        if is_published(self) and len(self._row_shape_) == 1:
            auto["max_rounds"] = 1
        rounds, admitted = (auto[k] if (v := getattr(self, k)) == "auto" else v for k in auto)
        return DTNObjective(self.lam, self.mu, rounds, admitted == "gradual")

    def _automatic(self) -> dict[str, Any]:
        return {"max_rounds": 20, "pseudo_labels": "all" if is_published(self) else "gradual"}

    def _published(self, plain: Settings, shape: tuple[int, ...]) -> Settings:
        """The paper gives no count of steps. Each round is to fit its labels before the next."""
        if len(shape) == 3:
            # Such large batches are few, and the first round must learn the source in a fifth.
            large: dict[str, Any] = {"batch_size": 4000, "max_steps": 500, "lr": 0.05}
            return replace(plain, activation="relu", standardize=True, **large)
        return replace(plain, max_steps=2 * plain.max_steps)
