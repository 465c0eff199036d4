"""No row and no rare text can be had from a model that was fitted with default parameters."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone, is_regressor

import skda
from skda._core.numeric.maps import CenteredSparse, to_array
from tests.support import ALL, REGRESSORS, blobs, label

pytestmark = [
    pytest.mark.usefixtures("few_trees"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def tables_in(model):
    """Every array of numbers that a pickle of the model holds, as rows."""
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, CenteredSparse):
                value = to_array(value)
            value = value.toarray() if sparse.issparse(value) else value
            value = value.detach().numpy() if isinstance(value, torch.Tensor) else value
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim > 1:
                found.append(np.nan_to_num(value.reshape(len(value), value[:1].size)).astype(float))

    Collector(io.BytesIO()).dump(model)
    return found


def recovered(model, X, parts):
    """How many rows an attacker gets, who knows the model's own maps and tries to invert them.

    Each kept table is compared with the images of the real rows: up to a shift and a scale, and
    in the ensemble's embedding and outputs. Equal images are rows that could be solved for.
    """
    centered = X - np.vstack(parts).mean(axis=0)
    images = [X, centered, centered / centered.std() / X.shape[1] ** 0.5]
    images.append(centered / np.linalg.norm(centered, axis=1, keepdims=True))
    if ensemble := getattr(model, "_ensemble_", None):
        features = model._target_.meta_features(ensemble, X)
        images += [features.directions.reshape(len(X), -1)]
        images += [] if sparse.issparse(features.embedding) else [features.embedding]
        if not is_regressor(model):
            images += [features.decision, model._target_.landmarks.locate(X)]
            kernels = [m for m in ensemble.members if m.method == "ARRLS"]
            for member, is_source in ((m, side) for m in kernels for side in (True, False)):
                rows = X
                for step in member.view:
                    rows = step(rows, is_source)
                images.append(member.estimator._function_.scaling(rows))
    hits = np.zeros(len(X), dtype=bool)
    for table in tables_in(model):
        for image in (image for image in images if image.shape[1] == table.shape[1] and len(table)):
            gaps = np.abs(image[:, None] - table).max(axis=2).min(axis=1)
            hits |= gaps < 1e-4 * image.std()
    return hits.sum()


def fitted(estimator, width):
    X, y, X_target, y_target = blobs(150, 120, width, 3)
    X_target = X_target + 1
    if is_regressor(estimator):
        y, y_target = X[:, 0], X_target[:, 0]
    model = clone(estimator).fit(X, y, X_target=X_target)
    if hasattr(model, "update"):
        model.update(X_target[:20], np.r_[7, y_target[1:20]])
    return model, np.r_[X, X_target], (X, X_target)


DEFAULTS = [e for e in ALL + REGRESSORS if getattr(e, "method", None) != "entropic"]


@pytest.mark.parametrize("width", [6, 40])
@pytest.mark.parametrize("estimator", DEFAULTS, ids=label)
def test_no_row_can_be_recovered(estimator, width):
    assert recovered(*fitted(estimator, width)) == 0


@pytest.mark.parametrize("width", [6, 40])
def test_the_attack_works_on_a_model_that_is_told_to_keep_rows(width):
    assert recovered(*fitted(skda.ARRLSClassifier(solver="exact"), width)) > 200


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("kind", [skda.AutoAdaptClassifier, skda.AutoAdaptRegressor])
def test_no_rare_text_is_kept_or_reported(kind, n):
    X, y, X_target, _ = blobs(n, n)
    source, target = (
        pd.DataFrame(rows[:, :3], columns=list("abc")).assign(
            mail=[f"secret{side}{i // 2}@example.org" if i % 3 else "none" for i in range(n)],
            note=[f"called secret{side}{i} about a bill" for i in range(n)],
        )
        for side, rows in (("s", X), ("t", X_target))
    )
    model = kind(random_state=0).fit(source, y, X_target=target).update(target[:9], y[:9])
    assert b"secret" not in pickle.dumps(model)
    assert "secret" not in repr(model.report_) + model.report_._repr_html_()


@pytest.mark.parametrize("width", [2, 6, 300])
def test_means_of_rows_give_nearly_the_function_of_the_rows(width):
    X, y, X_target, _ = skda.datasets.make_shift(n_features=width, random_state=0)
    exact, default = (
        skda.ARRLSClassifier(solver=solver).fit(X, y, X_target=X_target).decision_function(X_target)
        for solver in ("exact", "auto")
    )
    assert np.abs(default - exact).mean() < (0.1 if width > 100 else 0.01) * exact.std()
    assert np.mean(default.argmax(axis=1) == exact.argmax(axis=1)) > 0.97
