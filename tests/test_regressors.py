"""The contract, for every regressor."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import AdaBoostRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, MultiTaskLasso, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags

import skda
from skda.datasets import make_shift
from skda.model_selection import compare
from tests.memory import peak_of
from tests.support import REGRESSORS, each, spectra

pytestmark = pytest.mark.usefixtures("few_trees")
_estimator = each(REGRESSORS)
SMALL = {"n_source": 120, "n_target": 100, "n_features": 6, "random_state": 1}
Xs, ys, Xt, yt = make_shift(task="regression", strength=0.02, **SMALL)

CONTAINERS = {
    "float32": lambda X: X.astype(np.float32),
    "list": np.ndarray.tolist,
    "frame": lambda X: pd.DataFrame(X, columns=list("abcdef")),
    "polars": lambda X: pl.DataFrame(X, list("abcdef")),
    "tensor": torch.tensor,
    "csr": sparse.csr_matrix,
    "large units": lambda X: X * 1e12,
    "far from zero": lambda X: X + 1e9,
    "constant columns": lambda X: np.c_[X, np.ones((len(X), 2))],
    "more features than rows": lambda X: np.tile(X, 25),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_any_rows(estimator, kind):
    source, target = map(CONTAINERS[kind], (Xs, Xt))
    assert estimator.fit(source, ys, X_target=target).score(target, yt) > 0.6


def test_the_units_of_y_do_not_matter(estimator):
    expected = clone(estimator).fit(Xs, ys, X_target=Xt).predict(Xt)
    found = estimator.fit(Xs, pd.Series(1024 * ys + 1e9), X_target=Xt).predict(Xt)
    assert_allclose((found - 1e9) / 1024, expected, atol=0.05)


def test_a_constant_y(estimator):
    assert_allclose(estimator.fit(Xs, 0 * ys + 7, X_target=Xt).predict(Xt), 7, atol=0.3)


def test_several_outputs_work_or_are_refused_by_name(estimator):
    Y, Y_target = (np.c_[y, 100 - 50 * y] for y in (ys, yt))
    if get_tags(estimator).target_tags.multi_output:
        assert estimator.fit(Xs, Y, X_target=Xt).score(Xt, Y_target) > 0.6
    else:
        with pytest.raises(ValueError, match="Invalid y: it has 2 columns"):
            estimator.fit(Xs, Y, X_target=Xt)


def test_light_rows_are_outvoted(estimator):
    X, y, weight = np.tile(Xs, (2, 1)), np.r_[ys, -ys], np.repeat([1, 0.001], len(ys))
    assert estimator.fit(X, y, X_target=Xt, sample_weight=weight).score(Xt, yt) > 0.6


def test_rows_are_independent_saved_and_predicted_in_chunks(estimator):
    whole = estimator.fit(Xs, ys, X_target=Xt).predict(Xt)
    assert_allclose(pickle.loads(pickle.dumps(estimator)).predict(Xt[7:8]), whole[7:8], atol=1e-8)
    many = np.tile(Xt, (10_000, 1))
    result, peak = peak_of(lambda: estimator.predict(many))
    assert peak < result.nbytes + 200e6
    assert_allclose(result[-100:], whole, atol=1e-8)


@pytest.mark.parametrize("size", [1, 2, 19])
def test_tiny_targets(estimator, size):
    assert np.isfinite(estimator.fit(Xs, ys, X_target=Xt[:size]).predict(Xt)).all()
    assert skda.as_source(estimator).score(Xs, ys) > 0.5


@pytest.mark.parametrize(
    "y, message",
    [
        (ys[1:], "119 values for the 120"),
        (["a"] * 120, "Invalid y"),
        (np.r_[np.nan, ys[1:]], "y.*NaN"),
    ],
)
def test_bad_values_leave_no_model(estimator, y, message):
    estimator.fit(Xs, ys, X_target=Xt)
    with pytest.raises(ValueError, match=message):
        estimator.fit(Xs, y, X_target=Xt)
    with pytest.raises(NotFittedError):
        estimator.predict(Xt)


def test_every_parameter_is_checked_by_name(estimator):
    for name in estimator.get_params(deep=False):
        with pytest.raises(ValueError, match=f"^{name} must be"):
            clone(estimator).set_params(**{name: 1j}).fit(Xs, ys, X_target=Xt)


def test_a_missing_target_warns(estimator):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(Xs, ys)
    expected = [] if isinstance(estimator, skda.SourceOnlyRegressor) else [skda.NoTargetWarning]
    assert [w.category for w in caught] == expected


def test_importance_weights_move_a_line_to_the_targets_part_of_a_curve():
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(0, 1, (20_000, 1)), rng.normal(0.5, 0.5, (20_000, 1))
    model = skda.ImportanceWeightedRegressor(LinearRegression()).fit(X, X[:, 0] ** 2, X_target)
    # The best line through x^2, for x around m, has the slope 2 m.
    assert model.estimator_.coef_[0] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("step", [skda.JDA(), skda.FSSL()], ids=repr)
def test_transformers_that_need_classes_say_so(step):
    with pytest.raises(ValueError, match="Invalid y: .*continuous, and this needs classes"):
        skda.make_pipeline(step, Ridge()).fit(Xs, ys, X_target=Xt)


@pytest.mark.parametrize(
    "model",
    [skda.make_pipeline(skda.DomainScaler(), PLSRegression()), skda.DIPLSRegressor()],
    ids=repr,
)
def test_a_default_search_on_spectra_warns_and_scoring_the_target_does_not(model):
    X, y, X_target, y_target = spectra()
    with pytest.warns(UserWarning, match="look like source rows"):
        GridSearchCV(model, {}).fit(X, y, X_target=X_target[:-1])
    with warnings.catch_warnings(action="error"):
        model.fit(X, y, X_target=X_target[:30]).score(X_target[30:], y_target[30:])


@pytest.mark.parametrize("kind, moves", [("mean", 0), ("scale", 0), ("population", 1.5)])
def test_generated_shifts_move_y_only_for_another_population(kind, moves):
    X, y, X_target, y_target = make_shift(
        kind, task="regression", n_source=4000, n_target=4000, random_state=0
    )
    assert y_target.mean() - y.mean() == pytest.approx(moves, abs=0.1)
    assert (LinearRegression().fit(X, y).score(X_target, y_target) > 0.88) == bool(moves)


@pytest.mark.parametrize("last", [RidgeCV(), MultiTaskLasso(0.01), AdaBoostRegressor()], ids=repr)
def test_stock_regressors_that_cannot_state_their_routing(last):
    y = ys[:, None] if isinstance(last, MultiTaskLasso) else ys
    table = compare(
        {"it": skda.make_pipeline(skda.DomainScaler(), last)}, Xs, y, Xt, method="source"
    )
    assert table["error"].tolist() == ["", ""] and table["score"].min() > 0.4


def test_a_network_takes_several_outputs_from_a_dataset_and_checks_the_labelled_ones():
    model, Y = clone(REGRESSORS[3]), np.c_[ys, -ys]
    pairs = torch.utils.data.TensorDataset(torch.tensor(Xs), torch.tensor(Y))
    assert model.fit(pairs, None).score(Xs, Y) > 0.6
    with pytest.raises(ValueError, match=r"y_target_labeled has 1 column\(s\), but y has 2"):
        model.fit(Xs, Y, X_target_labeled=Xt, y_target_labeled=yt)
