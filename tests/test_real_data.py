"""Published figures and known facts of the benchmark data."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import skda
from skda import datasets
from tests.support import as_classifier, label, protocol


@pytest.fixture(scope="module")
def surf(real_data):
    return [
        datasets.fetch_office_caltech(*pair, download_if_missing=False, return_X_y=True)
        for pair in permutations(["amazon", "webcam", "dslr", "caltech"], 2)
    ]


def accuracies(model, tasks):
    return np.array(
        [100 * model.fit(Xs, ys, X_target=Xt).score(Xt, yt) for Xs, ys, Xt, yt in tasks]
    )


def test_nearest_neighbour_reproduces_the_dtn_paper(surf):
    published = [29.83, 25.48, 26.0, 22.96, 59.24, 19.86, 28.5, 63.39, 26.27, 23.7, 25.76, 25.48]
    assert accuracies(protocol(KNeighborsClassifier(1)), surf).round(2).tolist() == published


FLOORS = [
    (skda.TCA(), 43.0),
    (skda.GFK(), 43.5),
    (skda.FSSL(), 38.8),
    (skda.TJM(), 46.3),
    (skda.JDA(), 46.3),
    (skda.make_pipeline(skda.CORAL(), LinearSVC(C=1e-4)), 46.0),
    (skda.RLSClassifier(), 46.5),
    (skda.ARRLSClassifier(), 48.0),
    (skda.MEDAClassifier(), 52.5),
    (skda.SPLClassifier(), 50.0),
]


@pytest.mark.slow
@pytest.mark.parametrize("estimator, floor", FLOORS, ids=[label(e) for e, _ in FLOORS])
def test_shallow_methods_on_surf(surf, estimator, floor):
    assert accuracies(protocol(as_classifier(estimator)), surf).mean() >= floor


@pytest.mark.slow
def test_dtn_beats_its_baseline_on_raw_counts(surf):
    baseline, adapted = (
        np.mean([accuracies(kind(random_state=seed), surf[:2]) for seed in range(5)])
        for kind in (skda.SourceOnlyClassifier, skda.DTNClassifier)
    )
    assert adapted > baseline + 1


def test_shapes_and_labels(real_data):
    decaf = datasets.fetch_office_caltech(
        "dslr", "webcam", features="decaf6", download_if_missing=False
    )
    assert (decaf.X.shape, decaf.X_target.shape) == ((157, 4096), (295, 4096))
    assert set(decaf.y) == set(range(1, 11))
    reviews = datasets.fetch_amazon_reviews("books", "kitchen", download_if_missing=False)
    assert reviews.X.format == "csr" and reviews.X_target.shape == (2000, 5000)
    assert set(reviews.y_target) == {-1, 1}


def test_digits_share_a_size_and_a_range(real_data):
    options = {"size": 16, "download_if_missing": False}
    usps = datasets.fetch_usps(**options)
    mnist = datasets.fetch_mnist(subset="test", as_images=True, **options)
    assert (usps.X.shape, mnist.X.shape) == ((9298, 256), (10_000, 1, 16, 16))
    assert mnist.y[:5].tolist() == [7, 2, 1, 0, 4]
    for X in usps.X, mnist.X:
        assert X.min() == 0 and X.max() == pytest.approx(1, abs=0.01) and X.mean() < 0.3


def test_an_unknown_domain_lists_the_known_ones():
    with pytest.raises(ValueError, match="target must be 'amazon' or 'caltech'"):
        datasets.fetch_office_caltech("amazon", "Webcam")


def test_the_ensemble_on_surf(surf):
    tasks = [surf[4], surf[7]]  # Between webcam and dslr, the two small domains.
    plain = accuracies(protocol(LogisticRegression(max_iter=500)), tasks)
    auto = accuracies(skda.AutoAdaptClassifier(preset="fast", random_state=0), tasks)
    assert (auto > plain).all() and auto.mean() > 86


def test_the_ensemble_between_hospitals(real_data):
    def hospital(name):
        path = real_data / "tables" / "heart" / f"processed.{name}.data"
        table = pd.read_csv(path, header=None, sep="[ ,]", engine="python", na_values=["?", -9])
        return table, table.pop(13) > 0

    (X, y), (X_target, y_target) = hospital("cleveland"), hospital("hungarian")
    model = skda.AutoAdaptClassifier(random_state=0).fit(X, y, X_target=X_target)
    low, high = model.report_.accuracy_interval
    assert max(low, 0.8) < model.score(X_target, y_target) < high


def test_the_regressor_between_spectrometers(real_data):
    corn = loadmat(str(real_data / "tables" / "corn.mat"), simplify_cells=True)
    X, X_target = corn["m5spec"]["data"][::2], corn["mp5spec"]["data"][1::2]
    protein = corn["propvals"]["data"][:, 2]
    model = skda.AutoAdaptRegressor(random_state=0).fit(X, protein[::2], X_target=X_target)
    assert rmse(protein[1::2], model.predict(X_target)) < 0.16


def test_the_regressor_from_white_wine_to_red(real_data):
    white, red = (
        np.loadtxt(real_data / "tables" / "wine" / f"winequality-{color}.csv", delimiter=",")[:1500]
        for color in ("white", "red")
    )
    X, y, X_target, y_target = white[:, :-1], white[:, -1], red[:, :-1], red[:, -1]
    model = skda.AutoAdaptRegressor(random_state=0).fit(X, y, X_target=X_target)
    trees = HistGradientBoostingRegressor(random_state=0).fit(X, y)
    assert rmse(y_target, model.predict(X_target)) < rmse(y_target, trees.predict(X_target))
