import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import OneHotEncoder

import skda
from skda import AutoAdaptClassifier
from skda.datasets import load_shifted_digits, make_shift
from tests.support import blobs

pytestmark = pytest.mark.filterwarnings("ignore:.*See report_")

Xs, ys, Xt, yt = make_shift(n_features=8, strength=0.7, random_state=0)


def fast(**params):
    return AutoAdaptClassifier(**{"preset": "fast", "random_state": 0} | params)


def test_the_default_beats_no_adaptation_and_reports_on_it():
    Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    model = AutoAdaptClassifier(random_state=0).fit(Xs, ys, X_target=Xt)
    report, accuracy = model.report_, model.score(Xt, yt)
    assert accuracy > LogisticRegression(max_iter=500).fit(Xs, ys).score(Xt, yt) + 0.05
    assert "aligned_spl" in report.members.index
    assert report.members["weight"].sum() == pytest.approx(1)
    assert report.distance > 1.5 and report.changed > 0.05 and report.adapting > 0.8
    assert report.accuracy_interval[0] < accuracy < report.accuracy_interval[1]
    assert report.estimated_accuracy == pytest.approx(accuracy, abs=0.15)
    assert_allclose(report.table["target"], np.bincount(model.predict(Xt)) / len(Xt))


@pytest.mark.filterwarnings("error")
def test_a_target_like_the_source_is_left_in_peace():
    Xs, ys, Xt, yt = make_shift(strength=0, random_state=0)
    model = fast().fit(Xs, ys, X_target=Xt)
    assert model.score(Xt, yt) > LogisticRegression().fit(Xs, ys).score(Xt, yt) - 0.01
    assert "hard to tell apart" in str(model.report_) and model.report_.changed < 0.05


@pytest.mark.parametrize("given", [False, True])
def test_other_shares_beside_a_shift(given):
    Xs, ys, Xt, yt = make_shift(n_classes=2, n_features=8, n_target=600, random_state=0)
    keep = (yt == 1) | (np.arange(600) % 5 == 0)
    Xt, yt = Xt[keep], yt[keep]
    model = fast(target_shares=np.bincount(yt) if given else None).fit(Xs, ys, X_target=Xt)
    assert model.score(Xt, yt) > 0.95
    tolerance = 1e-3 if given else 0.1
    assert_allclose(model.predict_proba(Xt).mean(axis=0), np.bincount(yt) / len(yt), atol=tolerance)


def test_labels_that_mean_nothing_bring_a_warning():
    with pytest.warns(UserWarning, match="suggest_labels"):
        fast().fit(Xs, np.random.default_rng(0).permutation(ys), X_target=Xt)


@pytest.mark.parametrize("cls", [AutoAdaptClassifier, skda.LabelShiftClassifier])
def test_a_share_of_zero_warns(cls):
    with warnings.catch_warnings(record=True, action="always") as caught:
        cls(target_shares=[1, 0, 1]).fit(Xs[:60], ys[:60], X_target=Xt[:30])
    assert "target_shares is 0 for [1]" in str(caught[0].message)


def test_own_members_are_averaged():
    own = {"bayes": GaussianNB(), "spl": skda.SPLClassifier()}
    model = fast(preset=None, estimators=own).fit(Xs, ys, X_target=Xt)
    assert not hasattr(own["bayes"], "classes_")
    each = own["bayes"].fit(Xs, ys), own["spl"].fit(Xs, ys, X_target=Xt)
    assert_allclose(model.predict_proba(Xt), sum(m.predict_proba(Xt) for m in each) / 2)


def test_a_failing_member_is_dropped_with_a_warning():
    broken = [("broken", skda.RLSClassifier(sigma=-1))]
    with pytest.warns(FitFailedWarning, match="'broken'.*sigma must be"):
        model = fast(estimators=broken).fit(Xs, ys, X_target=Xt)
    assert "broken" not in model.report_.members.index and model.score(Xt, yt) > 0.85
    assert "'broken' failed" in str(model.report_)
    with pytest.raises(ValueError, match="Every member failed.*sigma"):
        fast(preset=None, estimators=broken).fit(Xs, ys, X_target=Xt)


@pytest.mark.slow
def test_jobs_change_nothing():
    one, two = (fast(n_jobs=n).fit(Xs, ys, X_target=Xt).predict_proba(Xt) for n in (1, 2))
    assert_allclose(one, two, atol=1e-6)


def test_a_huge_domain_is_sampled(monkeypatch):
    monkeypatch.setattr("skda.ensemble._base_auto._MAX_ROWS", 150)
    model = fast().fit(Xs, ys, X_target=Xt)
    assert "150 random rows of X_target" in str(model.report_) and model.score(Xt, yt) > 0.85


def test_a_table_behind_the_users_own_encoder():
    def table(X, sites):
        frame = pd.DataFrame(X).add_prefix("x").assign(site=np.resize(sites, len(X)))
        return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.03)

    source, target = table(Xs, ["north", "south"]), table(Xt, ["south", "east"])
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["site"]), remainder=SimpleImputer()
    )
    model = skda.make_pipeline(encode, fast()).fit(source, ys, X_target=target)
    assert model.score(target, yt) > 0.85


def test_class_names_stay_text_in_a_notebook():
    labels = np.array(["<script>", "b", "c"])[ys]
    html = fast().fit(Xs, labels, X_target=Xt).report_._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html


def test_a_missing_gpu_is_named():
    with pytest.raises(ValueError, match="device='cuda:99'"):
        fast(device="cuda:99").fit(Xs, ys, X_target=Xt)


@pytest.mark.parametrize("kind", [AutoAdaptClassifier, skda.AutoAdaptRegressor])
def test_the_pipeline_is_the_model_and_can_be_cloned_changed_and_fitted(kind, few_trees):
    source, target = (pd.DataFrame(X).add_prefix("x").assign(ward="heart") for X in (Xs, Xt))
    model = kind(random_state=0).fit(source, ys, X_target=target)
    method = "predict_proba" if kind is AutoAdaptClassifier else "predict"
    expected, again = getattr(model, method)(target), clone(model.estimator_)
    assert_allclose(getattr(model.estimator_, method)(target), expected)
    assert_allclose(getattr(again.fit(source, ys, X_target=target), method)(target), expected)
    again.set_params(vote__forest="drop", vote__linear__arcsinhscaler__margin=None)
    assert "forest" not in again.fit(source, ys, X_target=target)[-1].named_estimators_


def test_a_target_that_mixes_the_source_sites_is_safe():
    rng, (X, y, X_target, truth) = np.random.default_rng(0), blobs(400, 400, 12, 4)
    offsets, site = 4 * rng.standard_normal((5, 12)), np.arange(400) // 80
    X, X_target = X + offsets[site] + rng.standard_normal(X.shape), X_target + offsets[site]
    plain = LogisticRegression(max_iter=500).fit(X, y).score(X_target, truth)
    model = fast().fit(X, y, X_target=X_target, source_domain=site)
    assert model.score(X_target, truth) > plain - 0.02


def test_a_batch_of_one_class_is_not_split():
    model = fast().fit(Xs, ys, X_target=Xs)
    for label in range(3):
        batch = make_shift(n_features=8, n_source=900, strength=0, random_state=0)[:2]
        rows = batch[0][batch[1] == label]
        for fitted in model.adapt(rows), fast().fit(Xs, ys, X_target=rows):
            assert (
                np.mean(fitted.predict(rows) == label)
                > np.mean(model.predict(rows) == label) - 0.03
            )
