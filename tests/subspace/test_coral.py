import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from skda import CORAL


@pytest.mark.parametrize("width, solver", [(5, "auto"), (300, "exact"), (300, "scalable")])
def test_whitening_and_recolouring(width, solver):
    rng = np.random.default_rng(0)
    Xs, Xt = (rng.standard_normal((n, width)) * rng.random(width) + n for n in (40, 30))
    Cs, Ct = (np.cov(X.T, bias=True) for X in (Xs, Xt))
    ridge = 0.5 * np.trace(Cs + Ct) / (2 * width) * np.eye(width)
    A = linalg.solve(linalg.sqrtm(Cs + ridge), linalg.sqrtm(Ct + ridge))
    model = CORAL(lam=0.5, solver=solver)
    assert_allclose(model.fit_transform(Xs, X_target=Xt), (Xs - Xs.mean(0)) @ A + Xt.mean(0))
    assert_allclose(model.transform(Xt), Xt)
