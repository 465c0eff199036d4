"""A few outliers, or one feature that identifies the domain, do not spoil a fit."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import skda
from skda._core.outliers import is_outlier
from skda.datasets import load_shifted_digits, make_shift
from skda.metrics import mmd, proxy_a_distance
from skda.model_selection import make_target_scorer
from tests.support import ALL, as_classifier, each

pytestmark = pytest.mark.usefixtures("few_trees")

_estimator = each(ALL)
Xs, ys, Xt, yt = make_shift(n_source=300, n_target=400, n_features=8, strength=0.3, random_state=0)


def spoil(X):
    """A sentinel row, a row in other units, and one sentinel cell."""
    X = X.copy()
    X[0], X[1], X[2, 3] = -9999, 1000 * X[1], 9999
    return X


def test_outliers_cost_the_others_nothing(estimator):
    model = as_classifier(estimator)
    clean = clone(model).fit(Xs, ys, X_target=Xt).score(Xt[3:], yt[3:])
    for name, source, target in ("X", spoil(Xs), Xt), ("X_target", Xs, spoil(Xt)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(source, ys, X_target=target)
        said = " ".join([*(str(w.message) for w in caught), str(getattr(model, "report_", ""))])
        assert re.search(rf"3 row\(s\) of {name} .*\[0, 1, 2\]", said)
        assert model.score(Xt[3:], yt[3:]) > clean - 0.02


@pytest.mark.filterwarnings("ignore:.*far outside")
@pytest.mark.parametrize("step", [skda.DomainScaler(), skda.TCA(), skda.FSSL()], ids=repr)
def test_source_outliers_do_not_spoil_the_next_step(step):
    model, source = (
        skda.make_pipeline(step, LogisticRegression()),
        pd.DataFrame(Xs.copy(), range(5, 305)),
    )
    clean = model.set_output(transform="pandas").fit(source, ys, X_target=Xt).score(Xt, yt)
    source.iloc[:3] = -9999
    assert model.fit(source, ys, X_target=Xt).score(Xt, yt) > clean - 0.02
    assert step.fit_transform(source, ys, X_target=Xt).index.equals(source.index)


def test_outliers_do_not_sway_distances_or_scores():
    model = skda.RLSClassifier().fit(Xs, ys)
    for measure in mmd, proxy_a_distance, lambda X, T: make_target_scorer(T)(model, X, ys):
        assert measure(spoil(Xs), spoil(Xt)) == pytest.approx(measure(Xs, Xt), rel=0.15)


@given(st.integers(0, 99), st.integers(1, 60), st.booleans())
def test_just_the_outliers_are_found_in_any_units(seed, width, is_sparse):
    rng = np.random.default_rng(seed)
    X, outlier = rng.standard_normal((1000, width)), rng.permutation(1000) < 10
    X[outlier, rng.integers(width)] = 1e4
    X = (X + 50 * rng.random(width)) * 10.0 ** rng.integers(-6, 6, width)
    assert np.array_equal(is_outlier(sparse.csr_matrix(X) if is_sparse else X), outlier)


def test_heavy_tails_and_rare_values_are_no_outliers():
    rng = np.random.default_rng(0)
    assert not is_outlier(rng.poisson(rng.lognormal(-2, 1, (2000, 200)))).any()
    assert not is_outlier(np.c_[rng.standard_normal(2000), rng.random((2000, 20)) < 0.003]).any()
    assert is_outlier(rng.lognormal(0, 2, (2000, 10))).mean() < 0.02


def test_ink_on_a_faint_rim_is_no_outliers_but_a_sentinel_is():
    pictures = np.random.default_rng(0).random((1000, 2, 8, 8))
    pictures[:, :, 0] /= 1000
    pictures[:5, :, 0] = 1
    pictures[:, 1] *= 1e6
    pictures[7, 0, 3, 3] = -9999
    assert np.flatnonzero(is_outlier(pictures)).tolist() == [7]


def test_a_rare_class_of_extreme_rows_is_kept():
    X, y = np.r_[Xs, Xs[:3] + 500], np.r_[ys, [9] * 3]
    assert skda.RLSClassifier().fit(X, y).predict(Xs[3:5] + 500).tolist() == [9, 9]


@pytest.mark.parametrize("kind", ["constant", "constant, same mean", "timestamp"])
@pytest.mark.parametrize("method", [skda.SPLClassifier, skda.MEDAClassifier, skda.TCA])
def test_a_feature_that_identifies_the_domain_costs_nothing(method, kind):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    noise = np.random.default_rng(0).normal(0, 20, 284)
    ours, theirs = {
        "constant": (0, 50 + noise),
        "constant, same mean": (0, noise),
        "timestamp": (1.7e9 + 60.0 * np.arange(285), 1.7e9 + 60.0 * np.arange(285, 569)),
    }[kind]
    source, target = X[::2].assign(extra=ours), X[1::2].assign(extra=theirs)
    model = skda.make_pipeline(StandardScaler(), as_classifier(method()))
    clean = clone(model).fit(X[::2], y[::2], X_target=X[1::2]).score(X[1::2], y[1::2])
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.set_output(transform="pandas").fit(source, y[::2], X_target=target)
    assert model.score(target, y[1::2]) > clean - 0.02
    assert kind != "timestamp" or "column 'extra' identify" in str(caught[0].message)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["mean", "shares", "moons", "digits"])
def test_an_ordinary_shift_brings_no_warning(kind):
    digits = kind == "digits"
    X, y, X_target, _ = (
        load_shifted_digits(return_X_y=True) if digits else make_shift(kind, random_state=0)
    )
    skda.TCA().fit(pd.DataFrame(X), y, X_target=pd.DataFrame(X_target))


@pytest.mark.filterwarnings("error")
def test_rare_counts_scaled_by_domain_do_not_identify_it():
    rates = np.r_[np.full(40, 2.0), np.full(5, 0.02)]
    X, X_target = np.random.default_rng(0).poisson(rates, (2, 300, 45))
    skda.make_pipeline(skda.DomainScaler(), skda.TCA()).fit(X, X_target=X_target)


def test_a_warning_points_at_the_users_line_and_comes_once():
    model = skda.make_pipeline(skda.LabelShiftClassifier(skda.RLSClassifier()))
    with pytest.warns(UserWarning, match="are outliers") as caught:
        model.fit(spoil(Xs), ys, X_target=Xt)
    assert [warning.filename for warning in caught] == [__file__]
