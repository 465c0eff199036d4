"""Which adapting models the ensemble fits on which data, and the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from .._core.domains import Domain
from .._core.logistic import logistic
from .._core.numeric.maps import wants_unit_rows
from .._core.routing import target_arguments
from .._core.screening import already_screened
from .._core.shares import shares_of
from .._core.typing import Array, Matrix
from .._core.views import ARRLS_ON_VIEWS, View
from ..kernel import ARRLSClassifier, MEDAClassifier
from ..subspace import SPLClassifier
from ._taming import MIN_ROWS_TO_ALIGN

BASELINE = "logistic"
_PRESETS = {"fast": ("SPL", "ARRLS", "MEDA"), "best": ("SPL", "ARRLS", "MEDA", "DTN")}

#: A network's first layer takes dense batches, at a cost that follows the width.
_MAX_DEEP_WIDTH = 20_000
_MIN_DEEP_ROWS = 100
#: The neighbour graph and the landmarks cost far more for each row than the other members.
_MAX_KERNEL_ROWS = 30_000


@dataclass
class Member:
    name: str
    method: str
    estimator: Any
    #: The position of its view among the ensemble's; None for the rows as the user gave them.
    view: int | None = None
    #: Whether it takes the view's principal components.
    reduced: bool = False
    weight: float = 1.0

    @property
    def is_baseline(self) -> bool:
        return self.method == BASELINE

    @property
    def adapts(self) -> bool:
        return "X_target" in target_arguments(self.estimator)


def unadapted(width: int) -> Any:
    """The model without adaptation. It takes standardised rows, of unit length unless narrow."""
    return logistic(C=10, standardize=False, unit=wants_unit_rows("auto", width))


def _network(view: View, n_rows: int, width: int, seed: int, device: Any) -> Any:
    """A small, short DTN: averaging makes up for that, and it is several times faster.

    It does not match the mean predictions, which would force class shares that are only a
    guess, nor the mean features where each domain is centred already.
    """
    from ..deep import DTNClassifier

    return DTNClassifier(
        lam=0 if view.per_domain else 10,
        mu=0,
        target_shares="source",
        hidden_layer_sizes=128 if width <= 1024 else 64,
        max_steps=max(300, round(3 * n_rows**0.5)),
        device=device,
        random_state=seed,
    )


def _unsuited(
    preset: str, n_source: int, n_target: int, width: int, two_overlap: bool
) -> dict[tuple[str, ...], str]:
    """The methods to leave out, and why."""
    if n_target < MIN_ROWS_TO_ALIGN:
        return {_PRESETS[preset]: f"adapting takes at least {MIN_ROWS_TO_ALIGN} target rows"}
    reasons: dict[tuple[str, ...], str] = {}
    if two_overlap:
        reasons["SPL",] = (
            "it cuts the target in halves, whatever the shares of two classes that overlap"
        )
    if n_source + n_target > _MAX_KERNEL_ROWS:
        reasons["ARRLS", "MEDA"] = f"they are slow beyond {_MAX_KERNEL_ROWS:,} rows"
    if preset == "best" and width > _MAX_DEEP_WIDTH:
        reasons["DTN",] = f"its dense batches are slow beyond {_MAX_DEEP_WIDTH:,} features"
    elif preset == "best" and n_source + n_target < _MIN_DEEP_ROWS:
        reasons["DTN",] = f"a network takes at least {_MIN_DEEP_ROWS} rows"
    return reasons


def built_in_members(
    preset: str,
    views: list[View],
    source: Domain,
    n_target: int,
    seed: int,
    device: Any,
    two_overlap: bool = False,
) -> tuple[list[Member], list[str]]:
    """The members that suit the data, and a sentence for each kind that does not."""
    n_source, width = source.X.shape
    unsuited = _unsuited(preset, n_source, n_target, width, two_overlap)
    methods = [m for m in _PRESETS[preset] if not any(m in group for group in unsuited)]
    # Counts and histograms are known to compare better as square roots.
    root_weight = 2.0 if source.X.min() >= 0 else 1.0
    members = []
    for i, view in enumerate(views):
        shallow = {
            "SPL": SPLClassifier(),
            "ARRLS": ARRLSClassifier(**ARRLS_ON_VIEWS, random_state=seed + i),
            "MEDA": MEDAClassifier(**ARRLS_ON_VIEWS, random_state=seed + i),
        }
        for method in methods if view.per_domain else [BASELINE, *methods]:
            if method == "DTN":
                estimator = _network(view, n_source + n_target, width, seed + i, device)
            else:
                estimator = unadapted(width) if method == BASELINE else shallow[method]
            name, weight = f"{method} ({view.name})", root_weight if view.root else 1.0
            members.append(Member(name, method, estimator, i, method in shallow, weight))
    return members, [f"Left out {', '.join(group)}: {why}." for group, why in unsuited.items()]


def own_members(estimators: Any) -> list[Member]:
    """From a dict, a list of (name, estimator) pairs, or a list of estimators."""
    items = estimators.items() if isinstance(estimators, Mapping) else estimators or ()
    members = []
    for i, item in enumerate(items, start=1):
        pair = isinstance(item, tuple | list) and len(item) == 2
        name, estimator = item if pair else (f"{type(item).__name__} {i}", item)
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"estimators must hold classifier instances; got {estimator!r}.")
        members.append(Member(str(name), f"own {i}", clone(estimator)))
    return members


def shares_of_clusters(source: Domain, X_target: Matrix) -> Array:
    """The target's class shares where the classes are well apart: the sizes of its clusters."""
    view = View(root=False, per_domain=False).fit(source.X, X_target)
    X, X_target = view(source.X, is_source=True), view(X_target, is_source=False)
    with already_screened():
        model = SPLClassifier().fit(X, source.y, X_target=X_target, sample_weight=source.weight)
    return shares_of(model.predict(X_target), len(model.classes_))
