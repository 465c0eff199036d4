"""A few outliers, or one feature that identifies the domain, do not spoil a fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import skda
from skda._stats.tails import Tails, squash
from skda.datasets import load_shifted_digits, make_shift
from skda.metrics import mmd, proxy_a_distance
from skda.model_selection import make_target_scorer
from tests.support import METHODS, REGRESSORS, as_classifier, each, label, only, spectra

pytestmark = pytest.mark.usefixtures("few_trees")

_estimator = each(METHODS)
Xs, ys, Xt, yt = make_shift(n_source=300, n_target=400, n_features=8, strength=0.3, random_state=0)


def spoil(X):
    """A sentinel row, a row in other units, and one sentinel cell."""
    X = X.copy()
    X[0], X[1], X[2, 3] = -9999, 1000 * X[1], 9999
    return X


def test_outliers_do_not_move_the_class_proportions():
    rows = (yt > 0) | (np.arange(len(yt)) < 60)
    clean = skda.ClassPriorEstimator().fit(Xs, ys, Xt[rows]).target_shares_
    for source, target in (spoil(Xs), Xt[rows]), (Xs, spoil(Xt[rows])):
        shares = skda.ClassPriorEstimator().fit(source, ys, target).target_shares_
        assert clean[0] < 0.15 and np.abs(shares - clean).max() < 0.03


@only([e for e in METHODS if not isinstance(e, skda.ClassPriorEstimator)])
def test_outliers_cost_the_others_nothing(estimator):
    model = as_classifier(estimator)
    clean = clone(model).fit(Xs, ys, X_target=Xt).score(Xt[3:], yt[3:])
    for source, target in (spoil(Xs), Xt), (Xs, spoil(Xt)):
        model.fit(source, ys, X_target=target)
        assert model.score(Xt[3:], yt[3:]) > clean - 0.02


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
def test_just_the_wild_values_are_squashed_in_any_units(seed, width, is_sparse):
    rng = np.random.default_rng(seed)
    X, wild = rng.uniform(-1, 1, (1000, width)), np.zeros((1000, width), dtype=bool)
    wild[rng.permutation(1000)[:10], rng.integers(width)] = True
    X = (np.where(wild, 1e4, X) + 50 * rng.random(width)) * 10.0 ** rng.integers(-6, 6, width)
    rows = sparse.csr_matrix(X) if is_sparse else X
    for tails in Tails.of([rows]), Tails.of_wild_columns(rows):
        squashed = squash(rows, tails)
        assert np.array_equal(
            ~np.isclose(squashed.toarray() if is_sparse else squashed, X, 1e-12, 0), wild
        )


@given(st.integers(0, 99))
def test_sparse_rows_are_squashed_as_dense_ones_are(seed):
    rng = np.random.default_rng(seed)
    X, bounds = (
        rng.normal(0, 3, (30, 8)) * (rng.random((30, 8)) < 0.5),
        np.sort(rng.normal(0, 3, (2, 8)), axis=0),
    )
    tails, excess = Tails(bounds, np.array([[0.5] * 8, [2.0] * 8])), X - X.clip(*bounds)
    width = np.where(excess < 0, 0.5, 2)
    expected = X.clip(*bounds) + np.sign(excess) * width * np.log(1 + abs(excess) / width)
    assert np.allclose(squash(X, tails), expected)
    assert np.allclose(squash(sparse.csr_matrix(X), tails).toarray(), expected)


def test_a_domain_scaler_leaves_long_tails_and_rare_values_as_they_are():
    rng = np.random.default_rng(0)
    X = np.c_[rng.poisson(rng.lognormal(-2, 1, (2000, 200))), rng.random((2000, 20)) < 0.003]
    scaled = skda.DomainScaler().fit_transform(X, X_target=X)
    assert np.allclose(scaled, StandardScaler().fit_transform(X))


def test_ink_on_a_faint_rim_is_kept_but_a_sentinel_is_squashed():
    pictures = np.random.default_rng(0).random((1000, 2, 8, 8))
    pictures[:, :, 0] /= 1000
    pictures[:5, :, 0] = 1
    pictures[:, 1] *= 1e6
    pictures[7, 0, 3, 3] = -9999
    assert np.argwhere(squash(pictures, Tails.of([pictures])) != pictures).tolist() == [
        [7, 0, 3, 3]
    ]


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("model", REGRESSORS[:4], ids=label)
def test_sentinels_in_the_rows_do_not_capture_a_regressor(model):
    X, y = load_diabetes(return_X_y=True)
    (X, X_target), (y, y_target) = np.split(X, [300]), np.split(y, [300])
    clean = rmse(clone(model).fit(X, y, X_target=X_target), X_target, y_target)
    fitted = clone(model).fit(spoil(X), y, X_target=X_target)
    assert rmse(fitted, X_target, y_target) < 1.05 * clean


def test_sentinels_in_y_do_not_capture_the_robust_ridge_regressor():
    X, y = load_diabetes(return_X_y=True)
    (X, X_target), (y, y_target) = np.split(X, [300]), np.split(y, [300])
    model = skda.RobustRidgeRegressor()
    clean = rmse(model.fit(X, y), X_target, y_target)
    spoiled = [
        (X, np.where(np.arange(300) % k, y, value)) for value, k in [(-999, 50), (9999, 300)]
    ]
    for source, values in (*spoiled, (spoil(X), y), (spoil(X), np.r_[-9999, y[1:]])):
        assert rmse(model.fit(source, values), X_target, y_target) < 1.05 * clean


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, 30, 1e4])
@pytest.mark.parametrize("model", [REGRESSORS[0], REGRESSORS[2]], ids=label)
def test_one_spike_in_one_spectrum_does_bounded_harm(model, size):
    X, y, X_target, y_target = spectra()
    spiked = X_target.copy()
    spiked[0, 20] += size
    clean = clone(model).fit(X, y, X_target=X_target)
    for fitted in clean, clone(model).fit(X, y, X_target=spiked):
        errors = fitted.predict(spiked) - y_target
        assert (
            np.sqrt(np.mean(errors[1:] ** 2)) < rmse(clean, X_target, y_target) + 6 / 40 * y.std()
        )
        assert abs(errors[0]) < 6 * y.std()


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
    model.set_output(transform="pandas").fit(source, y[::2], X_target=target)
    assert model.score(target, y[1::2]) > clean - 0.02


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["mean", "scale", "shares", "moons", "digits"])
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
    with pytest.warns(UserWarning, match="miss a scaling step") as caught:
        model.fit(StandardScaler().fit_transform(Xs), ys, X_target=10 * Xt)
    assert [warning.filename for warning in caught] == [__file__]
