"""The form in which a source and a target are returned."""

from typing import Any

from sklearn.utils import Bunch

from .._core.typing import Array, Matrix


def task(
    source: tuple[Matrix, Array], target: tuple[Matrix, Array], return_X_y: bool, **details: Any
) -> Any:
    if return_X_y:
        return (*source, *target)
    return Bunch(X=source[0], y=source[1], X_target=target[0], y_target=target[1], **details)
