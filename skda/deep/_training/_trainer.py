"""The second stage of a fit: from rows and an objective to a trained net."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import torch
from torch import nn

from ..._core.hardware import seeded, uses_bfloat16
from ..._core.typing import Array
from .._data._rows import TrainingRows
from .._networks._copying import copy_module, detach_computed
from .._networks._modules import built_in, dtn_lenet, initialize, initialize_glorot
from .._networks._network import Network, norms_in_evaluation_mode, probe
from .._networks._pretrained import pretrained_layers
from ..objectives import Objective, Problem
from ._callbacks import acting_on_weights, release_tensors
from ._net import AdaptationNet
from ._optimizers import optimizer_and_schedule
from ._recipe import Recipe
from ._settings import Settings


def is_built_in(objective: Objective) -> bool:
    """Return whether all of an objective's code is skda's own, and so is known to suit a graph."""
    parts = [term for term in objective.modules() if isinstance(term, Objective)]
    return all(type(term).__module__.startswith("skda.") for term in parts)


@dataclass(frozen=True)
class Trainer:
    """Trains the networks of one fit. They share their settings and their initial weights."""

    #: The user's feature extractor, or None for a built-in one.
    module: nn.Module | None
    has_built_in_network: bool
    n_outputs: int
    settings: Settings
    seed: int
    precision: str
    cuda_graph: bool | str
    verbose: bool | int
    #: Arguments for the optimiser, in place of its usual ones.
    optimizer_options: Mapping[str, Any] = field(default_factory=dict)
    callbacks: Sequence[Any] = ()
    fingerprint: str = ""
    held_out: TrainingRows | None = None
    #: A network to start from, in place of new weights. A copy of it is trained.
    start: Network | None = None

    def unobserved(self) -> Self:
        """Return a trainer for a network that only serves the fit, and is not its result.

        Of the callbacks, it keeps those that initialise, freeze or clip weights.
        """
        return replace(self, callbacks=acting_on_weights(self.callbacks), held_out=None)

    def _new_network(
        self, sample: Any, device: torch.device, generator: torch.Generator
    ) -> Network:
        settings = self.settings
        if self.start is not None:
            return copy_module(self.start).eval()
        if self.module is not None:
            extractor = copy_module(self.module).float()
        else:
            build = dtn_lenet if settings.dtn_network else built_in
            shape = sample.shape[1:]
            extractor = build(shape, settings.hidden_layer_sizes, settings.activation).float()
            (initialize_glorot if settings.dtn_network else initialize)(extractor, generator)
        held_norms = norms_in_evaluation_mode(extractor)
        n_features = probe(extractor.to(device), sample)
        head = nn.Linear(n_features, self.n_outputs, dtype=torch.float32)
        initialize(head, generator)
        for parameter in head.parameters() if settings.dtn_network else ():
            nn.init.zeros_(parameter)
        return Network(extractor, head, held_norms)

    def train(
        self, rows: TrainingRows, objective: Objective, taught_labels: Array | None = None
    ) -> AdaptationNet:
        """Return a trained net. It is still on the rows' device, and in evaluation mode."""
        with seeded(self.seed, rows.device):
            net = self._new_net(rows, objective, taught_labels)
            try:
                net.fit(rows)
            finally:
                release_tensors(self.callbacks)
        detach_computed(net.module_.eval())
        return net

    def _new_net(
        self, rows: TrainingRows, objective: Objective, taught_labels: Array | None
    ) -> AdaptationNet:
        settings = self.settings
        generator = torch.Generator().manual_seed(self.seed)
        network = self._new_network(rows.store.sample, rows.device, generator).to(rows.device)
        problem = Problem(
            n_features=network.head.in_features,
            layer_widths=network.widths_of(rows.store.sample, objective.layers),
            n_outputs=network.head.out_features,
            n_labeled=rows.n_labeled,
            n_unlabeled=rows.n_unlabeled,
            input_dropout=settings.input_dropout,
            generator=generator,
            hidden_dropout=settings.hidden_dropout,
            n_domains=max(1, int(rows.domains.max()) + 1),
            network=network,
        )
        objective.setup(problem)
        objective.float()

        optimizer, schedule = optimizer_and_schedule(settings.optimizer)
        options = dict(self.optimizer_options)
        groups = list(options.pop("param_groups", ()))
        for name in pretrained_layers(network) if settings.pretrained_lr is not None else ():
            groups.append((f"{glob.escape(name)}.*", {"lr": settings.pretrained_lr}))
        if settings.optimizer in ("adamw", "sgd"):
            # Decay would break what a parametrisation derives, such as an orthogonal matrix.
            groups.append(("*parametrizations.*", {"weight_decay": 0}))
        recipe = Recipe(
            settings=settings,
            rounds=objective.plan(settings.max_steps),
            schedule=schedule,
            bfloat16=uses_bfloat16(self.precision, network, rows.device),
            seed=self.seed,
            cuda_graph=self.cuda_graph,
            is_built_in=self.has_built_in_network and is_built_in(objective),
            fingerprint=self.fingerprint,
            held_out=self.held_out,
            taught_labels=taught_labels,
        )
        return AdaptationNet(
            network,
            objective,
            recipe=recipe,
            optimizer=partial(optimizer, **options) if options else optimizer,
            optimizer__param_groups=groups,
            lr=settings.lr,
            batch_size=settings.batch_size,
            max_epochs=len(recipe.rounds),
            callbacks=list(self.callbacks),
            device=str(rows.device),
            verbose=self.verbose,
        )
