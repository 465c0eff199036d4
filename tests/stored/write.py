"""Pin what is not pinned yet: ``python -m tests.stored.write``. No entry is ever replaced."""

import json
import pickle
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.utils.validation import has_fit_parameter
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

import skda
from skda._core.saving import FORMAT
from skda.deep import objectives
from skda.model_selection import (
    TargetGridSearchCV,
    TargetRandomizedSearchCV,
    keep_default,
    make_target_scorer,
)
from tests.pictures import save_tiny_model
from tests.stored.surface import (
    FOLDER,
    LIBRARIES,
    SIGNATURES,
    as_dict,
    behaviour,
    fit_arguments,
    inputs,
    public_signatures,
)
from tests.support import ALL, PARTS, REGRESSORS, label, output
from tests.texts import save_tiny_text_model

SOURCE_ONLY = [type(part) for part in PARTS if not has_fit_parameter(part, "X_target")]


def models(scratch):
    """Each name, with an estimator and the kind of input that it takes."""
    tiny = {"max_steps": 10, "hidden_layer_sizes": 8, "batch_size": 8, "random_state": 0}
    network = save_tiny_model(scratch / "model")
    words = save_tiny_text_model(scratch / "words")
    steps = skda.DomainScaler(), skda.TCA(), skda.RLSClassifier()
    _, y, X_target = inputs("dense", scratch)
    scorer = make_target_scorer(X_target, X_target_labeled=X_target[:6], y_target_labeled=y[:6])
    fast = {"preset": "fast", "random_state": 0}
    own = {"linear": LogisticRegression(), "kernel": skda.ARRLSClassifier()}
    known = {"target_shares": [1, 2, 1], "class_weight": {0: 2, 1: 1, 2: 1}}
    names = [name for name in objectives.__all__ if name.endswith("Objective")]
    terms = [getattr(objectives, name)() for name in names if name != "Objective"]
    return {
        **{label(estimator): (clone(estimator), "dense") for estimator in ALL + REGRESSORS + PARTS},
        "TableEncoder-times": (skda.TableEncoder(), "times"),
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
        "DTNClassifier-parametrized": (
            skda.DTNClassifier(module=weight_norm(nn.Linear(6, 4)), **tiny),
            "dense",
        ),
        "DeepAdaptClassifier-sum": (
            skda.DeepAdaptClassifier(objectives.Sum(*terms), **tiny),
            "dense",
        ),
        "AutoAdaptRegressor-spectra": (skda.AutoAdaptRegressor(random_state=0), "spectra"),
        "AutoAdaptClassifier-clusters": (skda.AutoAdaptClassifier(estimators=own, **fast), "far"),
        "AutoAdaptClassifier-embeddings": (skda.AutoAdaptClassifier(**known, **fast), "embeddings"),
        "AutoAdaptClassifier-own": (
            skda.AutoAdaptClassifier(preset=None, estimators=own, random_state=0),
            "dense",
        ),
        "AutoAdaptClassifier-controls": (skda.AutoAdaptClassifier(**fast), "embeddings"),
        "AutoAdaptClassifier-sites": (skda.AutoAdaptClassifier(**fast), "sites"),
        "AutoAdaptRegressor-instrument": (skda.AutoAdaptRegressor(random_state=0), "instrument"),
        "AutoAdaptRegressor-sites": (
            skda.AutoAdaptRegressor(target_mean=0.6, random_state=0),
            "sites",
        ),
        "ARRLSClassifier-shares": (skda.ARRLSClassifier(target_shares={0: 5, 1: 1, 2: 1}), "dense"),
        "SignalFeatures": (skda.SignalFeatures(n_stages=2), "long signals"),
        "TextFeatures": (skda.TextFeatures(str(words), words=False), "texts"),
        "AutoAdaptClassifier-texts": (
            skda.AutoAdaptClassifier(encoder=str(words), **fast),
            "texts",
        ),
        "AutoAdaptRegressor-pictures": (skda.AutoAdaptRegressor(**fast), "many paths"),
        "DTNClassifier-long": (skda.DTNClassifier(**tiny), "long signals"),
        "DTNClassifier-last": (skda.DTNClassifier(**tiny), "channels last"),
        "DTNClassifier-line": (skda.DTNClassifier(**tiny), "one line"),
        "DomainScaler-far": (skda.DomainScaler(), "instrument"),
        "GridSearchCV": (
            GridSearchCV(
                skda.ARRLSClassifier(),
                {"lam": [0, 10]},
                scoring=scorer,
                refit=keep_default({"lam": 10}),
                cv=2,
            ),
            "dense",
        ),
        "TargetGridSearchCV": (TargetGridSearchCV(skda.ARRLSClassifier(), {"lam": [0]}), "dense"),
        "TargetRandomizedSearchCV": (
            TargetRandomizedSearchCV(skda.ARRLSClassifier(), {"lam": [0, 1]}, n_iter=1),
            "dense",
        ),
        "AutoAdaptClassifier-batches": (
            skda.AutoAdaptClassifier(metric="f1_macro", **fast),
            "embeddings",
        ),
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
            is_source_only = name.endswith("Features") or type(model) in SOURCE_ONLY
            target = {} if is_source_only else {"X_target": X_target}
            model.fit(X, y, **target, **fit_arguments(kind))
            if name.endswith("controls"):
                model.update(X_target[::3], y[::3])
            elif hasattr(model, "update"):
                # One of them learns a new class.
                model.update(X_target[:6], y[:6] + 2 * name.endswith("clusters") * (y[:6] == 1))
            model = model.adapt(X_target[3:]) if name.endswith("batches") else model
            record = {
                "versions": {library: version(library) for library in LIBRARIES},
                "input": kind,
                "expected": output(model, X_target).tolist(),
                "model": pickle.dumps(model),
            }
            record["behaviour"] = behaviour(pickle.loads(record["model"]), X, y, X_target)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps(record))


def write_parts(scratch):
    """What users get from a model or a function, and may save by itself."""
    path, (X, y, X_target) = FOLDER / f"format{FORMAT}" / "parts.pickle", inputs("dense", scratch)
    if not path.exists():
        network = skda.SourceOnlyRegressor(max_steps=5, hidden_layer_sizes=4, random_state=0)
        parts = {
            "module": network.fit(X, y).to_torch(),
            "test": skda.metrics.mmd_test(X, X_target, random_state=0),
            "accuracy": skda.AutoAdaptClassifier(random_state=0).fit(X, y, X_target).report_,
            "RMSE": skda.AutoAdaptRegressor(random_state=0).fit(X, y, X_target).report_,
        }
        own = (
            LogisticRegression().fit(X, y),
            Ridge().fit(X, y),
            network.fit(X, np.eye(3)[y]).to_torch(),
        )
        models = [skda.adapt(model, X_target).update(X_target[:6], y[:6]) for model in own]
        booster = lightgbm.train({"verbose": -1, "min_data": 3}, lightgbm.Dataset(X, y), 3)
        models.append(skda.adapt(booster, X_target).update(X_target[:6], y[:6]))
        parts["own"] = [(model, output(model, X_target).tolist()) for model in models]
        named = skda.DSANClassifier(module=nn.Bilinear(2, 4, 5), max_steps=5, random_state=0)
        named.fit(as_dict(X), y, as_dict(X_target))
        parts["named"] = named, named.to_torch(), named.predict_proba(as_dict(X_target)).tolist()
        network.fit(X, y)
        path.write_bytes(pickle.dumps(parts | {"expected": network.predict(X_target).tolist()}))


if __name__ == "__main__":
    pinned = json.loads(SIGNATURES.read_text()) if SIGNATURES.exists() else {}
    for name, parameters in public_signatures().items():
        known = pinned.setdefault(name, {})
        known.update({key: value for key, value in parameters.items() if key not in known})
    lines = [f"{json.dumps(name)}: {json.dumps(pinned[name])}" for name in sorted(pinned)]
    SIGNATURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_models(Path())
        write_parts(Path())
