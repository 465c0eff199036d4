"""The way back from an adapted network to the unadapted one."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..._core.typing import Array
from ..._core.validation import warn
from ...base import FallbackWarning
from .._data._rows import TrainingRows
from .._networks._network import Network
from .._training._trainer import Trainer
from ..objectives._base import WARMUP_SHARE, SourceOnlyObjective
from ._plan import STOPS, Plan
from ._sample import Sample


@dataclass(frozen=True)
class Unadapted:
    """The networks that learn from the labelled rows alone. Each is trained if it is asked for."""

    trainer: Trainer
    rows: TrainingRows

    def pilot(self) -> Network:
        """Return a network from a short fit."""
        trainer = self.trainer.unobserved()
        n_steps = max(1, round(WARMUP_SHARE * trainer.settings.max_steps))
        trainer = replace(trainer, settings=replace(trainer.settings, max_steps=n_steps))
        return trainer.train(self.rows.without_target(), SourceOnlyObjective()).module_

    @cached_property
    def twin(self) -> Network:
        """The network without its adaptation. For a backbone, that is the frozen model."""
        if self.trainer.start is not None:
            return self.trainer.start
        trainer = self.trainer.unobserved()
        return trainer.train(self.rows.without_target(), SourceOnlyObjective()).module_


def fall_back(
    network: Network, unadapted: Network, plan: Plan, sample: Sample
) -> tuple[float, Array]:
    """Move the weights towards ``unadapted`` until they are safe.

    Return the part of the adaptation that is kept, and the sample's logits. Both networks must come
    from the same initial weights, or what lies between them is useless.
    """
    unadapted_logits = sample.target_logits(unadapted)
    start = unadapted.state_dict()
    end = copy.deepcopy(network.state_dict())
    real = [k for k, v in end.items() if isinstance(v, torch.Tensor) and v.is_floating_point()]
    for kept in np.arange(plan.adaptation, 0, -1 / STOPS).tolist():
        network.load_state_dict(end | {k: start[k].lerp(end[k], kept) for k in real})
        logits = sample.target_logits(network)
        if not plan.loses(logits, unadapted_logits):
            return kept, logits
    network.load_state_dict(start)
    return 0.0, unadapted_logits


def warn_of_fallback(model: Any) -> None:
    if model.adaptation_ < 1:
        idle = "" if model.adaptation_ else ", so the method's own parameters had no effect"
        warn(
            f"{type(model).__name__} fell back towards the unadapted network, as adapting seemed "
            f"unsafe on these data. It kept {model.adaptation_:.0%} of the adaptation{idle}. "
            "fallback=False gives the method itself.",
            FallbackWarning,
        )
