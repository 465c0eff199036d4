"""The ensemble as a yardstick: a candidate is as good as it would be if the ensemble were right."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

import joblib
import numpy as np

from .._core.domains import Domain, sample_domain
from .._core.estimators import clone_for_screened_rows
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from ..ensemble import AutoAdaptClassifier, AutoAdaptRegressor

_MAX_ROWS = 5000


class Committee(Saved):
    """One scorer's ensembles. Every candidate of a search asks the same of them.

    The answers, and no rows, are kept in a private temporary folder for as long as this object
    lives. So its copies in a search's worker processes share them.
    """

    def __init__(self) -> None:
        self._open_folder()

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
        """Probabilities or values for the target's rows, and then for any labelled ones.

        Labels are a vector of codes from 0, or columns of values.
        """
        question = regresses, source, X_target, labeled, seed
        return self._cached(str(joblib.hash(question)), lambda: _predict(*question))


def _predict(
    regresses: bool, source: Domain, X_target: Matrix, labeled: Domain | None, seed: int
) -> Array:
    """By one classifier, or by one regressor for each column of ``y``."""
    groups = None if regresses else source.y
    source = sample_domain(source, _MAX_ROWS, np.random.default_rng(seed), groups)
    template = AutoAdaptRegressor() if regresses else AutoAdaptClassifier(preset="fast")
    parts, columns = [X_target] if labeled is None else [X_target, labeled.X], []
    for j, y in enumerate(np.atleast_2d(source.y.T)):
        model = clone_for_screened_rows(template).set_params(random_state=seed)
        model.fit(source.X, y, X_target, sample_weight=source.weight)
        if labeled is not None:
            model.update(labeled.X, np.atleast_2d(labeled.y.T)[j])
        answer = model.predict if regresses else model.predict_proba
        columns.append(np.concatenate([answer(X) for X in parts]))
    return np.column_stack(columns)
