"""What the deep regressors add: values in place of classes."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.base import MultiOutputMixin, RegressorMixin
from torch import nn

from ..._core.numeric.blocks import column_moments
from ..._core.typing import Array, Data
from ...base import Domain, Domains
from .._networks._export import Rescale
from .._networks._inference import scores_of
from ._base import BaseDeep


class BaseDeepRegressor(MultiOutputMixin, RegressorMixin, BaseDeep):
    """The network learns standardised values, so that one ``lam`` suits any units."""

    def _encode(self, data: Domains) -> tuple[Domains, int]:
        self._y_shape_ = data.y.shape[1:]
        self._y_mean_, variance = column_moments(
            [data.y.reshape(len(data.y), -1)], data.source.weight
        )
        self._y_scale_ = np.sqrt(np.where(variance > 0, variance, 1.0))

        def standardized(rows: Domain) -> Domain:
            values = (rows.y.reshape(len(rows), -1) - self._y_mean_) / self._y_scale_
            return replace(rows, y=values.astype(np.float32))

        labeled = None if data.labeled is None else standardized(data.labeled)
        return replace(data, source=standardized(data.source), labeled=labeled), len(self._y_mean_)

    def predict(self, X: Data) -> Array:
        """Return the value of each target row, or its values if ``y`` had columns."""
        values = self._infer(X, scores_of)
        return (values * self._y_scale_ + self._y_mean_).reshape(-1, *self._y_shape_)

    def to_torch(self) -> nn.Sequential:
        module = super().to_torch()
        zero = -self._y_mean_ / self._y_scale_
        module.add_module("rescale", Rescale(zero, self._y_scale_, torch.float64).eval())
        return module
