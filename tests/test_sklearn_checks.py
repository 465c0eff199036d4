"""sklearn's estimator checks, as they are and with a target injected."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support import ALL

pytestmark = pytest.mark.filterwarnings("ignore::skda.NoTargetWarning")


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

    def fit(self, X, y=None, X_target=None):
        return base.fit(self, X, y, X_target=_reversed_rows(X))

    cls = globals().setdefault(name, type(name, (base,), {"fit": fit, "__module__": __name__}))
    return cls(**estimator.get_params(deep=False))


@parametrize_with_checks(ALL + [with_target(estimator) for estimator in ALL])
def test_check(estimator, check):
    check(estimator)
