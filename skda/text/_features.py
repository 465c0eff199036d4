"""Words, and a pretrained encoder's embedding."""

import os
from typing import Any, Self

from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.mixins import atomic_fit
from .._core.params import DEVICE_NAME, FLAG, MODEL, NONE, ParamsMixin, integer
from .._core.saving import Saved
from .._core.typing import Data
from .._core.validation import check_texts
from .._core.words import HashedWords


class TextFeatures(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ParamsMixin, Saved, BaseEstimator
):
    """Turn texts into a sentence embedding, followed by the TF-IDF of their words and word pairs.

    Each part has unit length. A missing text is an empty one.

    Parameters
    ----------
    model : str, path or None, default="sentence-transformers/all-MiniLM-L6-v2"
        A Hugging Face model's name, or a folder that holds one. The embedding is the mean of its
        last hidden states. The default is for English. None downloads nothing, and needs no extra.
    words : bool, default=True
        Add the 100,000 commonest terms of ``fit``, which makes the output sparse. They are kept as
        hashes.
    min_df : int, default=5
        A term is used only if this many texts of ``fit`` have it. A hash can be found again by
        trying, so a lower value lets a saved model give away a name or a number.
    max_tokens : int, default=128
        The model reads this much of a text. The words come from all of it.
    batch_size : int, default=32
        Texts run at once.
    device : str or torch.device, default="auto"
        "auto" is the GPU if there is one.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_embedding_features_ : int
        The leading columns that are the embedding. The model is saved with the estimator, which so
        loads with no download.

    See Also
    --------
    skda.AutoAdaptClassifier : Takes texts as they are.
    skda.ImageFeatures : The same for pictures.

    Examples
    --------
    >>> TextFeatures(None).fit_transform(5 * ["good film", "bad film", None]).shape
    (15, 5)
    """

    _rules = {
        "model": MODEL | NONE,
        "words": FLAG,
        "min_df": integer(1),
        "max_tokens": integer(3),
        "batch_size": integer(1),
        "device": DEVICE_NAME,
        "verbose": FLAG | integer(0),
    }

    def __init__(
        self,
        model: str | os.PathLike[str] | None = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        words: bool = True,
        min_df: int = 5,
        max_tokens: int = 128,
        batch_size: int = 32,
        device: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.words = words
        self.min_df = min_df
        self.max_tokens = max_tokens
        self.batch_size = batch_size
        self.device = device
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Load the model, and count the words of the texts ``X``."""
        texts = check_texts(X, "X")
        if self.model is None and not self.words:
            raise ValueError("With model=None, words must be True.")
        self._words_ = HashedWords.fit(texts, self.min_df) if self.words else None
        self._encoder_: Any = None
        self.n_embedding_features_ = 0
        if self.model is not None:
            from .._core.hardware import resolve_device
            from ._sentences import SentenceEncoder

            resolve_device(self.device)
            self._encoder_ = SentenceEncoder.load(self.model, self.max_tokens)
            self.n_embedding_features_ = self._encoder_(texts[:1], 1, "cpu", False).shape[1]
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_embedding_features_ + (len(self._words_.terms) if self._words_ else 0)

    def transform(self, X: Data) -> Data:
        """The features of the texts ``X``."""
        check_is_fitted(self)
        texts = check_texts(X, "X")
        if self._encoder_ is None:
            return self._words_(texts)  # type: ignore[misc]
        embedded = self._encoder_(texts, self.batch_size, self.device, self.verbose)
        if self._words_ is None:
            return embedded
        return sparse.hstack([sparse.csr_matrix(embedded), self._words_(texts)], "csr")
