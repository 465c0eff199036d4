"""Peak memory, of torch as well as of numpy."""

import tracemalloc
import weakref

import torch
from torch.overrides import TorchFunctionMode


class _Tensors(TorchFunctionMode):
    """tracemalloc cannot see torch's allocator, so this follows the storage of every result."""

    def __init__(self):
        super().__init__()
        self.live, self.size, self.peak = set(), 0, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        # A sparse tensor is made of dense ones, which are counted.
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            storage = result.untyped_storage()
            # Storage that cannot be resized is numpy's, and is counted there.
            if storage.resizable() and storage.data_ptr() not in self.live:
                self.live.add(storage.data_ptr())
                self.size += storage.nbytes()
                self.peak = max(self.peak, self.size)
                weakref.finalize(storage, self._free, storage.data_ptr(), storage.nbytes())
        return result

    def _free(self, address, size):
        self.live.discard(address)
        self.size -= size


def peak_of(work):
    """The result of ``work()``, and an upper bound on the bytes that it held at once."""
    tracemalloc.start()
    try:
        with _Tensors() as tensors:
            result = work()
        return result, tracemalloc.get_traced_memory()[1] + tensors.peak
    finally:
        tracemalloc.stop()
