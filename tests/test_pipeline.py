"""skda's Pipeline, and the table of sklearn wrappers in the docs."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.pipeline
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skda
from skda import TCA, DomainScaler, DTNClassifier, RLSClassifier, make_pipeline
from skda.model_selection import make_target_scorer
from tests.support import TINY, blobs

Xs, ys, Xt, yt = blobs()
FAR = 3 * Xt + 40


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"], autouse=True)
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


class Spy(RLSClassifier):
    seen = []

    def fit(self, X, y, X_target=None, *, X_target_labeled=None, y_target_labeled=None):
        Spy.seen.append(X_target)
        super().fit(X, y, X_target)
        self.got_ = X, X_target, X_target_labeled, y_target_labeled
        return self


@pytest.fixture(autouse=True)
def forget():
    Spy.seen.clear()


def test_each_step_sees_both_domains_transformed():
    model = make_pipeline(StandardScaler(), "passthrough", DomainScaler(), PCA(2), Spy())
    model.fit(Xs, ys, FAR, X_target_labeled=FAR[:4], y_target_labeled=yt[:4])
    source, target = ((X - X.mean(0)) / X.std(0) for X in (Xs, FAR))
    pca = PCA(2).fit(source)
    expected = pca.transform(source), pca.transform(target), pca.transform(target[:4]), yt[:4]
    for found, wanted in zip(model[-1].got_, expected, strict=True):
        assert_allclose(found, wanted, atol=1e-9)


def test_nested_pipelines_equal_a_flat_one():
    flat = make_pipeline(DomainScaler(), TCA(3), Spy())
    nested = make_pipeline(make_pipeline(DomainScaler(), None), make_pipeline(TCA(3), Spy()))
    flat.fit(Xs, ys, X_target=FAR)
    nested.fit(Xs, ys, X_target=FAR)
    assert_allclose(nested.decision_function(FAR), flat.decision_function(FAR))
    assert skda.as_source(nested).score(Xs, ys) == 1


def test_fit_transform_and_fit_predict_are_about_the_source():
    assert_allclose(make_pipeline(DomainScaler()).fit_transform(Xs, ys, FAR).mean(0), 0, atol=1e-9)
    model = make_pipeline(DomainScaler(), GaussianMixture(3, random_state=0))
    assert len(set(zip(model.fit_predict(Xs, X_target=FAR), ys, strict=True))) == 3
    assert not hasattr(model, "fit_transform")


CALLS = []


def counted(X):
    CALLS.append(len(X))
    return X


def test_memory_caches_by_source_and_target(tmp_path):
    model = make_pipeline(FunctionTransformer(counted), DomainScaler(), Spy(), memory=str(tmp_path))
    CALLS.clear()
    for target in (FAR, FAR, FAR[:9]):
        model.fit(Xs, ys, X_target=target)
    assert CALLS == [60, 50, 60, 9]
    assert_allclose(model[1].target_mean_, FAR[:9].mean(0))


def test_other_parameters_reach_their_step(routing):
    last, weights = LogisticRegression(), 1.0 * (ys != 2)
    if routing:
        last.set_fit_request(sample_weight=True)
    name = "sample_weight" if routing else "logisticregression__sample_weight"
    model = make_pipeline(DomainScaler(), last).fit(Xs, ys, X_target=FAR, **{name: weights})
    assert set(model.predict(FAR)) == {0, 1}
    with pytest.raises((TypeError, ValueError), match="typo"):
        model.fit(Xs, ys, X_target=FAR, typo=1)


def test_text_and_steps_without_routing():
    model = make_pipeline(CountVectorizer(), DomainScaler(), AdaBoostClassifier())
    model.fit(["good one", "bad one"] * 3, [1, 0] * 3, X_target=["good film", "bad film"])
    assert model.predict(["so good", "so bad"]).tolist() == [1, 0]


def test_a_search_as_a_step_gets_the_transformed_target():
    model = make_pipeline(DomainScaler(), GridSearchCV(Spy(), {"sigma": [1]}, cv=2))
    model.fit(Xs, ys, X_target=FAR)
    assert len(Spy.seen) == 3
    assert_allclose(np.mean(Spy.seen, axis=1), 0, atol=1e-9)


@pytest.mark.parametrize("piped", [False, True])
def test_searching_over_dtn(piped):
    model = DTNClassifier(max_rounds=2, **TINY)
    grid = {"dtnclassifier__lam" if piped else "lam": [1, 10]}
    model = make_pipeline(StandardScaler(), model) if piped else model
    with warnings.catch_warnings():
        warnings.simplefilter("error", skda.NoTargetWarning)
        search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(Xs, ys, X_target=Xt)
    assert search.score(Xt, yt) > 0.9


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer((TCA(), [0, 1])),
        sklearn.pipeline.make_pipeline(StandardScaler(), TCA()),
        make_pipeline(make_column_transformer((DomainScaler(), [0, 1]))),
    ],
)
def test_adapting_inside_a_stock_container_is_refused(step):
    with pytest.raises(ValueError, match="untransformed X_target"):
        make_pipeline(step, Spy()).fit(Xs, ys, X_target=Xt)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"tca__X_target": Xt}, "Pass X_target, not tca__X_target"),
        ({"X_target_labeled": Xt, "y_target_labeled": yt}, "no step of the pipeline takes it"),
        ({"X_target": Xt[:, :2]}, "Invalid X_target"),
        ({"X_target": pd.DataFrame(Xt).iloc[:, ::-1]}, "X_target.*order"),
    ],
)
def test_misuse_is_named_and_leaves_no_model(arguments, message):
    model = make_pipeline(StandardScaler(), TCA(), LogisticRegression()).fit(Xs, ys, X_target=Xt)
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame(Xs), ys, **arguments)
    with pytest.raises(NotFittedError):
        model.predict(Xt)


@pytest.mark.parametrize("step", [DomainScaler(), skda.CORAL(), make_pipeline(DomainScaler())])
def test_scoring_source_rows_as_target_rows_warns(step):
    model = make_pipeline(StandardScaler(), clone(step), Spy()).fit(Xs[:40], ys[:40], X_target=FAR)
    with pytest.warns(UserWarning, match="make_target_scorer"):
        assert model.score(Xs[40:], ys[40:]) < 0.7
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model.score(FAR, yt) == 1
        assert skda.as_source(model).score(Xs[40:], ys[40:]) == 1


def test_as_source_reaches_into_a_search():
    model = make_pipeline(DomainScaler(), Spy())
    search = GridSearchCV(model, {"spy__sigma": [1]}, cv=2, scoring="accuracy")
    search.fit(Xs, ys, X_target=FAR)
    assert skda.as_source(search).score(Xs, ys) == 1
    assert search.score(FAR, yt) == 1
    with pytest.raises(NotFittedError):
        skda.as_source(model)


WRAPPERS = {
    "grid": (GridSearchCV(Spy(), {"sigma": [1]}, cv=2), True, True),
    "halving": (HalvingGridSearchCV(Spy(), {"sigma": [1, 2]}, cv=2), True, True),
    "calibrated": (CalibratedClassifierCV(Spy(), cv=2), True, True),
    "voting": (VotingClassifier([("spy", Spy())]), False, True),
    "bagging": (BaggingClassifier(Spy(), n_estimators=2), False, True),
    "one against the rest": (OneVsRestClassifier(Spy()), False, True),
    "stacking": (StackingClassifier([("spy", Spy())], cv=2), False, False),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_stock_wrappers(name, routing):
    wrapper, works = clone(WRAPPERS[name][0]), WRAPPERS[name][1 + routing]
    if works:
        wrapper.fit(Xs, ys, X_target=Xt)
        assert Spy.seen and all(np.array_equal(target, Xt) for target in Spy.seen)
    else:
        with pytest.raises((TypeError, ValueError), match="X_target"):
            wrapper.fit(Xs, ys, X_target=Xt)


def test_folds_slice_a_target_as_long_as_the_source():
    cross_validate(Spy(), Xs, ys, cv=2, params={"X_target": Xt})
    cross_validate(Spy(), Xs, ys, cv=2, params={"X_target": Xs})
    assert [len(target) for target in Spy.seen] == [50, 50, 30, 30]


def test_the_stock_pipeline_needs_transform_input(routing):
    stock = sklearn.pipeline.make_pipeline(StandardScaler(), Spy())
    with pytest.warns(UserWarning, match="different scale"):
        stock.fit(Xs, ys, **{"X_target" if routing else "spy__X_target": FAR})
    assert_allclose(Spy.seen[-1], FAR)
    if routing:
        stock.set_params(transform_input=["X_target"]).fit(Xs, ys, X_target=Xt)
        assert_allclose(Spy.seen[-1], stock[0].transform(Xt))


WEIGHT = np.arange(60) % 4


@pytest.mark.parametrize("last", [RLSClassifier(), LogisticRegression(tol=1e-10)], ids=repr)
def test_weights_reach_every_step(last):
    model = make_pipeline(StandardScaler(), make_pipeline(DomainScaler(), last))
    weighted = clone(model).fit(Xs, ys, X_target=FAR, sample_weight=WEIGHT)
    model.fit(Xs.repeat(WEIGHT, 0), ys.repeat(WEIGHT), X_target=FAR)
    assert_allclose(weighted.decision_function(FAR), model.decision_function(FAR), atol=1e-5)
    assert model.score(FAR, np.where(np.arange(50), 9, 0), sample_weight=np.eye(50)[0]) == 1


def test_weights_that_the_classifier_would_ignore_are_refused():
    with pytest.raises(ValueError, match="KNeighborsClassifier, does not take it"):
        make_pipeline(DomainScaler(), KNeighborsClassifier()).fit(Xs, ys, FAR, sample_weight=WEIGHT)


@pytest.mark.parametrize("piped", [False, True])
def test_a_search_weighs_its_fits_and_its_scores(piped, routing):
    if not routing and Version(sklearn.__version__) < Version("1.7"):
        pytest.skip("these searches hand weights to no scorer")
    wrong = np.arange(60) >= 24
    model = make_pipeline(DomainScaler(), RLSClassifier()) if piped else RLSClassifier()
    search = GridSearchCV(
        model,
        {},
        cv=KFold(2, shuffle=True, random_state=0),
        scoring=make_target_scorer(Xt, "source"),
    )
    search.fit(Xs, (ys + wrong) % 3, X_target=Xt, sample_weight=np.where(wrong, 0, 1))
    assert search.best_score_ == 1


@pytest.mark.parametrize(
    "sampler", [RandomOverSampler(random_state=0), SMOTE(random_state=0)], ids=repr
)
def test_samplers_resample_the_source_in_fit_only(sampler):
    keep = (ys > 0) | (np.arange(60) < 24)
    model = make_pipeline(StandardScaler(), sampler, DomainScaler(), Spy())
    model.fit(Xs[keep], ys[keep], X_target=FAR)
    assert [len(rows) for rows in model[-1].got_[:2]] == [60, 50]
    assert model.score(FAR, yt) == 1 and skda.as_source(model).score(Xs, ys) == 1
    assert (
        model[:2].transform(FAR).shape == FAR.shape == (50, len(model[:3].get_feature_names_out()))
    )


def test_the_sources_are_pooled_after_a_sampler_that_makes_new_rows():
    model = make_pipeline(skda.DomainScaler(), SMOTE(random_state=0), skda.ARRLSClassifier())
    with pytest.warns(UserWarning, match="The steps after it pool the sources"):
        model.fit(Xs[1:], ys[1:], Xt, source_domain=np.arange(1, len(ys)) % 2)
    assert model.score(Xt, yt) > 0.9


def test_weights_follow_the_rows_that_a_sampler_picks():
    model = make_pipeline(RandomUnderSampler(random_state=0), LogisticRegression())
    assert set(model.fit(Xs[1:], ys[1:], sample_weight=1.0 * (ys[1:] > 0)).predict(Xt)) == {1, 2}
    with pytest.raises(ValueError, match="SMOTE makes new rows, which have no sample_weight"):
        make_pipeline(SMOTE(), LogisticRegression()).fit(Xs, ys, sample_weight=WEIGHT)


class Recorder:
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")


@pytest.mark.skipif(not hasattr(skda.Pipeline, "set_callbacks"), reason="needs scikit-learn 1.9")
def test_callbacks_fire_as_in_the_stock_pipeline():
    stock, ours = Recorder(), Recorder()
    steps = StandardScaler(), "passthrough", LogisticRegression()
    sklearn.pipeline.make_pipeline(*steps).set_callbacks(stock).fit(Xs, ys)
    make_pipeline(*steps).set_callbacks(ours).fit(Xs, ys, X_target=Xt)
    assert ours.events == stock.events and len(stock.events) == 10
