import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from skda.datasets import load_features

X, y = np.arange(12.0).reshape(4, 3), np.array([1, 2, 1, 2])
WORDS = ["cat", "horse", "cat", "horse"]


def save(path, arrays):
    with open(path, "wb") as file:
        io.savemat(file, arrays) if path.suffix.lower() == ".mat" else np.savez(file, **arrays)
    return path


@pytest.mark.parametrize("name", ["a.mat", "a.npz", "Größe 1.MAT"])
@pytest.mark.parametrize(
    "arrays, labels",
    [
        ({"X": X, "y": y}, y),
        ({"fts": X, "labels": 1.0 * y[:, None], "note": "SURF"}, y),
        ({"fea": X.T, "gnd": y.astype(np.uint8)}, y),
        ({"anything": X, "Label": WORDS}, WORDS),
        ({"X": X}, None),
    ],
    ids=["plain", "column", "transposed", "text", "unlabelled"],
)
def test_files_as_people_save_them(tmp_path, name, arrays, labels):
    found = load_features(save(tmp_path / name, arrays))
    assert_array_equal(found[0], X)
    assert_array_equal(found[1], labels)


def test_matlab_sparse_matrices_and_cells(tmp_path):
    arrays = {"X": sparse.csc_matrix(X.T), "y": np.array(WORDS, dtype=object)}
    features, labels = load_features(save(tmp_path / "a.mat", arrays))
    assert_array_equal(features.toarray(), X)
    assert labels.tolist() == WORDS


def test_keys_settle_an_ambiguous_file(tmp_path):
    path = save(tmp_path / "a.npz", {"a": X, "b": 2 * X, "c": y})
    assert_array_equal(load_features(path, features_key="b", labels_key="c")[0], 2 * X)
    with pytest.raises(ValueError, match=r"labels_key='d' is not in .*\['a', 'b', 'c'\]"):
        load_features(path, features_key="b", labels_key="d")


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"a": X, "b": X}, "Pass features_key"),
        ({"X": X, "data": X}, "both 'X' and 'data'"),
        ({"X": X, "classes": y}, "Pass labels_key"),
        ({"X": X, "y": y[:2]}, "2 labels for features of shape"),
        ({"X": X, "y": np.eye(2)[y - 1]}, "one row or one column"),
        ({"X": X, "y": y * np.nan}, "missing"),
        ({"X": X * np.nan, "y": y}, "NaN"),
        ({"X": X, "y": np.array(WORDS, dtype=object)}, r"astype\(str\)"),
    ],
)
def test_unusable_content_is_named(tmp_path, arrays, message):
    with pytest.raises(ValueError, match=message) as error:
        load_features(save(tmp_path / "a.npz", arrays))
    assert "a.npz" in str(error.value)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.mat", b"", "not a readable .mat"),
        ("a.npz", b"1,2,3\n", "not a readable .npz"),
        ("a.csv", b"1,2,3\n", "must end in .mat or .npz"),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", "-v7"),
    ],
)
def test_unreadable_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_features(tmp_path / name)


def test_unnamed_labels_beside_transposed_features_are_not_overlooked(tmp_path):
    with pytest.raises(ValueError, match=r"\['classes'\] could hold the labels. Pass labels_key"):
        load_features(save(tmp_path / "a.mat", {"F": X.T, "classes": y}), features_key="F")


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
def test_a_file_of_scipy_sparse(tmp_path, form):
    sparse.save_npz(tmp_path / "a.npz", form(X))
    features, labels = load_features(tmp_path / "a.npz")
    assert np.array_equal(features.toarray(), X) and labels is None


def test_matlab_structs(tmp_path):
    path = save(tmp_path / "a.mat", {"data": {"X": sparse.csc_matrix(X), "meta": {"y": WORDS}}})
    features, labels = load_features(path)
    assert np.array_equal(features.toarray(), X) and labels.tolist() == WORDS
    records = np.array([(row, 1) for row in X], dtype=[("fts", object), ("label", object)])
    for name in "data", "anything":
        with pytest.raises(ValueError, match="array of 4 structs.*one matrix"):
            load_features(save(tmp_path / "b.mat", {name: records}))


def test_byte_labels(tmp_path):
    words = ["Größe", "猫"] * 2
    path = save(tmp_path / "a.npz", {"X": X, "y": np.char.encode(words, "utf-8")})
    assert load_features(path)[1].tolist() == words
    with pytest.raises(ValueError, match="'y' in .*must be UTF-8"):
        load_features(save(path, {"X": X, "y": np.char.encode(["Größe"] * 4, "latin-1")}))


def test_structs_of_instrument_software(tmp_path):
    def record(values):
        return {"data": values, "label": np.array([["", ""], ["a", ""]], dtype=object)}

    properties = np.c_[y, 2.5 * y]
    path = save(
        tmp_path / "a.mat", {"one": record(X), "two": record(2 * X), "p": record(properties)}
    )
    for key in "two", "two.data":
        features, labels = load_features(path, features_key=key)
        assert np.array_equal(features, 2 * X) and labels is None
    assert_array_equal(load_features(path, features_key="one", labels_key="p.data")[1], properties)


def test_labels_can_be_declined(tmp_path):
    assert load_features(save(tmp_path / "a.npz", {"X": X, "ids": y}), labels_key=False)[1] is None


def test_the_spectra_of_corn(real_data):
    path = real_data / "tables" / "corn.mat"
    if not path.exists():
        pytest.skip("SKDA_DATA has no tables/corn.mat")
    spectra, values = load_features(path, features_key="mp5spec", labels_key="propvals.data")
    assert_array_equal(spectra, io.loadmat(path, simplify_cells=True)["mp5spec"]["data"])
    assert values.shape == (80, 4) and load_features(path, features_key="m5spec")[1] is None


@pytest.mark.parametrize("name", ["X", "recordings"])
@pytest.mark.parametrize("shape", [(1, 4), (2, 2)])
def test_a_cell_array_is_named_as_the_cause(tmp_path, name, shape):
    cells = np.empty(4, dtype=object)
    cells[:] = [np.ones((3, k + 2)) for k in range(4)]
    io.savemat(tmp_path / "cells.mat", {name: cells.reshape(shape)})
    with pytest.raises(ValueError, match="MATLAB cell array"):
        load_features(tmp_path / "cells.mat")
