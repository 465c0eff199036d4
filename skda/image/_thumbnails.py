"""Features of pictures that need no network."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._core.saving import Saved
from .._core.typing import Data
from .._core.validation import check_paths
from ._decode import open_picture, white_of

_SIDE = 16


class Thumbnails(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Saved, BaseEstimator):
    """Turn paths of pictures into their colours at 16 x 16 pixels. It downloads nothing.

    That suits digits and other small, centred pictures, but not photographs.

    See Also
    --------
    skda.ImageFeatures : Features of a frozen, pretrained network.

    Examples
    --------
    >>> Thumbnails().fit_transform(paths).shape[1]  # doctest: +SKIP
    768
    """

    _n_features_out = 3 * _SIDE**2

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find one scale for any pictures of 16 bits among the paths ``X``."""
        self._whites_ = white_of(check_paths(X, "X"))
        return self

    def transform(self, X: Data) -> Data:
        """Return the pixels of the pictures at the paths ``X``, from 0 to 1."""
        check_is_fitted(self)
        pictures = (open_picture(path, self._whites_) for path in check_paths(X, "X"))
        pixels = [np.ravel(picture.resize((_SIDE, _SIDE))) for picture in pictures]
        return np.array(pixels, dtype=np.float32) / 255
