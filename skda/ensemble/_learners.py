"""The plain classifiers: a linear model, boosted trees and forests, weighed on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from .._core.domains import Domain, sample_domain
from .._core.held_out import folds
from .._core.shares import shares_of
from .._core.typing import Array
from ._evidence import Rehearsal, drift_of
from ._kit import MAX_REHEARSAL_ROWS, Kit, outputs

#: Smooth learners carry over to another population better than their source scores suggest, so
#: the flexible ones start with little weight.
_PRIORS = {"linear": 1.0, "boosting": 1.0, "forest": 1.0, "deep boosting": 0.1, "deep forest": 0.1}
_TREES, _ROUNDS, _DEEP_ROUNDS = 60, 120, 80


def linear() -> LogisticRegression:
    return LogisticRegression(C=0.3, max_iter=500)


def make_learner(name: str, n_rows: int, seed: int, effort: float = 1.0) -> Any:
    """With less ``effort``, it has fewer trees and is nearly as good."""
    deep = name.startswith("deep")
    if name.endswith("boosting"):
        return HistGradientBoostingClassifier(
            max_iter=round((_DEEP_ROUNDS if deep else _ROUNDS) * effort),
            learning_rate=0.1 / effort,
            max_depth=None if deep else 3,
            # A split that may choose among few columns spreads the model over all that tell.
            max_features=0.3 if deep else 0.1,
            min_samples_leaf=int(np.clip(n_rows // 20, 1, 20)),
            l2_regularization=1.0 if deep else 3.0,
            early_stopping=False,
            random_state=seed,
        )
    if name.endswith("forest"):
        # Leaves grow with very many rows, which bounds a tree's size.
        leaf = max(1 if deep else min(5, n_rows // 60), n_rows // 5000, 1)
        return ExtraTreesClassifier(
            round(_TREES * effort), min_samples_leaf=leaf, max_features=0.4, random_state=seed
        )
    return linear()


def log_loss(P: Array, rows: Domain) -> float:
    """A forest says 0 where it means "under one in a hundred"."""
    return float(np.average(-np.log(P[np.arange(len(P)), rows.y] + 0.01), weights=rows.weight))


CLASSIFIERS = Kit(make_learner, _PRIORS, log_loss, tolerance=0.05)


@dataclass(frozen=True)
class Trial:
    """Each learner's weight, and their joint probabilities for held-out source rows."""

    weights: dict[str, float]
    held: Domain
    P: Array
    rehearsal: Rehearsal


def try_learners(source: Domain, Z_target: Array, seed: int, rng: np.random.Generator) -> Trial:
    source = sample_domain(source, MAX_REHEARSAL_ROWS, rng, source.y)
    splits = list(folds(source.y, 2, rng))
    if not splits:
        smooth = {name: 1 / 3 for name, prior in _PRIORS.items() if prior == 1}
        return Trial(
            smooth,
            source.take(np.arange(0)),
            np.empty((0, source.y.max() + 1)),
            Rehearsal(1.0, 1.0),
        )
    held = source.take(np.concatenate([test for _, test in splits]))
    runs = {name: CLASSIFIERS.rehearse(name, source, splits, seed) for name in _PRIORS}
    chosen = CLASSIFIERS.weigh({name: P for name, (P, _) in runs.items()}, held)
    P = np.sum([w * runs[name][0] for name, w in chosen.items()], axis=0)
    P_target = np.sum([w * outputs(runs[name][1], Z_target) for name, w in chosen.items()], axis=0)
    error = np.average(P.argmax(axis=1) != held.y, weights=held.weight)
    guessing = 1 - shares_of(source.y, P.shape[1], source.weight).max()
    drift = drift_of(source, Z_target, P_target.argmax(axis=1))
    return Trial(chosen, held, P, Rehearsal(error / guessing, drift))
