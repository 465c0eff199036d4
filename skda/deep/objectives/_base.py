"""What a deep method gives the shared loop, and what the loop hands to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ROUNDS = 20
#: The part of a fit's steps after which the source alone gives useful pseudo-labels.
WARMUP_SHARE = 0.2


@dataclass(frozen=True)
class Problem:
    """What ``Objective.setup`` is told. The training rows are numbered, labelled ones first.

    Attributes
    ----------
    n_features : int
        The width of ``Outputs.features``.
    layer_widths : list of int
        The entries that one row has in each of ``Outputs.layers``.
    n_outputs : int
        The width of ``Outputs.scores``: the number of classes, or of a regressor's outputs.
    n_labeled, n_unlabeled : int
        The rows with a label, of either domain, and the rows of ``X_target``.
    input_dropout : float
        The share of the inputs that training drops.
    generator : torch.Generator
        A seeded CPU generator that no other thread draws from.
    hidden_dropout : float
        The share of the features that training drops before the last layer.
    """

    n_features: int
    layer_widths: list[int]
    n_outputs: int
    n_labeled: int
    n_unlabeled: int
    input_dropout: float
    generator: torch.Generator
    hidden_dropout: float = 0.0


@dataclass(frozen=True)
class Batch:
    """The rows of one step: source rows, then any labelled target rows, then unlabelled ones.

    Attributes
    ----------
    X : Tensor of shape (n_rows, ...)
        The input, standardised and with its training noise.
    y : Tensor of shape (n_labeled,) or (n_labeled, n_outputs)
        The labels of the leading rows, as positions in ``classes_``; or a regressor's values,
        standardised.
    cost : Tensor of shape (n_labeled,)
        Their ``class_weight``, scaled to a mean of about one. ``sample_weight`` is not in it:
        source rows are drawn in proportion to that.
    rows : Tensor of shape (n_rows,)
        Each row's number in the training data, for objectives that remember rows.
    n_source, n_labeled : int
        The source rows, and those together with the labelled target rows.
    progress : float or Tensor
        The share of the fit's steps that is done, from 0 to 1. It is a scalar tensor only in a step
        that is replayed as a CUDA graph.
    """

    X: Tensor
    y: Tensor
    cost: Tensor
    rows: Tensor
    n_source: int
    n_labeled: int
    progress: float | Tensor

    def split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Split a tensor that has a row for each row of the batch into the source's rows and the
        target's.
        """
        source, target = values.split([self.n_source, len(values) - self.n_source])
        return source, target


@dataclass(frozen=True)
class Outputs:
    """One pass of the network over a ``Batch``.

    Attributes
    ----------
    features : Tensor of shape (n_rows, n_features)
        The extractor's output. It is float32, unless the objective asks for ``mixed_precision``.
    layers : list of Tensor
        The outputs of the layers that ``Objective.layers`` names; if none, just ``features``.
    scores : float32 Tensor of shape (n_rows, n_outputs)
        The last layer's output: a classifier's logits, or a regressor's standardised values.
    """

    features: Tensor
    layers: list[Tensor]
    scores: Tensor


def split_evenly(n_steps: int, n_rounds: int) -> list[int]:
    """Return the number of steps of each round. There are fewer rounds if there are fewer steps."""
    edges = np.linspace(0, n_steps, min(n_rounds, n_steps) + 1).round().astype(int)
    return np.diff(edges).tolist()


class Objective(nn.Module):
    """The loss of a deep method. Subclass it; only ``forward`` has to be written.

    Pass an instance to ``DeepAdaptClassifier`` or ``DeepAdaptRegressor``. Its own parameters are
    trained with the network's, its buffers go into checkpoints, and both are dropped after the fit.

    Attributes
    ----------
    layers : sequence of str
        Inner layers whose outputs it needs, as the extractor's ``named_modules()`` names them.
    mixed_precision : bool, default=False
        Whether it takes bfloat16 features, and runs under autocast, in a fit that uses bfloat16.
    replayable : bool, default=True
        Set it to False if ``forward`` can never be part of a CUDA graph.

    See Also
    --------
    skda.DeepAdaptClassifier : Trains with your own loss.
    skda.DeepAdaptRegressor : Trains with your own loss, for numbers.
    """

    layers: Sequence[str] = ()
    mixed_precision = False
    replayable = True

    def setup(self, problem: Problem) -> None:
        """Build the layers and buffers whose sizes depend on the data. Called once, seeded."""

    def forward(self, out: Outputs, batch: Batch) -> Tensor | Mapping[str, Tensor]:
        """Return the scalar to minimise.

        It may also be a dict with that under "loss", beside terms for ``history_``.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(out, batch).")

    def supervised_loss(self, out: Outputs, batch: Batch) -> Tensor:
        """Return the labelled rows' mean cross-entropy, with each row's times its cost; or for a
        regressor their mean squared error.
        """
        scores = out.scores[: batch.n_labeled]
        if batch.y.is_floating_point():
            return F.mse_loss(scores, batch.y)
        return (batch.cost * F.cross_entropy(scores, batch.y, reduction="none")).mean()

    def plan(self, n_steps: int) -> list[int]:
        """Return the number of steps of each round. By default there are 20 equal rounds."""
        return split_evenly(n_steps, _ROUNDS)

    def needs_target(self, round_index: int) -> bool:
        """Return whether this round's batches have unlabelled rows. By default all do."""
        return True

    def end_round(
        self, round_index: int, target_scores: Callable[[], Tensor]
    ) -> Mapping[str, float]:
        """Finish a round, and return further entries for ``history_``.

        ``"converged": True`` ends the fit.

        ``target_scores()`` runs the network on every unlabelled row, without noise.
        """
        return {}


def progress_of(batch: Batch) -> Tensor:
    """Return the batch's progress as a float64 tensor, whether or not the step is replayed.

    So the same operations make a weight from it in both cases, and give the same bits.
    """
    if isinstance(batch.progress, Tensor):
        return batch.progress.double()
    return torch.tensor(batch.progress, dtype=torch.float64)


def supervised_term(batch: Batch) -> str:
    """Return the history's key for ``Objective.supervised_loss``."""
    return "squared_error" if batch.y.is_floating_point() else "cross_entropy"


class SourceOnlyObjective(Objective):
    """The supervised loss alone."""

    mixed_precision = True

    def needs_target(self, round_index: int) -> bool:
        return False

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        loss = self.supervised_loss(out, batch)
        return {"loss": loss, supervised_term(batch): loss}


class PilotObjective(SourceOnlyObjective):
    """A short fit of the source, for a first view of the target."""

    def plan(self, n_steps: int) -> list[int]:
        return [max(1, round(WARMUP_SHARE * n_steps))]
