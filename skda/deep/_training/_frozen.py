"""A backbone's frozen features, and the new layers trained on them. Fine-tuning starts there."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..._core.hardware import uses_bfloat16
from ..._core.typing import Array
from .._data._blocks import rows_of_a_pass
from .._data._readers import Standardizer
from .._data._rows import RowStore, TrainingRows
from .._networks._copying import copy_module
from .._networks._inference import infer
from .._networks._network import Network
from ..objectives._base import SourceOnlyObjective
from ._settings import Settings
from ._trainer import Trainer

#: The new layers get settings of their own, so that a rate which ruins the fit leaves them sound.
_LEAST_STEPS = 300


@dataclass(frozen=True)
class Frozen:
    #: The backbone's output for every row of the fit, as an array and as rows on the device.
    features: Array
    rows: TrainingRows
    #: The new layers alone, which take those features; and the same behind the backbone.
    top: Network
    network: Network


def fit_frozen(trainer: Trainer, rows: TrainingRows) -> Frozen:
    """Run the backbone once over all rows, and train the new layers on the labelled ones."""
    extractor: Any = copy_module(trainer.module)
    extractor.float().to(rows.device).eval()
    bfloat16 = uses_bfloat16(trainer.precision, extractor, rows.device)

    def pooled(backbone: Any, pixels: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, torch.bfloat16, bfloat16):
            return backbone(pixels).float()

    features = infer(extractor.backbone, rows.store.batches(rows.numbers), len(rows), pooled)
    shape = features.shape[1:]
    pass_size = rows_of_a_pass(shape, rows.device, is_built_in=True)
    store = RowStore([features], Standardizer.identity(shape), rows.device, pass_size)
    frozen_rows = replace(rows, store=store)
    top_trainer = replace(
        trainer.unobserved(),
        module=extractor.bottleneck,
        settings=Settings(max(_LEAST_STEPS, trainer.settings.max_steps // 2), batch_size=128),
        optimizer_options={},
        callbacks=(),
    )
    top = top_trainer.train(frozen_rows.without_target(), SourceOnlyObjective()).module_
    top.zero_grad()
    extractor.bottleneck = top.features
    return Frozen(features, frozen_rows, top, Network(extractor, top.head).eval())
