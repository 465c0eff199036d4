"""The adapting members and the user's own: which suit the data, and fitting them on their views."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._core.domains import Domain
from .._core.estimators import class_probabilities, clone_unchecked, logistic
from .._core.numeric.blocks import draw_by_weight
from .._core.numeric.maps import wants_unit_rows
from .._core.routing import fit_any, fit_arguments, target_arguments
from .._core.scaling import MIN_ROWS_TO_ALIGN, align_domains
from .._core.typing import Array, Matrix
from ..kernel import ARRLSClassifier, MEDAClassifier
from ..subspace import SPLClassifier
from . import _defaults as defaults
from ._members import Member
from ._views import ClassMoments, Components, Imputed, Standardized

BASELINE = "logistic"
_SHALLOW = ("SPL", "ARRLS", "MEDA")
_PRESETS = {"fast": _SHALLOW, "best": (*_SHALLOW, "DTN")}

#: A network's first layer takes dense batches, at a cost that follows the width.
_MAX_DEEP_WIDTH = 20_000
_MIN_DEEP_ROWS = 100
#: The neighbour graph and the landmarks cost far more for each row than the other members.
_MAX_KERNEL_ROWS = 30_000


def baseline(width: int) -> Any:
    """The model without adaptation. It takes standardised rows, of unit length unless narrow."""
    return logistic(C=10, standardize=False, unit=wants_unit_rows("auto", width))


def suitable_methods(
    preset: str, n_source: int, n_target: int, width: int, two_overlap: bool
) -> tuple[list[str], list[str]]:
    """The methods that suit the data, and a sentence for each kind that does not."""
    reasons: dict[tuple[str, ...], str] = {}
    if two_overlap:
        reasons["SPL",] = (
            "it halves the target, whatever the proportions of two classes that overlap"
        )
    if n_source + n_target > _MAX_KERNEL_ROWS:
        reasons["ARRLS", "MEDA"] = f"they are slow beyond {_MAX_KERNEL_ROWS:,} rows"
    if preset == "best" and width > _MAX_DEEP_WIDTH:
        reasons["DTN",] = f"its dense batches are slow beyond {_MAX_DEEP_WIDTH:,} features"
    elif preset == "best" and n_source + n_target < _MIN_DEEP_ROWS:
        reasons["DTN",] = f"a network takes at least {_MIN_DEEP_ROWS} rows"
    if n_target < MIN_ROWS_TO_ALIGN:
        reasons = {_PRESETS[preset]: f"adapting takes at least {MIN_ROWS_TO_ALIGN} target rows"}
    methods = [m for m in _PRESETS[preset] if not any(m in group for group in reasons)]
    return [BASELINE, *methods], [f"Left out {', '.join(k)}: {why}." for k, why in reasons.items()]


def make_method(
    method: str, shape: tuple[int, int], per_domain: bool, seed: int, device: Any
) -> Any:
    """For rows of this ``shape``, both domains together. The ensemble sees to label shift."""
    if method == BASELINE:
        return baseline(shape[1])
    if method == "SPL":
        return SPLClassifier(standardize=False, target_shares="source")
    if method != "DTN":
        kind = ARRLSClassifier if method == "ARRLS" else MEDAClassifier
        return kind(
            target_shares="source",
            standardize=False,
            gamma=0.3,
            solver="scalable",
            n_landmarks=defaults.N_LANDMARKS,
            random_state=seed,
        )
    from ..deep import DTNClassifier

    # It is small and short, which averaging makes up for. It does not match the mean predictions,
    # which would force estimated proportions, nor means that are centred already.
    return DTNClassifier(
        fallback=False,
        lam=0 if per_domain else 10,
        mu=0,
        target_shares="source",
        hidden_layer_sizes=128 if shape[1] <= 1024 else 64,
        max_steps=max(300, round(3 * shape[0] ** 0.5)),
        device=device,
        random_state=seed,
    )


def own_estimators(estimators: Any) -> list[tuple[str, Any]]:
    """From a dict, a list of (name, estimator) pairs, or a list of estimators."""
    items = estimators.items() if isinstance(estimators, Mapping) else estimators or ()
    named = []
    for i, item in enumerate(items, start=1):
        pair = isinstance(item, tuple | list) and len(item) == 2
        name, estimator = item if pair else (f"{type(item).__name__} {i}", item)
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"estimators must hold classifier instances; got {estimator!r}.")
        named.append((str(name), estimator))
    return named


def _fit(name: str, estimator: Any, source: Domain, X_target: Matrix, resampled: Array) -> Any:
    """A fitted copy, or a sentence on why there is none."""
    try:
        adapts = "X_target" in target_arguments(estimator)
        if adapts and not np.array_equal(resampled, np.arange(len(source))):
            source = source.take(resampled)
        if source.weight is not None and not fit_arguments(estimator, ["sample_weight"]):
            drawn = draw_by_weight(len(source), source.weight, np.random.default_rng(0))
            every_class = np.setdiff1d(np.unique(source.y, return_index=True)[1], drawn)
            source = replace(source.take(np.r_[drawn, every_class]), weight=None)
        model = clone_unchecked(estimator)
        fitted = fit_any(model, source.X, source.y, X_target, source.weight)
        probe = (source.X if X_target is None else X_target)[:100]
        if not np.isfinite(class_probabilities(fitted, probe, np.unique(source.y))).all():
            raise ValueError("its probabilities are not finite.")
    except Exception as error:
        return f"Member {name!r} failed and was dropped: {type(error).__name__}: {error}"
    return fitted


@dataclass
class MemberFitter:
    """Imputed rows, whose labels are the user's and not codes, and how to fit members on them."""

    imputer: Imputed
    source: Domain
    X_target: Matrix | None
    #: Positions in the source with the target's class proportions, for the members that adapt.
    resampled: Array
    #: Whether scaling each domain by itself extends to each of the source's domains.
    scales_each_domain: bool
    seed: int
    device: Any

    def fit(
        self, methods: list[str], own: list[tuple[str, Any]], n_jobs: int | None, verbose: bool
    ) -> tuple[list[Member], list[str]]:
        """The members that could be fitted, and a sentence for each of the others."""
        members = []

        def jobs() -> Iterator[Any]:
            for member, (X, X_target) in self._unfitted(methods, own):
                members.append(member)
                source = replace(self.source, X=X)
                yield delayed(_fit)(member.name, member.estimator, source, X_target, self.resampled)

        total = len(own) + sum(
            len(methods) - (per_domain and BASELINE in methods) for _, per_domain in self._forms()
        )
        fits = Parallel(n_jobs)(tqdm(jobs(), total=total, unit="fit", disable=not verbose))
        pairs = zip(members, fits, strict=True)
        fitted = [
            replace(member, estimator=fit) for member, fit in pairs if not isinstance(fit, str)
        ]
        return fitted, [fit for fit in fits if isinstance(fit, str)]

    def _forms(self) -> list[tuple[bool, bool]]:
        """For each view: whether it takes square roots, and whether it scales each domain."""
        wide = self.source.X.shape[1] >= defaults.MIN_WIDTH_FOR_ROOTS
        return list(product([False, True] if wide else [False], [False, True]))

    def _unfitted(
        self, methods: list[str], own: list[tuple[str, Any]]
    ) -> Iterator[tuple[Member, Any]]:
        """Each member with its rows. One view is made at a time, to spare memory."""
        for i, (root, per_domain) in enumerate(self._forms() if methods else ()):
            scaler, rows = self._standardized(root, per_domain)
            view, shape = (self.imputer, scaler), (sum(X.shape[0] for X in rows), rows[0].shape[1])
            if set(methods) & set(_SHALLOW):
                pca = Components.fit(rows)
                reduced = pca(rows[0]), pca(rows[1])
            weight = defaults.WEIGHT_OF_ROOTS if root and self.source.X.min() >= 0 else 1.0
            name = f"{'root' if root else 'raw'}, {'per domain' if per_domain else 'joint'}"
            for method in methods:
                if method == BASELINE and per_domain:
                    continue
                member = Member(
                    f"{method} ({name})",
                    "adapting",
                    method,
                    make_method(method, shape, per_domain, self.seed + i, self.device),
                    (*view, pca) if method in _SHALLOW else view,
                    weight,
                    per_domain,
                    defaults.KERNEL_INVERSE_TEMPERATURE,
                )
                yield member, reduced if method in _SHALLOW else rows
        for i, (name, estimator) in enumerate(own, start=1):
            yield (
                Member(name, "own", f"own {i}", estimator, (self.imputer,)),
                (self.source.X, self.X_target),
            )

    def _standardized(self, root: bool, per_domain: bool) -> tuple[Standardized, list[Matrix]]:
        X, weight = self.source.X, self.source.weight
        target = X if self.X_target is None else self.X_target
        # Centring each domain is right only if the classes have the same proportions in both.
        rows = self.resampled if per_domain else np.arange(X.shape[0])
        if weight is not None:
            rows = rows[draw_by_weight(len(rows), weight[rows], np.random.default_rng(0))]
        scaler = Standardized.fit(X[rows], target, root, per_domain)
        source = scaler(X, is_source=True)
        if per_domain and self.scales_each_domain and scaler.width:
            source = align_domains(source, self.source.site)
        if per_domain:
            scaler.classes = ClassMoments.of(replace(self.source, X=source))
        return scaler, [source, scaler(target, is_source=False)]
