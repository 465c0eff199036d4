"""The scikit-learn side of the deep methods: parameters, dtypes, seeds and validation."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import joblib
import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from skorch.history import History
from torch import Tensor, nn
from torch.utils.data import Dataset

from .._core.hardware import (
    DEVICE,
    on_cpu,
    own_defaults,
    prediction_device,
    resolve_device,
    seeded,
    to_device,
    uploaded,
)
from .._core.mixins import AdapterTransformerMixin, atomic_fit
from .._core.numeric.blocks import column_ranges, spaced_rows
from .._core.params import (
    AUTO,
    FLAG,
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    SEED,
    Rule,
    draw_seed,
    integer,
    one_of,
    resolved_params,
)
from .._core.task import task_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import holds_vectors
from .._stats.cross_validation import hold_out
from ..base import BaseAdapter, Domains
from . import _docs
from ._batches import TrainingRows
from ._callbacks import check_callbacks, validation_readers
from ._export import Clip, Rescale
from ._inputs import TokenReader, choose_reader, read_blocks
from ._layout import choose_layout
from ._modules import ACTIVATIONS, Network
from ._net import AdaptationNet
from ._objective import Objective, SourceOnlyObjective
from ._settings import chosen_settings, is_published, resolve_settings
from ._sources import check_source, labels_of, looks_up_ids, takes_integers
from ._training import Run, new_network, train

_VALIDATION_FRACTION = 0.1
_SIZES = Rule(
    "a tuple of integers >= 1",
    lambda v: isinstance(v, tuple | list) and len(v) > 0 and all(map(integer(1).accepts, v)),
)


@dataclass(kw_only=True, eq=False, repr=False)
class BaseDeep(ClassNamePrefixFeaturesOutMixin, AdapterTransformerMixin, BaseAdapter):
    """An estimator that has a skorch net. Subclasses supply the task and the objective.

    The fields are the parameters: scikit-learn reads them from the generated ``__init__``.
    """

    hidden_layer_sizes: tuple[int, ...] | int | str = "auto"
    activation: str = "auto"
    module: nn.Module | None = None
    batch_size: int | str = "auto"
    max_steps: int | str = "auto"
    lr: float | str = "auto"
    optimizer: Any = "auto"
    input_dropout: float | str = "auto"
    input_noise: float | str = "auto"
    input_warp: float | str = "auto"
    standardize: bool | str = "auto"
    precision: str = "auto"
    device: str | torch.device = "auto"
    callbacks: list[Any] | None = None
    validation_fraction: float | str = "auto"
    random_state: Any = None
    verbose: bool | int = False

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _layout_ = None  # type: Any
    _n_varying_ = 0

    _rules = {
        "hidden_layer_sizes": _SIZES | integer(1) | AUTO,
        "activation": one_of("auto", *ACTIVATIONS),
        "module": Rule("a torch.nn.Module instance", lambda v: isinstance(v, nn.Module)) | NONE,
        "batch_size": integer(4) | AUTO,
        "max_steps": integer(1) | AUTO,
        "lr": POSITIVE | AUTO,
        "optimizer": one_of("auto", "adamw", "sgd", "plain_sgd") | Rule("a callable", callable),
        "input_dropout": FRACTION | AUTO,
        "input_noise": NON_NEGATIVE | AUTO,
        "input_warp": FRACTION | AUTO,
        "standardize": FLAG | AUTO,
        "precision": one_of("auto", "float32", "bfloat16"),
        "device": DEVICE,
        "callbacks": Rule("a list", lambda v: isinstance(v, list | tuple)) | NONE,
        "validation_fraction": FRACTION | AUTO,
        "random_state": SEED,
        "verbose": FLAG | integer(0),
    }

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            for name, text in _docs.PARTS.items():
                cls.__doc__ = cls.__doc__.replace(f"{{{name}}}", text)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # A module that the user passed on a GPU would not load on a machine without one.
        return {name: on_cpu(value) for name, value in super().__getstate__().items()}

    def _automatic(self) -> dict[str, Any]:
        """Return what "auto" means for the parameters that are not among the ``Settings``."""
        return {}

    def _objective(self) -> Objective:
        return SourceOnlyObjective()

    def _prepare(self, data: Domains, rng: np.random.Generator) -> tuple[Domains, int]:
        """Return the domains as they are trained on, and the network's number of outputs."""
        raise NotImplementedError

    def _check_rows(self, X: Data, name: str) -> Matrix:
        rows = check_source(X, name, self.module)
        return rows if self._layout_ is None or rows.ndim != 4 else self._layout_(rows)

    def _check_units(self, data: Domains, names: Data) -> None:
        """Compare the domains' units, unless the rows are ids, which have none."""
        chosen = chosen_settings(self)
        changed = any(
            chosen.get(k) for k in ("standardize", "input_dropout", "input_noise", "input_warp")
        )
        self._integers_ = not changed and takes_integers(self.module, data.X)
        if not self._has_ids:
            super()._check_units(data, names)

    @property
    def scaler_(self) -> Any:
        """What ``standardize`` fitted, or None for ids and pictures."""
        return getattr(self._reader_, "scaler", None)

    @property
    def _has_dtn_network(self) -> bool:
        return False

    @property
    def _has_ids(self) -> bool:
        return self._integers_ or looks_up_ids(self.module)

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Train on the labelled source and the unlabelled target.

        Parameters
        ----------
        X : array-like of shape (n_source, ...)
            Vectors, signals as (channels, time), or images as (channels, height, width). They may
            be dense, sparse, memory-mapped, a torch ``Dataset``, or, with a
            ``PretrainedBackbone``, paths of pictures.
        y : array-like of shape (n_source,)
            Their labels, or a regressor's values, which may have several columns.
            None takes them from a ``Dataset`` of (input, label) pairs.
        X_target : array-like, default=None
            Unlabelled target rows. Any labels in a ``Dataset`` are ignored.
        sample_weight : array-like of shape (n_source,), default=None
            Source rows are drawn in proportion to it.
        X_target_labeled, y_target_labeled : array-like, default=None
            Any labelled target rows. They take up to an eighth of each batch.
        """
        device, rng = resolve_device(self.device), self._rng()
        check_callbacks(self.callbacks)
        seed = draw_seed(rng)
        # A user's module or Dataset may draw from torch's global generators at any point.
        with own_defaults(device), seeded(seed, device):
            y = labels_of(X) if y is None and isinstance(X, Dataset) else y
            if self.module is None:
                self._layout_ = choose_layout(check_source(X, "X", None))
            data = self.validate_domains(
                X,
                y,
                X_target,
                sample_weight=sample_weight,
                X_target_labeled=X_target_labeled,
                y_target_labeled=y_target_labeled,
            )
            self._fit(data, device, rng, seed)
        return self

    def _fit(
        self, data: Domains, device: torch.device, rng: np.random.Generator, seed: int
    ) -> None:
        self._row_shape_, n_rows = data.X.shape[1:], sum(part.shape[0] for part in data.parts)
        if len(self._row_shape_) == 1 and holds_vectors(data.X):
            self._n_varying_ = int(np.count_nonzero(np.ptp(column_ranges([data.X]), axis=0)))
        settings = resolve_settings(self, self._row_shape_, n_rows, self._has_ids)
        self._reader_ = (
            TokenReader()
            if self._integers_
            else choose_reader(data, settings.standardize, self.module)
        )
        fingerprint, groups = (
            self._fingerprint(data) if self.callbacks else "",
            task_of(self).groups(data.y),
        )
        self._use(**vars(settings), device=str(device))
        self._use(validation_fraction=self._validation_fraction())
        data, n_outputs = self._prepare(data, rng)
        held_out = None
        if fraction := self._validation_fraction():
            kept, held = hold_out(groups, fraction, rng)
            if not len(held):
                raise ValueError(
                    "validation_fraction needs more source rows than there are classes."
                )
            held_out = self._rows(Domains(data.source.take(held), costs=data.costs), device)
            data = replace(data, source=data.source.take(kept))
        self._use(**{k: v for k, v in self._automatic().items() if AUTO.accepts(getattr(self, k))})
        self._train(data, Run(n_outputs, settings, seed, device, fingerprint, held_out))
        self.n_steps_ = self.history_[-1]["step"]

    def _train(self, data: Domains, run: Run) -> None:
        objective = SourceOnlyObjective() if data.target is None else self._objective()
        self.net_, self.history_ = self._new_net(data, objective, run, self.callbacks or ())

    def _new_net(
        self, data: Domains, objective: Objective, run: Run, callbacks: Sequence[Any] = ()
    ) -> tuple[AdaptationNet, History]:
        """Train a network, and return it with its history.

        All networks of one run start from the same weights.
        """
        generator = torch.Generator().manual_seed(run.seed)
        with seeded(run.seed, run.device):
            rows = self._rows(data, run.device)
            return train(
                self,
                new_network(
                    self.module,
                    rows.sample,
                    run.n_outputs,
                    run.settings,
                    generator,
                    self._has_dtn_network,
                ),
                objective,
                rows,
                run.settings,
                generator,
                callbacks=callbacks,
                fingerprint=run.fingerprint,
                held_out=run.held_out,
            )

    def _rows(self, data: Domains, device: torch.device) -> TrainingRows:
        weight = data.source.weight
        costs = np.ones(len(data.labels)) if data.costs is None else data.costs[data.labels]
        costs = costs / np.average(costs[: len(data.source)], weights=weight)
        return TrainingRows(data.parts, data.labels, costs, weight, self._reader_, device)

    def _validation_fraction(self) -> float:
        readers = validation_readers(self.callbacks)
        if isinstance(self.validation_fraction, str):
            return _VALIDATION_FRACTION * bool(readers)
        if readers and not self.validation_fraction:
            raise ValueError(f"validation_fraction is 0, but {readers[0]} reads held-out rows.")
        return self.validation_fraction

    def _fingerprint(self, data: Domains) -> str:
        free = ["fallback", "device", "precision", "verbose"]
        free += [] if self._validation_fraction() else ["validation_fraction"]
        # A checkpoint depends on the values, however they were asked for.
        free += [] if is_published(self) else ["preset"]
        params = {
            name: value
            for name, value in resolved_params(self, deep=False).items()
            if name not in free and isinstance(value, str | int | float | tuple)
        }
        samples = [(X.shape, X[spaced_rows(X.shape[0], 8)]) for X in data.parts]
        weights = [] if (each := data.weights(with_costs=True)) is None else [each]
        return str(joblib.hash((type(self).__name__, params, samples, data.labels, *weights)))

    @property
    def _n_features_out(self) -> int:
        return self.net_.module_.head.in_features

    def _validate_as_given(self, X: Data) -> Matrix:
        check_is_fitted(self)
        X = super()._validate_as_given(X) if self._layout_ is None else self._check_rows(X, "X")
        if X.shape[1:] != self._row_shape_:
            raise ValueError(f"X has rows of shape {X.shape[1:]}; fit had {self._row_shape_}.")
        return X

    def _infer(self, X: Data, output: Callable[[Network, Tensor], Tensor]) -> Array:
        return self._run(self.validate_rows(X), output)

    def _run(
        self, X: Matrix, output: Callable[[Network, Tensor], Tensor], net: Any = None
    ) -> Array:
        """Apply ``output`` to each block of checked rows, with ``net`` or else ``net_``."""
        device, result = prediction_device(self.device), np.empty(0)
        # On a CPU, dense layers are cheap enough for float64, in which batch size leaves no trace.
        exact = device.type == "cpu" and self.module is None and len(X.shape) == 2
        with own_defaults(device), torch.no_grad(), torch.autocast(device.type, enabled=False):
            network: Any = (self.net_ if net is None else net).module_
            network = copy.deepcopy(network).double() if exact else uploaded(network, device)
            for rows, batch in read_blocks(self._reader_, X):
                batch = batch.double() if exact else to_device(batch, device)
                block = output(network, batch).cpu().numpy()
                if rows.start == 0:
                    result = np.empty((X.shape[0], *block.shape[1:]), block.dtype)
                result[rows] = block
        return result

    def transform(self, X: Data) -> Data:
        """Return the adapted features as float32. They are what the last layer sees."""
        return self._infer(X, lambda network, batch: network.features(batch).float())

    def to_torch(self) -> nn.Sequential:
        """Return a copy of the model as a plain module, for ``torch.export`` or ONNX.

        It maps a batch of raw rows, as ``predict`` takes them, to a classifier's logits in the
        order of ``classes_``, or to a regressor's values as (rows, outputs). It is on the CPU and
        in evaluation mode. For pictures it takes the output of the backbone's image processor.
        """
        check_is_fitted(self)
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        if self._layout_ is not None:
            layers["layout"] = copy.deepcopy(self._layout_)
        if self._conversion_ is not None:
            layers.update(self._conversion_.torch_layers(self._row_shape_))
        if (scaler := self.scaler_) is not None:
            if scaler.bounds_ is not None:
                layers["clip"] = Clip(*scaler.bounds_.reshape(2, *scaler.factor_.shape))
            layers["standardize"] = Rescale(np.asarray(scaler.mean_), scaler.factor_, torch.float32)
        layers.update(copy.deepcopy(self.net_.module_).named_children())
        return nn.Sequential(layers).eval()
