import io

import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import skda
from skda.inspection import DomainDisplay, HistoryDisplay, ParameterScoreDisplay
from skda.model_selection import make_target_scorer
from tests.support import METHODS, TINY, blobs, each

pytestmark = pytest.mark.usefixtures("few_trees")

_estimator = each(METHODS)
Xs, ys, Xt, yt = blobs()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_every_estimator_can_be_drawn(estimator):
    Xs, ys, Xt, _ = blobs(n_classes=2)
    estimator.fit(Xs, ys, X_target=Xt)
    display = DomainDisplay.from_estimator(estimator, Xs, ys, Xt, method="pca", max_rows=55)
    for ax in display.ax_:
        assert [dots.get_offsets().shape for dots in ax.collections] == [(55, 2), (50, 2)]


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_the_domains_meet_after_adaptation_and_labels_stay_text(method):
    source, target = sparse.csr_matrix(Xs), sparse.csr_matrix(Xt + 30)
    model = skda.make_pipeline(skda.DomainScaler(with_mean=True), LogisticRegression())
    labels = np.array([r"$\oops$", "_b", "c"])[ys]
    model.fit(source, labels, X_target=target)
    display = DomainDisplay.from_estimator(model, source, labels, target, method=method)
    before, after = (
        np.linalg.norm(a.mean(0) - b.mean(0)) / np.vstack([a, b]).std()
        for a, b in (display.before, display.after)
    )
    assert after < before / 10
    display.figure_.savefig(io.BytesIO())


def test_history():
    model = skda.make_pipeline(skda.DomainScaler(), skda.DTNClassifier(max_rounds=3, **TINY))
    history = model.fit(Xs, ys, X_target=Xt)[-1].history_
    assert len(HistoryDisplay.from_estimator(model).ax_) == 6
    (ax,) = HistoryDisplay.from_estimator(model, keys="likelihood").ax_
    assert_allclose(ax.lines[0].get_xydata().T, [history[:, "step"], history[:, "likelihood"]])
    with pytest.raises(ValueError, match="keys has"):
        HistoryDisplay.from_estimator(model, keys=["lmmd"])
    with pytest.raises(TypeError, match="no history_"):
        HistoryDisplay.from_estimator(model[0])


def test_each_value_shows_its_best_score():
    grid = {"sigma": [100, 0.1], "kernel": ["linear", "rbf"]}
    search = GridSearchCV(skda.RLSClassifier(), grid, scoring=make_target_scorer(Xt, "information"))
    scores = search.fit(Xs, ys, X_target=Xt).cv_results_["mean_test_score"].reshape(2, 2)
    ax = ParameterScoreDisplay.from_search(search, "sigma").ax_
    assert_allclose(ax.lines[0].get_xydata().T, [[0.1, 100], scores.max(0)[::-1]])
    assert ax.get_xscale() == "log"
    ax = ParameterScoreDisplay.from_search(search, "kernel").ax_
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["linear", "rbf"]
    with pytest.raises(ValueError, match="was not searched"):
        ParameterScoreDisplay.from_search(search, "lam")
