"""Fitting the classifier's prior weights and gate to the members' kept probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from scipy.special import expit, softmax

from .wide_tasks import UNSHIFTED

#: A row counts as half right at a margin of 0, and nearly right at a few times this.
SOFTNESS = 0.1
#: A loss beyond so many points counts twice. The second is the penalty on the squared coefficients.
TOLERATED = 3.0
PENALTY = 0.35


class Case(NamedTuple):
    data: str
    mix: str
    plain: float
    #: The true classes as codes, and the members' probabilities as (rows, classes, members).
    y: np.ndarray
    outputs: np.ndarray
    #: The gate's features, with a row for each member.
    features: pd.DataFrame


class Problem:
    """The mean gain as a smooth function of the weights, without some members or features."""

    def __init__(self, cases: Sequence[Case], without: Sequence[str] = ()) -> None:
        members = dict.fromkeys(name for case in cases for name in case.features.index)
        self.members = [name for name in members if name not in without]
        features = [name for name in cases[0].features if name not in without]
        self.names = self.members + features
        self.cases = cases
        tables = [case.features.reindex(self.members)[features] for case in cases]
        self.absent = np.array([~np.isin(self.members, case.features.index) for case in cases])
        own = np.nan_to_num(np.array(tables, dtype=float))
        # The penalty treats the features alike if each has a deviation of one.
        spread = own[~self.absent].std(axis=0)
        self.scale = np.r_[np.ones(len(self.members)), spread + (spread < 1e-9)]
        identity = np.broadcast_to(np.eye(len(self.members)), (*own.shape[:2], own.shape[1]))
        self.design = np.dstack([identity, own]) / self.scale
        self.outputs = [
            case.outputs[..., case.features.index.get_indexer(self.members)] for case in cases
        ]
        self.table = pd.DataFrame([case[:3] for case in cases], columns=["data", "mix", "plain"])
        self._find_margins()

    def _find_margins(self) -> None:
        """Keep the rows on which members differ, with the true class's lead over two rivals."""
        margins = []
        owners = []
        self.sure = []
        for k, (case, P) in enumerate(zip(self.cases, self.outputs, strict=True)):
            votes = P[..., ~self.absent[k]].argmax(axis=1)
            rows = np.arange(len(P))
            agree = np.all(votes == votes[:, :1], axis=1)
            self.sure.append(np.mean(agree & (votes[:, 0] == case.y)))
            lead = P[rows, case.y][:, None] - P
            lead[rows, case.y] = 9
            rivals = np.argsort(lead.min(axis=2) + lead.mean(axis=2), axis=1)[:, :2, None]
            margins.append(np.take_along_axis(lead, rivals, axis=1)[~agree])
            owners += [k] * len(margins[-1])
        self.margins = np.concatenate(margins, dtype=np.float32)
        self.owners = np.array(owners)
        sizes = np.array([len(case.y) for case in self.cases])
        entries = 1 / sizes[self.owners], (self.owners, np.arange(len(owners)))
        self.mean = sparse.csr_matrix(entries, (len(sizes), len(owners)), dtype=np.float32)

    def weights(self, theta: np.ndarray) -> np.ndarray:
        return softmax(self.design @ theta - 50 * self.absent, axis=1)

    def _loss(self, theta: np.ndarray, importance: np.ndarray) -> tuple[float, np.ndarray]:
        w = self.weights(theta)
        rows = np.arange(len(self.owners))
        leads = np.einsum("rkm,rm->rk", self.margins, w.astype(np.float32)[self.owners])
        rival = leads.argmin(axis=1)
        right = expit(leads[rows, rival] / SOFTNESS)
        gain = 100 * (self.sure + self.mean @ right) - self.table["plain"].to_numpy()
        utility = gain - np.logaddexp(0, -gain - TOLERATED)
        slope = 100 * importance * (1 + expit(-gain - TOLERATED))
        by_row = self.margins[rows, rival] * (right * (1 - right) / SOFTNESS)[:, None]
        by_weight = (self.mean @ by_row) * slope[:, None]
        by_logit = w * (by_weight - np.sum(w * by_weight, axis=1, keepdims=True))
        gradient = 2 * PENALTY * theta - np.einsum("cm,cmf->f", by_logit, self.design)
        return PENALTY * theta @ theta - importance @ utility, gradient

    def fit(self, left_out: str | None = None) -> np.ndarray:
        """Each data set has the same weight, and so has each case that is not shifted."""
        unshifted = self.table["mix"] == UNSHIFTED
        sizes = self.table.groupby(["data", unshifted])["mix"].transform("size")
        importance = ((self.table["data"] != left_out) / sizes).to_numpy()
        start = np.zeros(len(self.names))
        options = {"maxiter": 100, "ftol": 1e-5}
        return optimize.minimize(
            self._loss, start, (importance / importance.sum(),), "L-BFGS-B", True, options=options
        ).x

    def left_out_weights(self) -> np.ndarray:
        """Return each case's weights, by a fit that lacks its data set."""
        weights = np.empty(self.absent.shape)
        for data, rows in self.table.groupby("data").indices.items():
            weights[rows] = self.weights(self.fit(data))[rows]
        return weights

    def results(self, weights: np.ndarray) -> pd.DataFrame:
        each = zip(self.cases, self.outputs, weights, strict=True)
        scores = [100 * np.mean((P @ w).argmax(axis=1) == case.y) for case, P, w in each]
        return self.table.assign(gain=scores - self.table["plain"])

    def coefficients(self) -> pd.Series:
        """Return each member's prior weight, and then the gate's coefficients, from all cases."""
        values = self.fit() / self.scale
        n = len(self.members)
        return pd.Series(np.r_[np.exp(values[:n]), values[n:]], self.names)
