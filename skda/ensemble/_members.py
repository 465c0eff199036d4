"""A member is an estimator on a view of the encoded rows. The ensemble is their weighted mean."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from .._core.estimators import class_probabilities, source_view
from .._core.numeric.blocks import map_rows, stack_rows
from .._core.saving import Saved
from .._core.tabular import TableEncoder
from .._core.task import Task, predicts_numbers
from .._core.typing import Array, Matrix

#: Steps that are applied in turn, each as ``step(rows, is_source)``.
View = tuple[Callable[[Matrix, bool], Matrix], ...]


def learner_outputs(learner: Any, Z: Array) -> Array:
    """Probabilities, or a regressor's values as one column, for float32 rows in C order."""
    if isinstance(learner, ExtraTreesClassifier):
        # The forest's own method spends longer on starting its jobs than on a few rows.
        trees = learner.estimators_
        total = sum(tree.predict_proba(Z, check_input=False) for tree in trees)
        return np.asarray(total) / len(trees)
    if predicts_numbers(learner):
        return learner.predict(Z.astype(np.float64))[:, None]
    return learner.predict_proba(Z.astype(np.float64))


@dataclass(eq=False)
class Member(Saved):
    name: str
    #: A base learner; an adapting method, or the baseline beside those; or the user's own.
    role: Literal["base", "adapting", "own"]
    #: Members of one method differ only in their view.
    method: str
    estimator: Any
    view: View
    weight: float = 1.0
    #: Whether its view gives both domains the same means and deviations.
    aligned: bool = False
    #: For an estimator that gives decision values and no probabilities.
    inverse_temperature: float = 1.0

    def outputs(self, rows: Matrix, task: Any, is_source: bool) -> Array:
        if self.role == "base":
            return learner_outputs(self.estimator, rows)
        model = source_view(self.estimator) if is_source else self.estimator
        return class_probabilities(model, rows, task.classes, self.inverse_temperature)


@dataclass(eq=False)
class Ensemble(Saved):
    """``inverse_link(scale * link(the members' weighted mean) + offset)``."""

    task: Task
    encoder: TableEncoder
    members: list[Member]
    #: Gives rows that are close where the cases are alike. Empty if no member has such a view.
    embedding: View = ()
    scale: float = 1.0
    #: Leads to the target's class proportions, or to its mean.
    offset: Array | float = 0.0
    #: Whether it takes source rows, which are not aligned or moved to the target.
    is_source: bool = False
    #: How the classes share the chance that a probability is wrong. See ``centered_logits``.
    doubted_shares: Array | None = None

    @property
    def weights(self) -> Array:
        return np.array([member.weight for member in self.members])

    def working_width(self, X: Any) -> int:
        """The entries that a row takes in the widest view."""
        steps = {step for member in self.members for step in member.view}
        return max([self.encoder.stored_width(X), *(getattr(step, "width", 0) for step in steps)])

    def _viewed(self, view: View, done: dict[View, Matrix]) -> Matrix:
        if view not in done:
            done[view] = view[-1](self._viewed(view[:-1], done), self.is_source)
        return done[view]

    def _block_outputs(self, X: Matrix) -> Array:
        done: dict[View, Matrix] = {(): X}
        outputs: dict[Member, Array] = {}
        sharing = defaultdict(list)
        for member in self.members:
            sharing[id(member.estimator)].append(member)
        # One call serves all the members that share an estimator.
        for members in sharing.values():
            rows = stack_rows([self._viewed(member.view, done) for member in members])
            stacked = members[0].outputs(rows, self.task, self.is_source)
            outputs.update(zip(members, np.split(stacked, len(members)), strict=True))
        return np.stack([outputs[member] for member in self.members], axis=2)

    def member_outputs(self, X: Matrix) -> Array:
        """For encoded rows, of shape (rows, outputs, members)."""
        return map_rows(self._block_outputs, X, self.working_width(X))

    def decision(self, outputs: Array) -> Array:
        """Logits or values, from the members' outputs."""
        offset = 0.0 if self.is_source else self.offset
        return self.scale * self.task.link(outputs @ self.weights) + offset

    def combine(self, outputs: Array) -> Array:
        """Probabilities, or values as one column, from the members' outputs."""
        return self.task.inverse_link(self.decision(outputs))

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        """A copy whose aligned members are aligned for these encoded rows. None is refitted."""
        done: dict[View, Matrix] = {(): X}
        steps: dict[Any, Any] = {}
        for view in (member.view for member in self.members if member.aligned):
            for i, step in enumerate(view):
                if hasattr(step, "for_target") and step not in steps:
                    steps[step] = step.for_target(self._viewed(view[:i], done), shares)
        return self._with_steps(steps)

    def bounded(self, X: Matrix) -> Self:
        """Return a copy for target rows, whose bounds hold the bulk of these encoded ones."""
        encoder = self.encoder.bounded(None, X)
        steps = {step for member in self.members for step in member.view} | set(self.embedding)
        new = {step: step.bounded(encoder, X) for step in steps if hasattr(step, "bounded")}
        return replace(self._with_steps(new), encoder=encoder, is_source=False)

    def _with_steps(self, steps: dict[Any, Any]) -> Self:
        def moved(view: View) -> View:
            return tuple(steps.get(step, step) for step in view)

        members = [replace(member, view=moved(member.view)) for member in self.members]
        return replace(self, members=members, embedding=moved(self.embedding))

    def inputs(self, X: Matrix) -> Matrix:
        """The part of encoded rows that describes the case."""
        return X

    def filled(self, X: Matrix) -> Matrix:
        return self.encoder.filled(self.inputs(X))

    def embed(self, X: Matrix) -> Matrix:
        if not self.embedding:
            return np.zeros((X.shape[0], 1), dtype=np.float32)
        return self._viewed(self.embedding, {(): self.inputs(X)})
