"""The ensemble as a yardstick: a candidate is as good as it would be if the ensemble were right."""

import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor, VotingRegressor
from sklearn.linear_model import RidgeCV

from .._core.domains import Domain, Domains, sample_domain
from .._core.estimators import clone_unchecked, steps_of
from .._core.routing import fit_any
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._stats.shift_model import estimate_shift
from ..ensemble import AutoAdaptClassifier, AutoAdaptRegressor, adapt

_MAX_ROWS = 5000


class Committee(Saved):
    """One scorer's ensembles. Every candidate of a search asks the same of them.

    The answers, and no rows, are kept in a private temporary folder for as long as this object
    lives. So its copies in a search's worker processes share them.
    """

    #: Whether other models stand in for the ensemble.
    outside = False

    def __init__(self) -> None:
        self._open_folder()

    @classmethod
    def judging(cls, pool: Iterable[Any]) -> Self:
        """Return the judge for a pool of candidates.

        An ensemble agrees with itself, right or not, so it judges no pool that it is in.
        """
        committee = cls()
        kinds = (AutoAdaptClassifier, AutoAdaptRegressor)
        committee.outside = any(isinstance(s, kinds) for model in pool for s in steps_of(model))
        return committee

    def _open_folder(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="skda-")
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def _cached(self, key: str, work: Callable[[], Array]) -> Array:
        if not os.path.isdir(self.folder):
            self._open_folder()
        path = Path(self.folder, f"{key}.npy")
        if not path.exists():
            answer = work()
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                np.save(file, answer)
            os.replace(file.name, path)
        return np.load(path)

    def predict(
        self, regresses: bool, source: Domain, X_target: Matrix, labeled: Domain | None, seed: int
    ) -> Array:
        """Return probabilities or values for the target's rows, and then for any labelled ones.

        Labels are a vector of codes from 0, or columns of values.
        """
        question = regresses, source, X_target, labeled, seed, self.outside
        return self._cached(str(joblib.hash(question)), lambda: _predict(*question))


class _OutsideClassifier(ClassifierMixin, BaseEstimator):
    """A random forest, which does not adapt, averaged with the model of the shift, which does."""

    def __init__(self, random_state: int) -> None:
        self.random_state = random_state

    def fit(self, X: Matrix, y: Array, X_target: Matrix, sample_weight: Data = None) -> Self:
        self.classes_ = np.unique(y)
        data = Domains(Domain(X, y, sample_weight), Domain(X_target))
        forest = RandomForestClassifier(min_samples_leaf=2, random_state=self.random_state)
        self.parts_ = forest.fit(X, y, sample_weight), estimate_shift(data, None, self.classes_)
        return self

    def predict_proba(self, X: Matrix) -> Array:
        return np.mean([member.predict_proba(X) for member in self.parts_], axis=0)

    def predict(self, X: Matrix) -> Array:
        return self.predict_proba(X).argmax(axis=1)


def _outside_judge(regresses: bool, seed: int) -> Any:
    if not regresses:
        return _OutsideClassifier(seed)
    forest = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=2, random_state=seed)
    return VotingRegressor([("forest", forest), ("ridge", RidgeCV(np.logspace(-3, 3, 13)))])


def _predict(
    regresses: bool,
    source: Domain,
    X_target: Matrix,
    labeled: Domain | None,
    seed: int,
    outside: bool,
) -> Array:
    """Fit one classifier, or one regressor for each column of ``y``, and return the predictions."""
    groups = None if regresses else source.y
    source = sample_domain(source, _MAX_ROWS, np.random.default_rng(seed), groups)
    template = AutoAdaptRegressor() if regresses else AutoAdaptClassifier(preset="fast")
    parts = [X_target] if labeled is None else [X_target, labeled.X]
    columns = []
    for j, y in enumerate(np.atleast_2d(source.y.T)):
        if outside:
            model = fit_any(_outside_judge(regresses, seed), source.X, y, X_target, source.weight)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                model = adapt(model, X_target)
        else:
            model = clone_unchecked(template).set_params(random_state=seed)
            model.fit(source.X, y, X_target, sample_weight=source.weight)
        if labeled is not None:
            model.update(labeled.X, np.atleast_2d(labeled.y.T)[j])
        answer = model.predict if regresses else model.predict_proba
        columns.append(np.concatenate([answer(X) for X in parts]))
    return np.column_stack(columns)
