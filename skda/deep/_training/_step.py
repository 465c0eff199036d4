"""The training step. It is the same on every device, whether it is called or replayed.

All that changes from step to step is drawn on the host once a round, and copied into tensors that
keep their addresses. A cursor on the device picks each step's entry. So the step itself draws no
random numbers, and Python has nothing to decide in it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from ..._core.typing import Array
from .._data._noise import N_WINDOWS, Noise, Views
from .._data._rows import TrainingRows
from .._networks._network import Network
from .._networks._pretrained import pretrained_layers
from ..objectives import Batch, Objective, Outputs
from ..objectives._arguments import in_float32, labeled_part
from ..objectives._base import named_terms, progress_of
from ._optimizers import clip_to_weights, with_options
from ._recipe import TAUGHT_SHARE, Recipe


@contextmanager
def _undone_on_error(*modules: nn.Module) -> Iterator[None]:
    """Put back the tensors that a failed capture rebound. The new ones were never computed."""
    layers = [layer for module in modules for layer in module.modules()]
    held = [
        (layer, {**vars(layer), **dict(layer.named_buffers(recurse=False))}) for layer in layers
    ]
    try:
        yield
    except BaseException:
        for layer, attributes in held:
            for name, value in attributes.items():
                if isinstance(value, Tensor | int | float):
                    setattr(layer, name, value)
        raise


class Step:
    """One step of the optimiser, on batches of one shape.

    The batches have unlabelled rows if the objective takes them, or if a base classifier's labels
    are taught.
    """

    def __init__(
        self,
        network: Network,
        objective: Objective,
        optimizer: Optimizer,
        rows: TrainingRows,
        recipe: Recipe,
        *,
        adapts: bool,
        is_taught: bool,
    ) -> None:
        self.network = network
        self.objective = objective
        self.optimizer = optimizer
        self.parameters = [p for group in optimizer.param_groups for p in group["params"]]
        self.rows = rows
        self.adapts = adapts
        self.bfloat16 = recipe.bfloat16
        settings = recipe.settings
        device = rows.device
        self.sizes = rows.batch_sizes(settings.batch_size, adapts or is_taught)
        self.n_labeled = self.sizes[0] + self.sizes[1]
        self.labels, self.costs = rows.supervision()
        names = pretrained_layers(network) if recipe.settings.clips_pretrained else ()
        self.clipped = [p for name in names for p in network.get_submodule(name).parameters()]
        self.domains = torch.from_numpy(rows.domains).to(device)
        self.taught_labels = None
        if is_taught:
            taught_labels = np.r_[rows.labels, recipe.taught_labels]
            self.taught_labels = torch.from_numpy(taught_labels).to(device)

        rng = np.random.default_rng(recipe.seed)
        sample = rows.store.sample
        input_noise = Noise(
            tuple(sample.shape[1:]),
            device,
            rng,
            settings.input_dropout,
            settings.input_noise,
            settings.input_warp,
        )
        hidden_noise = Noise((network.head.in_features,), device, rng, settings.hidden_dropout)
        self.noises = input_noise, hidden_noise
        n_draws = rows.store.reader.n_draws + input_noise.n_draws

        n_steps = max(recipe.rounds)
        batch_size = sum(self.sizes)
        self.cursor = torch.zeros(1, dtype=torch.long, device=device)
        #: For each step, the numbers of its rows, and their offsets into the pools of noise.
        self.picks = self.cursor.new_zeros((n_steps, 2, batch_size))
        #: For each step and row, numbers from -1 to 1 for crops and warps.
        self.draws = self.costs.new_zeros((n_steps, batch_size, n_draws))
        #: For each step, the progress and then each group's rate; and the same for this step alone.
        self.schedule = self.costs.new_zeros((n_steps, 1 + len(optimizer.param_groups)))
        self.now = self.schedule[:1].clone()
        #: For each step, the value of each named term of the loss.
        self.losses: Tensor | None = None
        self.names: list[str] = []
        #: A step that is not replayed has a float for the progress, and can read streamed rows.
        self.progress: float | None = None
        self.stream: Iterator[Tensor] = iter(())

    def refill(self, schedule: Array, rng: np.random.Generator) -> None:
        """Draw a round, which has a step for each row of ``schedule``."""
        n_steps = len(schedule)
        index = self.rows.draw(n_steps, self.sizes, rng)
        offsets = rng.integers(N_WINDOWS, size=index.shape)
        draws = 2 * rng.random((*index.shape, self.draws.shape[2]), np.float32) - 1
        self.picks[:n_steps] = torch.from_numpy(np.stack([index, offsets], axis=1))
        self.draws[:n_steps] = torch.from_numpy(draws)
        self.schedule[:n_steps] = torch.from_numpy(schedule)
        self.cursor.zero_()
        self.stream = map(self.rows.store.read, index)

    @contextmanager
    def reading_rates(self) -> Iterator[None]:
        """Let the optimiser read its rates from this step's tensors, while the context lasts."""
        with with_options(self.optimizer, "lr", self.now[0, 1:].unbind()):
            yield

    def recorded(self) -> None:
        """Take the step while it is captured. Adam asks to be told, and warns at other times."""
        capturable = [self.cursor.is_cuda] * len(self.optimizer.param_groups)
        with (
            with_options(self.optimizer, "capturable", capturable),
            _undone_on_error(self.network, self.objective),
        ):
            self()

    def __call__(self, notify: Callable[..., None] | None = None) -> None:
        """Take the step at the cursor. ``notify`` tells callbacks of each part of it."""
        torch.index_select(self.schedule, 0, self.cursor, out=self.now)
        index, offsets = self.picks.index_select(0, self.cursor)[0].unbind()
        draws = self.draws.index_select(0, self.cursor)[0] if self.draws.numel() else None
        store = self.rows.store
        resident = store.resident
        stored = next(self.stream) if resident is None else resident.index_select(0, index)
        views = Views(self.noises, store.reader, stored, offsets, draws)
        known = index[: self.n_labeled]
        batch = Batch(
            X=views.cropped,
            y=self.labels.index_select(0, known),
            cost=self.costs.index_select(0, known),
            rows=index,
            n_source=self.sizes[0],
            n_labeled=self.n_labeled,
            progress=self.now[0, 0] if self.progress is None else self.progress,
            domain=self.domains.index_select(0, index),
            view=views.another,
        )
        if notify:
            notify("on_batch_begin", batch)

        batch = replace(batch, X=views.first())
        out = self._forward(views, batch.X)
        terms = self._loss(out, batch)
        for parameter in self.parameters:
            parameter.grad = None
        terms["loss"].backward()
        clip_to_weights(self.clipped)
        if notify:
            notify("on_grad_computed", batch)
        self.optimizer.step()

        values = torch.stack([term.detach().float() for term in terms.values()])
        if self.losses is None:
            self.names = ["train_loss", *list(terms)[1:]]
            self.losses = values.new_zeros((len(self.schedule), len(values)))
        self.losses.index_copy_(0, self.cursor, values[None])
        self.cursor += 1
        if notify:
            notify("on_batch_end", batch, loss=values[0], scores=out.scores)

    def _autocast(self, wanted: bool = True) -> torch.autocast:
        return torch.autocast(self.rows.device.type, torch.bfloat16, wanted and self.bfloat16)

    def _forward(
        self, views: Views, X: Any, network: Network | None = None, *, noise: bool = True
    ) -> Outputs:
        """Run the network, or a copy of it with other weights."""
        used = self.network if network is None else network
        with self._autocast():
            features, layers = used.trace(X, self.objective.layers)
            scores = used.head(views.dropped(features) if noise else features)
        out = Outputs(features, layers, scores.float(), self.network, partial(self._forward, views))
        return out if self.objective.mixed_precision else in_float32(out)

    def _loss(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        is_only_taught = self.taught_labels is not None and not self.adapts
        seen = labeled_part(out, batch) if is_only_taught else (out, batch)
        with self._autocast(self.objective.mixed_precision):
            terms = named_terms(self.objective(*seen))
        if self.taught_labels is not None:
            labels = self.taught_labels.index_select(0, batch.rows[self.n_labeled :])
            terms["taught"] = F.cross_entropy(out.scores[self.n_labeled :], labels)
            weight = (1 - progress_of(batch) / TAUGHT_SHARE).clamp(min=0).float()
            terms["loss"] = terms["loss"] + weight * terms["taught"]
        return terms
