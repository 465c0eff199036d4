"""Five laws that every estimator keeps, on generated tables and on real ones."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import skda
from skda.model_selection._twins import unadapted_twin
from tests.support import (
    DEEP,
    METHODS,
    REGRESSORS,
    SHALLOW,
    as_classifier,
    blobs,
    each,
    only,
    output,
)

pytestmark = [
    pytest.mark.usefixtures("few_trees"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

_estimator = each(METHODS + REGRESSORS[:4])
SEEDS = st.integers(0, 2**16)
#: Columns that are valid, and that a guess from their distribution would take for mistakes.
ODD_COLUMNS = [
    lambda rng, n: np.arange(n),
    lambda rng, n: np.sort(rng.choice(10**5, n, replace=False)),
    lambda rng, n: 1.7e9 + np.cumsum(rng.exponential(60, n)),
    lambda rng, n: np.where(rng.random(n) < 0.03, -9999, rng.normal(size=n)),
    lambda rng, n: rng.lognormal(0, 2, n),
    lambda rng, n: rng.normal(10, 2, n) * np.repeat([1, rng.choice([0.05, 0.4, 6, 20])], n // 2),
    lambda rng, n: rng.normal(size=n) + np.repeat([0, 1000], n // 2),
    lambda rng, n: rng.normal(size=n) * np.repeat([0, 1], n // 2),
    lambda rng, n: rng.random(n) < 0.02,
]


def generated(seed):
    """Good columns, and three odd ones. The first half of the rows is the source."""
    rng, (X, y, X_target, y_target) = np.random.default_rng(seed), blobs(60, 60, seed=seed)
    odd = [ODD_COLUMNS[k](rng, 120) for k in rng.choice(len(ODD_COLUMNS), 3, replace=False)]
    return np.column_stack([np.r_[X, X_target], *odd]), np.r_[y, y_target]


@cache
def real(load):
    X, y = load(return_X_y=True)
    rows = np.random.default_rng(0).permutation(len(y))[:176]
    return X[rows], y[rows]


def task(estimator, table):
    (X, X_target), (y, y_target) = (np.split(part, 2) for part in table)
    if is_regressor(estimator):
        y, y_target = (rows[:, 0] + rows[:, 1] for rows in (X, X_target))
    return X, y, X_target, y_target


def draws(n):
    """Seeded examples. The estimator is cloned in each, so the fixture may be shared."""
    return settings(max_examples=n, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize("kind", ["generated", "real"])
def test_a_prediction_depends_on_its_own_row_alone(estimator, kind):
    X, y, X_target, _ = task(estimator, generated(1) if kind == "generated" else real(load_wine))
    pool = np.r_[X_target, 100 * X_target, X_target / 100, np.full_like(X[:5], -9999)]
    expected = output(estimator.fit(X, y, X_target=X_target), pool)

    @given(SEEDS, st.sampled_from([1, 9, 10, 50]), st.booleans())
    @draws(8)
    def check(seed, size, is_sorted):
        rng = np.random.default_rng(seed)
        order = np.argsort(rng.choice(pool.T)) if is_sorted else rng.permutation(len(pool))
        rows = order[rng.integers(len(pool) - size) :][:size]
        assert_allclose(output(estimator, pool[rows]), expected[rows], rtol=1e-4, atol=1e-4)

    check()


@pytest.mark.parametrize("kind", [skda.AutoAdaptClassifier, skda.AutoAdaptRegressor])
def test_adult_is_predicted_one_country_at_a_time(kind, real_data):
    if not (path := real_data / "tables" / "adult-train.csv").exists():
        pytest.skip("SKDA_DATA has no tables/adult-train.csv")
    X = pd.read_csv(path, header=None, skipinitialspace=True, na_values="?").add_prefix("c")
    y = X.pop("c14") == ">50K"
    model = kind(random_state=0).fit(X[:600], y[:600], X_target=X[600:1200])
    rows = X[1200:].groupby("c13").head(25)
    expected = pd.DataFrame(output(model, rows), rows.index)
    for _, batch in rows.groupby("c13"):
        assert_allclose(output(model, batch), expected.loc[batch.index].squeeze(axis=1), atol=1e-6)


CELLS = [None, np.nan, "", "?", "new", "1,5", "12%", "7", 7, 7.5, True, "2024-02-01", "31/12/2024"]


def test_any_cell_is_read_by_itself():
    rng, n = np.random.default_rng(0), 120
    X = pd.DataFrame({"number": rng.normal(7, 3, n), "shop": rng.choice(["7", "a", "b"], n)})
    X["day"] = pd.date_range("2024", periods=n)
    model = skda.AutoAdaptClassifier(preset="fast", random_state=0)
    model.fit(X, (X["number"] > 7) ^ (X["shop"] == "7"), X_target=X)

    @given(st.lists(st.tuples(*[st.sampled_from(CELLS)] * 3), min_size=1, max_size=4))
    def check(rows):
        alone = [model.predict_proba(pd.DataFrame([row], columns=X.columns)) for row in rows]
        together = model.predict_proba(pd.DataFrame(rows * 10, columns=X.columns))
        assert_allclose(together, np.vstack(alone * 10), atol=1e-6)

    check()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["generated", "real"])
def test_the_order_of_the_rows_does_not_matter_to_fit(estimator, kind):
    model = estimator if is_regressor(estimator) else as_classifier(estimator)
    table = generated(2) if kind == "generated" else real(load_breast_cancer)
    X, y, X_target, y_target = task(estimator, table)
    # Another order acts on a network as another seed does, so its scores are means over seeds.
    seeds = [{"random_state": s} for s in range(5)] if hasattr(model, "max_steps") else [{}]

    def score(*rows):
        fits = (clone(model).set_params(**seed).fit(*rows[:2], X_target=rows[2]) for seed in seeds)
        return np.mean([fitted.score(X_target, y_target) for fitted in fits])

    expected = score(X, y, X_target)

    @given(st.integers(0, X.shape[1]))
    @draws(2)
    def check(column):
        ours, theirs = (
            np.argsort(np.c_[a, b][:, column - 1]) for a, b in [(X, y), (X_target, y_target)]
        )
        assert score(X[ours], y[ours], X_target[theirs]) == pytest.approx(expected, abs=0.07)

    check()


def test_validation_changes_no_value_and_keeps_every_row_and_column(estimator):
    def check(table):
        X, y, X_target, _ = task(estimator, table)
        data = estimator.validate_domains(X.copy(), y, X_target.copy())
        assert_array_equal(data.X, X)
        assert_array_equal(data.X_target, X_target)
        assert data.source.weight is None
        if is_regressor(estimator):
            assert_array_equal(data.y, y)

    check(real(load_wine))
    draws(10)(given(SEEDS.map(generated))(check))()


def test_what_a_plain_model_accepts_is_accepted(estimator):
    plain = skda.make_pipeline(
        StandardScaler(), Ridge() if is_regressor(estimator) else LogisticRegression()
    )

    def check(table, n_target):
        X, y, X_target, _ = task(estimator, table)
        y = np.r_[-9999, y[1:]]
        for model in plain, clone(estimator):
            assert np.isfinite(
                output(model.fit(X, y, X_target=X_target[:n_target]), X_target)
            ).all()

    X, y = real(load_wine)
    check((np.r_[X[:88], np.resize(X[88:][y[88:] == 0], (88, 13))], y), 88)
    draws(4)(given(SEEDS.map(generated), st.sampled_from([1, 4, 60, 60]))(check))()


def unshifted(seed, n_classes, n_rows):
    """A source with uneven classes of about so many rows, and held-out rows of it."""
    rng = np.random.default_rng(seed)
    n_source = min(n_classes * n_rows, 1000)
    others = rng.choice(n_classes, n_source - 2 * n_classes, p=rng.dirichlet(np.full(n_classes, 5)))
    y = np.r_[np.arange(2 * n_classes) % n_classes, others]
    y = np.r_[y, rng.choice(y, 300)]
    X = rng.uniform(0.5, 1.5) * rng.normal(size=(n_classes, 20))[y] + rng.normal(size=(len(y), 20))
    return X[:n_source], y[:n_source], X[n_source:], y[n_source:]


def mean_gain_with_no_shift(model, n_examples):
    gains = []

    @given(SEEDS, st.sampled_from([2, 3, 10, 50, 200]), st.sampled_from([2, 3, 10, 50, 500]))
    @draws(n_examples)
    def measure(seed, n_classes, n_rows):
        X, y, X_target, y_target = unshifted(seed, n_classes, n_rows)
        twin = (unadapted_twin(model) or clone(model)).fit(X, y)
        adapted = clone(model).fit(X, y, X_target=X_target)
        gains.append(
            adapted.score(X_target, y_target) - np.mean(twin.predict(X_target) == y_target)
        )

    measure()
    return np.mean(gains)


@only(
    [e for e in SHALLOW if is_classifier(e) and e._adapts and getattr(e, "solver", 0) != "scalable"]
)
def test_no_shift_does_no_harm(estimator):
    assert mean_gain_with_no_shift(estimator, 12) > -0.03


@pytest.mark.slow
@pytest.mark.parametrize("kind", [type(e) for e in DEEP[1:-1]])
def test_no_shift_does_no_harm_to_a_network(kind):
    assert mean_gain_with_no_shift(kind(max_steps=200, random_state=0), 8) > -0.03
