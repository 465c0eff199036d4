"""Every path that only large input takes, on small input with the limit shrunk."""

import sys
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import ExtraTreesClassifier

import skda
from skda._core.routing import fit_any
from tests.support import ALL, PARTS, REGRESSORS, blobs, each, output

pytestmark = pytest.mark.usefixtures("few_trees")

_estimator = each(ALL + REGRESSORS + PARTS)

#: Past these limits the same numbers are computed in another way.
SWITCHES = {
    "_core.numeric.blocks._BLOCK_ENTRIES": 600,
    "_core.numeric.blocks._MAX_COPIED_ENTRIES": 0,
    "_core.numeric.features._MAX_KEPT_ENTRIES": 0,
    "deep._data._blocks._CPU_ENTRIES": 600,
    "deep._data._blocks._VECTOR_ENTRIES": 30_000,
    "deep._data._measuring._ROWS_OF_A_LOOK": 2,
    "deep._data._rows._MAX_RESIDENT_BYTES": 0,
}
#: Past these, a solver iterates to the same solution.
SOLVERS = {
    "_core.numeric.features._ALWAYS_DIRECT_WIDTH": 0,
    "_core.numeric.features.MAX_EXACT_WIDTH": 4,
}
#: Past these, a sample of the rows or of the columns stands for all of them.
SAMPLES = {
    "_core.numeric.features.MAX_EXACT_ROWS": 50,
    "_stats.clusters._MAX_COLUMNS": 5,
    "_stats.clusters._MAX_ROWS": 50,
    "_stats.density_ratio._MAX_ROWS": 50,
    "_stats.density_ratio._MAX_WIDTH_FOR_SQUARES": 5,
    "_stats.gaussian.MAX_COLUMNS": 5,
    "_stats.gaussian.MAX_ROWS": 50,
    "_stats.plain_model._MAX_COLUMNS": 5,
    "_stats.robust._MIN_SAMPLE_ROWS": 50,
    "_stats.robust._SAMPLE_ENTRIES": 0,
    "_stats.robust_regression._MAX_ROWS": 50,
    "_stats.scaling.MAX_MEASURED_ROWS": 50,
    "_stats.sampling.MAX_SOURCE_ROWS": 50,
    "_stats.source_classes.MAX_TARGET_ROWS": 50,
    "_stats.two_maps._MAX_COLUMNS": 5,
    "_stats.two_maps._MAX_ROWS": 50,
    "_stats.two_sample._MAX_ROWS": 50,
    "_tables.column_summary.MAX_ROWS": 50,
    "_tables.reader._MAX_MEASURED_ENTRIES": 500,
    "deep._safeguards._clusters._MAX_ROWS": 50,
    "deep._safeguards._sample._MAX_CHECKED_ROWS": 50,
    "deep._safeguards._sample._MAX_SOURCE_ROWS": 50,
    "ensemble._base_auto._MAX_ROWS": 100,
    "ensemble._base_auto._MAX_SAMPLE_ROWS": 50,
    "ensemble._base_voting.MAX_SAMPLE_ROWS": 50,
    "ensemble._base_voting._MAX_VALIDATION_ROWS": 80,
    "ensemble._gate._MAX_ROWS": 50,
    "ensemble._regressors._MAX_PLS_ROWS": 50,
    "ensemble._regressors._MAX_TUNING_ENTRIES": 5000,
    "kernel._graph.CELL_ROWS": 50,
    "kernel._graph._VALIDATION_ROWS": 50,
    "kernel._meda._MAX_DISTANCE_ROWS": 50,
    "kernel._self_training._MAX_SOURCE_ROWS": 50,
    "kernel._self_training._MAX_TARGET_ROWS": 50,
    "preprocessing._scaler._MAX_ENTRIES": 500,
    "reweighting._kernel_ratios._MAX_TUNING_ROWS": 50,
    "reweighting._label_shift._MAX_TARGET_ROWS": 50,
    "service._base.MAX_SAMPLE_ROWS": 50,
    "service._familiarity.MAX_ROWS": 50,
    "service._follow.MAX_SAMPLE_ROWS": 50,
    "service._follow._MAX_KEPT_VALUES": 30,
    "service._novelty.MAX_ROWS": 50,
}


def counts_with_a_sentinel():
    """Wide, non-negative float32 rows, whose one wild value makes every method clip them."""
    X, y, X_target, y_target = blobs(150, 120)
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((6, 210)) / 6
    X, X_target = (rng.poisson(9 * np.exp(A @ mixing)).astype("f") for A in (X, X_target))
    X[0, 0] = X_target[0, 1] = 99_999
    return X, y, X_target, y_target


TASKS = {"narrow": blobs(150, 120), "wide": counts_with_a_sentinel()}


@pytest.fixture(params=TASKS)
def task(request):
    return TASKS[request.param]


def shrink(monkeypatch, limits):
    """Set each constant, in its own module and in any that imported it."""
    for path, value in limits.items():
        home, _, name = f"skda.{path}".rpartition(".")
        old = getattr(import_module(home), name)
        importers = [m for key, m in sys.modules.items() if key.startswith("skda.")]
        for module in [import_module(home)] if name.startswith("_") else importers:
            if vars(module).get(name) is old:
                monkeypatch.setattr(module, name, value)


def fitted(estimator, task):
    X, y, X_target, y_target = task
    model = clone(estimator)
    if model.get_params().get("random_state", 0) is None:
        model.set_params(random_state=0)
    if isinstance(model, skda.PiecewiseDirectStandardization):
        return model.fit(X, X_standards=X[:20], X_target_standards=X_target[:20])
    if isinstance(model, skda.TrAdaBoostClassifier | skda.TrAdaBoostRegressor):
        return model.fit(X, y, X_target_labeled=X_target[:9], y_target_labeled=y_target[:9])
    fit_any(model, X, y, X_target)
    return model


def test_another_path_gives_the_same_result(estimator, task, monkeypatch):
    X, _, X_target, y_target = task
    expected = fitted(estimator, task)
    shrink(monkeypatch, SWITCHES)
    found = fitted(estimator, task)
    assert_allclose(output(found, X_target), output(expected, X_target), atol=1e-5)
    source_views = skda.as_source(found), skda.as_source(expected)
    assert_allclose(*(output(view, X) for view in source_views), rtol=1e-5, atol=1e-5)
    if hasattr(found, "score"):
        assert found.score(X_target, y_target) == pytest.approx(expected.score(X_target, y_target))
    if hasattr(found, "adapt"):
        assert_allclose(
            output(found.adapt(X_target), X_target),
            output(expected.adapt(X_target), X_target),
            atol=1e-4,
        )


def test_iteration_gives_the_direct_solution(estimator, task, monkeypatch):
    X_target = task[2]
    expected = output(fitted(estimator, task), X_target)
    shrink(monkeypatch, SOLVERS)
    assert_allclose(output(fitted(estimator, task), X_target), expected, atol=1e-4)


def test_a_sample_gives_nearly_the_same_answers(estimator, task, monkeypatch):
    X_target, y_target = task[2:]

    def score():
        model = fitted(estimator, task)
        if is_classifier(model):
            return model.score(X_target, y_target)
        if is_regressor(model):
            return 1 - np.median(np.abs(model.predict(X_target) - y_target)) / np.ptp(y_target)
        # A projection is free to turn, so ask only how well it keeps the classes apart.
        Z = output(model, X_target)
        return (
            ExtraTreesClassifier(20, random_state=0).fit(Z[::2], y_target[::2]).score(Z, y_target)
        )

    expected = score()
    shrink(monkeypatch, SWITCHES | SOLVERS | SAMPLES)
    assert score() == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [skda.DTNClassifier, skda.DSANClassifier, skda.ARRLSClassifier])
def test_features_as_wide_as_decaf(kind):
    X, y = np.random.default_rng(0).random((4200, 4096), dtype="float32"), np.arange(4200) % 3
    X[:, :300] += y[:, None]
    model = kind(**{"max_steps": 20, "random_state": 0} if kind is not skda.ARRLSClassifier else {})
    assert model.fit(X, y, X_target=X[:200]).score(X[200:400], y[200:400]) > 0.95
