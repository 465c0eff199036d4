"""The ``standardize`` parameter of the kernel and subspace methods."""

from functools import partial
from typing import Any

import numpy as np

from .._core.domains import Domains
from .._core.numeric.blocks import lazily, result_dtype
from .._core.params import FLAG, ParamsMixin, one_of
from .._core.typing import Data, Matrix
from .scaling import Standardize, holds_words, scales_of_words
from .tails import Tails, winsorized_moments

STANDARDIZE = FLAG | one_of("auto", "clip")
#: A column whose deviation is this many times the median column's would decide every distance.
_DOMINANT = 10.0


def fit_scaler(data: Domains, standardize: bool | str) -> tuple[Standardize | None, bool | str]:
    """Return the map of the columns for both domains, and what ``standardize`` came to.

    The map does not centre, as the methods do.
    """
    if not standardize:
        return None, False
    tails = Tails.of(data.parts)
    if standardize == "auto" and holds_words(data.X):
        return Standardize.by(None, scales_of_words(data.parts), tails), "auto"
    variance = winsorized_moments(data.parts, tails, data.weights())[1]
    varies = variance > 0
    if standardize == "auto":
        standardize = bool(
            varies.any() and variance.max() > _DOMINANT**2 * np.median(variance[varies])
        )
    if standardize == "clip" or not standardize:
        return Standardize.by(None, np.ones(len(variance)), tails), "clip"
    return Standardize.by(None, np.sqrt(np.where(varies, variance, np.inf)), tails), True


class StandardizeMixin(ParamsMixin):
    """Sends the rows of ``fit``, and all later ones, through ``scaler_``."""

    _rules = {"standardize": STANDARDIZE}

    standardize: bool | str
    scaler_: Standardize | None
    validate_rows: Any

    def _fit_scaler(self, data: Domains) -> Domains:
        # A method with a map for each domain squashes each by itself, and keeps the columns' units.
        is_idle = getattr(self, "_has_two_maps", False) and isinstance(self.standardize, str)
        self.scaler_, used = (None, "clip") if is_idle else fit_scaler(data, self.standardize)
        self._use(standardize=used)
        return data.map(self._scale)

    def _scale(self, X: Matrix) -> Matrix:
        return (
            X
            if self.scaler_ is None
            else lazily(partial(self.scaler_.apply, dtype=result_dtype(X)), X)
        )

    def _scaled_rows(self, X: Data) -> Matrix:
        return self._scale(self.validate_rows(X))
