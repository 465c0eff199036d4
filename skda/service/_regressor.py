"""The service of a regressor: the correction by labels, and its likely error."""

from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.base import RegressorMixin

from .._core.domains import Domain
from .._core.numeric.blocks import sample_rows
from .._core.params import NONE, NUMBER, make_rng
from .._core.typing import Array, Data
from .._stats.clusters import relevance_of_columns
from .._stats.microaggregation import similar_groups
from ._base import COVERAGE, BaseService, Batch
from ._correction import MetaFeatures, ValueCorrection
from ._estimate import conformal_bound, expected_log_rmse, rmse_features
from ._labels import Labels
from ._novelty import familiarity_by_distance
from ._reference import Reading
from ._report import MEANS_APART, RegressionReport

_MAX_KEPT_ROWS = 2000
#: A labelled row's predicted values are kept to this step, in deviations of ``y``.
_RESOLUTION = 0.02
#: The prior of the labels' offset is at least this part of the offset that they show.
_LEAST_REACH = 0.1
#: Beside labels, which are there to overrule it, the estimate of the log RMSE has this deviation.
_LOOSE = 0.5


class RegressorService(RegressorMixin, BaseService):
    _report_type, _has_one_output = RegressionReport, True

    #: The correction works on ``(y - level) / unit``.
    _level_: float
    _unit_: float

    def adapt(self, X_target: Data, *, target_mean: float | None = None) -> Self:
        """Return a copy for a new batch, whose ``report_`` is about that batch.

        It needs no source rows, and refits no member. Labels of earlier batches count as far as
        this one resembles theirs. The copy keeps at most 200 of those, or all of one batch.

        Parameters
        ----------
        X_target : array-like
            Unlabelled rows.
        target_mean : float, default=None
            The mean of their values, if known. That of an earlier target is not kept.
        """
        (NUMBER | NONE).check("target_mean", target_mean)
        return self._adapted(X_target, target_mean)

    def _describe(self, rows: Reading) -> MetaFeatures:
        """Return the rows' meta-features.

        Their directions are the value itself, and each group's contrast of the members.
        """
        values, outputs = ((part - self._level_) / self._unit_ for part in (rows.P, rows.outputs))
        directions = np.dstack([values, outputs @ self._groups_])
        return MetaFeatures(values, directions, self._embedding_(rows), values[:, :0])

    def _corrected(self, rows: Reading) -> Array:
        values = super()._corrected(rows)
        return values if values is rows.P else self._level_ + self._unit_ * values

    @property
    def _source_rmse(self) -> float:
        held = self._reference_ and self._reference_.held_out
        return np.nan if held is None else held.score

    def _sensitivity(self, outputs: Array, others: Array) -> tuple[float, bool]:
        gap = float(np.sqrt(np.mean((outputs - others) ** 2)))
        return gap, gap > MEANS_APART * self._source_rmse

    def _observe_task(
        self, X: Data, rows: Reading, batch: dict[str, Any], source: Domain | None
    ) -> tuple[Batch, Array, dict[str, Any]]:
        familiarity, _, held = (
            batch.pop("familiarity"),
            batch.pop("lost"),
            self._reference_.held_out,
        )
        weights, aligns = self._members["weight"], self._members["aligns"]
        if source is not None:
            relevance = relevance_of_columns(source, False)
            familiarity = familiarity_by_distance(source.X, rows.filled, relevance)
        rng, means = make_rng(self._seed_), rows.outputs[:, 0].mean(axis=0)
        sample = self._describe(rows)[sample_rows(len(rows.P), _MAX_KEPT_ROWS, rng)]
        alike = similar_groups(sample.decision[:, 0], np.zeros(len(sample.decision), int))
        unaligned, aligned = (
            float(np.average(means, weights=weights * chosen + 1e-300))
            for chosen in (~aligns, aligns)
        )
        aligned = aligned if aligns.any() else unaligned
        if held is not None:
            batch["features"] = found = rmse_features(held, batch["distance"])
            kind = "vote" if len(weights) > 1 else "single"
            batch["expected"] = expected_log_rmse(held, found, batch["n_rows"], kind)
        findings = {
            "source_rmse": self._source_rmse,
            "source_mean": self._reference_.summary_of_y,
            "unaligned_mean": unaligned,
            "aligned_mean": aligned,
            "mean_given": batch["known"] is not None,
            "aligned": float(weights @ aligns),
            "_members": {
                "member": self._members["name"],
                "weight": weights.tolist(),
                "mean": means.tolist(),
            },
        }
        return Batch(**batch, sample=sample.aggregated(alike, rng)), familiarity < 1, findings

    def _new_labels(self, X: Data, rows: Reading, y: Array, learn: bool) -> Labels:
        features = self._describe(rows).coarsened(self._batch_.sample, _RESOLUTION)
        values, hashes = (y - self._level_) / self._unit_, self._hashes(X, rows)
        return Labels.of(features, values, hashes, np.empty((len(y), 0)), learn)

    def _fit_labels(self) -> None:
        self._correction_ = self._held_out_ = None
        if (labels := self._labels_.all) is None:
            return
        predicted, used = labels.features.decision[:, 0], labels.learns
        self._held_out_ = residuals = labels.y - predicted
        if not used.any():
            return
        error = np.sqrt(np.mean(residuals**2) / 2) + _RESOLUTION
        if (expected := self._batch_.expected) is not None:
            error = np.sqrt(np.exp(expected[0]) * np.fmin(self._source_rmse, np.exp(expected[0])))
            error /= self._unit_
        # The priors are multiples of the error, and must reach an offset that all the labels show.
        self._correction_, self._held_out_[used] = ValueCorrection.fit(
            labels.features[used],
            labels.y[used],
            self._batch_.sample,
            max(error, _LEAST_REACH * abs(np.median(residuals)), 1e-9),
            self._batch_.known is not None,
            self._labels_.weights[used],
        )

    def _log_rmse(self) -> tuple[float, ...]:
        """Return the logarithm of the error on the target, and the ends of its interval."""
        expected = self._batch_.expected
        if self._held_out_ is None:
            return expected or (np.nan, np.nan, np.nan)
        squares, w = self._held_out_**2 + 1e-18, self._labels_.weights_to_judge()
        n, mean = w.sum(), np.average(squares, weights=w)
        # A few residuals understate their own tails, so ten of a usual kind join them.
        tails = (w @ (squares / mean - 1) ** 2 + 10 * 4) / (n + 10)
        seen, middle = 4 * n / tails, np.log(self._unit_) + np.log(mean) / 2
        prior = 0.0 if expected is None else _LOOSE**-2
        middle = (seen * middle + prior * (expected or [0])[0]) / (seen + prior)
        reach = min((seen + prior) ** -0.5, 2.0) * stats.t.ppf(0.95, 8)
        return middle, middle - reach, middle + reach

    def _findings(self) -> dict[str, Any]:
        sample, correction = self._batch_.sample, self._correction_
        values = sample.decision if correction is None else correction(sample)
        estimate, low, high = np.exp(self._log_rmse()).tolist()
        # The other reading of a doubtful column may be the right one, until labels show otherwise.
        high = float(np.hypot(high, self._batch_.sensitivity / (1 + self._labels_.count)))
        return self._labels_.findings() | {
            "target_mean": float(self._level_ + self._unit_ * values.mean()),
            "estimated_rmse": estimate,
            "rmse_interval": (low, high),
        }

    def predict(self, X: Data) -> Array:
        """Return the value of each target row."""
        return self._map(X, lambda rows: self._corrected(rows)[:, 0])

    def _half_width(self, coverage: float) -> float:
        middle, _, high = self._log_rmse()
        if np.isnan(middle):
            raise ValueError("Nothing is known of this model's errors. Pass some labels to update.")
        spread = (high - middle) / stats.t.ppf(0.95, 8)
        width = float(np.exp(middle + spread**2) * stats.norm.ppf((1 + coverage) / 2))
        if self._held_out_ is None:
            return width
        errors, w = self._unit_ * np.abs(self._held_out_), self._labels_.weights_to_judge()
        if (bound := conformal_bound(errors, w, coverage)) is not None:
            return bound
        # The labels are too few for that rank. The prior may be far too hopeful, so the interval
        # is at least Student's for them alone, each counted by its weight.
        own = np.sqrt(w @ errors**2 / max(1, w.sum()))
        return max(width, own * stats.t.ppf((1 + coverage) / 2, max(2, w.sum() - 1)))

    def predict_interval(self, X: Data, coverage: float = 0.9) -> Array:
        """Return a range for the value of each target row. All are equally wide.

        With at least ``coverage / (1 - coverage)`` random labels, they are cross-conformal: on
        average over rows and over draws of the labels, they hold the truth at about this rate.
        With fewer they assume normal errors, and with none they rest on ``report_.estimated_rmse``.

        Returns
        -------
        bounds : ndarray of shape (n_rows, 2)
        """
        COVERAGE.check("coverage", coverage)
        return self.predict(X)[:, None] + self._half_width(coverage) * np.array([-1, 1])
