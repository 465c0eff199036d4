"""What a paper needs of a search and of a table: that they move, and that they do not mislead."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from torch.utils.data import TensorDataset

import skda
from skda.datasets import make_shift
from skda.inspection import ComparisonDisplay
from skda.model_selection import TargetGridSearchCV, TargetRandomizedSearchCV, compare_domains
from tests.support import TINY, Matching

Xs, ys, Xt, yt = make_shift(n_source=150, n_target=150, random_state=0)
DOMAINS = {"a": (Xs, ys), "b": (Xt, yt)}
BASELINE = "no adaptation"


@pytest.mark.parametrize(
    ("model", "grid", "is_guarded"),
    [
        (skda.ARRLSClassifier(), {"sigma": [1e-6, 10]}, True),
        (skda.make_pipeline(skda.ARRLSClassifier()), {"arrlsclassifier__sigma": [1e-6, 10]}, True),
        (skda.ARRLSClassifier(sigma=1e-5), {"sigma": [0.1, 10]}, False),
        (LogisticRegression(), {"C": [1e-4, 100]}, False),
        (skda.DeepAdaptClassifier(Matching(), **TINY | {"lr": "auto"}), {"lr": [1e-4, 0.1]}, False),
    ],
)
def test_only_skdas_own_default_gets_a_margin(model, grid, is_guarded):
    search = TargetGridSearchCV(model, grid, random_state=0).fit(Xs, ys, Xt)
    assert np.any(search.cv_results_["margin"]) == is_guarded
    if not is_guarded:
        assert search.best_score_ == search.cv_results_["mean_test_score"].max()


@pytest.mark.parametrize("kind", [TargetGridSearchCV, TargetRandomizedSearchCV])
@pytest.mark.filterwarnings("ignore:The total space")
def test_true_scores_are_a_column_and_never_sway_the_choice(kind):
    model = skda.ARRLSClassifier()
    search = kind(model, {"lam": [0, 1, 100]}, random_state=0)
    blind = clone(search).fit(Xs, ys, Xt)
    for labels in yt, np.roll(yt, 1):
        results = search.fit(Xs, ys, Xt, y_target=labels).cv_results_
        assert_array_equal(results["mean_test_score"], blind.cv_results_["mean_test_score"])
        assert search.best_params_ == blind.best_params_
        fits = [clone(model).set_params(**params).fit(Xs, ys, Xt) for params in results["params"]]
        assert_allclose(results["target_accuracy"], [fit.score(Xt, labels) for fit in fits])
    with pytest.raises(ValueError, match="y_target"):
        search.fit(Xs, ys, Xt, y_target=yt[1:])


def test_a_regressors_true_score_is_its_rmse():
    search = TargetGridSearchCV(Ridge(), {"alpha": [1.0]}).fit(Xs, ys / 2, Xt, y_target=yt / 2)
    errors = Ridge().fit(Xs, ys / 2).predict(Xt) - yt / 2
    assert_allclose(search.cv_results_["target_rmse"], np.sqrt(np.mean(errors**2)))


def test_a_search_takes_datasets_as_it_takes_their_arrays():
    source, target = (torch.tensor(X, dtype=torch.float32) for X in (Xs, Xt))
    search = TargetGridSearchCV(skda.DANClassifier(**TINY), {"lam": [0, 1]}, random_state=0)
    expected = search.fit(source.numpy(), ys, target.numpy()).cv_results_["mean_test_score"]
    search.fit(TensorDataset(source, torch.tensor(ys)), None, TensorDataset(target))
    assert_allclose(search.cv_results_["mean_test_score"], expected, atol=0.02)


def test_a_step_that_works_in_place_spoils_neither_later_candidates_nor_the_rows():
    def scores(copy):
        source, target = 10 * Xs + 50, 10 * Xt + 50
        model = skda.make_pipeline(StandardScaler(copy=copy), LogisticRegression())
        search = TargetGridSearchCV(model, {"logisticregression__C": [0.1, 10]}, random_state=0)
        search.fit(source, ys, target)
        assert_array_equal(np.r_[source, target], 10 * np.r_[Xs, Xt] + 50)
        return search.cv_results_["mean_test_score"]

    assert_allclose(scores(False), scores(True))


@pytest.mark.parametrize("own", [{}, {BASELINE: LogisticRegression()}], ids=["ours", "own"])
def test_each_twin_is_a_named_row_and_the_baseline_is_one_named_model(own):
    models = {"DTN": skda.DTNClassifier(**TINY), "DAN": skda.DANClassifier(**TINY), **own}
    results = compare_domains(models, DOMAINS | {"c": (Xs**3, ys)}, seeds=1)
    (plain,) = set(results[results["estimator"] == BASELINE]["model"])
    display = ComparisonDisplay(results)
    twin = "SourceOnlyClassifier (twin of DTN, DAN)"
    expected = skda.SourceOnlyClassifier(**TINY).fit(Xs, ys).score(Xt, yt)
    assert display.table.loc[twin, ("a", "b")] == expected
    assert_allclose(display.gains.loc["DTN"], display.table.loc["DTN"] - display.table.loc[twin])
    for text in display.to_latex(), display.to_markdown().replace("\\", ""), repr(display):
        assert twin in text and plain.split(" + ")[-1] in text


def test_one_method_has_one_twin_wherever_the_search_stands():
    model = skda.ARRLSClassifier()
    pipeline = skda.make_pipeline(skda.DomainScaler(), model)
    models = {
        "plain": pipeline,
        "outside": TargetGridSearchCV(pipeline, {"arrlsclassifier__lam": [model.lam]}),
        "inside": skda.make_pipeline(
            skda.DomainScaler(), TargetGridSearchCV(model, {"lam": [model.lam]})
        ),
    }
    gains = ComparisonDisplay(compare_domains(models, DOMAINS, seeds=1)).gains
    assert gains.loc["plain"].any()
    assert_allclose(gains.loc[["outside", "inside"]], gains.loc[["plain", "plain"]])


def test_a_test_split_is_scored_and_never_seen():
    domains = {"a": (Xs, ys), "b": (Xt[:100], None, Xt[100:], yt[100:])}
    models = {"ARRLS": skda.ARRLSClassifier()}
    results = compare_domains(models, domains, tasks=[("a", "b")], seeds=1).set_index("estimator")
    expected = skda.ARRLSClassifier().fit(Xs, ys, Xt[:100]).score(Xt[100:], yt[100:])
    assert results.loc["ARRLS", "score"] == expected
    with pytest.raises(ValueError, match="is a source, so its y cannot be None"):
        compare_domains(models, domains)


def summary(plain, *others):
    """Each argument has a model's scores, with a row for each task and a column for each seed."""
    rows = [
        (name, task, "t", seed, score, 1.0)
        for name, scores in [(BASELINE, plain), *enumerate(others)]
        for (task, seed), score in np.ndenumerate(scores)
    ]
    columns = ["estimator", "source", "target", "seed", "score", "seconds"]
    return ComparisonDisplay(pd.DataFrame(rows, columns=columns)).summary.drop(index=BASELINE)


@pytest.mark.parametrize("n_ties", [3, 24])
def test_wilcoxons_test_splits_ties(n_ties):
    gains = np.r_[np.zeros(n_ties), np.arange(1, 7) / 100, -0.025][:, None]
    expected = stats.wilcoxon(gains[:, 0], zero_method="zsplit").pvalue
    assert_allclose(summary(0 * gains, gains)["p_value"], expected)


def test_rounding_is_no_win_but_a_small_gain_is():
    plain = np.tile([0.3, 0.2, 0.1], (3, 1))
    assert list(summary(plain, plain[:, ::-1], plain + 1e-6)["wins"].sort_index()) == [0, 3]


@given(st.lists(st.tuples(st.integers(-2, 6), st.integers(-4, 4)), min_size=2, max_size=16))
def test_an_interval_holds_zero_exactly_if_the_test_does_not_reject(gains):
    first, second = np.transpose(gains)[..., None] / 100
    found = summary(0 * first, first, second)
    assert_array_equal((found["low"] <= 0) & (found["high"] >= 0), found["p_value"] >= 0.05)


def test_the_interval_is_that_of_the_textbook():
    # For ten pairs, tables give the ninth of the 55 Walsh averages from each end.
    gains = np.random.default_rng(0).normal(0.03, 0.02, (10, 1))
    averages = np.sort(((gains + gains.T) / 2)[np.triu_indices(10)])
    assert_allclose(summary(0 * gains, gains)[["low", "high"]].iloc[0], averages[[8, -9]])
