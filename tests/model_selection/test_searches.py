"""Labels in a search, regressors in one, and the rule that keeps the default."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import skda
from skda.datasets import make_shift
from skda.inspection import DomainDisplay, ParameterScoreDisplay, SearchDisplay
from skda.model_selection import compare, keep_default, make_target_scorer
from tests.support import blobs, spectra

pytestmark = pytest.mark.usefixtures("few_trees")


def scaling_search(last, X, y, X_target, **labels):
    """Whether a search of one split takes DomainScaler."""
    rows, steps = np.arange(len(y)), [StandardScaler(), skda.DomainScaler()]
    scorer = pickle.loads(pickle.dumps(make_target_scorer(X_target, **labels)))
    model = skda.Pipeline([("scale", steps[0]), ("last", last)])
    search = GridSearchCV(
        model, {"scale": steps}, scoring=scorer, cv=[(rows, rows)], error_score="raise"
    )
    return search.fit(X, y, X_target=X_target).best_index_ == 1


@pytest.mark.parametrize("numbers", [False, True])
def test_only_labels_tell_a_drifting_instrument_from_another_population(numbers):
    rng = np.random.default_rng(0)
    X, hidden = rng.standard_normal((2, 400, 2))
    X_target, last = hidden + [1.5, 0], Ridge() if numbers else LogisticRegression()

    def outcome(rows):
        values = rows[:, 0] + 0.7 * rng.standard_normal(len(rows))
        return values if numbers else np.where(values > 0, "ill", "well")

    y = outcome(X)
    assert not scaling_search(last, X, y, X_target)
    for cause, drifted in (hidden, True), (X_target, False):
        labels = {"X_target_labeled": X_target[:30], "y_target_labeled": outcome(cause[:30])}
        assert scaling_search(last, X, y, X_target, **labels) == drifted


def test_many_labels_give_the_accuracy_whatever_the_committee_thinks():
    X, y, X_target, truth = blobs(n_target=1500)
    model, truth = (
        LogisticRegression().fit(X, y),
        np.where(np.arange(1500) % 5, truth, (truth + 1) % 3),
    )
    scorer = make_target_scorer(X_target, X_target_labeled=X_target, y_target_labeled=truth)
    assert scorer(model, X, y) == pytest.approx(0.8, abs=0.01)


def test_a_search_on_spectra_ranks_as_the_target_does():
    X, y, X_target, truth = spectra()
    model = skda.make_pipeline(skda.DomainScaler(with_std=False), PLSRegression())
    grid = {"plsregression__n_components": [1, 2, 7]}
    search = GridSearchCV(model, grid, scoring=make_target_scorer(X_target), cv=2)
    search.fit(X, y, X_target=X_target[:-1])
    assert search.cv_results_["rank_test_score"].tolist() == [3, 2, 1]
    assert search.best_estimator_.score(X_target, truth) > 0.9


@pytest.mark.parametrize("method", ["committee", "reverse", "importance", "source"])
@pytest.mark.parametrize(
    "outputs", [lambda y: y, np.round, lambda y: np.c_[y, -y]], ids=["one", "whole", "two"]
)
def test_each_method_judges_regressors(method, outputs):
    X, y, X_target, _ = make_shift(task="regression", strength=0, random_state=0)
    scorer, y = make_target_scorer(X_target, method), outputs(y)
    good, blind = (
        scorer(model.fit(X[::2], y[::2]), X[1::2], y[1::2]) for model in (Ridge(), DummyRegressor())
    )
    assert 0.5 < good < 1 and blind == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_scorer_that_cannot_serve_ends_the_search(n_jobs):
    X, y, X_target, _ = make_shift(task="regression", random_state=0)
    search = GridSearchCV(
        Ridge(),
        {"alpha": [1, 2]},
        scoring=make_target_scorer(X_target, "information"),
        n_jobs=n_jobs,
    )
    for attempt in (
        lambda: search.fit(X, y),
        lambda: compare({"ridge": Ridge()}, X, y, X_target, method="information"),
        lambda: ParameterScoreDisplay.from_estimator(
            Ridge(), X, y, X_target, param_name="alpha", param_range=[1], method="information"
        ),
    ):
        with pytest.raises(ValueError, match="needs a classifier"):
            attempt()


def test_compare_and_the_plots_take_regressors_and_labels():
    X, y, X_target, truth = make_shift(task="regression", random_state=0)
    model, labels = (
        skda.DIPLSRegressor(),
        {"X_target_labeled": X_target[:20], "y_target_labeled": truth[:20]},
    )
    table = compare({"dipls": model}, X, y, X_target[20:], y_target=truth[20:], cv=2, **labels)
    assert list(table) == ["score", "source_rmse", "fit_time", "target_rmse", "error", "model"]
    errors = model.fit(X, y, X_target[20:]).predict(X_target[20:]) - truth[20:]
    assert table.index[0] == "dipls" and table.target_rmse["dipls"] == pytest.approx(
        np.sqrt(np.mean(errors**2))
    )
    drawn = DomainDisplay.from_estimator(model, X, y, X_target, method="pca")
    assert np.array_equal(drawn.ax_[0].collections[0].get_array(), y)
    with pytest.raises(ValueError, match="mixes regressors"):
        compare({"a": model, "b": DummyClassifier()}, X, y, X_target)


@pytest.mark.parametrize(
    "labels, message",
    [
        ({"X_target_labeled": None}, "given together"),
        ({"y_target_labeled": [0, 1]}, "y_target_labeled.*2 labels for the 3 rows"),
        ({"y_target_labeled": ["a", None, "b"]}, "y_target_labeled.*missing"),
        ({"X_target_labeled": np.ones((3, 2))}, r"X_target_labeled.*\(2,\)"),
        ({"y_target_labeled": [0.5, 1, 2]}, "y_target_labeled.*continuous"),
        ({"method": "source"}, 'Only method="committee"'),
        ({"y_target_labeled": list("abc")}, "none of the labels of y"),
    ],
)
def test_bad_labels(labels, message):
    X, y, X_target, truth = blobs()
    options = {"X_target_labeled": X_target[:3], "y_target_labeled": truth[:3]} | labels
    with pytest.raises(ValueError, match=message):
        GridSearchCV(LogisticRegression(), {}, scoring=make_target_scorer(X_target, **options)).fit(
            X, y
        )


def results(*folds, **extra):
    scores = np.array(folds, float)
    columns = {f"split{k}_test_score": column for k, column in enumerate(scores.T)}
    return (
        {"params": [{"C": c + 1} for c in range(len(folds))], "mean_test_score": scores.mean(1)}
        | columns
        | extra
    )


@pytest.mark.parametrize(
    "found, chosen",
    [
        (results([0.8], [0.805]), 0),
        (results([0.8], [0.85], [0.83]), 1),
        (results([0.8, 0.6], [0.95, 0.55]), 0),
        (results([0.8, 0.6], [0.83, 0.625]), 1),
        (results([np.nan], [0.1]), 1),
        (results([0.1], [np.nan]), 0),
        (results([0.9], [0.5], [0.6], iter=[0, 1, 1]), 2),
    ],
)
def test_the_default_stays_unless_another_is_clearly_better(found, chosen):
    assert keep_default(LogisticRegression())(found) == keep_default({"C": 1})(found) == chosen


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=6))
def test_the_rule_takes_the_default_or_the_best(folds):
    assert keep_default({"C": 1})(results(*folds)) in (0, np.mean(folds, axis=1).argmax())


def test_a_default_outside_the_grid_loses_no_work():
    with pytest.warns(UserWarning, match="no candidate has the default"):
        assert keep_default({"C": 7})(results([0.5], [0.6])) == 1


def test_the_heat_map_and_the_rule_agree_in_a_search_that_swaps_steps():
    X, y, X_target, _ = blobs()
    model = skda.Pipeline([("scale", StandardScaler()), ("last", LogisticRegression())])
    grid = {
        "scale": [None, StandardScaler()],
        "last": [DummyClassifier(), LogisticRegression(), LogisticRegression(C=9)],
    }
    search = GridSearchCV(
        model, grid, scoring=make_target_scorer(X_target), refit=keep_default(model), cv=2
    )
    display = SearchDisplay.from_search(search.fit(X, y, X_target=X_target), "last", "scale")
    assert search.best_index_ == 3 and display.chosen == (1, 1)
    assert display.worse.tolist() == [[True, False, False]] * 2
    assert np.array_equal(display.scores.T.ravel(), search.cv_results_["mean_test_score"])
    with pytest.raises(ValueError, match=r"searched parameters, \['last', 'scale'\]"):
        SearchDisplay.from_search(search, "last", "mu")


def test_a_dict_of_scorers_takes_weights_and_passes_on_a_refusal():
    X, y, X_target, _ = blobs()

    def search(model, grid, method):
        scoring = {"ours": make_target_scorer(X_target, method), "theirs": "r2"}
        return GridSearchCV(model, grid, scoring=scoring, refit="ours", cv=2)

    with pytest.raises(ValueError, match="needs a classifier"):
        search(Ridge(), {"alpha": [1, 2]}, "information").fit(X, X[:, 0])
    wrong, model = np.arange(60) >= 48, search(skda.RLSClassifier(), {"sigma": [1]}, "source")
    assert model.fit(X, np.where(wrong, 0, y), sample_weight=1.0 * ~wrong).best_score_ == 1
