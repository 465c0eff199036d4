"""The sum of several objectives."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from ._arguments import Batch, Outputs, Problem, in_float32
from ._base import Objective, named_terms


def _distinct(name: str, taken: Any) -> str:
    """Return the name, with a number after it if it is taken."""
    candidates = (name if count == 1 else f"{name}-{count}" for count in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _layers_of(objective: Objective) -> list[str]:
    return list(objective.layers) or [""]


class Sum(Objective):
    """The sum of the losses of several objectives. ``a + b`` makes one.

    Each built-in objective includes the supervised loss, so a term that is added to one should
    not. The parameters are named after the classes, as in ``"dtnobjective__lam"``.

    The first term that has a ``plan`` of its own, as DTN has, sets the rounds and says which of
    them have unlabelled rows. In a round that has none, the terms that need them are left out.

    Parameters
    ----------
    *terms : Objective

    See Also
    --------
    skda.deep.Objective : The loss of a deep method.
    """

    mixed_precision = True

    def __init__(self, *terms: Objective) -> None:
        super().__init__()
        self.terms: Any = nn.ModuleDict()
        for term in terms:
            for summand in term.terms.values() if isinstance(term, Sum) else [term]:
                self.terms[_distinct(type(summand).__name__.lower(), self.terms)] = summand

    def _own_params(self) -> dict[str, Any]:
        return dict(self.terms)

    def _set_own_params(self, params: dict[str, Any]) -> None:
        self.terms.update(params)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms.values()))

    @property
    def layers(self) -> list[str]:  # type: ignore[override]
        """The layers that any term needs. It is empty if all need the features alone."""
        names = list(dict.fromkeys(n for term in self.terms.values() for n in _layers_of(term)))
        return [] if names == [""] else names

    @property
    def needs_classes(self) -> bool:  # type: ignore[override]
        return any(term.needs_classes for term in self.terms.values())

    @property
    def replayable(self) -> bool:  # type: ignore[override]
        return all(term.replayable for term in self.terms.values())

    def _of(self, term: Objective, values: list[Any]) -> list[Any]:
        """Return those of the values, one for each of ``layers``, that belong to a term."""
        return [values[_layers_of(self).index(name)] for name in _layers_of(term)]

    @property
    def _planner(self) -> Objective | None:
        return next((t for t in self.terms.values() if type(t).plan is not Objective.plan), None)

    def setup(self, problem: Problem) -> None:
        for term in self.terms.values():
            term.setup(replace(problem, layer_widths=self._of(term, problem.layer_widths)))

    def plan(self, n_steps: int) -> list[int]:
        return super().plan(n_steps) if self._planner is None else self._planner.plan(n_steps)

    def needs_target(self, round_index: int) -> bool:
        needs = {name: term.needs_target(round_index) for name, term in self.terms.items()}
        planner = self._planner
        has_target = any(needs.values()) if planner is None else planner.needs_target(round_index)
        self.active = [name for name in needs if has_target or not needs[name]]
        return has_target

    def _seen_by(self, term: Objective, out: Outputs) -> Outputs:
        def run(*args: Any, **options: Any) -> Outputs:
            return self._seen_by(term, out.run(*args, **options))

        seen = replace(out, layers=self._of(term, out.layers), run=run)
        return seen if term.mixed_precision else in_float32(seen)

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        losses = []
        figures: dict[str, Tensor] = {}
        for name in self.active:
            term = self.terms[name]
            exact = torch.autocast(out.scores.device.type, enabled=False)
            with nullcontext() if term.mixed_precision else exact:
                terms = named_terms(term(self._seen_by(term, out), batch))
            losses.append(terms.pop("loss"))
            for key, value in (terms or {name: losses[-1]}).items():
                figures[_distinct(key, figures)] = value
        return {"loss": sum(losses[1:], losses[0]), **figures}

    def end_round(self, round_index: int, target_scores: Callable[[], Tensor]) -> dict[str, float]:
        entries: dict[str, float] = {}
        scores = cache(target_scores)
        for term in self.terms.values():
            for key, value in term.end_round(round_index, scores).items():
                entries[_distinct(key, entries)] = value
        return entries
