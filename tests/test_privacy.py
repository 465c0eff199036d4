"""No row and no rare text can be had from a model that was fitted with default parameters."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.tree import BaseDecisionTree

import skda
from skda._core.numeric.maps import CenteredSparse, to_array
from tests.support import METHODS, REGRESSORS, blobs, label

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
    if hasattr(model, "report_"):
        service = model._service_
        features = service.describer(service.model.read(X))
        images += [features.directions.reshape(len(X), -1), features.embedding]
        if not is_regressor(model):
            images += [
                features.decision,
                features.scores,
                service.novelty.locate(service.model.read(X)),
            ]
    hits = np.zeros(len(X), dtype=bool)
    for table in tables_in(model):
        for image in (image for image in images if image.shape[1] == table.shape[1] and len(table)):
            gaps = np.abs(image[:, None] - table).max(axis=2).min(axis=1)
            # A mean of rows with nearly one image is near each of them, and tells none apart.
            to_another = np.sort(np.abs(image[:, None] - image).max(axis=2), axis=1)[:, 1]
            hits |= gaps < np.minimum(1e-4 * image.std(), to_another / 10)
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


DEFAULTS = [e for e in METHODS + REGRESSORS if getattr(e, "method", None) != "entropic"]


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
    # With more columns than rows, means of five rows span a fifth of the directions.
    assert np.abs(default - exact).mean() < (0.07 if width > 100 else 0.01) * exact.std()
    assert np.mean(default.argmax(axis=1) == exact.argmax(axis=1)) > 0.97


def numbers_in(model):
    """Every floating-point number that a pickle of the model holds, sorted."""
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            value = value.detach().numpy() if isinstance(value, torch.Tensor) else value
            if isinstance(value, np.ndarray | float):
                array = np.asarray(value)
                parts = (
                    [array[name] for name in array.dtype.names] if array.dtype.names else [array]
                )
                found.extend(part.astype(float).ravel() for part in parts if part.dtype.kind == "f")

    Collector(io.BytesIO()).dump(model)
    return np.concatenate(found)


def count_stored(values, stored):
    return sum(np.isclose(stored, value, rtol=2e-7, atol=0).any() for value in np.ravel(values))


def salaries(n, seed):
    rng = np.random.default_rng(seed)
    return np.c_[rng.lognormal(11, 0.3, n), rng.normal(4e5, 5e4, n)]


@pytest.mark.parametrize("n_target", [1, 2, 40])
@pytest.mark.parametrize("estimator", DEFAULTS, ids=label)
def test_no_value_of_a_small_table_or_target_is_stored(estimator, n_target):
    X, X_target = salaries(40, 0), salaries(n_target, 1)
    y = X[:, 1] / 1e6 if is_regressor(estimator) else X[:, 1] > 4e5
    model = clone(estimator).fit(X, y, X_target=X_target)
    assert count_stored(np.r_[X, X_target], numbers_in(model)) == 0


@pytest.mark.parametrize("kind", [skda.AutoAdaptClassifier, skda.AutoAdaptRegressor])
def test_a_target_of_one_row_leaves_no_trace(kind):
    X = salaries(40, 0)
    y, rows = X[:, 1] > 4e5, [salaries(1, seed) for seed in (1, 2)]
    first, second = (kind(random_state=0).fit(X, y, X_target=row) for row in rows)
    assert np.array_equal(numbers_in(first), numbers_in(second), equal_nan=True)
    assert np.array_equal(*(numbers_in(first.adapt(row)) for row in rows), equal_nan=True)
    assert "too few" in str(first.report_) and "estimated" not in str(first.report_)
    own = skda.adapt(LogisticRegression().fit(X, y), rows[0])
    assert count_stored(rows[0], numbers_in(own)) == 0


def instances_in(model, kind):
    found = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            found.extend([value] * isinstance(value, kind))

    Collector(io.BytesIO()).dump(model)
    return found


@pytest.mark.parametrize("kind", [skda.AutoAdaptClassifier, skda.AutoAdaptRegressor])
def test_trees_have_no_small_leaf_and_split_at_no_rows_value(kind):
    X = salaries(40, 0)
    model = kind(random_state=0).fit(X, (X[:, 0] > 6e4) ^ (X[:, 1] > 4e5), X_target=X)
    forests = [tree for tree in instances_in(model, BaseDecisionTree) if hasattr(tree, "tree_")]
    kinds = HistGradientBoostingClassifier | HistGradientBoostingRegressor
    boosting = [
        learner for learner in instances_in(model, kinds) if hasattr(learner, "_predictors")
    ]
    assert forests and boosting
    assert min(tree.tree_.n_node_samples.min() for tree in forests) >= 5
    for learner in boosting:
        # A threshold between each two of the 40 values would give them all.
        assert max(map(len, learner._bin_mapper.bin_thresholds_)) < 40 / 5
        assert min(tree.nodes["count"].min() for (tree,) in learner._predictors) >= 5


@pytest.mark.parametrize("min_df, is_found", [(5, False), (1, True)])
def test_a_number_that_stood_in_one_text_cannot_be_found_from_its_hash(min_df, is_found):
    texts = [f"a {'good' if i % 2 else 'bad'} call" for i in range(60)] + ["my pin is 4821"]
    features = skda.TextFeatures(None, **{"min_df": 1} if is_found else {}).fit(texts)
    hits = features.transform([str(pin) for pin in range(4000, 5000)]).getnnz(axis=1)
    assert features.min_df == min_df and np.flatnonzero(hits).tolist() == [821] * is_found
