"""TF-IDF of hashed words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from .._core.saving import Saved
from .._core.typing import Array, Matrix

#: Words; in scripts that have no spaces, single characters, whose pairs then stand for words.
TOKEN = r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[\w\u0900-\u0dff]{2,}|[!?$€£%@#]"
_MAX_TERMS = 100_000


def _counts(texts: Array, characters: bool) -> Matrix:
    terms = (
        {"analyzer": "char_wb", "ngram_range": (3, 4)}
        if characters
        else {"token_pattern": TOKEN, "ngram_range": (1, 2)}
    )
    return HashingVectorizer(**terms, norm=None, alternate_sign=False).transform(texts)


@dataclass(frozen=True)
class HashedWords(Saved):
    """Weighs words and their pairs, or runs of characters. It knows them by their hashes alone."""

    terms: Array
    weighting: TfidfTransformer
    characters: bool = False

    @classmethod
    def fit(cls, texts: Array, min_df: int, characters: bool = False) -> Self:
        counts = _counts(texts, characters)
        terms, rows = np.unique(counts.indices, return_counts=True)
        terms = terms[rows >= min_df]
        rows = rows[rows >= min_df]
        terms = np.sort(terms[np.argsort(-rows, kind="stable")[:_MAX_TERMS]])
        terms = terms if len(terms) else np.zeros(1, dtype=int)
        return cls(terms, TfidfTransformer(sublinear_tf=True).fit(counts[:, terms]), characters)

    def __call__(self, texts: Array) -> Matrix:
        return self.weighting.transform(_counts(texts, self.characters)[:, self.terms])
