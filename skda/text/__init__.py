"""From texts to feature vectors. A pretrained encoder needs the ``text`` extra."""

from ._features import TextFeatures

__all__ = ["TextFeatures"]
