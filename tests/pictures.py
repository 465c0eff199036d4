"""Small stand-ins for a pretrained model and for folders of pictures."""

import numpy as np
import torch
import transformers
from PIL import Image


def save_tiny_model(folder):
    """A local Hugging Face folder with a very small ResNet."""
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic"
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.ResNetModel(config).save_pretrained(folder)
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


def save_pictures(source, target):
    """Red and green pictures of mixed sizes; the target's are darker."""
    rng = np.random.default_rng(0)
    for folder, count, level in (source, 12, 200), (target, 9, 150):
        for channel, name in enumerate(["red", "grün"]):
            (folder / name).mkdir(parents=True)
            for i in range(count):
                pixels = rng.integers(0, 50, (*rng.integers(20, 60, 2), 3), dtype=np.uint8)
                pixels[..., channel] += level
                Image.fromarray(pixels).save(folder / name / f"{i}.png")
    return source, target
