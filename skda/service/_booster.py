"""LightGBM's or XGBoost's own ``Booster``, with the methods of a scikit-learn estimator."""

import json
import pickle
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from .._core.saving import Saved
from .._core.typing import Array, Data

#: Under these objectives XGBoost predicts classes or logits, and not probabilities.
_NO_PROBABILITIES = ("binary:hinge", "binary:logitraw", "multi:softmax")


@dataclass(frozen=True)
class Booster(Saved):
    booster: Any
    objective: str
    params: dict[str, Any]

    @staticmethod
    def is_one(model: Any) -> bool:
        library = type(model).__module__.partition(".")[0]
        return type(model).__name__ == "Booster" and library in ("lightgbm", "xgboost")

    @classmethod
    def of(cls, booster: Any) -> Self:
        # LightGBM's deep copy would forget the best iteration.
        booster = pickle.loads(pickle.dumps(booster))
        if hasattr(booster, "save_config"):
            objective = json.loads(booster.save_config())["learner"]["objective"]
            return cls(booster, objective["name"], objective.get("reg_loss_param", {}))
        name = booster.dump_model(num_iteration=1).get("objective", "")
        return cls(booster, name, dict(booster.params))

    @property
    def is_classifier(self) -> bool:
        return self.objective.startswith(("binary", "multi"))

    def get_params(self) -> dict[str, Any]:
        return self.params

    def _predict(self, X: Data) -> Array:
        if not hasattr(self.booster, "save_config"):
            return np.asarray(self.booster.predict(X), dtype=float)
        import xgboost

        rows = xgboost.DMatrix(X, enable_categorical=True)
        has_names = rows.feature_names is not None
        as_logits = self.objective in _NO_PROBABILITIES
        outputs = self.booster.predict(rows, output_margin=as_logits, validate_features=has_names)
        return np.asarray(outputs, dtype=float)

    def predict_proba(self, X: Data) -> Array:
        outputs = self._predict(X)
        if outputs.ndim > 1 and self.objective.startswith("binary"):
            raise ValueError("the model gives several labels for a row, and adapt takes one.")
        if self.objective in _NO_PROBABILITIES:
            return softmax(np.c_[0 * outputs, outputs] if outputs.ndim == 1 else outputs, axis=1)
        if outputs.ndim == 1:
            return np.c_[1 - outputs, outputs]
        # Each class may have been trained against the rest.
        return outputs / outputs.sum(axis=1, keepdims=True)

    def predict(self, X: Data) -> Array:
        return self.predict_proba(X).argmax(axis=1) if self.is_classifier else self._predict(X)
