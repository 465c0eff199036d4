"""Class proportions: reading a user's, and making labels or probabilities follow them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from .._core.numeric.classes import logarithm
from .._core.params import NONE, Rule, one_of
from .._core.typing import Array
from .._core.validation import naming, warn

SHARES = (
    Rule(
        "a dict or a list of proportions",
        lambda v: hasattr(v, "__len__") and not isinstance(v, str),
    )
    | one_of("source")
    | NONE
)

_MAX_STEPS = 500
#: A target needs so many rows of each class on average. Fewer need not have the proportions of
#: their population.
_MIN_ROWS_TO_MATCH = 3
#: Resampling makes the source at most this many times longer.
_MAX_GROWTH = 2.0
#: A class that is said to be absent is still trained on, at this part of its source share.
_LEAST_WEIGHT = 0.05


def check_shares(shares: Any, classes: Array, quiet: bool = False) -> Array:
    """Return ``target_shares`` in the order of ``classes``, scaled to sum to one."""
    with naming("target_shares"):
        if isinstance(shares, Mapping) or hasattr(shares, "to_dict"):
            given = dict(shares)
            labels = classes.tolist()
            missing = [label for label in labels if label not in given]
            unknown = [label for label in given if label not in labels]
            if missing or unknown:
                raise ValueError(
                    f"it needs one entry for each class of y (0 for an absent one); missing: "
                    f"{missing[:5]}; not in y: {unknown[:5]}."
                )
            shares = [given[label] for label in labels]
        values = np.asarray(shares, dtype=np.float64)
        if values.shape != classes.shape:
            raise ValueError(f"it has shape {values.shape}, but y has {len(classes)} classes.")
        if not (np.isfinite(values).all() and values.min() >= 0 and values.sum() > 0):
            raise ValueError(f"shares must be finite, not negative and not all 0; got {shares}.")
    if not (values.all() or quiet):
        warn(
            f"target_shares is 0 for {classes[values == 0].tolist()[:5]}, so no row will get any "
            "probability of that. Give a small share unless the class cannot occur."
        )
    return values / values.sum()


def shares_of(y: Array, n_classes: int, weight: Array | None = None) -> Array:
    totals = np.bincount(y, weight, n_classes)
    return totals / totals.sum()


def weights_for_shares(shares: Array, source_shares: Array) -> Array:
    """Return, for each class, the weight that gives the source the proportions ``shares``."""
    return np.maximum(shares / source_shares, _LEAST_WEIGHT)


def resample(
    y: Array, shares: Array, rng: np.random.Generator, weight: Array | None = None
) -> Array:
    """Return sorted positions of rows whose classes have these shares of the total weight.

    Rows are repeated in preference to dropping any, and as evenly as possible.
    """
    counts = np.bincount(y)
    weights = weights_for_shares(shares, shares_of(y, len(counts), weight))
    weights *= min(1 / weights.min(), _MAX_GROWTH)
    sizes = np.maximum(np.round(weights * counts), np.minimum(counts, 3)).astype(int)
    each = [np.resize(rng.permutation(np.flatnonzero(y == c)), n) for c, n in enumerate(sizes)]
    return np.sort(np.concatenate(each))


def offsets_for_shares(logits: Array | None, shares: Array, source_shares: Array) -> Array:
    """Return offsets for the target's logits that make the mean probabilities equal ``shares``.

    With few rows or none, they are the log-ratios of the shares, by Bayes' rule.
    """
    present = shares > 0
    if logits is None or len(logits) < _MIN_ROWS_TO_MATCH * len(shares):
        return np.where(present, logarithm(shares / source_shares), -np.inf)
    logits = logits[:, present]
    goal = shares[present]

    def dual(offsets: Array) -> tuple[float, Array]:
        log_p = log_softmax(logits + offsets, axis=1)
        normaliser = np.mean(logits[:, 0] + offsets[0] - log_p[:, 0])
        return normaliser - goal @ offsets, np.exp(log_p).mean(axis=0) - goal

    offsets = np.full(len(shares), -np.inf)
    options = {"maxiter": _MAX_STEPS, "ftol": 1e-14, "gtol": 1e-7}
    offsets[present] = optimize.minimize(
        dual, np.zeros(len(goal)), jac=True, method="L-BFGS-B", options=options
    ).x
    return offsets


def likeliest_shares(logits: Array, source_shares: Array) -> Array:
    """Return the shares under which calibrated target logits are likeliest (Saerens et al. 2002).

    One imaginary row of each class keeps a share from reaching zero by chance.
    """
    ratios = softmax(logits, axis=1) / source_shares
    shares = source_shares
    for _ in range(_MAX_STEPS):
        counts = shares * (ratios.T @ (1 / (ratios @ shares))) + len(shares) * source_shares
        previous = shares
        shares = counts / counts.sum()
        if np.abs(shares - previous).max() < 1e-7:
            break
    return shares


def share_gap(a: Array, b: Array) -> float:
    """Return the part of the rows that would have to change class, to make the shares equal."""
    return float(np.abs(a - b).sum() / 2)
