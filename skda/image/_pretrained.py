"""Loading a Hugging Face vision model as a feature extractor."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from .._core.extras import require
from .._core.hardware import seeded


@contextmanager
def _quiet() -> Iterator[None]:
    logging = require("transformers.utils.logging", "image")
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


class Encoder(nn.Module):
    """A pretrained model that gives one vector a picture."""

    def __init__(self, model: nn.Module, has_pooler: bool) -> None:
        super().__init__()
        self.model, self.has_pooler = model, has_pooler

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels)
        if self.has_pooler and output.get("pooler_output") is not None:
            return output["pooler_output"].flatten(1)
        hidden = output["last_hidden_state"]
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def load_pretrained(model: str | os.PathLike[str]) -> tuple[Encoder, Any]:
    """The encoder, in evaluation mode, and its image processor. No remote code is run."""
    transformers = require("transformers", "image")
    require("PIL", "image")
    name = os.path.expanduser(model)
    try:
        with _quiet(), seeded(0, torch.device("cpu")):
            processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
            network, info = transformers.AutoModel.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
    except (OSError, ValueError) as error:
        raise OSError(
            f"model={name!r} could not be loaded as a Hugging Face image model or a folder "
            f"that holds one: {error}"
        ) from error
    # Classification checkpoints of ViT have no pooler, and a random one would scramble features.
    missing = [key for key in info["missing_keys"] if not key.endswith("num_batches_tracked")]
    if untrained := [key for key in missing if not key.startswith("pooler.")]:
        raise OSError(f"model={name!r} has no weights for {sorted(untrained)[:3]}.")
    encoder = Encoder(getattr(network, "vision_model", network), has_pooler=not missing)
    return encoder.eval().to(memory_format=torch.channels_last), processor  # type: ignore[call-overload]


def feature_width(encoder: Encoder, processor: Any) -> int:
    blank = require("PIL.Image", "image").new("RGB", (64, 64))
    with torch.no_grad():
        return encoder(processor(images=blank, return_tensors="pt")["pixel_values"]).shape[1]
