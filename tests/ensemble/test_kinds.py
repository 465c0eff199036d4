"""One call for signals, texts and pictures."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import skda
from skda import AutoAdaptClassifier, AutoAdaptRegressor
from skda._core.validation import take
from skda.model_selection import compare
from tests.pictures import save_pictures, save_tiny_model
from tests.support import tones
from tests.texts import reviews, save_tiny_text_model

pytestmark = [
    pytest.mark.usefixtures("few_trees"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

TEXTS = *reviews(), *reviews(topic="phone", seed=1)


@pytest.fixture(
    params=["signals", "texts", "embedded texts", "a text frame", "pictures", "thumbnails"]
)
def task(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if request.param == "signals":
        return *tones(), *tones(seed=1, gain=1.5), None
    if request.param == "a text frame":
        return (
            pd.DataFrame({"t": TEXTS[0]}),
            TEXTS[1],
            pd.DataFrame({"t": TEXTS[2]}),
            TEXTS[3],
            None,
        )
    if "texts" in request.param:
        return *TEXTS, save_tiny_text_model(tmp_path) if "embedded" in request.param else None
    save_pictures(tmp_path / "a", tmp_path / "b")
    model = save_tiny_model(tmp_path / "model") if request.param == "pictures" else None
    return *skda.load_image_folder(tmp_path / "a"), *skda.load_image_folder(tmp_path / "b"), model


def test_each_kind_is_classified_reported_on_updated_and_compared(task):
    X, y, X_target, y_target, encoder = task
    model = AutoAdaptClassifier(preset="fast", encoder=encoder, random_state=0)
    fitted = pickle.loads(pickle.dumps(model.fit(X, y, X_target=X_target)))
    assert fitted.score(X_target, y_target) > 0.8 and skda.as_source(fitted).score(X, y) > 0.8
    rows = fitted.suggest_labels(X_target, 6)
    assert fitted.update(take(X_target, rows), y_target[rows]).report_.n_labels == 6
    assert "estimated target accuracy" in str(fitted.report_)
    assert fitted.score_samples(X_target).shape == y_target.shape
    table = compare({"auto": model}, X, y, X_target, y_target=y_target, cv=2)
    assert (table["error"] == "").all() and (table["target_accuracy"] > 0.7).all()


def test_each_kind_is_regressed(task):
    X, y, X_target, y_target, encoder = task
    y, y_target = (1.0 * (labels == y[0]) for labels in (y, y_target))
    model = AutoAdaptRegressor(preset="fast", encoder=encoder, random_state=0)
    model.fit(X, y, X_target=X_target).update(take(X_target, np.arange(5)), y_target[:5])
    assert np.corrcoef(model.predict(X_target), y_target)[0, 1] > 0.6


def test_only_a_list_of_texts_with_the_best_preset_asks_for_a_download():
    texts = TEXTS[0]
    assert skda.ensemble.make_encoder(texts).model == skda.TextFeatures().model
    for X, preset in (texts, "fast"), (pd.DataFrame({"t": texts}), "best"):
        assert skda.ensemble.make_encoder(X, preset=preset).model is None
    assert skda.ensemble.make_encoder(pd.DataFrame({"t": texts, "n": 1})) is None


def test_a_transformer_of_your_own_gets_the_rows_as_they_are():
    X, y, X_target, y_target = TEXTS
    model = AutoAdaptClassifier(preset="fast", encoder=TfidfVectorizer())
    assert model.fit(X, y, X_target=X_target).score(X_target, y_target) > 0.9
    assert not hasattr(model.encoder, "vocabulary_")


def test_a_text_column_is_read_beyond_its_common_words():
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    words = np.c_[rng.integers(320, size=(1200, 8)), 1000 + 2 * rng.integers(200, size=(1200, 2))]
    words[:, -2:] += y[:, None]
    X = pd.DataFrame(
        {"t": [" ".join(f"w{w}" for w in row) for row in words], "n": rng.random(1200)}
    )
    plain = make_pipeline(TfidfVectorizer(min_df=5), LogisticRegression()).fit(
        X["t"][:900], y[:900]
    )
    model = AutoAdaptClassifier(preset="fast", random_state=0).fit(X[:900], y[:900], X[900:])
    assert model.score(X[900:], y[900:]) > plain.score(X["t"][900:], y[900:]) - 0.03


def test_a_labelled_picture_is_known_by_its_content_and_not_its_name(tmp_path):
    source, target = save_pictures(tmp_path / "source", tmp_path / "target")
    (X, y), (X_target, y_target) = map(skda.image.load_image_folder, (source, target))
    model = AutoAdaptClassifier(preset="fast", random_state=0).fit(X, y, X_target=X_target)
    model.update(X_target[:10], y_target[:10])
    moved = skda.image.load_image_folder(target.rename(tmp_path / "moved"))[0]
    assert sorted(model.suggest_labels(list(map(Path, moved)), 8)) == list(range(10, 18))
    source.rename(target)
    assert model.update(X_target[:3], y_target[:3]).report_.n_labels == 13


def test_an_evoked_response_is_found():
    def trials(seed):
        rng, y = np.random.default_rng(seed), np.arange(500) % 2
        bump = np.exp(-(((np.arange(200) - 90) / 12) ** 2))
        return rng.standard_normal((500, 4, 200)) + 0.25 * y[:, None, None] * bump, y

    (X, y), (X_target, truth) = trials(0), trials(1)
    thinned = [A.reshape(500, 4, 20, 10).mean(axis=3).reshape(500, -1) for A in (X, X_target)]
    lda = LinearDiscriminantAnalysis("lsqr", "auto").fit(thinned[0], y)
    model = AutoAdaptClassifier(random_state=0).fit(X, y, X_target=X_target)
    best = roc_auc_score(truth, lda.decision_function(thinned[1]))
    assert roc_auc_score(truth, model.predict_proba(X_target)[:, 1]) > best - 0.04
