"""Words, and a pretrained encoder's embedding."""

import os
from typing import Any, Self

from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.mixins import atomic_fit
from .._core.params import DEVICE_NAME, FLAG, MODEL, NONE, ParamsMixin, Rule, integer
from .._core.saving import Saved
from .._core.typing import Data
from .._core.validation import check_texts
from .._tables.words import HashedWords


class TextFeatures(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ParamsMixin, Saved, BaseEstimator
):
    """Turn texts into a sentence embedding, followed by the TF-IDF of their words and word pairs.

    Each part has unit length. A missing text is an empty one.

    Parameters
    ----------
    model : str, path or None, default="sentence-transformers/all-MiniLM-L6-v2"
        A Hugging Face model's name, or a folder that holds one. The embedding is what
        sentence-transformers makes of it.
        The default is for English. None downloads nothing, and needs no extra.
    prompt : str, default=None
        What goes before each text: the name of one of the model's prompts, or the text itself.
        None takes the model's default prompt, if it has one.
    words : bool, default=True
        Add the 100,000 commonest terms of ``fit``, which makes the output sparse. They are kept as
        hashes.
    characters : bool, default=False
        Add the 100,000 commonest runs of three and four characters within words, in the same way.
        They make up for the words that are too rare in a few short texts.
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
        "prompt": Rule("a string", lambda v: isinstance(v, str)) | NONE,
        "words": FLAG,
        "characters": FLAG,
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
        prompt: str | None = None,
        words: bool = True,
        characters: bool = False,
        min_df: int = 5,
        max_tokens: int = 128,
        batch_size: int = 32,
        device: Any = "auto",
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.prompt = prompt
        self.words = words
        self.characters = characters
        self.min_df = min_df
        self.max_tokens = max_tokens
        self.batch_size = batch_size
        self.device = device
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Load the model, and count the words of the texts ``X``."""
        texts = check_texts(X, "X")
        if self.model is None and not (self.words or self.characters):
            raise ValueError("With model=None, words or characters must be True.")
        kinds = [False] * bool(self.words) + [True] * bool(self.characters)
        self._terms_ = [HashedWords.fit(texts, self.min_df, characters) for characters in kinds]
        self._encoder_: Any = None
        self.n_embedding_features_ = 0
        if self.model is not None:
            from .._core.hardware import resolve_device
            from ._sentences import SentenceModel

            resolve_device(self.device)
            self._encoder_ = SentenceModel.load(self.model, self.max_tokens, self.prompt)
            self.n_embedding_features_ = self._encoder_(texts[:1], 1, "cpu", False).shape[1]
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_embedding_features_ + sum(len(block.terms) for block in self._terms_)

    def transform(self, X: Data) -> Data:
        """Return the features of the texts ``X``."""
        check_is_fitted(self)
        texts = check_texts(X, "X")
        blocks = [block(texts) for block in self._terms_]
        if self._encoder_ is not None:
            embedded = self._encoder_(texts, self.batch_size, self.device, self.verbose)
            if not blocks:
                return embedded
            blocks.insert(0, sparse.csr_matrix(embedded))
        return sparse.hstack(blocks, "csr")
