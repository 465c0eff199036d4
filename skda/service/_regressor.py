"""The methods of a regressor in service."""

from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.base import RegressorMixin

from .._core.params import NONE, NUMBER
from .._core.typing import Array, Data
from ._base import COVERAGE, BaseService
from ._estimate import conformal_bound
from ._findings import STUDENT_95, log_rmse


def _half_width(service: Any, coverage: float) -> float:
    middle, _, high = log_rmse(service)
    if np.isnan(middle):
        raise ValueError("Nothing is known of this model's errors. Pass some labels to update.")
    deviation = (high - middle) / STUDENT_95
    quantile = (1 + coverage) / 2
    if_normal = float(np.exp(middle + deviation**2) * stats.norm.ppf(quantile))
    if service.held_out is None:
        return if_normal
    errors = service.describer.unit * np.abs(service.held_out)
    weights = service.labels.weights_to_judge()
    if (bound := conformal_bound(errors, weights, coverage)) is not None:
        return bound
    # The labels are too few for that rank. The prior may be far too hopeful, so the interval is at
    # least Student's for them alone, each counted by its weight.
    rmse = np.sqrt(weights @ errors**2 / max(1, weights.sum()))
    return max(if_normal, rmse * stats.t.ppf(quantile, max(2, weights.sum() - 1)))


class RegressorService(RegressorMixin, BaseService):
    _has_one_output = True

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

    def predict(self, X: Data) -> Array:
        """Return the value of each target row."""
        X = self._validate_as_given(X)
        service = self._service_
        return service.map(X, service.corrected)[:, 0]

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
        X = self._validate_as_given(X)
        service = self._service_
        return service.map(X, service.corrected) + _half_width(service, coverage) * np.array(
            [-1, 1]
        )
