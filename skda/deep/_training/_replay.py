"""Replaying a training step as one CUDA graph.

A small network's step is hundreds of short kernels, and Python takes ten times as long to launch
them as the GPU takes to run them. A graph records them once. It also freezes all that Python did:
floats, branches and the addresses of tensors keep their recorded values, and nothing raises.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Protocol

import torch

Work = Callable[[], None]

#: These first steps are real ones, in which the optimiser and cuBLAS make their state.
_WARMUP_STEPS = 2
_ONE_CAPTURE = threading.Lock()


class CaptureError(RuntimeError):
    """A step could not be recorded. None of it has run."""


class Recorder(Protocol):
    def __call__(self, step: Work, device: torch.device, record: bool) -> Work | None:
        """Take one step. With ``record``, also return the function that takes further ones."""


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Return one stream for all fits, since cuBLAS keeps a workspace for each that it has seen."""
    return torch.cuda.Stream(device)


def _on_gpu(step: Work, device: torch.device, record: bool) -> Work | None:
    """This is the ``Recorder`` for CUDA, and the only code that touches its graphs."""

    def capture(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
        # torch.cuda.graph would always empty the allocator's cache, which costs more than it saves.
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            work()
        finally:
            graph.capture_end()
        return graph

    side = _side_stream(device)
    main = torch.cuda.current_stream(device)
    with _ONE_CAPTURE, torch.cuda.device(device):
        free, total = torch.cuda.mem_get_info(device)
        if record and free < total / 2:
            # The memory of earlier graphs is not reused, and cannot be freed during a capture.
            torch.cuda.empty_cache()
        side.wait_stream(main)
        try:
            with torch.cuda.stream(side):
                if not record:
                    step()
                    return None
                try:
                    graph = capture(step)
                except BaseException:
                    # A failed capture breaks torch's generator in the whole process, until another
                    # one succeeds.
                    with suppress(RuntimeError):
                        capture(lambda: torch.ones(1, device=device))
                    raise
        finally:
            main.wait_stream(side)
        graph.replay()  # Recording ran nothing.
        return graph.replay


#: The kinds of device that have graphs.
RECORDERS: dict[str, Recorder] = {"cuda": _on_gpu}


class Replay:
    """Takes the same step again and again. Python runs only in the first three."""

    def __init__(self, step: Work, recorded_step: Work, device: torch.device) -> None:
        self.step = step
        self.recorded_step = recorded_step
        self.device = device
        self.n_steps = 0
        self.replay: Work | None = None

    def __call__(self) -> None:
        if self.replay is not None:
            return self.replay()
        if self.n_steps == 0:
            # If the device has no streams, that shows here, apart from any error of the step's own.
            self._try(lambda: None, record=False)
        if self.n_steps < _WARMUP_STEPS:
            RECORDERS[self.device.type](self.step, self.device, record=False)
        else:
            self.replay = self._try(self.recorded_step, record=True)
        self.n_steps += 1

    def _try(self, step: Work, record: bool) -> Work | None:
        try:
            return RECORDERS[self.device.type](step, self.device, record)
        except Exception as error:
            # Ending a broken capture raises too, and hides what broke it.
            cause = error.__context__ or error
            raise CaptureError(str(cause).strip().partition("\n")[0]) from error
