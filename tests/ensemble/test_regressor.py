import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.preprocessing import StandardScaler

from skda import AutoAdaptRegressor, RobustRidgeRegressor, as_source, make_pipeline
from skda.datasets import make_shift
from skda.service._correction import _regress
from tests.support import spectra

pytestmark = pytest.mark.usefixtures("few_trees")
Xs, ys, Xt, yt = make_shift("population", task="regression", n_target=600, random_state=0)


def fit(X=Xs, y=ys, X_target=Xt, **params):
    return AutoAdaptRegressor(random_state=0, **params).fit(X, y, X_target=X_target)


def test_a_target_that_is_really_higher_is_not_aligned_and_the_report_shows_both_readings():
    with pytest.warns(UserWarning, match="if the target really differs.*target_mean"):
        model = fit()
    report, trees = model.report_, HistGradientBoostingRegressor().fit(Xs, ys)
    # Trees hold part of the vote, and cannot go beyond the source. The ratio is 0.85.
    assert rmse(yt, model.predict(Xt)) < 0.9 * rmse(yt, trees.predict(Xt))
    assert report.aligned < 0.05 and report.members["weight"].sum() == pytest.approx(1)
    assert report.unaligned_mean == pytest.approx(yt.mean(), abs=0.2)
    assert report.aligned_mean == pytest.approx(ys.mean(), abs=0.15)
    assert "without alignment" in str(report) and "<table" in report._repr_html_()


@pytest.mark.parametrize("drift", [0, 1])
def test_spectra_go_to_pls_and_are_aligned_only_on_another_instrument(drift):
    X, y, X_target, truth = spectra(drift=drift)
    model = fit(X, y, X_target)
    assert model.report_.aligned == pytest.approx(drift, abs=0.03)
    assert model.report_.members["weight"].filter(like="pls").sum() > 0.9
    assert np.std(truth - model.predict(X_target)) < 0.1
    assert as_source(model).score(X, y) > 0.99


@pytest.mark.parametrize("column", ["mean radius", "worst concavity"])
def test_larger_specimens_are_not_taken_for_another_instrument(column):
    frame = load_breast_cancer(as_frame=True).data
    large, y = frame[column] > frame[column].quantile(0.3), frame.pop("worst perimeter")
    assert fit(frame[~large], y[~large], frame[large]).report_.aligned < 0.03


def test_a_known_mean_is_met_and_settles_the_doubt():
    model = fit(target_mean=40.0)
    assert model.predict(Xt).mean() == pytest.approx(40)
    assert not any("really differs" in warning for warning in model.report_.warnings)
    # The model keeps means of the target's rows, so a correction is centred on it only nearly.
    assert model.update(Xt[:9], yt[:9] + 38).predict(Xt).mean() == pytest.approx(40, abs=0.03)
    assert as_source(model).score(Xs, ys) > 0.9


def test_labels_mend_an_offset_add_up_and_count_once():
    model, truth = pickle.loads(pickle.dumps(fit())), yt + 5
    rows = model.suggest_labels(Xt, 20)
    once = copy.copy(model).update(Xt[rows], truth[rows])
    model.update(Xt[rows[:12]], truth[rows[:12]]).update(Xt[rows[8:]], truth[rows[8:]])
    assert_allclose(model.predict(Xt), once.predict(Xt))
    assert model.report_.n_labels == 20 and rmse(truth, model.predict(Xt)) < 0.35
    assert not set(model.suggest_labels(Xt, 580)) & set(rows)
    with pytest.raises(ValueError, match="Invalid y.*NaN"):
        model.update(Xt[:1], [np.nan])
    assert model.report_.n_labels == 20
    direct = AutoAdaptRegressor(random_state=0).fit(
        Xs, ys, Xt, X_target_labeled=Xt[rows], y_target_labeled=truth[rows]
    )
    # Here the members train on the labels too, so the predictions are not those of update.
    assert direct.report_.n_labels == 20 and rmse(truth, direct.predict(Xt)) < 0.35


def test_intervals_hold_at_their_rate_when_the_target_is_noisier():
    model, rng = fit(), np.random.default_rng(0)
    truth, covered, held = yt + 1 + rng.standard_normal(600), [], []
    for _ in range(30):
        known, rest = np.split(rng.permutation(600), [50])
        taught = copy.copy(model).update(Xt[known], truth[known])
        low, high = taught.predict_interval(Xt[rest], 0.9).T
        covered.append(np.mean((low <= truth[rest]) & (truth[rest] <= high)))
        low, high = taught.report_.rmse_interval
        held.append(low < rmse(truth[rest], taught.predict(Xt[rest])) < high)
    assert 0.87 < np.mean(covered) < 0.94 and np.mean(held) > 0.75


@given(st.integers(0, 1000))
def test_the_bayesian_regression_equals_a_dense_gaussian_process(seed):
    rng = np.random.default_rng(seed)
    F, y = rng.normal(size=(7, 4)), rng.normal(size=7)
    K = F @ F.T + 0.25 * np.eye(7)
    coef, evidence, left_out, surprise = _regress(F, y, 0.5)
    assert_allclose(coef, F.T @ np.linalg.solve(K, y))
    constant = np.log(2 * np.pi) / 2
    assert evidence - 7 * constant == pytest.approx(stats.multivariate_normal(cov=K).logpdf(y))
    assert left_out[0] == pytest.approx(y[0] - K[0, 1:] @ np.linalg.solve(K[1:, 1:], y[1:]))
    others = stats.multivariate_normal(cov=K[1:, 1:]).logpdf(y[1:])
    assert surprise[0] + constant == pytest.approx(others - evidence + 7 * constant)


def test_frames_with_text_gaps_and_sites_that_drift():
    rng = np.random.default_rng(0)

    def site(offset, n=200):
        level, kind = rng.standard_normal(n), rng.choice(["<a>", "b"], n)
        reading = np.where(rng.random(n) < 0.05, np.nan, level + offset)
        return pd.DataFrame({"reading": reading, "kind": kind}), level + (kind == "b") + rng.normal(
            0, 0.3, n
        )

    frames, values = zip(*map(site, [-1, 0, 1, 0.5]), strict=True)
    X, y, (target, truth) = pd.concat(frames), np.concatenate(values), site(-0.6)
    blind = fit(X, y, target)
    told = AutoAdaptRegressor(random_state=0).fit(
        X, y, target, source_domain=np.arange(4).repeat(200)
    )
    assert told.score(target, truth) > blind.score(target, truth) + 0.05
    assert list(told.report_.columns.index) == ["reading", "kind"]


def test_a_pipeline_passes_on_labels_and_intervals():
    model = make_pipeline(StandardScaler(), AutoAdaptRegressor()).fit(Xs, ys, X_target=Xt)
    bounds = model.update(Xt[:20], yt[:20]).predict_interval(Xt, 0.8)
    assert_allclose(bounds.mean(axis=1), model.predict(Xt))
    with pytest.raises(ValueError, match="coverage must be"):
        model.predict_interval(Xt, 90)


@pytest.mark.parametrize("width", [5, 60, 200])
@pytest.mark.parametrize("noise", [0.1, 5])
def test_the_ridge_is_scikit_learns(width, noise):
    rng = np.random.default_rng(0)
    X, weight = rng.uniform(size=(60, width)), rng.uniform(0.5, 2, 60)
    y = X[:, :5].sum(axis=1) + noise * rng.normal(size=60)
    Z = StandardScaler().fit(X, sample_weight=weight).transform(X)
    expected = RidgeCV(np.logspace(-1, 3, 9)).fit(Z, y, sample_weight=weight / weight.mean())
    found = RobustRidgeRegressor().fit(X, y, sample_weight=weight)
    assert found.alpha_ == expected.alpha_
    assert np.allclose(found.predict(X), expected.predict(Z), atol=1e-8)
