"""What a fitted candidate was, and what it ran with."""

import platform
from importlib import import_module
from typing import Any

from sklearn.pipeline import Pipeline

from ._candidates import BestPlain
from ._twins import WithoutTarget

_LIBRARIES = "skda", "sklearn", "numpy", "scipy"
_OF_NETWORKS = "torch", "skorch"


def _steps(model: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """Return each step that did some work, with the prefix of its parameters."""
    if isinstance(model, Pipeline):
        return [pair for name, step in model.steps for pair in _steps(step, f"{prefix}{name}__")]
    if isinstance(model, BestPlain):
        return _steps(model.estimator_, prefix)
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_, prefix)
    is_hidden = isinstance(model, str | None) or type(model).__name__.startswith("_")
    return [] if is_hidden else [(prefix, model)]


def describe(fitted: Any) -> str:
    """Name the steps of a fitted model."""
    return " + ".join(
        f"{type(step.estimator).__name__} without target"
        if isinstance(step, WithoutTarget)
        else type(step).__name__
        for _, step in _steps(fitted)
    )


def record_of(fitted: Any) -> dict[str, Any]:
    """Return the columns that ``compare_domains`` keeps of a fit."""
    steps = _steps(fitted)
    params = {}
    for prefix, step in steps:
        step_params = step.get_params(deep=False) if hasattr(step, "get_params") else {}
        params.update({prefix + k: v for k, v in getattr(step, "params_", step_params).items()})

    def last(name: str, default: Any) -> Any:
        return next((getattr(s, name) for _, s in steps[::-1] if hasattr(s, name)), default)

    # Whether torch happens to be imported differs between workers.
    names = [*_LIBRARIES, *(_OF_NETWORKS if last("net_", None) is not None else ())]
    versions = {name: str(import_module(name).__version__) for name in names}
    return {
        "model": describe(fitted),
        "params_": params,
        "adaptation_": last("adaptation_", float("nan")),
        "target_shares_": last("target_shares_", None),
        "versions": {"python": platform.python_version(), **versions},
    }
