"""Fitting, reading and weighing the plain learners of either task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import is_regressor
from sklearn.ensemble import ExtraTreesClassifier

from .._core.domains import Domain
from .._core.typing import Array

_LEAST_WEIGHT = 0.08
MAX_REHEARSAL_ROWS = 20_000


def fit_learner(learner: Any, rows: Domain) -> Any:
    weight = None if rows.weight is None else rows.weight / rows.weight.mean()
    return learner.fit(rows.X, rows.y, sample_weight=weight)


def outputs(learner: Any, Z: Array) -> Array:
    """Probabilities, or a regressor's values as one column, for float32 rows in C order."""
    if is_regressor(learner):
        return learner.predict(Z.astype(np.float64))[:, None]
    if isinstance(learner, ExtraTreesClassifier):
        # The forest's own method spends longer on starting its jobs than on a few rows.
        trees = learner.estimators_
        total = sum(tree.predict_proba(Z, check_input=False) for tree in trees)
        return np.asarray(total) / len(trees)
    return learner.predict_proba(Z.astype(np.float64))


@dataclass(frozen=True)
class Kit:
    """A task's learners, among them a "linear" one and a "forest", and how to judge them."""

    make: Callable[..., Any]
    #: Each learner's weight before any row is seen.
    priors: Mapping[str, float]
    #: The mean negative log-likelihood of rows, given the outputs for them.
    loss: Callable[[Array, Domain], float]
    #: A learner whose held-out loss is higher by this much gets 1/e of the weight.
    tolerance: float

    def weigh(self, held_out: Mapping[str, Array], held: Domain) -> dict[str, float]:
        """The weights of those learners that are worth fitting."""
        losses = np.array([self.loss(P, held) for P in held_out.values()])
        weights = softmax(
            np.log([self.priors[name] for name in held_out]) - losses / self.tolerance
        )
        weights *= weights >= _LEAST_WEIGHT
        return {
            name: float(w / weights.sum()) for name, w in zip(held_out, weights, strict=True) if w
        }

    def rehearse(
        self, name: str, source: Domain, splits: list[tuple[Array, Array]], seed: int
    ) -> tuple[Array, Any]:
        """A quick learner's outputs for the test parts of ``splits``, and one of its fits."""
        fits = [
            fit_learner(self.make(name, len(train), seed, 0.4), source.take(train))
            for train, _ in splits
        ]
        each = [outputs(fit, source.X[test]) for fit, (_, test) in zip(fits, splits, strict=True)]
        return np.concatenate(each), fits[0]
