import imblearn.pipeline
import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skda import ImportanceWeightedClassifier, RLSClassifier


def parabola(centre, seed):
    """The boundary is curved, so the best straight one depends on where the rows are."""
    X = np.random.default_rng(seed).standard_normal((2000, 2)) + [centre, 0]
    return X, (X[:, 1] > X[:, 0] ** 2 / 2 - 1).astype(int)


(Xs, ys), (Xt, yt) = parabola(-0.5, 0), parabola(1.0, 1)


@pytest.mark.parametrize("domain_classifier", [None, GaussianNB()])
def test_weights_are_the_ratio_of_the_gaussian_densities(domain_classifier):
    model = ImportanceWeightedClassifier(domain_classifier=domain_classifier)
    weights = model.fit(Xs, ys, X_target=Xt).sample_weight_
    assert np.polyfit(Xs[:, 0], np.log(weights), 1)[0] == pytest.approx(1.5, rel=0.15)
    assert weights.mean() == pytest.approx(1) and 100 < model.effective_rows_ < 600


@pytest.mark.parametrize("width", [5, 60, 400])
@pytest.mark.parametrize("domain_classifier", [None, GaussianNB()])
def test_weights_are_equal_where_the_domains_are(width, domain_classifier):
    source, target = np.random.default_rng(0).standard_normal((2, 300, width))
    model = ImportanceWeightedClassifier(domain_classifier=domain_classifier)
    assert model.fit(source, source[:, 0] > 0, X_target=target).effective_rows_ > 0.9 * 300


@pytest.mark.parametrize("routing", [False, True])
def test_weighting_helps_a_model_that_is_too_simple(routing):
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    with sklearn.config_context(enable_metadata_routing=routing):
        model = ImportanceWeightedClassifier(inner).fit(Xs, ys, X_target=Xt)
    assert model.score(Xt, yt) > inner.fit(Xs, ys).score(Xt, yt) + 0.1


def test_power_zero_is_the_plain_fit():
    model = ImportanceWeightedClassifier(LogisticRegression(), power=0).fit(Xs, ys, X_target=Xt)
    assert_allclose(model.predict_proba(Xt), LogisticRegression().fit(Xs, ys).predict_proba(Xt))


def test_gradient_boosting_keeps_its_categories_and_missing_values():
    def table(X, sites):
        gappy = np.where(np.arange(len(X)) % 9, X[:, 1], np.nan)
        site = pd.Categorical(np.resize(sites, len(X)))
        return pd.DataFrame({"a": X[:, 0], "b": gappy, "site": site})

    source, target = table(Xs, ["north", "south"]), table(Xt, ["north"] * 6 + ["south", "new"])
    model = ImportanceWeightedClassifier(HistGradientBoostingClassifier(max_iter=30))
    assert model.fit(source, ys, X_target=target).score(target, yt) > 0.85
    assert model.sample_weight_[::2].mean() > 2 * model.sample_weight_[1::2].mean()


@pytest.mark.parametrize(
    "estimator, cause",
    [(KNeighborsClassifier(), "take sample_weight"), (RLSClassifier(), "not take X_target")],
)
def test_unsuitable_estimators(estimator, cause):
    with pytest.raises(ValueError, match=f"estimator must {cause}"):
        ImportanceWeightedClassifier(estimator).fit(Xs, ys, X_target=Xt)


WRAPPED = {
    "a sampler that picks": imblearn.pipeline.make_pipeline(
        RandomUnderSampler(), LogisticRegression()
    ),
    "a sampler that makes rows": imblearn.pipeline.make_pipeline(SMOTE(), LogisticRegression()),
    "a search": GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression()),
        {"logisticregression__C": [1, 9]},
        cv=2,
    ),
}


@pytest.mark.filterwarnings("ignore:.*sample_weight")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", WRAPPED)
def test_the_weights_reach_the_end_of_other_pipelines(kind, routing):
    (X, y), (X_target, y_target) = parabola(0, 0), parabola(2, 1)
    with sklearn.config_context(enable_metadata_routing=routing):
        unweighted, weighted = (
            ImportanceWeightedClassifier(WRAPPED[kind], power=power)
            .fit(X, y, X_target=X_target)
            .score(X_target, y_target)
            for power in (0, 1)
        )
    assert weighted > unweighted + 0.05
