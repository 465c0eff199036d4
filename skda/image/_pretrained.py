"""Loading a Hugging Face vision model as a feature extractor."""

import os
from typing import Any

import torch
from torch import Tensor, nn

from .._core.extras import quiet_transformers, require
from .._core.hardware import own_defaults, seeded
from .._core.saving import Saved


class Encoder(Saved, nn.Module):
    """A pretrained model that gives one vector a picture."""

    def __init__(
        self,
        model: nn.Module,
        has_pooler: bool,
        projection: nn.Module | None,
        has_class_token: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.has_pooler = has_pooler
        self.projection = projection
        self.has_class_token = has_class_token

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels, **self._no_masking(pixels))
        if self.has_pooler and output.get("pooler_output") is not None:
            pooled = output["pooler_output"].flatten(1)
            return pooled if self.projection is None else self.projection(pooled)
        hidden = output["last_hidden_state"]
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden[:, 0] if self.has_class_token else hidden.mean(1)

    def _no_masking(self, pixels: Tensor) -> dict[str, Tensor]:
        """Return the arguments that keep a masked autoencoder from shuffling its
        patches at random.
        """
        config: Any = self.model.config
        if getattr(config, "mask_ratio", None) != 0:
            return {}
        order = torch.arange((config.image_size // config.patch_size) ** 2, device=pixels.device)
        return {"noise": order.expand(len(pixels), -1)}


def _model_class(transformers: Any, config: Any) -> Any:
    """Return the class that loads this model.

    ``AutoModel`` would drop the projection from a checkpoint of CLIP's vision half.
    """
    name = "CLIPVisionModelWithProjection"
    return getattr(transformers, name if name in (config.architectures or ()) else "AutoModel")


def load_pretrained(model: str | os.PathLike[str]) -> tuple[Encoder, Any]:
    """Return the encoder, in evaluation mode, and its image processor. No remote code is run.

    The processor is the one on Pillow, so that a saved model loads without torchvision.
    """
    transformers = require("transformers", "image")
    require("PIL", "image")
    name = os.path.expanduser(model)
    cpu = torch.device("cpu")
    try:
        with quiet_transformers(), own_defaults(cpu), seeded(0, cpu):
            processor = transformers.AutoImageProcessor.from_pretrained(
                name, backend="pil", trust_remote_code=False
            )
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type == "vit_mae":
                config.mask_ratio = 0.0
            network, info = _model_class(transformers, config).from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                trust_remote_code=False,
            )
    except ImportError as error:
        if "timm" not in str(error):
            raise
        raise ImportError(
            f"model={name!r} is one of timm's. Run: pip install timm. That brings torchvision, "
            "which must be the build that goes with your torch."
        ) from error
    except (OSError, ValueError) as error:
        raise OSError(
            f"model={name!r} could not be loaded as a Hugging Face image model or a folder "
            f"that holds one: {error}"
        ) from error
    vision = getattr(network, "vision_model", network)
    missing = [key for key in info["missing_keys"] if not key.endswith("num_batches_tracked")]
    # A classifier on CLIP or SigLIP has only the vision half, and reads the mean of its tokens.
    classifies = any(kind.endswith("ForImageClassification") for kind in config.architectures or ())
    is_half = classifies and vision is not network
    missing = [key for key in missing if not is_half or key.startswith("vision_model.")]
    # Classification checkpoints of ViT have no pooler, and a random one would scramble features.
    if untrained := [
        key for key in missing if not key.startswith(("pooler.", "vision_model.head."))
    ]:
        raise OSError(f"model={name!r} has no weights for {sorted(untrained)[:3]}.")
    projection = None if is_half else getattr(network, "visual_projection", None)
    has_token = any("cls_token" in key or "class_embedding" in key for key in vision.state_dict())
    encoder = Encoder(vision, not (missing or is_half), projection, has_token and not is_half)
    return encoder.eval().to(memory_format=torch.channels_last), processor  # type: ignore[call-overload]


def feature_width(encoder: Encoder, processor: Any) -> int:
    blank = require("PIL.Image", "image").new("RGB", (64, 64))
    with own_defaults(torch.device("cpu")), torch.no_grad():
        return encoder(processor(images=blank, return_tensors="pt")["pixel_values"]).shape[1]
