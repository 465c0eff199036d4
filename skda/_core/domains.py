"""The rows of one fit, with all that is known about each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .numeric.blocks import sample_rows
from .saving import Saved
from .task import check_length
from .typing import Array, Data, Matrix
from .validation import from_tensor, n_rows, naming, take

#: Nothing that a model stores may rest on fewer rows than this.
GROUP_SIZE = 5


@dataclass(frozen=True)
class Domain(Saved):
    """Validated rows from one place.

    Attributes
    ----------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,), or None
        For classes, positions in the estimator's ``classes_``.
    weight : ndarray of shape (n_rows,), or None
        The positive ``sample_weight`` of each row, if any was given.
    site : ndarray of shape (n_rows,), or None
        Each row's ``source_domain`` as a number from 0, if any was given.
    rows : ndarray of shape (n_rows,), or None
        The positions of these rows in what was passed to ``fit``; None if all were kept.
    """

    X: Matrix
    y: Any = None
    weight: Array | None = None
    site: Any = None
    rows: Array | None = None

    def __len__(self) -> int:
        return n_rows(self.X)

    @property
    def weight_or_ones(self) -> Array:
        """Each row's ``weight``, which is 1 if none was given."""
        return np.ones(len(self)) if self.weight is None else self.weight

    def take(self, index: Array) -> "Domain":
        """Return the rows at these positions."""
        y, weight, site = (a if a is None else a[index] for a in (self.y, self.weight, self.site))
        rows = index if self.rows is None else self.rows[index]
        return Domain(take(self.X, index), y, weight, site, rows)


def sample_domain(
    domain: Domain, limit: int, rng: np.random.Generator, groups: Array | None
) -> Domain:
    """Return about ``limit`` random rows at most, with at least one of each group."""
    rows = sample_rows(len(domain), limit, rng)
    return domain.take(
        rows if groups is None else np.union1d(rows, np.unique(groups, return_index=True)[1])
    )


@dataclass(frozen=True)
class Domains:
    """The validated arguments of ``fit``.

    Attributes
    ----------
    source : Domain
    target : Domain or None
        The unlabelled target rows.
    labeled : Domain or None
        The labelled target rows.
    costs : ndarray of shape (n_classes,), or None
        The estimator's ``class_weight`` for each class, if it has any.
    """

    source: Domain
    target: Domain | None = None
    labeled: Domain | None = None
    costs: Array | None = None

    @property
    def X(self) -> Matrix:
        """The source's rows."""
        return self.source.X

    @property
    def y(self) -> Array:
        """The source's labels."""
        if self.source.y is None:
            raise ValueError("This estimator's tags say that it does not need y.")
        return self.source.y

    @property
    def X_target(self) -> Matrix | None:
        """The unlabelled target rows."""
        return None if self.target is None else self.target.X

    @property
    def has_measurable_target(self) -> bool:
        """Whether a model may keep statistics of the target, which would give away very few rows.

        A source of fewer than five rows is an illustration, and so its target may be as small.
        """
        return len(self.target or ()) >= min(GROUP_SIZE, max(2, len(self.source)))

    @property
    def parts(self) -> list[Matrix]:
        """All rows in one order: source, labelled target, unlabelled target."""
        return [
            domain.X for domain in (self.source, self.labeled, self.target) if domain is not None
        ]

    @property
    def labels(self) -> Array:
        """The labels of the source and the labelled target, which lead ``parts``."""
        extra = None if self.labeled is None else self.labeled.y
        return self.y if extra is None else np.concatenate([self.y, extra])

    def with_parts(self, parts: Iterable[Matrix]) -> "Domains":
        """Return the domains with other rows, which are given in the order of ``parts``."""
        remaining = iter(parts)
        source = replace(self.source, X=next(remaining))
        labeled = self.labeled and replace(self.labeled, X=next(remaining))
        target = self.target and replace(self.target, X=next(remaining))
        return Domains(source, target, labeled, self.costs)

    def map(self, function: Callable[[Matrix], Matrix]) -> "Domains":
        """Return the domains with ``function`` applied to the rows of each."""
        return self.with_parts(map(function, self.parts))

    def weights(self, with_costs: bool = False) -> Array | None:
        """Return a weight for each row of ``parts``, or None if all are 1.

        Costs say how much an error matters and not how common a row is. So they belong in a
        loss, and not in a comparison of the domains.
        """
        costs = self.costs if with_costs else None
        if self.source.weight is None and costs is None:
            return None
        weights = np.ones(sum(X.shape[0] for X in self.parts))
        if self.source.weight is not None:
            weights[: len(self.source)] = self.source.weight
        if costs is not None:
            weights[: len(self.labels)] *= costs[self.labels]
        return weights


def check_weights(sample_weight: Data, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    with naming("sample_weight"):
        weight = from_tensor(sample_weight)
        weight = np.full(n_rows, weight) if np.isscalar(weight) else weight
        weight = check_array(weight, ensure_2d=False, dtype=np.float64)
        if weight.ndim != 1:
            raise ValueError(f"it must be one number for each row; got shape {weight.shape}.")
        check_length(weight, "weights", n_rows, "X")
        if weight.min() < 0 or not weight.any():
            raise ValueError("weights must not be negative, and not all zero.")
    return weight


def check_source_domain(source_domain: Data, n_rows: int) -> Array | None:
    """Return each row's source domain, as a number that counts from 0."""
    if source_domain is None:
        return None
    import pandas as pd

    with naming("source_domain"):
        names = np.asarray(from_tensor(source_domain), dtype=object)
        names = names[:, 0] if names.shape[1:] == (1,) else names
        if names.ndim != 1:
            raise ValueError(
                f"it must name each row's domain, as frame[column] does; got shape {names.shape}."
            )
        check_length(names, "domains", n_rows, "X")
        sites = pd.factorize(names)[0]
        if sites.min() < 0:
            raise ValueError(f"the domain of row {sites.argmin()} is missing. Give it a name.")
    return sites
