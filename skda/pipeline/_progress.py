"""Telling scikit-learn's callbacks, and a verbose user, how far a pipeline is."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from .._core.typing import Data
from ._steps import is_active


def with_callbacks(pipeline: Any, run: Callable[..., Data]) -> Callable[..., Data]:
    """Wrap ``run`` so that the callbacks are torn down after it, where scikit-learn has them."""
    if not hasattr(pipeline, "set_callbacks"):
        return run
    import sklearn.callback

    return sklearn.callback.with_callbacks(run)


class Progress:
    """The fit of one pipeline, reported with the task names that sklearn's own uses."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.context = None
        if hasattr(pipeline, "set_callbacks"):
            # Despite its underscore, this is the documented way for an estimator to start.
            self.context = pipeline._init_callback_context(max_subtasks=len(pipeline.steps))

    @contextmanager
    def whole(self, rows: dict[str, Data]) -> Iterator[None]:
        """Report the start and the end of a whole fit.

        ``rows`` holds ``X`` and ``y``, and is read again at the end.
        """
        if self.context is None:
            yield
        else:
            yield from self._task(self.context, rows)

    @contextmanager
    def step(self, i: int, step: Any, rows: dict[str, Data]) -> Iterator[None]:
        name = self.pipeline.steps[i][0]
        n_steps = len(self.pipeline.steps)
        start = time.perf_counter()
        if self.context is None:
            yield
        else:
            task = "fit-final-estimator" if i == n_steps - 1 else f"fit-transform-{name}"
            context = self.context.subcontext(task_name=task)
            # The context is set as an attribute, which would hide a cached step from ``memory``.
            follows = is_active(step) and (self.pipeline.memory is None or i == n_steps - 1)
            with context.propagate_callback_context(step) if follows else nullcontext():
                yield from self._task(context, rows)
        if self.pipeline.verbose and is_active(step):
            seconds = time.perf_counter() - start
            print(f"[Pipeline] (step {i + 1} of {n_steps}) {name}: {seconds:.1f}s")

    def _task(self, context: Any, rows: dict[str, Data]) -> Iterator[None]:
        context.call_on_fit_task_begin(estimator=self.pipeline, **rows)
        yield
        context.call_on_fit_task_end(estimator=self.pipeline, **rows)
