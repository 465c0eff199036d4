"""Format 4 converted, clipped and dropped columns during validation. Its models still need that."""

from collections import OrderedDict
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from .._core.estimators import changed
from .._core.numeric.blocks import dense, map_rows, result_dtype
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix


class Quantiles(Saved):
    """These served the refusals, and were values of single rows. They are dropped on loading."""


class Rescaling(Saved):
    """``factor * clip(X / gain)``, for each column or channel. Source rows have no gain."""

    gain: Array | float = 1.0
    bounds: tuple[Array, Array] | None = None
    factor: Array | float = 1.0
    #: Of an ensemble's signals, before their features are taken.
    signal_gain: Array | float = 1.0

    def for_source(self) -> "Rescaling":
        return changed(self, gain=1.0, signal_gain=1.0)

    @property
    def is_identity(self) -> bool:
        return self.bounds is None and bool(np.all(self.gain == 1) and np.all(self.factor == 1))

    def _by_channel(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        ones = np.ones(shape[0])
        axes = (-1, *[1] * (len(shape) - 1))
        return (ones * self.gain).reshape(axes), (ones * self.factor).reshape(axes)

    def __call__(self, X: Matrix) -> Matrix:
        if self.is_identity:
            return X
        gain, factor = self._by_channel(X.shape[1:])
        if sparse.issparse(X) and self.bounds is None:
            return (X @ sparse.diags(factor / gain)).astype(result_dtype(X))

        def one_block(rows: Matrix) -> Array:
            rows = dense(rows) / gain
            return factor * (rows if self.bounds is None else rows.clip(*self.bounds))

        return map_rows(one_block, X, int(np.prod(X.shape[1:])), result_dtype(X))

    def of_signals(self, X: Data) -> Data:
        return changed(Rescaling(), gain=self.signal_gain)(X)

    def torch_layers(self, shape: tuple[int, ...]) -> dict[str, Any]:
        from ..deep._networks._export import Rescale, Squash

        gain, factor = self._by_channel(shape)
        layers: dict[str, Any] = {"convert": Rescale(0 * gain, 1 / gain)}
        if self.bounds is not None:
            layers["fence"] = Squash(*self.bounds, *np.zeros_like(self.bounds))
        return layers | {"select": Rescale(0 * gain, factor)}


def keep_conversion(model: Any) -> None:
    """Keep what a model did to its rows, if it did anything, and forget what it refused them by."""
    old = vars(model).pop("_rescaling_", Rescaling())
    signals = vars(getattr(model, "_extractor_", old)).pop("rescaling", Rescaling())
    kept = changed(
        Rescaling(), gain=old.gain, bounds=old.bounds, factor=old.factor, signal_gain=signals.gain
    )
    if not (kept.is_identity and signals.is_identity):
        model._conversion_ = kept


class Converting:
    """This puts the conversion before an estimator, which keeps its class and all its methods.

    A new fit forgets the conversion.
    """

    _conversion_ = Rescaling()

    def validate_rows(self: Any, X: Data) -> Matrix:
        return self._conversion_(super().validate_rows(X))  # type: ignore[misc]

    def as_source(self: Any) -> Any:
        return changed(super().as_source(), _conversion_=self._conversion_.for_source())  # type: ignore[misc]

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        base = type(self).__bases__[1]
        return restore_converting, (object.__new__(base),), self.__getstate__()


class ConvertingNetwork(Converting):
    def to_torch(self: Any) -> Any:
        module = super().to_torch()  # type: ignore[misc]
        layers = self._conversion_.torch_layers(self._row_shape_) | dict(module.named_children())
        return type(module)(OrderedDict(layers)).eval()


@cache
def converting(base: type) -> type:
    mixin = ConvertingNetwork if hasattr(base, "to_torch") else Converting
    return type(base.__name__, (mixin, base), {"__module__": "skda", "__doc__": base.__doc__})


def restore_converting(empty: Any) -> Any:
    """Return an empty estimator that converts. Pickles name this function, so it must not move."""
    return object.__new__(converting(empty.__class__))
