"""Other libraries, as independent checks. They come with the ``peers`` extra."""

import numpy as np
import pytest
import sklearn


def skada():
    """Importing skada turns on metadata routing, which must not reach other tests."""
    with sklearn.config_context():
        return pytest.importorskip("skada")


def fit_skada(model, X, y, X_target):
    """skada takes one array, in which a negative domain and a masked label mark the target."""
    masked = np.full(len(X_target), np.nan if y.dtype.kind == "f" else -1)
    domain = np.repeat([1, -2], [len(X), len(X_target)])
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(np.r_[X, X_target], np.r_[y, masked], sample_domain=domain)
    return model
