"""The Deep Transfer Network."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._core.numeric.classes import admit_confident
from .._core.params import NON_NEGATIVE, integer, one_of
from ._base import BaseDeepClassifier
from ._objective import Batch, Objective, Outputs, Problem, split_evenly
from .losses import _dtn_terms

_WARMUP_SHARE = 0.2


class DTNObjective(Objective):
    """A source-only round, then rounds on the DTN loss with refreshed pseudo-labels."""

    predicted: Tensor
    labels: Tensor

    def __init__(self, lam: float, mu: float, n_rounds: int, gradual: bool) -> None:
        super().__init__()
        self.lam, self.mu, self.n_rounds, self.gradual = lam, mu, n_rounds, gradual

    def setup(self, problem: Problem) -> None:
        self.n_labeled = problem.n_labeled
        # Buffers, so that checkpoints hold them. ``labels`` is indexed by ``Batch.rows``.
        self.register_buffer("labels", torch.full((self.n_labeled + problem.n_unlabeled,), -1))
        self.register_buffer("predicted", torch.full((problem.n_unlabeled,), -1))

    def plan(self, n_steps: int) -> list[int]:
        warmup = max(1, round(_WARMUP_SHARE * n_steps))
        rounds = split_evenly(n_steps - warmup, self.n_rounds)
        self.n_rounds = len(rounds)
        return [warmup, *rounds]

    def needs_target(self, round_index: int) -> bool:
        return round_index > 0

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

    def end_round(self, round_index: int, target_scores: Callable[[], Tensor]) -> dict[str, float]:
        scores = target_scores()
        best, predicted = scores.max(1)
        # Log-odds still rank rows whose probabilities all round to one.
        confidence = best - scores.scatter(1, predicted[:, None], -torch.inf).logsumexp(1)
        pseudo_labels = self.labels[self.n_labeled :]
        n_admitted = int((pseudo_labels >= 0).sum())
        n_changed = int((predicted != self.predicted).sum())
        share = (round_index + 1) / max(1, self.n_rounds) if self.gradual else 1.0
        admitted = admit_confident(predicted.cpu().numpy(), confidence.cpu().numpy(), share)
        pseudo_labels.copy_(torch.from_numpy(admitted))
        self.predicted.copy_(predicted)
        converged = n_admitted == len(predicted) and n_changed == 0
        return {"n_admitted": n_admitted, "n_changed": n_changed, "converged": converged}


class DTNClassifier(BaseDeepClassifier):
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
    max_rounds : int, default=20
        The rounds of relabelling. The fit ends early once every target row is admitted and no
        pseudo-label changes.
    pseudo_labels : {"gradual", "all"}, default="gradual"
        "gradual" admits the most confident r / T of each predicted class to the likelihood in
        round r of T. "all" admits every row at once; with ``input_dropout``,
        ``input_noise`` and ``input_warp`` at 0 that is the paper's Algorithm 1.
    {parameters}

    Attributes
    ----------
    {attributes}
    history_ : skorch.history.History
        One dict a round, the source-only round first. It has the means of the unweighted terms
        ``likelihood``, ``marginal`` and ``conditional``; ``train_loss``, the objective for each
        source row of a batch; ``n_admitted``, the pseudo-labels trained on; and ``n_changed``,
        those that the round changed (in the first round, all).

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

    _rules = {
        "lam": NON_NEGATIVE,
        "mu": NON_NEGATIVE,
        "max_rounds": integer(1),
        "pseudo_labels": one_of("gradual", "all"),
    }

    def __init__(
        self,
        *,
        lam: float = 10.0,
        mu: float = 10.0,
        max_rounds: int = 20,
        pseudo_labels: str = "gradual",
        hidden_layer_sizes: tuple[int, ...] | int | str = "auto",
        activation: str = "auto",
        module: nn.Module | None = None,
        batch_size: int | str = "auto",
        max_steps: int | str = "auto",
        lr: float | str = "auto",
        optimizer: Any = "auto",
        input_dropout: float | str = "auto",
        input_noise: float | str = "auto",
        input_warp: float | str = "auto",
        standardize: bool | str = "auto",
        precision: str = "auto",
        device: str | torch.device = "auto",
        callbacks: list[Any] | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        super().__init__(
            hidden_layer_sizes=hidden_layer_sizes,
            activation=activation,
            module=module,
            batch_size=batch_size,
            max_steps=max_steps,
            lr=lr,
            optimizer=optimizer,
            input_dropout=input_dropout,
            input_noise=input_noise,
            input_warp=input_warp,
            standardize=standardize,
            precision=precision,
            device=device,
            callbacks=callbacks,
            class_weight=class_weight,
            random_state=random_state,
            verbose=verbose,
        )
        self.lam = lam
        self.mu = mu
        self.max_rounds = max_rounds
        self.pseudo_labels = pseudo_labels

    def _objective(self) -> Objective:
        gradual = self.pseudo_labels == "gradual"
        return DTNObjective(self.lam, self.mu, self.max_rounds, gradual)
