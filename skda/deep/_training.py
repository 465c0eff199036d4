"""From an estimator's settings and rows to a trained net."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from skorch.history import History
from torch import Tensor, nn

from .._core.hardware import uses_bfloat16
from ..image import PretrainedBackbone
from ._batches import TrainingRows
from ._callbacks import release_tensors
from ._modules import Network, built_in, dtn_lenet, initialize, initialize_glorot, probe
from ._net import AdaptationNet, Recipe
from ._objective import Objective, Problem
from ._settings import Settings, is_published, optimizer_and_schedule


@dataclass(frozen=True)
class Run:
    """What the nets of one fit share."""

    n_outputs: int
    settings: Settings
    seed: int
    device: torch.device
    fingerprint: str
    held_out: TrainingRows | None


def new_network(
    module: nn.Module | None,
    sample: Tensor,
    n_outputs: int,
    settings: Settings,
    generator: torch.Generator,
    as_in_dtn: bool = False,
) -> Network:
    """Build the network.

    For images, ``as_in_dtn`` gives it the DTN authors' layers and initial weights.
    """
    if module is not None:
        extractor = copy.deepcopy(module).float()
    else:
        shape, sizes = sample.shape[1:], settings.hidden_layer_sizes
        build = dtn_lenet if as_in_dtn else built_in
        extractor = build(shape, sizes, settings.activation).float()
        (initialize_glorot if as_in_dtn else initialize)(extractor, generator)
    head = nn.Linear(probe(extractor.to(sample.device), sample), n_outputs, dtype=torch.float32)
    initialize(head, generator)
    for parameter in head.parameters() if as_in_dtn else ():
        nn.init.zeros_(parameter)
    return Network(extractor, head)


def train(
    estimator: Any,
    network: Network,
    objective: Objective,
    rows: TrainingRows,
    settings: Settings,
    generator: torch.Generator,
    *,
    callbacks: Sequence[Any] = (),
    fingerprint: str = "",
    held_out: TrainingRows | None = None,
) -> tuple[AdaptationNet, History]:
    """Train the network.

    Return it on the CPU and ready to predict, with the history of its rounds.
    """
    module = estimator.module
    drops_features = module is None and len(rows.shape) > 2 and not is_published(estimator)
    problem = Problem(
        n_features=network.head.in_features,
        layer_widths=network.to(rows.device).widths_of(rows.sample, objective.layers),
        n_outputs=network.head.out_features,
        n_labeled=rows.n_labeled,
        n_unlabeled=rows.n_unlabeled,
        input_dropout=settings.input_dropout,
        generator=generator,
        hidden_dropout=0.5 if drops_features else 0.0,
    )
    objective.setup(problem)
    objective.float()

    groups = []
    if isinstance(module, PretrainedBackbone):
        groups.append(("features.backbone.*", {"lr": settings.lr * module.lr_factor}))
    optimizer, schedule = optimizer_and_schedule(settings.optimizer)
    recipe = Recipe(
        rounds=objective.plan(settings.max_steps),
        schedule=schedule,
        input_dropout=settings.input_dropout,
        input_noise=settings.input_noise,
        input_warp=settings.input_warp,
        hidden_dropout=problem.hidden_dropout,
        bfloat16=uses_bfloat16(estimator.precision, network, rows.device),
        seed=generator.initial_seed(),
        fingerprint=fingerprint,
        held_out=held_out,
    )
    estimator._use(precision="bfloat16" if recipe.bfloat16 else "float32")
    net = AdaptationNet(
        network,
        objective,
        recipe=recipe,
        optimizer=optimizer,
        optimizer__param_groups=groups,
        lr=settings.lr,
        batch_size=settings.batch_size,
        max_epochs=len(recipe.rounds),
        callbacks=list(callbacks),
        device=str(rows.device),
        verbose=estimator.verbose,
    )
    try:
        net.fit(rows)
    finally:
        release_tensors(callbacks)
    internal = ("batches", "fingerprint")
    history = History({k: v for k, v in row.items() if k not in internal} for row in net.history)
    net.finish()
    return net, history
