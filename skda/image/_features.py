"""Frozen features of a pretrained network."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import pooch
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._core.hardware import (
    DEVICE,
    own_defaults,
    prediction_device,
    resolve_device,
    uploaded,
)
from .._core.mixins import atomic_fit
from .._core.params import FLAG, MODEL, NONE, ParamsMixin, integer
from .._core.saving import Saved
from .._core.typing import Array, Data
from .._core.validation import check_paths
from ._pretrained import Encoder, feature_width, load_pretrained
from ._reader import PictureReader, one_ahead
from ._store import FeatureStore, open_store, picture_key


def _fingerprint(encoder: Encoder, reader: PictureReader) -> str:
    digest = hashlib.sha256(f"{reader.processor.to_json_string()}{reader.whites}, wide".encode())
    for tensor in encoder.state_dict().values():
        digest.update(tensor.contiguous().numpy())
    return digest.hexdigest()[:32]


class ImageFeatures(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ParamsMixin, Saved, BaseEstimator
):
    """Turn paths of pictures into the features of a frozen, pretrained network.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        A Hugging Face model's name, or a folder that holds one. Pictures get that model's own
        preprocessing. The features are its pooled output, or else its class token; for CLIP, the
        projection of that.
    white : int, default=None
        The value of white in pictures of over 8 bits, such as 4095 for 12. By default ``fit``
        takes the fewest of 8, 10, 12, 14 and 16 bits that hold all its pictures.
    batch_size : int, default=16
        Pictures decoded and run at once.
    device : str or torch.device, default="auto"
        "auto" is the GPU if there is one.
    cache : "auto", path or None, default="auto"
        A folder in which features are kept, so that a search, in any number of processes, does
        not extract them again. A changed picture or model is noticed. "auto" is "skda/features"
        in the user's cache directory; it is safe to delete.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    encoder_ : torch.nn.Module
        The network. It is saved with the estimator, which so loads with no download.

    See Also
    --------
    skda.PretrainedBackbone : Fine-tunes a pretrained network.
    skda.load_image_folder : Lists the pictures of a folder.

    Examples
    --------
    >>> X, y = load_image_folder("photos")  # doctest: +SKIP
    >>> ImageFeatures("facebook/dinov2-small").fit_transform(X).shape[1]  # doctest: +SKIP
    384
    """

    _rules = {
        "model": MODEL,
        "white": integer(1) | NONE,
        "batch_size": integer(1),
        "device": DEVICE,
        "cache": MODEL | NONE,
        "verbose": FLAG | integer(0),
    }

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        white: int | None = None,
        batch_size: int = 16,
        device: str | torch.device = "auto",
        cache: str | os.PathLike[str] | None = "auto",
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.white = white
        self.batch_size = batch_size
        self.device = device
        self.cache = cache
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Load the model, and find one scale for any pictures of 16 bits among these paths."""
        resolve_device(self.device)
        paths = check_paths(X, "X")
        self.encoder_, processor = load_pretrained(self.model)
        reader = PictureReader.of(processor)
        self._reader_ = (
            reader.fitted([paths]) if self.white is None else replace(reader, whites=(self.white,))
        )
        self._width_ = feature_width(self.encoder_, processor)
        self._fingerprint_ = _fingerprint(self.encoder_, self._reader_)
        return self

    @property
    def _n_features_out(self) -> int:
        return self._width_

    def transform(self, X: Data) -> Data:
        """Return the features of the pictures at the paths ``X``, as float32."""
        check_is_fitted(self)
        paths = check_paths(X, "X")
        keys = [picture_key(path) for path in paths]
        folder = pooch.os_cache("skda") / "features" if self.cache == "auto" else self.cache
        result = np.empty((len(paths), self._width_), np.float32)
        with open_store(
            None if folder is None else Path(folder).expanduser(), self._fingerprint_
        ) as store:
            missing = {k: path for k, path in zip(keys, paths, strict=True) if store.get(k) is None}
            if missing:
                self._extract(missing, store)
            for row, key in enumerate(keys):
                result[row] = store.get(key)
        return result

    def _extract(self, paths: dict[bytes, str], store: FeatureStore) -> None:
        device = prediction_device(self.device)
        encoder = uploaded(self.encoder_, device)
        progress = tqdm(total=len(paths), unit="picture", disable=not self.verbose)
        keys = list(paths)
        size = self.batch_size

        def unclaimed() -> Iterator[list[bytes]]:
            # The workers of a search ask for the same pictures at once. Each takes the batches
            # in its own order and skips what another has finished, so they share the work.
            for start in np.random.default_rng().permutation(np.arange(0, len(keys), size)):
                batch = keys[start : start + size]
                if left := [key for key in batch if store.get(key) is None]:
                    yield left
                progress.update(len(batch))

        reader = self._reader_

        def decode(batch: list[bytes]) -> tuple[list[bytes], Array]:
            return batch, reader.decode(np.array([paths[key] for key in batch], dtype=object))

        with progress, own_defaults(device), torch.no_grad():
            for batch, pictures in one_ahead(decode, unclaimed()):
                pixels = reader.inputs(reader.stored(pictures, device))
                store.put(batch, encoder(pixels).cpu().numpy())
