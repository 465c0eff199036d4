"""Finding the pretrained layers of a network, which take a gentler rate than new ones."""

import sys

from torch import nn

from ...image import PretrainedBackbone


def pretrained_layers(module: nn.Module) -> list[str]:
    """Return the names of the outermost backbones and Hugging Face models in a module."""
    # If transformers has not been imported, no layer can be one of its models.
    transformers = sys.modules.get("transformers")
    names: list[str] = []
    for name, layer in module.named_modules():
        if any(outer == "" or f"{name}.".startswith(f"{outer}.") for outer in names):
            continue
        if isinstance(layer, PretrainedBackbone):
            names.append(f"{name}.backbone".lstrip("."))
        elif transformers is not None and isinstance(layer, transformers.PreTrainedModel):
            names.append(name)
    return names
