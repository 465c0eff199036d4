"""From the domains that ``fit`` is given to the encoded rows that the members learn from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._core.column_types import Words
from .._core.domains import Domain, Domains, sample_domain
from .._core.numeric.blocks import stored_width
from .._core.tabular import TableEncoder
from .._core.task import Task
from .._core.typing import Array

#: Each view is a copy, so a domain is sampled down to these sizes.
_MAX_ROWS, _MAX_ENTRIES = 100_000, 10**8
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES = 5000, 2 * 10**7


@dataclass
class TrainingData:
    """The rows of one fit as numbers, which may have missing values."""

    task: Any
    encoder: TableEncoder
    source: Domain
    target: Domain | None
    #: The rows of ``X_target`` as it was given.
    n_target: int
    #: What was left out, for the report.
    notes: list[str]
    rng: np.random.Generator
    #: If the rows are features of texts, how many of their columns come before the words.
    width_of_embedding: int | None = None

    @classmethod
    def encode(
        cls, given: Domains, task: Task, rng: np.random.Generator, texts: Any, clips: bool
    ) -> Self:
        """``texts`` is the transformer for any columns of text. ``clips`` sets robust bounds."""
        encoder, notes = TableEncoder().fit(given.X), []

        def encoded(domain: Domain, name: str) -> Domain:
            limit = min(_MAX_ROWS, _MAX_ENTRIES // (1 + encoder.stored_width(domain.X)))
            if len(domain) > limit:
                groups = None if domain.y is None else task.groups(domain.y)
                domain = sample_domain(domain, limit, rng, groups)
                notes.append(f"The members learned from {len(domain):,} random rows of {name}.")
            if domain.y is None or not encoder.comes_from(Words).any():
                return replace(domain, X=encoder.encode(domain.X, name))
            return replace(domain, X=encoder.encode_source(domain.X, task.columns(domain.y), texts))

        source, target = encoded(given.source, "X"), None
        if given.target is not None:
            encoder.check_target(given.target.X)
            target = encoded(given.target, "X_target")
        # A model keeps statistics of its target, which would give away very few rows.
        target = target if given.has_measurable_target else None
        if clips:
            encoder = encoder.bounded(source.X, target and target.X)
        return cls(task, encoder, source, target, len(given.target or ()), notes, rng)

    def imputed(self, rows: Domain) -> Domain:
        return replace(rows, X=self.encoder.filled(rows.X))

    @cached_property
    def imputed_source(self) -> Domain:
        return self.imputed(self.source)

    def _sample(self, rows: Domain, groups: Array | None) -> Domain:
        limit = min(_MAX_SAMPLE_ROWS, max(100, _MAX_SAMPLE_ENTRIES // stored_width(rows.X)))
        return sample_domain(rows, limit, self.rng, groups)

    def sample_source(self, groups: Array | None = None) -> Domain:
        return self._sample(self.source, groups)

    def sample_target(self) -> Domain:
        """With no target, the source stands in for it, and the report says so."""
        return self._sample(self.target or self.source, None)
