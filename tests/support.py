"""Every estimator, set up to fit quickly, and small tasks for them."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import Normalizer

import skda
from skda.deep import Objective
from skda.deep.losses import mmd_loss

TINY = {"max_steps": 40, "hidden_layer_sizes": 24, "batch_size": 48, "lr": 0.02, "random_state": 0}
TINY["precision"] = "float32"


class Matching(Objective):
    def forward(self, out, batch):
        mmd = mmd_loss(*batch.split(out.features))
        return self.supervised_loss(out, batch) + batch.progress * mmd


DEEP = [
    skda.SourceOnlyClassifier(**TINY),
    skda.DTNClassifier(max_rounds=3, lam=1, mu=1, **TINY),
    skda.DSANClassifier(**TINY),
    skda.CDANClassifier(**TINY),
    skda.DANClassifier(**TINY),
    skda.DANNClassifier(**TINY),
    skda.DeepCORALClassifier(**TINY),
    skda.MCCClassifier(**TINY),
    skda.MDDClassifier(**TINY),
    skda.JANClassifier(**TINY),
    skda.DeepJDOTClassifier(**TINY),
    skda.MeanTeacherClassifier(**TINY),
    skda.M3SDAClassifier(**TINY),
    skda.DeepAdaptClassifier(Matching(), **TINY),
]
SHALLOW = [
    skda.DomainScaler(),
    skda.TCA(),
    skda.TCA(kernel="rbf"),
    skda.JDA(),
    skda.TJM(),
    skda.GFK(),
    skda.FSSL(),
    skda.CORAL(),
    skda.SubspaceAlignment(),
    skda.ComBat(),
    skda.JDOTClassifier(),
    skda.OptimalTransport(),
    skda.OptimalTransport("entropic", max_rows=500),
    skda.SPLClassifier(),
    skda.RLSClassifier(),
    skda.ARRLSClassifier(),
    skda.ARRLSClassifier(kernel="linear"),
    skda.ARRLSClassifier(solver="scalable", n_landmarks=60),
    skda.MEDAClassifier(),
    skda.ImportanceWeightedClassifier(),
    skda.ImportanceWeightedClassifier(method="ulsif"),
    skda.LabelShiftClassifier(),
    skda.ClassPriorEstimator(),
    skda.SelfTrainingRidgeClassifier(random_state=0),
    skda.MomentAligner(),
    skda.AutoAdaptClassifier(preset="fast", random_state=0),
]
ALL = SHALLOW + DEEP
#: The other networks differ from these in their loss alone.
METHODS = SHALLOW + DEEP[:3]
REGRESSORS = [
    skda.AutoAdaptRegressor(random_state=0),
    skda.ImportanceWeightedRegressor(),
    skda.DIPLSRegressor(),
    skda.SourceOnlyRegressor(**TINY),
    skda.DANNRegressor(**TINY),
    skda.DeepCORALRegressor(**TINY),
    skda.DeepAdaptRegressor(Matching(), **TINY),
]
#: These have other input or no target, and so have tests of their own beside sklearn's checks.
PARTS = [
    skda.ArcsinhScaler(),
    skda.QuantileBinner(),
    skda.RootNormalizer(),
    skda.TableEncoder(),
    skda.RobustRidgeRegressor(),
    skda.PLSRegressorCV(),
    skda.PiecewiseDirectStandardization(),
    skda.TrAdaBoostClassifier(),
    skda.TrAdaBoostRegressor(),
    skda.JDOTRegressor(),
    skda.AdaptiveVotingClassifier([("a", skda.RLSClassifier()), ("b", skda.SPLClassifier())]),
    skda.AdaptiveVotingRegressor(
        [("a", skda.RobustRidgeRegressor()), ("b", skda.DIPLSRegressor())]
    ),
]
BASELINES = (skda.SourceOnlyClassifier, skda.RLSClassifier)


def label(estimator):
    options = [getattr(estimator, name, None) for name in ("kernel", "solver", "method")]
    return "-".join(
        [type(estimator).__name__, *(o for o in options if o not in (None, "auto", "classifier"))]
    )


#: One estimator for each way of reading input. The others share their code with one of these.
READERS = [
    estimator
    for estimator in ALL
    if label(estimator)
    in {
        *("DomainScaler", "MomentAligner", "ComBat", "CORAL", "OptimalTransport-linear"),
        *("TCA-linear", "ARRLSClassifier-rbf", "SelfTrainingRidgeClassifier-rbf", "JDOTClassifier"),
        *("ImportanceWeightedClassifier", "LabelShiftClassifier", "AutoAdaptClassifier"),
        "DTNClassifier",
    }
]


def fresh(estimator, **params):
    """A copy with those of ``params`` that it has."""
    known = estimator.get_params(deep=False)
    return type(estimator)(**known | {k: v for k, v in params.items() if k in known})


def each(estimators):
    """Run a test once for each estimator, given as the fixture ``estimator``."""
    return pytest.fixture(params=estimators, ids=label, name="estimator")(
        lambda request: clone(request.param)
    )


def only(estimators):
    """Narrow the fixture that ``each`` made, for one test."""
    return pytest.mark.parametrize("estimator", estimators, ids=label, indirect=True)


def blobs(n_source=60, n_target=50, n_features=6, n_classes=3, seed=0):
    """Classes so far apart, and a shift so small, that any working method is right."""
    rng = np.random.default_rng(seed)
    centers = 6 * np.linalg.qr(rng.standard_normal((n_features, n_classes)))[0].T
    ys, yt = np.arange(n_source) % n_classes, np.arange(n_target) % n_classes
    noise = 1.2 / np.sqrt(n_features)
    Xs, Xt = (centers[y] + noise * rng.standard_normal((len(y), n_features)) for y in (ys, yt))
    return Xs, ys, Xt + 0.2 * noise, yt


def spectra(n=40, width=200, drift=1.0, seed=0):
    """Six overlapping peaks on a varying baseline. The target's instrument adds a small ripple."""
    rng, band = np.random.default_rng(seed), np.linspace(0, 1, width)
    peaks = np.exp(-(((band - np.linspace(0.1, 0.9, 6)[:, None]) / 0.1) ** 2))
    amounts = rng.standard_normal((2 * n, 6))
    X = (
        0.1 * amounts @ peaks
        + rng.standard_normal((2 * n, 1))
        + 0.002 * rng.standard_normal((2 * n, width))
    )
    X[n:] += drift * (0.5 * peaks[0] + 0.02 * np.cumsum(rng.standard_normal(width)))
    y = amounts[:, 0] + 0.5 * amounts[:, 3]
    return X[:n], y[:n] - y[:n].mean(), X[n:], y[n:] - y[:n].mean()


def tones(n=60, seed=0, gain=1.0):
    """Two noisy channels, whose class is their pitch."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    phases = np.outer(0.5 + y, np.arange(128))[:, None] + rng.uniform(0, 7, (n, 2, 1))
    return gain * (np.sin(phases) + 0.5 * rng.standard_normal((n, 2, 128))), y


def sweeps(n=60, seed=0):
    """A rising or a falling tone, somewhere in a quiet window. Their spectra are the same."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    X, rising = 0.01 * rng.standard_normal((n, 1, 3000)), np.sin(np.arange(1200) ** 2 / 900)
    for row, label, start in zip(X, y, rng.integers(1800, size=n), strict=True):
        row[0, start : start + 1200] += rising[:: 1 - 2 * label]
    return X, y


def as_classifier(estimator):
    if is_classifier(estimator):
        return estimator
    return skda.make_pipeline(estimator, KNeighborsClassifier(1, algorithm="brute"))


def output(fitted, X):
    """The real-valued result of any estimator, as a dense array."""
    if is_regressor(fitted):
        return fitted.predict(X)
    method = next(
        m for m in ("predict_proba", "decision_function", "transform") if hasattr(fitted, m)
    )
    result = getattr(fitted, method)(X)
    return result.toarray() if hasattr(result, "toarray") else result


def protocol(*steps):
    """The usual Office-Caltech preprocessing, then ``steps``."""
    return skda.make_pipeline(Normalizer("l1"), skda.DomainScaler(), *steps)
