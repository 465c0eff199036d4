"""Pin what is not pinned yet: ``python -m tests.stored.write``. No entry is ever replaced."""

import json
import pickle
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

from sklearn.base import clone
from torch import nn

import skda
from skda._core.saving import FORMAT
from tests.pictures import save_tiny_model
from tests.stored.surface import FOLDER, LIBRARIES, SIGNATURES, inputs, public_signatures
from tests.support import ALL, REGRESSORS, label, output


def models(scratch):
    """Each name, with an estimator and the kind of input that it takes."""
    tiny = {"max_steps": 10, "hidden_layer_sizes": 8, "batch_size": 8, "random_state": 0}
    network = save_tiny_model(scratch / "model")
    steps = skda.DomainScaler(), skda.TCA(), skda.RLSClassifier()
    return {
        **{label(estimator): (clone(estimator), "dense") for estimator in ALL + REGRESSORS},
        "Pipeline": (skda.make_pipeline(*steps), "dense"),
        "ARRLSClassifier-sparse": (skda.ARRLSClassifier(), "sparse"),
        "AutoAdaptClassifier-best": (skda.AutoAdaptClassifier(random_state=0), "wide"),
        "AutoAdaptClassifier-table": (skda.AutoAdaptClassifier(random_state=0), "table"),
        "DTNClassifier-lenet": (skda.DTNClassifier(**tiny), "images"),
        "DTNClassifier-signals": (skda.DTNClassifier(**tiny), "signals"),
        "DTNClassifier-tokens": (
            skda.DTNClassifier(module=nn.EmbeddingBag(20, 4), **tiny),
            "tokens",
        ),
        "AutoAdaptRegressor-spectra": (skda.AutoAdaptRegressor(random_state=0), "spectra"),
        "ImageFeatures": (skda.ImageFeatures(str(network), cache=None), "paths"),
        "PretrainedBackbone": (
            skda.DSANClassifier(module=skda.PretrainedBackbone(network, bottleneck=8), **tiny),
            "paths",
        ),
    }


def write_models(scratch):
    for name, (model, kind) in models(scratch).items():
        path = FOLDER / f"format{FORMAT}" / f"{name}.pkl"
        if not path.exists():
            X, y, X_target = inputs(kind, scratch)
            model.fit(X, y, *([] if name == "ImageFeatures" else [X_target]))
            if hasattr(model, "update"):
                model.update(X_target[:6], y[:6])
            record = {
                "versions": {library: version(library) for library in LIBRARIES},
                "input": kind,
                "expected": output(model, X_target).tolist(),
                "model": pickle.dumps(model),
            }
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps(record))


if __name__ == "__main__":
    pinned = json.loads(SIGNATURES.read_text()) if SIGNATURES.exists() else {}
    for name, parameters in public_signatures().items():
        known = pinned.setdefault(name, {})
        known.update({key: value for key, value in parameters.items() if key not in known})
    lines = [f"{json.dumps(name)}: {json.dumps(pinned[name])}" for name in sorted(pinned)]
    SIGNATURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_models(Path())
