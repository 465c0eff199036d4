"""What users wrote and saved with an earlier release keeps working."""

import json
import pickle
from importlib.metadata import version

import pytest
from numpy.testing import assert_allclose
from packaging.version import Version

import skda
from tests.stored.surface import FOLDER, LIBRARIES, SIGNATURES, inputs, public_signatures
from tests.support import output

MODELS = sorted(FOLDER.glob("*.pkl"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_stored_model_predicts_as_it_did(path, tmp_path):
    record = pickle.loads(path.read_bytes())
    older = [k for k in LIBRARIES if Version(version(k)) < Version(record["versions"][k])]
    if older:
        pytest.skip(f"it was saved with a later version of {', '.join(older)}")
    X_target = inputs(record["input"], tmp_path)[2]
    assert_allclose(output(pickle.loads(record["model"]), X_target), record["expected"], atol=1e-4)


def test_every_estimator_has_a_stored_model():
    estimators = {name for name in skda.__all__ if hasattr(getattr(skda, name), "fit")}
    assert estimators <= {path.stem.split("-")[0] for path in MODELS}


def test_public_names_and_signatures_are_as_pinned():
    assert public_signatures() == json.loads(SIGNATURES.read_text())
