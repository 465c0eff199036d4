"""What the projecting transformers share."""

from sklearn.base import ClassNamePrefixFeaturesOutMixin

from .._core.mixins import AdapterTransformerMixin
from .._core.numeric.features import SOLVER
from .._core.numeric.maps import FeatureMap
from .._core.params import AUTO, FLAG
from .._core.typing import Array, Data
from .._stats.microaggregation import without_rows
from .._stats.scaling import wants_unit_rows
from .._stats.standardizing import StandardizeMixin
from ..base import BaseAdapter


def resolve_components(requested: int | str, default: int, limit: int) -> int:
    """Return the number of components.

    "auto" shrinks to fit small data, and a number that the user chose does not.
    """
    if isinstance(requested, str):
        return max(1, min(default, limit))
    if requested > max(1, limit):
        raise ValueError(
            f"n_components={requested} is more than the {max(1, limit)} that the numbers of rows "
            'and features allow. Lower it, or leave it at "auto".'
        )
    return requested


class BaseProjection(
    ClassNamePrefixFeaturesOutMixin, AdapterTransformerMixin, StandardizeMixin, BaseAdapter
):
    """A transformer that sends both domains through one linear or kernel projection."""

    _rules = {"normalize": FLAG | AUTO, "solver": SOLVER}

    normalize: bool | str
    solver: str

    def _set_projection(self, feature_map: FeatureMap, weights: Array) -> None:
        self._projection_ = without_rows(feature_map.then(weights), self.solver)
        self._unit_output_ = wants_unit_rows(self.normalize, weights.shape[1])

    @property
    def _n_features_out(self) -> int:
        return self._projection_.width

    def transform(self, X: Data) -> Data:
        """Project rows of either domain."""
        X = self._scaled_rows(X)
        return self._projection_.apply(X, unit=self._unit_output_)
