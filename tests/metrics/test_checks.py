"""``check_domains`` finds each kind of mistake, and is quiet where there is none."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine

import skda
from skda.metrics import check_domains

pytestmark = [
    pytest.mark.usefixtures("few_trees"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def patients(seed, n=400):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": rng.normal(75, 12, n),
            "visits": rng.poisson(1, n),
            "cost": rng.lognormal(5, 1, n),
            "ward": rng.choice(["heart", "lung"], n),
        }
    )


def signals(seed):
    """Three channels that differ in their loudness or their smoothness."""
    X = np.random.default_rng(seed).standard_normal((100, 3, 64))
    X[:, 1] *= 3
    X[:, 2] = (X[:, 2] + np.roll(X[:, 2], 1, axis=1)) / 2**0.5
    return X


def found(X, X_target):
    return list(check_domains(X, X_target)[["column", "finding"]].itertuples(False, None))


SOURCE, TARGET, EVERY = patients(0), patients(1), np.arange(400)
MISTAKES = {
    "pounds": (TARGET.assign(weight=2.2 * TARGET["weight"]), "weight", "other units"),
    "tonnes": (TARGET.assign(cost=TARGET["cost"] / 1000), "cost", "other units"),
    "one code": (
        TARGET.assign(weight=TARGET["weight"].where(EVERY > 0, -9999)),
        "weight",
        "sentinel",
    ),
    "many codes": (
        TARGET.assign(weight=TARGET["weight"].where(EVERY % 5 > 0, 888)),
        "weight",
        "sentinel",
    ),
    "recoded": (TARGET.assign(ward=TARGET["ward"].str[0]), "ward", "new categories"),
    "gaps": (
        TARGET.assign(weight=TARGET["weight"].where(EVERY % 2 > 0)),
        "weight",
        "missing values",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_is_found_and_nothing_is_changed(name):
    target, *expected = MISTAKES[name]
    source, before = SOURCE.copy(), target.copy()
    assert found(source, target) == [tuple(expected)]
    assert source.equals(SOURCE) and target.equals(before)
    assert found(pl.from_pandas(SOURCE), pl.from_pandas(target)) == [tuple(expected)]


def test_counters_and_clocks_are_found_but_not_a_sorted_quantity():
    clock = 1.7e9 + np.cumsum(np.random.default_rng(0).exponential(60, 800))
    for values in np.arange(800), clock:
        assert found(SOURCE.assign(n=values[:400]), TARGET.assign(n=values[400:])) == [
            ("n", "counter")
        ]
    assert found(SOURCE.sort_values("cost"), TARGET) == []


def test_channels_in_another_order_or_in_other_units():
    assert found(signals(0), signals(1)[:, [2, 1, 0]]) == [
        (0, "another order"),
        (2, "another order"),
    ]
    assert found(signals(0), signals(1) * [[10], [1], [1]]) == [(0, "other units")]


@given(st.integers(0, 999))
def test_samples_of_one_population_have_no_findings(seed):
    assert found(patients(seed), patients(seed + 1, 100)) == []
    assert found(signals(seed), signals(seed + 1)) == []
    assert (
        found(
            signals(seed)[:, [0, 0]] + signals(seed + 2)[:, [0, 2]] / 9,
            signals(seed + 1)[:, [0, 0]],
        )
        == []
    )


@pytest.mark.parametrize("load", [load_breast_cancer, load_diabetes, load_digits, load_wine])
def test_halves_of_a_real_table_have_no_findings(load):
    X = load().data
    assert found(X[::2], X[1::2]) == [] == found(sparse.csr_matrix(X[::2]), X[1::2])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"only in X: \['ward'\]"):
        check_domains(SOURCE, TARGET.drop(columns="ward"))
    with pytest.raises(ValueError, match="X_target has rows of shape 2 x 64"):
        check_domains(signals(0), signals(1)[:, :2])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pounds", "many codes", "recoded", "gaps"])
def test_the_report_warns_and_widens_only_if_the_model_relies_on_the_column(name):
    target, column, _ = MISTAKES[name]
    labels = {"weight": lambda X: X["weight"] > 75, "ward": lambda X: X["ward"] == "lung"}
    for used, label in labels.items():
        model = skda.AutoAdaptClassifier(preset="fast", random_state=0)
        model.fit(SOURCE, label(SOURCE), X_target=TARGET)
        assert model.report_.checks.empty and "mistaken" not in str(model.report_)
        for fitted in model.adapt(target), model.fit(SOURCE, label(SOURCE), X_target=target):
            report = fitted.report_
            assert report.checks.equals(check_domains(SOURCE, target))
            assert report.checks["detail"][0] in str(report)
            assert any("may be mistaken" in text for text in report.warnings) == (used == column)
            assert report.accuracy_interval[0] <= fitted.score(target, label(TARGET))


def test_the_report_allows_for_channels_in_another_order():
    y = np.arange(100) % 2
    X, X_target = (
        signals(seed) * np.where(y[:, None, None], [[1.3], [1], [1]], 1) for seed in (0, 1)
    )
    swapped = X_target[:, [1, 0, 2]]
    model = skda.AutoAdaptClassifier(preset="fast", random_state=0).fit(X, y, X_target=swapped)
    assert "Channel 0 of X_target is more like channel 1" in " ".join(model.report_.warnings)
    assert model.report_.accuracy_interval[0] <= model.score(swapped, y)
