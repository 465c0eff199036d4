"""Which models the ensemble fits on which data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from .._numeric.maps import wants_unit_rows
from .._routing import target_arguments
from ..kernel import MEDAClassifier
from ..model_selection._committee import cheap_members
from ..preprocessing._views import View

BASELINE = "logistic"

#: A network's first layer takes dense batches, at a cost that follows the width.
_MAX_DEEP_WIDTH = 20_000
_MIN_DEEP_ROWS = 100
#: The neighbour graph and the landmarks cost far more for each row than the other members.
_MAX_KERNEL_ROWS = 30_000
#: Fewer target rows give no usable mean and deviation, let alone clusters.
MIN_TARGET_ROWS = 20


@dataclass
class Member:
    method: str
    estimator: Any
    #: The position of its view among the ensemble's; None for the rows as the user gave them.
    view: int | None = None
    #: Whether it takes the view's principal components.
    reduced: bool = False
    name: str = ""
    weight: float = 0.0

    @property
    def is_baseline(self) -> bool:
        return self.method == BASELINE

    @property
    def adapts(self) -> bool:
        return "X_target" in target_arguments(self.estimator)


def logistic(width: int) -> Any:
    """The model without adaptation. It takes standardised rows, of unit length unless narrow."""
    classifier = LogisticRegression(C=10, max_iter=1000)
    return make_pipeline(Normalizer(), classifier) if wants_unit_rows("auto", width) else classifier


def _networks(width: int, seed: int) -> dict[str, Any]:
    from ..deep import DSANClassifier, DTNClassifier

    # Averaging makes up for small networks, and they are several times faster.
    small: dict[str, Any] = {"hidden_layer_sizes": 128 if width <= 1024 else 64}
    return {
        "DTN": DTNClassifier(random_state=seed, **small),
        "DSAN": DSANClassifier(random_state=seed, **small),
    }


def built_in_members(
    preset: str | None, views: list[View], n_source: int, n_target: int, width: int, seed: int
) -> tuple[list[Member], list[str]]:
    """The members that suit the data, and a sentence for each kind that does not."""
    if preset is None:
        return [], []
    members = [
        Member(BASELINE, logistic(width), i) for i, v in enumerate(views) if not v.per_domain
    ]
    notes, n_rows = [], n_source + n_target
    deep, kernels = preset == "best", n_rows <= _MAX_KERNEL_ROWS
    if n_target < MIN_TARGET_ROWS:
        notes.append(f"Adapting members need {MIN_TARGET_ROWS} target rows, so none was fitted.")
    else:
        if deep and not (width <= _MAX_DEEP_WIDTH and n_rows >= _MIN_DEEP_ROWS):
            deep = False
            notes.append(
                f"Networks were left out: they need {_MIN_DEEP_ROWS} rows or more, and at most "
                f"{_MAX_DEEP_WIDTH:,} features."
            )
        if not kernels:
            notes.append(
                f"Kernel methods were left out: they take {_MAX_KERNEL_ROWS:,} rows at most."
            )
        for i in range(len(views)):
            shallow: dict[str, Any] = cheap_members(seed + i)
            shallow["MEDA"] = MEDAClassifier(**shallow["ARRLS"].get_params())
            members += [
                Member(method, estimator, i, reduced=True)
                for method, estimator in shallow.items()
                if kernels or method == "SPL"
            ]
            if deep:
                members += [Member(*item, i) for item in _networks(width, seed + i).items()]
    for member in members:
        member.name = f"{member.method} ({views[member.view or 0].name})"
    return members, notes


def own_members(estimators: Any) -> list[Member]:
    """From a dict, a list of (name, estimator) pairs, or a list of estimators."""
    items = estimators.items() if isinstance(estimators, Mapping) else estimators or ()
    members = []
    for i, item in enumerate(items, start=1):
        pair = isinstance(item, tuple | list) and len(item) == 2
        name, estimator = item if pair else (f"{type(item).__name__} {i}", item)
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"estimators must hold classifier instances; got {estimator!r}.")
        members.append(Member(f"own {i}", clone(estimator), name=str(name)))
    return members
