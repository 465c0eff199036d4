"""The three uses that the README shows, on real data, each with a floor under its accuracy."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import Normalizer

import skda
from skda.datasets import fetch_office_caltech
from skda.model_selection import compare_domains, make_target_scorer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skda.FallbackWarning")]


@pytest.fixture
def fetch(real_data):
    def fetched(source, target, features="surf"):
        options = {"features": features, "download_if_missing": False, "return_X_y": True}
        try:
            return fetch_office_caltech(source, target, data_home=real_data, **options)
        except OSError as error:
            pytest.skip(str(error))

    return fetched


def protocol(*steps):
    return skda.make_pipeline(Normalizer("l1"), skda.DomainScaler(), *steps)


def test_the_fit_of_one_line(fetch):
    scores = []
    for seed, pair in enumerate(permutations(["amazon", "webcam", "caltech"], 2)):
        Xs, ys, Xt, yt = fetch(*pair)
        dtn = skda.DTNClassifier(lam=10, mu=10, random_state=seed).fit(Xs, ys, X_target=Xt)
        twin = skda.SourceOnlyClassifier(random_state=seed).fit(Xs, ys)
        scores.append([np.mean(model.predict(Xt) == yt) for model in (dtn, twin)])
    adapted, unadapted = np.mean(scores, axis=0)
    assert adapted > max(0.43, unadapted + 0.02)


def test_a_stock_grid_search_over_a_pipeline(fetch):
    Xs, ys, Xt, yt = fetch("caltech", "webcam")
    search = GridSearchCV(
        protocol(skda.DTNClassifier(random_state=0)),
        {"dtnclassifier__lam": [0, 10], "dtnclassifier__mu": [0, 10]},
        scoring=make_target_scorer(Xt),
        cv=StratifiedKFold(2, shuffle=True, random_state=0),
        error_score="raise",
    )
    twin = protocol(skda.SourceOnlyClassifier(random_state=0)).fit(Xs, ys, X_target=Xt)
    accuracy = np.mean(search.fit(Xs, ys, X_target=Xt).predict(Xt) == yt)
    assert accuracy > max(0.53, twin.score(Xt, yt) + 0.03)


@pytest.mark.parametrize(
    "features, names, floors",
    [
        (
            "surf",
            ["amazon", "webcam", "dslr"],
            {"DTN": 0.56, "ARRLS": 0.54, "TCA": 0.51, "GFK": 0.52},
        ),
        ("decaf6", ["webcam", "dslr"], dict.fromkeys(["DTN", "ARRLS", "TCA", "GFK"], 0.97)),
    ],
)
def test_the_comparison_with_the_shallow_methods(fetch, features, names, floors):
    domains = {name: fetch(name, name, features)[:2] for name in names}
    models = {
        "DTN": protocol(skda.DTNClassifier(lam=10, mu=10)),
        "ARRLS": protocol(skda.ARRLSClassifier()),
        "TCA": protocol(skda.TCA(), KNeighborsClassifier(1)),
        "GFK": protocol(skda.GFK(), KNeighborsClassifier(1)),
    }
    results = compare_domains(models, domains, seeds=1)
    means = results.groupby("estimator")[["score", "twin_score"]].mean()
    assert not results["error"].any()
    assert all(means.loc[name, "score"] > floor for name, floor in floors.items())
    if features == "surf":
        assert all(means.loc[name, "score"] > means.loc[name, "twin_score"] for name in floors)
