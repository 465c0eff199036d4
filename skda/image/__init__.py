"""From folders of pictures to features and fine-tuned networks. Needs the ``image`` extra."""

import importlib
from typing import TYPE_CHECKING, Any

from ._folder import load_image_folder
from ._thumbnails import Thumbnails

if TYPE_CHECKING:
    from ._backbone import PretrainedBackbone
    from ._features import ImageFeatures

__all__ = ["ImageFeatures", "PretrainedBackbone", "Thumbnails", "load_image_folder"]

_NEED_TORCH = {"ImageFeatures": "._features", "PretrainedBackbone": "._backbone"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_NEED_TORCH[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
