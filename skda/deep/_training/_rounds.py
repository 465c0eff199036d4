"""Taking the steps of a round: their rates, and whether they are called or replayed."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from skorch.callbacks import LRScheduler
from torch.optim import Optimizer

from ..._core.hardware import seeded
from ..._core.params import draw_seed
from ..._core.typing import Array
from ..._core.validation import warn
from .._data._rows import TrainingRows
from .._networks._network import Network
from ..objectives import Objective
from ._callbacks import acting_on_batches
from ._optimizers import can_fuse, fuse
from ._recipe import Recipe
from ._replay import RECORDERS, CaptureError, Replay
from ._step import Step


class Rounds:
    """The steps of one fit. It keeps a ``Step``, and any graph, for each kind of round."""

    def __init__(
        self,
        network: Network,
        objective: Objective,
        optimizer: Optimizer,
        rows: TrainingRows,
        recipe: Recipe,
        callbacks: Sequence[Any],
    ) -> None:
        self.network = network
        self.objective = objective
        self.optimizer = optimizer
        self.rows = rows
        self.recipe = recipe
        self.watchers = acting_on_batches(callbacks)
        self.has_scheduler = any(isinstance(callback, LRScheduler) for callback in callbacks)
        self.is_fused = can_fuse(optimizer, [network, objective])
        # Between rounds, a callback or a user's end_round may replace what a graph has recorded.
        self.captures_each_round = bool(callbacks) or not recipe.is_built_in
        self.replays = self._can_replay()
        self.steps: dict[tuple[bool, bool], Step] = {}
        self.graphs: dict[Step, Replay] = {}

    def _can_replay(self) -> bool:
        is_automatic = isinstance(self.recipe.cuda_graph, str)
        is_wanted = self.recipe.is_built_in if is_automatic else self.recipe.cuda_graph
        if not is_wanted or self.rows.device.type not in RECORDERS:
            return False
        obstacles = {
            "its rows do not stay on the device": self.rows.store.resident is None,
            f"{' and '.join(self.watchers)} must see each batch": self.watchers,
            f"{type(self.objective).__name__} is not replayable": not self.objective.replayable,
            "its optimizer cannot be torch's fused SGD, Adam or AdamW": not self.is_fused,
        }
        causes = [cause for cause, applies in obstacles.items() if applies]
        if causes and not is_automatic:
            warn(f"cuda_graph=True, but this fit's step is not replayed, since {causes[0]}.")
        return not causes

    def _step_of(self, round_index: int) -> Step:
        adapts = bool(self.objective.needs_target(round_index))
        is_taught = self.recipe.is_taught(round_index)
        if (adapts, is_taught) not in self.steps:
            self.steps[adapts, is_taught] = Step(
                self.network,
                self.objective,
                self.optimizer,
                self.rows,
                self.recipe,
                adapts=adapts,
                is_taught=is_taught,
            )
        return self.steps[adapts, is_taught]

    def _schedule(self, round_index: int) -> Array:
        """Return a row for each step, with its progress and then each group's rate."""
        recipe = self.recipe
        numbers = recipe.steps_before(round_index) + np.arange(recipe.rounds[round_index])
        progress = numbers / sum(recipe.rounds)
        groups = self.optimizer.param_groups
        if self.has_scheduler:
            rates = np.outer(np.ones(len(progress)), [group["lr"] for group in groups])
        else:
            first_rates = [group.setdefault("initial_lr", group["lr"]) for group in groups]
            rates = np.outer(list(map(recipe.schedule, progress.tolist())), first_rates)
        # A step that is called gets the same rounded numbers as one that reads them from a tensor.
        return np.column_stack([progress, rates]).astype(np.float32)

    def _set_rates(self, rates: list[float]) -> None:
        if not self.has_scheduler:
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate

    def _replay(self, step: Step) -> bool:
        """Replay one step. Return False if it could not be captured, and so was not taken."""
        if step not in self.graphs:
            self.graphs[step] = Replay(step, step.recorded, self.rows.device)
        try:
            self.graphs[step]()
        except CaptureError as error:
            self.replays = False
            self.graphs.clear()
            warn(
                "The training step could not be captured as a CUDA graph, so the fit goes on "
                f"without one, more slowly. cuda_graph=False does not try. The cause was: {error}"
            )
        return self.replays

    def run(
        self, round_index: int, notify: Callable[..., None], count_step: Callable[[], Any]
    ) -> dict[str, Array]:
        """Train for one round, and return each term of the loss for each of its steps."""
        rng = np.random.default_rng([self.recipe.seed, round_index])
        step = self._step_of(round_index)
        schedule = self._schedule(round_index)
        step.refill(schedule, rng)
        if self.is_fused:
            fuse(self.optimizer)
        if self.captures_each_round:
            self.graphs.clear()
        # Callbacks that act on each batch expect the rates to be floats, and may set them.
        reads_rates = self.is_fused and not self.watchers
        self.network.train()
        with (
            seeded(draw_seed(rng), self.rows.device),
            step.reading_rates() if reads_rates else nullcontext(),
        ):
            for progress, *rates in schedule.tolist():
                step.progress = None
                if not (self.replays and self._replay(step)):
                    step.progress = progress
                    if not reads_rates:
                        self._set_rates(rates)
                    step(notify if self.watchers else None)
                count_step()
        self._set_rates(schedule[-1, 1:].tolist())
        losses = step.losses[: len(schedule)].cpu().numpy().copy()  # type: ignore[index]
        return dict(zip(step.names, losses.T, strict=True))
