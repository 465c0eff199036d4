"""sklearn's estimator checks, with a target injected. Without one, an estimator only does less."""

import functools

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import has_fit_parameter

import skda
from tests.support import ALL, DEEP, PARTS, REGRESSORS, blobs, fresh, label

pytestmark = [
    pytest.mark.filterwarnings("ignore::skda.NoTargetWarning"),
    pytest.mark.filterwarnings("ignore:.*See report_"),
    pytest.mark.usefixtures("few_trees"),
]


def _reversed_rows(X):
    if sparse.issparse(X):
        return X.tocsr()[::-1] if X.ndim == 2 else X
    return X[::-1] if hasattr(X, "__getitem__") else np.asarray(X)[::-1]


def with_target(estimator):
    """The estimator, fitted with its own rows as the target.

    The checks compare ``fit_transform`` with ``transform``, which agree only when both domains
    have the same statistics.
    """
    base = type(estimator)
    name = f"{base.__name__}WithTarget"

    @functools.wraps(base.fit)
    def fit(self, X, y=None, X_target=None, **params):
        return base.fit(self, X, y, X_target=_reversed_rows(X), **params)

    cls = globals().setdefault(name, type(name, (base,), {"fit": fit, "__module__": __name__}))
    return cls(**estimator.get_params(deep=False))


STOCHASTIC = (
    skda.LabelShiftClassifier,
    skda.AutoAdaptClassifier,
    skda.SelfTrainingRidgeClassifier,
    *map(type, DEEP + REGRESSORS[:1] + REGRESSORS[3:]),
)
#: On the checks' data, these come to the same result with either target.
UNSWAYED = (
    skda.CORAL,
    skda.ImportanceWeightedClassifier,
    skda.ImportanceWeightedRegressor,
    skda.JDOTClassifier,
    skda.MomentAligner,
    skda.SPLClassifier,
    skda.TrAdaBoostClassifier,
    skda.TrAdaBoostRegressor,
)


def expected_failures(estimator):
    if isinstance(estimator, skda.ComBat):
        reason = "as published, it divides one variance by n and the other by n - 1"
        return {f"check_transformer_{k}": reason for k in ("general", "data_not_an_array")}
    if isinstance(estimator, STOCHASTIC):
        reason = "random batches or folds make weights equal repeated rows only on average"
    elif isinstance(
        estimator, skda.ClassPriorEstimator | skda.PLSRegressorCV | skda.RobustRidgeRegressor
    ):
        reason = "its scores leave rows out, and a repeated row would stay in"
    elif type(estimator).__name__.endswith("WithTarget") and not isinstance(estimator, UNSWAYED):
        reason = "the two fits get different targets; test_weights.py gives them the same"
    else:
        return {}
    return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}


#: The ends of the names of the checks that need a well-trained model.
SCORED = ("_train", "_classes", "_one_label_sample_weights", "class_weight_classifiers")
#: And of those that a network's own loss or parameters could fail.
OF_A_LOSS = (
    *SCORED[1:],
    *("_params", "_in_init", "_constructible", "_cloneable", "_repr", "_pickle", "_idempotent"),
    *("_1sample", "_1feature", "_one_label", "_unchanged", "_parameters"),
)


def cases():
    """Each class is checked once, and with a target if it takes one.

    DTN and DSAN get every check. The other networks differ from them only in their loss, so they
    skip the checks of input, which they share.
    """
    classes = {type(estimator): estimator for estimator in reversed(ALL + REGRESSORS + PARTS)}
    for given in reversed(classes.values()):
        estimator = with_target(given) if has_fit_parameter(given, "X_target") else given
        failures = expected_failures(estimator)
        for instance, check in estimator_checks_generator(estimator):
            name = check.func.__name__
            if given in DEEP[3:] + REGRESSORS[4:] and not name.endswith(OF_A_LOSS):
                continue
            marks = [pytest.mark.xfail(reason=failures[name])] if name in failures else []
            yield pytest.param(instance, check, marks=marks, id=f"{label(estimator)}-{name}")


@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_check(estimator, check):
    scored = check.func.__name__.endswith(SCORED)
    check(estimator if scored else fresh(estimator, max_steps=2, max_rounds=2))


@pytest.mark.parametrize("estimator", DEEP[1:], ids=label)
def test_with_no_target_every_network_is_the_source_only_one(estimator):
    X, y, X_target, _ = blobs()
    found, expected = (
        clone(model).fit(X, y).predict_proba(X_target) for model in (estimator, DEEP[0])
    )
    assert np.array_equal(found, expected)
