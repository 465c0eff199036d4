"""TF-IDF of hashed words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from .saving import Saved
from .typing import Array, Matrix

#: Words; in scripts that have no spaces, single characters, whose pairs then stand for words.
TOKEN = r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[\w\u0900-\u0dff]{2,}|[!?$€£%@#]"
_MAX_TERMS = 100_000


def _counts(texts: Array) -> Matrix:
    words = HashingVectorizer(
        token_pattern=TOKEN, ngram_range=(1, 2), norm=None, alternate_sign=False
    )
    return words.transform(texts)


@dataclass(frozen=True)
class HashedWords(Saved):
    """Of words and pairs of words, which are known by their hashes alone."""

    terms: Array
    weighting: TfidfTransformer

    @classmethod
    def fit(cls, texts: Array, min_df: int) -> Self:
        counts = _counts(texts)
        terms, rows = np.unique(counts.indices, return_counts=True)
        terms, rows = terms[rows >= min_df], rows[rows >= min_df]
        terms = np.sort(terms[np.argsort(-rows, kind="stable")[:_MAX_TERMS]])
        terms = terms if len(terms) else np.zeros(1, dtype=int)
        return cls(terms, TfidfTransformer(sublinear_tf=True).fit(counts[:, terms]))

    def __call__(self, texts: Array) -> Matrix:
        return self.weighting.transform(_counts(texts)[:, self.terms])
