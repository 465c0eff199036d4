"""The regressor that needs no tuning."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from ..._core.mixins import atomic_fit
from ..._core.numeric.blocks import column_moments
from ..._core.params import NONE, NUMBER, SEED, draw_seed, make_rng
from ..._core.table import TableEncoder
from ..._core.task import task_of
from ..._core.typing import Array, Data, Matrix
from .._correction import Clues
from .._diagnosis import sample
from .._intake import encode_domains
from .._teachable import COVERAGE, BaseTeachable
from .assembly import assemble
from .diagnosis import diagnose

_MIN_ROWS = 4


class AutoAdaptRegressor(RegressorMixin, BaseTeachable):
    """A regressor for any table or spectra, which aligns the target only if an instrument moved it.

    Pass frames as they are: with text, categories, dates and missing values. The members are a
    linear model, boosted trees, the two in a row, a forest, and PLS where there are 30 measured
    columns or more. Held-out source rows weigh them. ``report_`` says what moved, and how far to
    trust the result.

    Parameters
    ----------
    target_mean : float, default=None
        The mean of ``y`` in the target, if known. It is the most useful thing to know.
    random_state : int, RandomState or None, default=None
        An int makes a fit repeatable.

    Attributes
    ----------
    report_ : skda.ensemble.RegressionReport
        What was found, in words and a table. If it has warnings, ``fit`` emits them too.

    Examples
    --------
    >>> from skda import AutoAdaptRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> model = AutoAdaptRegressor(random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.update(Xt[:10], yt[:10]).score(Xt[10:], yt[10:]) > 0.8
    True
    """

    _has_one_output = True
    _rules = {"target_mean": NUMBER | NONE, "random_state": SEED}

    def __init__(self, *, target_mean: float | None = None, random_state: Any = None) -> None:
        self.target_mean = target_mean
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Fit on the labelled source and the unlabelled target.

        The arguments are those of ``AutoAdaptClassifier.fit``, with one number a row in ``y``.
        """
        given = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            source_domain=source_domain,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
        )
        if len(given.source) < _MIN_ROWS:
            raise ValueError(
                f"Invalid X: it has {len(given.source)} sample(s); {_MIN_ROWS} are needed."
            )
        rng, encoder = make_rng(self.random_state), TableEncoder().fit(given.X)
        data, wild, notes = encode_domains(given, encoder, task_of(self), rng)
        (level,), (variance,) = column_moments([data.y[:, None]], data.source.weight)
        level, unit, seed = float(level), float(np.sqrt(variance)) or 1.0, draw_seed(rng)
        source = replace(data.source, y=(data.y - level) / unit)

        # With no target, the source stands in for it, and the report says so.
        target = sample(data.target or data.source, rng)
        fit = assemble(encoder, source, target.X, seed, rng)
        if self.target_mean is not None:
            fit.blend.offset = (self.target_mean - level) / unit - float(fit.blend(target.X).mean())
        self._mixture_ = fit.blend
        self._ledger_, self.report_ = diagnose(
            fit,
            sample(source, rng),
            target,
            (given.X, (given.target or given.source).X),
            n_target=0 if given.target is None else len(given.target),
            units=(level, unit),
            knows_mean=self.target_mean is not None,
            wild=wild,
            notes=notes,
            seed=seed,
        )
        if given.labeled is not None:
            self._learn(given.labeled.X, given.labeled.y, "X_target_labeled")
        self._warn_of_report()
        return self

    def _clues(self, encoded: Matrix) -> Clues:
        return self._mixture_.clues(encoded)

    def predict(self, X: Data) -> Array:
        """The value of each target row."""
        return self._map(X, lambda values: self._ledger_.level + self._ledger_.unit * values[:, 0])

    def predict_interval(self, X: Data, coverage: float = 0.9) -> Array:
        """A range for the value of each target row. All are equally wide.

        With at least ``coverage / (1 - coverage)`` random labels, they are cross-conformal: on
        average over rows and over draws of the labels, they hold the truth at about this rate.
        With fewer they rest on ``report_.estimated_rmse``, and promise nothing.

        Returns
        -------
        bounds : ndarray of shape (n_rows, 2)
        """
        ledger = self._current_ledger("predict_interval")
        COVERAGE.check("coverage", coverage)
        return self.predict(X)[:, None] + ledger.half_width(coverage) * np.array([-1, 1])
