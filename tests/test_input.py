"""What every estimator accepts, and how it refuses the rest."""

import functools
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from torch.utils.data import DataLoader

import skda
from tests.memory import peak_of
from tests.support import (
    ALL,
    BASELINES,
    METHODS,
    READERS,
    as_classifier,
    blobs,
    each,
    fresh,
    label,
    only,
    output,
)

pytestmark = pytest.mark.usefixtures("few_trees")
_estimator = each(METHODS)
Xs, ys, Xt, yt = blobs()
NAMES = list("abcdef")
TWO_SIDED = (
    skda.DomainScaler
    | skda.CORAL
    | skda.OptimalTransport
    | skda.SubspaceAlignment
    | skda.ComBat
    | skda.MomentAligner
)


def accuracy(estimator, Xs, ys, Xt, yt):
    model = as_classifier(estimator).fit(Xs, ys, X_target=Xt)
    assert np.isfinite(output(model, Xt)).all()
    return np.mean(model.predict(Xt) == yt)


def memory_map(X, path):
    np.save(path, X)
    return np.load(path, mmap_mode="r")


CONTAINERS = {
    "float32": lambda X, _: X.astype(np.float32),
    "float16": lambda X, _: X.astype(np.float16),
    "int": lambda X, _: X.astype(int),
    "uint8": lambda X, _: X.astype(np.uint8),
    "list": lambda X, _: X.tolist(),
    "fortran": lambda X, _: np.asfortranarray(X),
    "frame": lambda X, _: pd.DataFrame(X, columns=NAMES),
    "nullable frame": lambda X, _: pd.DataFrame(X, columns=NAMES).astype("Int64"),
    "polars": lambda X, _: pl.DataFrame(X, NAMES),
    "pyarrow": lambda X, _: pa.table(list(X.T), NAMES),
    "tensor": lambda X, _: torch.tensor(X, requires_grad=True),
    "bfloat16 tensor": lambda X, _: torch.tensor(X).bfloat16(),
    "memory map": memory_map,
    "csr": lambda X, _: sparse.csr_matrix(X),
    "integer coo array": lambda X, _: sparse.coo_array(X.astype(int)),
}


WHOLE_NUMBERS = [np.round(15 * X + 120) for X in (Xs, Xt)]


@functools.cache
def on_plain_arrays(name):
    estimator = fresh(next(e for e in ALL if label(e) == name), max_steps=5, with_mean=True)
    source, target = WHOLE_NUMBERS
    return estimator, output(estimator.fit(source, ys, X_target=target), target)


@pytest.mark.parametrize("container", CONTAINERS)
@only(READERS)
def test_containers_give_the_result_of_a_plain_array(estimator, container, tmp_path):
    estimator, expected = on_plain_arrays(label(estimator))
    estimator, (source, target) = clone(estimator), WHOLE_NUMBERS
    source, target = (
        CONTAINERS[container](X, tmp_path / f"{i}.npy") for i, X in enumerate([source, target])
    )
    found = output(estimator.fit(source, ys, X_target=target), target)
    assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@only(READERS)
def test_boolean_features(estimator):
    source, target = np.eye(3, dtype=bool)[ys].repeat(2, 1), np.eye(3, dtype=bool)[yt].repeat(2, 1)
    assert accuracy(estimator, source, ys, target, yt) == 1


@only(READERS)
def test_one_domain_sparse_and_the_other_dense(estimator):
    assert accuracy(estimator, sparse.csr_matrix(Xs), ys, Xt, yt) > 0.9
    assert accuracy(estimator, Xs, ys, sparse.csr_matrix(Xt), yt) > 0.9


LABELS = {
    "strings": lambda y: np.array(["no", "yes"])[y],
    "string series": lambda y: pd.Series(np.array(["no", "yes"])[y]),
    "signs": lambda y: 2 * y - 1,
    "from one": lambda y: (9.0 * y + 1).tolist(),
    "booleans": lambda y: y.astype(bool),
    "categorical": lambda y: pd.Series(pd.Categorical.from_codes(y, ["z", "a", "unused"])),
    "tensor": torch.tensor,
}


@pytest.mark.parametrize("kind", LABELS)
@only(READERS)
def test_labels_come_back_as_given(estimator, kind):
    Xs, ys, Xt, yt = blobs(n_classes=2)
    assert accuracy(estimator, Xs, LABELS[kind](ys), Xt, np.asarray(LABELS[kind](yt))) > 0.9


@only(READERS)
def test_column_of_labels(estimator):
    with pytest.warns(DataConversionWarning):
        assert accuracy(estimator, Xs, ys[:, None], Xt, yt) > 0.9


def padded(value):
    return lambda X: np.hstack([X, np.full((len(X), 2), value)])


def both(change):
    return change(Xs), ys, change(Xt), yt


AWKWARD = {
    "20 rows against 12,000": lambda: blobs(20, 12_000),
    "12,000 rows against 21": lambda: blobs(12_000, 21),
    "fewer rows than a batch": lambda: blobs(18, 18),
    "a last batch of one row": lambda: blobs(49, 25),
    "large units": lambda: both(lambda X: X * 1e12),
    "small units": lambda: both(lambda X: X * 1e-12),
    "far from zero": lambda: both(lambda X: X + 1e10),
    "far from zero in float32": lambda: both(lambda X: (X + 1e5).astype(np.float32)),
    "constant columns": lambda: both(padded(0.1)),
    "zero columns": lambda: both(padded(0.0)),
    "duplicate rows": lambda: tuple(np.repeat(a, 3, axis=0) for a in (Xs, ys, Xt, yt)),
    "all-zero rows": lambda: tuple(np.concatenate([a, 0 * a[:2]]) for a in (Xs, ys, Xt, yt)),
    "more features than rows": lambda: blobs(30, 30, n_features=300),
    "target is the source": lambda: (Xs, ys, Xs, ys),
    "a class with one row": lambda: (np.r_[Xs, -Xs[:1]], np.r_[ys, 3], Xt, yt),
}
OF_READING = [
    case for case in AWKWARD if any(map(case.count, ["12,000", "units", "zero", "columns"]))
]


AWKWARD_CASES = [
    pytest.param(estimator, case, id=f"{label(estimator)}-{case}")
    for estimator in ALL
    for case in AWKWARD
    # All networks read their input by the same code.
    if estimator in METHODS or case not in OF_READING
]


@pytest.mark.parametrize("estimator, case", AWKWARD_CASES, indirect=["estimator"])
def test_awkward_data(estimator, case, monkeypatch):
    if "12,000" in case and hasattr(estimator, "n_landmarks"):
        estimator.set_params(n_landmarks=60)
    if "12,000" in case and hasattr(estimator, "n_neighbors"):
        monkeypatch.setattr("skda.kernel._graph.CELL_ROWS", 500)
    if isinstance(
        estimator,
        skda.CORAL
        | skda.OptimalTransport
        | skda.SubspaceAlignment
        | skda.ComBat
        | skda.MomentAligner,
    ):
        # Its output stays far from zero, where a brute-force neighbour search loses all digits.
        estimator = skda.make_pipeline(estimator, KNeighborsClassifier(1, algorithm="kd_tree"))
    assert accuracy(estimator, *AWKWARD[case]()) > 0.85


@pytest.mark.parametrize(
    "keep",
    [yt != 2, (yt == 0) | (np.arange(50) < 3), np.arange(50) == 0],
    ids=["a class is absent", "very imbalanced", "one row"],
)
def test_lopsided_targets_give_a_working_model(estimator, keep):
    model = as_classifier(estimator).fit(Xs, ys, X_target=Xt[keep])
    assert np.isfinite(output(model, Xt)).all()
    assert skda.as_source(model).score(Xs, ys) > 0.6
    # Moving each domain to its own mean assumes like shares, as their docs say.
    assumes_shares = isinstance(estimator, TWO_SIDED) and keep.sum() == 19
    if isinstance(estimator, skda.OptimalTransport | skda.JDOTClassifier) and keep.sum() > 1:
        return  # It spreads any target over the whole source.
    assert model.score(Xt[keep], yt[keep]) > (0.6 if assumes_shares else 0.9)


@pytest.mark.parametrize("X", [np.ones((6, 3)), np.arange(6.0)[:, None]], ids=["constant", "1-d"])
def test_degenerate_data_give_finite_results(estimator, X):
    assert np.isfinite(output(estimator.fit(X, np.arange(6) // 3, X_target=X[:2]), X)).all()


@only(READERS)
def test_input_is_left_alone(estimator):
    source, target = Xs.copy(), Xt.copy()
    result = output(estimator.fit(source, ys, target), target)
    assert not np.shares_memory(result, target)
    assert_array_equal(source, Xs)
    assert_array_equal(target, Xt)


@only(READERS)
def test_a_row_does_not_depend_on_its_company(estimator):
    whole = output(estimator.fit(Xs, ys, X_target=Xt), Xt)
    assert_allclose(output(estimator, Xt[7:8]), whole[7:8], atol=1e-8)


def test_saving_and_loading(estimator, tmp_path):
    expected = output(estimator.fit(Xs, ys, X_target=Xt), Xt)
    joblib.dump(estimator, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(estimator)), joblib.load(tmp_path / "model"):
        assert_allclose(output(copy, Xt), expected, atol=1e-12)


@pytest.mark.slow
@only(READERS)
def test_two_jobs(estimator):
    model, params = as_classifier(estimator), {"X_target": Xt}
    results = cross_validate(model, Xs, ys, cv=2, params=params, n_jobs=2, return_estimator=True)
    assert all(fitted.score(Xt, yt) > 0.9 for fitted in results["estimator"])


@pytest.mark.slow
@only(READERS)
def test_a_million_rows_are_predicted_in_chunks(estimator):
    estimator.fit(Xs, ys, X_target=Xt)
    many = np.tile(Xt.astype(np.float32), (20_000, 1))
    method = estimator.predict if is_classifier(estimator) else estimator.transform
    result, peak = peak_of(lambda: method(many))
    assert peak < result.nbytes + 200e6
    assert_allclose(result[-50:], method(many[:50]), atol=1e-5)


@pytest.mark.parametrize("value, cause", [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("name", ["X", "X_target"])
@only(READERS)
def test_missing_values_are_located(estimator, name, value, cause):
    arguments = {"X": Xs.copy(), "y": ys, "X_target": Xt.copy()}
    arguments[name][3, 1] = value
    if cause == "NaN" and get_tags(estimator).input_tags.allow_nan:
        assert accuracy(estimator, *arguments.values(), yt) > 0.9
        return
    with pytest.raises(ValueError, match=f"Invalid {name}: .*{cause}"):
        estimator.fit(**arguments)


@pytest.mark.parametrize(
    "target, message",
    [
        (Xt[:0], "X_target.*0 sample"),
        (Xt[:, :4], "X_target has 4 features, but X has 6.*make_pipeline"),
        (yt, "X_target.*1D array"),
        ([Xt, Xt], "X_target.*several domains.*concatenate"),
        ({"a": Xt, "b": Xt[:9]}, "X_target.*several domains"),
        (
            pd.DataFrame(Xt, columns=NAMES).assign(c=pd.Timestamp("2020")),
            "X_target.*'c'.*dates|X_target.*dates.*'c'",
        ),
        (np.full((4, 6), "a"), "X_target.*strings"),
        (pd.DataFrame(Xt, columns=NAMES[::-1]), "X_target.*order"),
        (pd.DataFrame(Xt, columns=list("abcdez")), r"only in X: \['f'\].*X_target: \['z'\]"),
    ],
    ids=["empty", "narrower", "labels", "list", "dict", "dates", "text", "reordered", "renamed"],
)
@only(READERS)
def test_bad_targets(estimator, target, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(pd.DataFrame(Xs, columns=NAMES), ys, X_target=target)


@pytest.mark.parametrize(
    "y, message",
    [
        (0 * ys, "y has only one class"),
        (ys[1:], "59 labels for the 60 rows"),
        (Xs[:, 0], "Invalid y: .*continuous"),
        (pd.Series(["a", None, "b"] * 20), "Invalid y: .*missing"),
    ],
    ids=["one class", "too few", "continuous", "missing"],
)
@only(READERS)
def test_bad_labels(estimator, y, message):
    if get_tags(estimator).target_tags.required:
        with pytest.raises(ValueError, match=message):
            estimator.fit(Xs, y, X_target=Xt)
    else:
        expected = output(clone(estimator).fit(Xs, X_target=Xt), Xt)
        assert_array_equal(output(estimator.fit(Xs, y, X_target=Xt), Xt), expected)


@pytest.mark.parametrize("name", ["X", "X_target"])
@only(READERS)
def test_streams_are_refused_by_name(estimator, name):
    for stream, advice in (DataLoader(Xs), "loader.dataset"), (iter(Xs), "Collect its rows"):
        with pytest.raises(TypeError, match=f"Invalid {name}: .*{advice}"):
            estimator.fit(**{"X": Xs, "y": ys, "X_target": Xt, name: stream})


def test_every_parameter_is_checked_by_name(estimator):
    for name in estimator.get_params(deep=False):
        with pytest.raises(ValueError, match=f"^{name} must be"):
            clone(estimator).set_params(**{name: -1.5}).fit(Xs, ys, X_target=Xt)


@only(READERS)
def test_a_failed_refit_leaves_no_model(estimator):
    estimator.fit(Xs, ys, X_target=Xt)
    with pytest.raises(ValueError):
        estimator.fit(Xs, ys, X_target=Xt[:0])
    with pytest.raises(NotFittedError):
        output(estimator, Xt)


def test_a_missing_target_warns_unless_none_is_needed(estimator):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(Xs, ys)
    expected = [] if isinstance(estimator, BASELINES) else [(skda.NoTargetWarning, __file__)]
    assert [(w.category, w.filename) for w in caught] == expected


@only(READERS)
def test_a_raw_target_beside_a_scaled_source_warns(estimator):
    scaler = StandardScaler().fit(8 * Xs)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".*See report_")
        estimator.fit(scaler.transform(8 * Xs), ys, X_target=scaler.transform(8 * Xt))
        assert not caught
        estimator.fit(scaler.transform(8 * Xs), ys, X_target=8 * Xt)
    # MomentAligner stretches a column threefold at most.
    handles_it = isinstance(estimator, TWO_SIDED) and not isinstance(estimator, skda.MomentAligner)
    assert sum("different scale" in str(w.message) for w in caught) == (not handles_it)
    assert not (handles_it and caught)


@pytest.mark.parametrize("seed", [None, 0])
def test_fit_is_silent_and_leaves_global_state_alone(estimator, seed, capsys):
    def state():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads()

    if hasattr(estimator, "random_state"):
        estimator.set_params(random_state=seed)
    before = state()
    output(estimator.fit(Xs, ys, X_target=Xt), Xt)
    assert state() == before
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("model", [skda.RLSClassifier(), skda.ComBat()], ids=label)
def test_target_labels_may_be_a_column_of_strings(model, dtype):
    def fitted(y, y_target):
        return clone(model).fit(Xs, y, Xt, X_target_labeled=Xt[:9], y_target_labeled=y_target[:9])

    named = fitted(*(pd.Series(np.array(NAMES)[y], dtype=dtype) for y in (ys, yt)))
    assert_allclose(output(named, Xt), output(fitted(ys, yt), Xt))
