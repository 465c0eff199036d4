"""From the tables that the ensemble is given to the rows that it learns from."""

from dataclasses import replace

import numpy as np

from .._core.domains import Domain, Domains, sample_domain
from .._core.screening import without_wild_rows
from .._core.table import TableEncoder
from .._core.task import Task
from .._core.typing import Array

#: Each view is a copy, so a domain is sampled down to these sizes.
_MAX_ROWS = 100_000
_MAX_ENTRIES = 10**8


def encode_domains(
    data: Domains, encoder: TableEncoder, task: Task, rng: np.random.Generator
) -> tuple[Domains, Array, list[str]]:
    """The rows to learn from, as numbers; the wild target rows; and what was left out."""
    notes = []
    for field, name in ("source", "X"), ("target", "X_target"):
        if (domain := getattr(data, field)) is not None:
            limit = min(_MAX_ROWS, _MAX_ENTRIES // (1 + encoder.stored_width(domain.X)))
            if len(domain) > limit:
                domain = sample_domain(
                    domain, limit, rng, None if domain.y is None else task.groups(domain.y)
                )
                notes.append(f"The members learned from {len(domain):,} random rows of {name}.")
            data = replace(data, **{field: replace(domain, X=encoder.encode(domain.X, name))})
    kept, dropped = without_wild_rows(replace(data, labeled=None), task.groups(data.y))
    wild = np.setdiff1d(_positions(data.target), _positions(kept.target))
    return kept, wild, notes + dropped


def _positions(domain: Domain | None) -> Array:
    if domain is None or domain.rows is None:
        return np.arange(0 if domain is None else len(domain))
    return domain.rows
