import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.exceptions import FitFailedWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import OneHotEncoder

import skda
from skda import AutoAdaptClassifier
from skda.datasets import load_shifted_digits, make_shift
from skda.ensemble._adapting import suitable_methods
from skda.ensemble._views import Standardized

pytestmark = pytest.mark.filterwarnings("error:.*See report_")

Xs, ys, Xt, yt = make_shift(n_features=8, strength=0.7, random_state=0)


def fast(**params):
    return AutoAdaptClassifier(**{"preset": "fast", "random_state": 0} | params)


def test_the_default_beats_no_adaptation_and_reports_on_it():
    Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    # So far from the source, the interval without labels is wide, and the report says so.
    with pytest.warns(UserWarning, match="accuracy may be as low as"):
        model = AutoAdaptClassifier(random_state=0).fit(Xs, ys, X_target=Xt)
    assert len(model.report_.warnings) == 1
    report, accuracy = model.report_, model.score(Xt, yt)
    assert accuracy > LogisticRegression(max_iter=500).fit(Xs, ys).score(Xt, yt) + 0.05
    assert "DTN (root, joint)" in report.members.index
    assert report.members["weight"].sum() == pytest.approx(1)
    assert report.distance > 1.5 and report.changed > 0.05 and report.adapting > 0.8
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


def test_the_device_reaches_the_networks_and_a_missing_gpu_is_named():
    members = (
        fast(preset="best", device="cpu").fit(Xs[:90], ys[:90], X_target=Xt[:90])._ensemble_.members
    )
    assert {m.estimator.device for m in members if m.method == "DTN"} == {"cpu"}
    with pytest.raises(ValueError, match="device='cuda:99'"):
        fast(device="cuda:99").fit(Xs, ys, X_target=Xt)


def test_own_members_are_averaged():
    own = {"bayes": GaussianNB(), "spl": skda.SPLClassifier()}
    with pytest.warns(UserWarning, match="out of distribution"):  # Nothing shows it clusters.
        model = fast(preset=None, estimators=own).fit(Xs, ys, X_target=Xt)
    assert not hasattr(own["bayes"], "classes_")
    each = own["bayes"].fit(Xs, ys), own["spl"].fit(Xs, ys, X_target=Xt)
    assert_allclose(model.predict_proba(Xt), sum(m.predict_proba(Xt) for m in each) / 2)


def test_a_failing_member_is_dropped_with_a_warning():
    broken = [("broken", skda.RLSClassifier(sigma=-1))]
    with pytest.warns(FitFailedWarning, match="'broken'.*sigma must be"):
        model = fast(estimators=broken).fit(Xs, ys, X_target=Xt)
    assert_allclose(model.predict_proba(Xt), fast().fit(Xs, ys, X_target=Xt).predict_proba(Xt))
    assert "'broken' failed" in str(model.report_)
    with pytest.raises(ValueError, match="Every member failed.*sigma"):
        fast(preset=None, estimators=broken).fit(Xs, ys, X_target=Xt)


def test_jobs_change_nothing():
    one, two = (fast(n_jobs=n).fit(Xs, ys, X_target=Xt).predict_proba(Xt) for n in (1, 2))
    assert_allclose(one, two, atol=1e-6)


def test_members_share_each_view(monkeypatch):
    fits, fit = [], Standardized.fit
    monkeypatch.setattr(Standardized, "fit", lambda *args: fits.append(args[2:]) or fit(*args))
    assert fast().fit(Xs, ys, X_target=Xt).report_.members.index.str.contains("raw").sum() == 7
    # The first is for the report's baseline.
    assert fits == [(), (False, False), (False, True)]


def test_the_order_of_the_members_means_nothing():
    model = fast().fit(Xs, ys, X_target=Xt)
    before = model.predict_proba(Xt)
    model._ensemble_.members.reverse()
    assert_allclose(model.predict_proba(Xt), before)


@pytest.mark.parametrize(
    "shape, n_target, methods",
    [
        ((200, 4), 200, {"SPL", "ARRLS", "MEDA", "DTN"}),
        ((30, 4), 30, {"SPL", "ARRLS", "MEDA"}),
        ((200, 30_000), 200, {"SPL", "ARRLS", "MEDA"}),
        ((200, 4), 50_000, {"SPL", "DTN"}),
        ((200, 4), 5, set()),
    ],
)
def test_members_suit_the_size(shape, n_target, methods):
    found, notes = suitable_methods("best", shape[0], n_target, shape[1], False)
    assert set(found) == {"logistic", *methods}
    assert bool(notes) == (len(methods) < 4)


def test_a_huge_domain_is_sampled(monkeypatch):
    monkeypatch.setattr("skda.ensemble._data._MAX_ROWS", 150)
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
