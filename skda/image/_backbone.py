"""A pretrained network to fine-tune."""

import os
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from .._core.hardware import seeded
from .._core.params import AUTO, FLAG, NON_NEGATIVE, NONE, integer
from .._core.saving import Saved
from ._pretrained import feature_width, load_pretrained
from ._reader import PictureReader


class PretrainedBackbone(Saved, nn.Module):
    """A pretrained network and a new bottleneck layer, as the ``module`` of a deep estimator.

    The estimator then takes paths of pictures and trains the new layers on the frozen features.
    From there it fine-tunes a copy end to end, by default with SGD at a rate of 0.05 and 32 + 32
    pictures a step. Pretrained batch normalisation keeps its statistics.

    Parameters
    ----------
    model : str or path, default="microsoft/resnet-50"
        A Hugging Face model's name, or a folder that holds one.
    bottleneck : int or None, default=256
        The width of a new layer, with batch normalisation and ReLU, after the pooled output.
    lr_factor : float or "auto", default="auto"
        The pretrained layers' learning rate, as a share of the estimator's ``lr``. At the default
        ``lr``, "auto" gives 0.0002 to a convolutional network with batch normalisation that SGD
        trains, and 0.00002 to any other, whose gradients SGD then limits to its weights' length.
    freeze : list of str, default=()
        Layers to leave as they are, as ``named_modules()`` names them, such as
        "backbone.model.embedder". Freezing the early ones saves most of the backward pass.
    augment : bool, default=True
        Crop and mirror pictures at random in training.

    See Also
    --------
    skda.ImageFeatures : Features of a frozen, pretrained network.
    skda.DSANClassifier : Matches the features within each class.

    Examples
    --------
    >>> model = DSANClassifier(module=PretrainedBackbone("microsoft/resnet-50"))  # doctest: +SKIP
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "microsoft/resnet-50",
        *,
        bottleneck: int | None = 256,
        lr_factor: float | str = "auto",
        freeze: Sequence[str] = (),
        augment: bool = True,
    ) -> None:
        super().__init__()
        (integer(1) | NONE).check("bottleneck", bottleneck)
        (NON_NEGATIVE | AUTO).check("lr_factor", lr_factor)
        FLAG.check("augment", augment)
        self.name = os.fspath(model)
        self.lr_factor = lr_factor
        self.backbone, processor = load_pretrained(model)
        self._reader = PictureReader.of(processor, augment)
        self.bottleneck = nn.Sequential()
        if bottleneck is not None:
            with seeded(0, torch.device("cpu")):
                layer = nn.Linear(feature_width(self.backbone, processor), bottleneck)
            self.bottleneck.extend([layer, nn.BatchNorm1d(bottleneck), nn.ReLU()])
        layers = dict(self.named_modules())
        for name in [freeze] if isinstance(freeze, str) else freeze:
            if name not in layers:
                outer = [known for known in layers if 0 < known.count(".") < 5][:20]
                raise ValueError(f"freeze names {name!r}; the module has {outer}.")
            layers[name].requires_grad_(False)

    @property
    def is_convolutional(self) -> bool:
        """Whether the backbone is built as a ResNet is, with batch and no layer normalisation."""
        kinds = [type(layer).__name__ for layer in self.backbone.modules()]
        is_transformer = any("LayerNorm" in kind or "Attention" in kind for kind in kinds)
        return any("BatchNorm" in kind for kind in kinds) and not is_transformer

    def train(self, mode: bool = True) -> Self:
        """Set the mode as torch does, but keep the backbone's batch normalisation in evaluation
        mode.
        """
        super().train(mode)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.eval()
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the features of a preprocessed batch of shape (n, 3, height, width)."""
        return self.bottleneck(self.backbone(pixels))

    def __repr__(self) -> str:
        return f"PretrainedBackbone({self.name!r})"
