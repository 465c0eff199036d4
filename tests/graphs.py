"""An imitation of a CUDA graph on the CPU, so that replayed steps can be tested anywhere.

It has a graph's semantics. Recording changes no memory. In a replay no Python runs, scalars keep
their recorded values, and each kernel reads and writes the memory that it had when it was recorded.
Whatever would wait for a GPU, or read the host's memory, raises an error.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _pinned(tree):
    """The same memory, whatever is later done to the shape or the storage of the originals."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


def _refuse_waits(op, args):
    is_indexing = op in (aten.index.Tensor, aten.index_put_.default)
    by_mask = is_indexing and any(index.dtype == torch.bool for index in _tensors(args[1]))
    is_sized_by_values = torch.Tag.dynamic_output_shape in op.tags and not is_indexing
    if by_mask or is_sized_by_values or torch.Tag.data_dependent_output in op.tags:
        raise RuntimeError(f"{op} would wait for the GPU.")
    if op is aten.lift_fresh.default and args[0].ndim:
        raise RuntimeError("A graph cannot read a tensor from the host's memory.")


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels = []
        #: Each storage that the step has touched, with what it held before.
        self.before = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        _refuse_waits(op, args)
        for storage in (tensor.untyped_storage() for tensor in _tensors((args, kwargs))):
            if storage.data_ptr() not in self.before:
                self.before[storage.data_ptr()] = storage, storage.clone()
        inputs = _pinned((args, kwargs))
        result = op(*args, **kwargs)
        if not (op.is_view or torch.Tag.inplace_view in op.tags or op.namespace == "profiler"):
            self.kernels.append((op, *inputs, _pinned(result)))
        return result


class Imitation:
    """A recorder for ``skda.deep._training._replay.RECORDERS``, which counts what it does."""

    def __init__(self):
        self.n_captures = 0
        self.n_replays = 0

    def __call__(self, step, device, record):
        if not record:
            return step()
        recording = _Recording()
        try:
            with torch.random.fork_rng([]), recording:
                step()
        finally:
            for storage, held in recording.before.values():
                storage.copy_(held)
        self.n_captures += 1

        @torch.no_grad()
        def replay():
            self.n_replays += 1
            for op, args, kwargs, recorded in recording.kernels:
                for old, new in zip(_tensors(recorded), _tensors(op(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)

        replay()
        return replay
