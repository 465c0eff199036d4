"""Whether a network has learned its own source."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._core.domains import Domain
from ..._core.validation import warn
from ...base import FallbackWarning

#: Below this skill a classifier is near chance, and a regressor near the mean.
_LEAST_SKILL = 0.15
_LEAST_R2 = 0.02
#: Logits that vary less than this give all rows the same class, whatever their order says.
_LEAST_SPREAD = 0.03
#: Fine-tuning may lose so much of the frozen model's skill on rows that the latter was fitted to.
_TOLERATED_LOSS = 0.1


def skill(scored: Domain) -> float:
    """Return how well the scores ``X`` predict ``y``, from 0 at chance to 1.

    For values it is R². For classes it is the balanced accuracy, after each class's logit is
    centred. So the class proportions that the network was trained for do not count.
    """
    scores = scored.X
    y = scored.y
    if y.dtype.kind == "f":
        variance = np.average((y - np.average(y, 0, scored.weight)) ** 2, 0, scored.weight).sum()
        error = np.average((y - scores) ** 2, 0, scored.weight).sum()
        return float(1 - error / variance) if variance else 1.0
    counts = np.bincount(y)
    present = np.flatnonzero(counts)
    if len(present) < 2:
        return 1.0
    balance = 1 / counts[y]
    centered = (scores - np.average(scores, 0, balance))[:, present]
    if np.ptp(centered, axis=1).mean() < _LEAST_SPREAD:
        return 0.0
    accuracy = np.average(present[centered.argmax(axis=1)] == y, weights=balance)
    return float((accuracy * len(present) - 1) / (len(present) - 1))


def has_lost_the_source(tuned: Domain, frozen: Domain, model: Any) -> bool:
    """Return whether fine-tuning has lost what the frozen features knew, and warn if it has."""
    before = skill(frozen)
    after = skill(tuned)
    if after >= before - _TOLERATED_LOSS:
        return False
    warn(
        f"Fine-tuning made {type(model).__name__} worse on its own source: from 0 at chance to 1, "
        f"its skill fell from {before:.2f} to {after:.2f}. So it keeps the frozen backbone, with "
        "new layers that do not adapt. Lower lr, or the backbone's lr_factor.",
        FallbackWarning,
    )
    return True


def warn_near_chance(scored: Domain, model: Any) -> None:
    is_regression = scored.y.dtype.kind == "f"
    if skill(scored) >= (_LEAST_R2 if is_regression else _LEAST_SKILL):
        return
    used = model._used_
    causes = [f"the rate, lr={model.net_.lr:g}, is too high or too low for this network"]
    if not used["standardize"] and model.scaler_ is not None and not model._has_ids:
        causes.append("the inputs are far from a scale of one, which standardize=True would mend")
    causes.append(f"max_steps={used['max_steps']} is too few")
    if used.get("lam"):
        causes.append(f"lam={used['lam']:g} drowns the labels")
    warn(
        f"{type(model).__name__} ends near chance on its own source rows. Likely causes are that "
        f"{'; that '.join(causes)}; or that X says little of y.",
        ConvergenceWarning,
    )
