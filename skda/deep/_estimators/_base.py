"""The scikit-learn side of the deep methods: parameters, dtypes, seeds and validation."""

import copy
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any, Self

import joblib
import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import nn
from torch.utils.data import Dataset

from ..._core.hardware import (
    DEVICE,
    on_cpu,
    own_defaults,
    prediction_device,
    resolve_device,
    seeded,
    uploaded,
)
from ..._core.mixins import AdapterTransformerMixin, atomic_fit
from ..._core.numeric.blocks import slices, spaced_rows
from ..._core.params import (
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
from ..._core.task import task_of
from ..._core.typing import Array, Data, Matrix
from ..._core.validation import holds_vectors
from ..._stats.cross_validation import hold_out
from ...base import BaseAdapter, Domain, Domains
from ...image import PretrainedBackbone
from .._data._blocks import rows_of_a_pass
from .._data._layout import choose_layout
from .._data._measuring import count_varying, fit_scaler
from .._data._readers import Standardizer, TokenReader
from .._data._rows import RowStore, TrainingRows, upload
from .._data._sources import check_source, labels_of, looks_up_ids, takes_integers
from .._networks._export import Clip, Rescale
from .._networks._inference import Output, features_of, infer
from .._networks._modules import ACTIVATIONS
from .._safeguards._fallback import Unadapted
from .._safeguards._learning import has_lost_the_source, warn_near_chance
from .._safeguards._sample import Sample
from .._training._callbacks import check_callbacks, validation_readers
from .._training._frozen import fit_frozen
from .._training._settings import Settings
from .._training._trainer import Trainer
from ..objectives import Objective
from ..objectives._base import SourceOnlyObjective
from . import _docs
from ._prepared import Prepared
from ._settings import chosen_settings, is_published, parameter_names, resolve_settings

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
    cuda_graph: bool | str = "auto"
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
        "cuda_graph": FLAG | AUTO,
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

    def _encode(self, data: Domains) -> tuple[Domains, int]:
        """Return the domains with the ``y`` that is trained on, and the number of outputs."""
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
        with own_defaults(device), torch.inference_mode(False), seeded(seed, device):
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
            prepared = self._prepare(data, device, rng, seed)
            self.net_ = prepared.trainer.train(
                prepared.rows, prepared.objective, prepared.taught_labels
            )
            self._safeguard(prepared)
            self._finish(prepared)
        return self

    def _prepare(
        self, data: Domains, device: torch.device, rng: np.random.Generator, seed: int
    ) -> Prepared:
        """Resolve the settings, fit the scaler, and put the rows on the device."""
        settings = self._resolve_settings(data, device)
        fingerprint = self._fingerprint(data) if self.callbacks else ""
        groups = task_of(self).groups(data.y)
        data, n_outputs = self._encode(data)
        data, held = self._hold_out(data, groups, rng)
        store = self._store(self._fit_reader(data, settings, device), device)
        rows = TrainingRows(
            store,
            data.labels,
            n_source=len(data.source),
            n_unlabeled=len(data.target or ()),
            class_costs=data.costs,
            weight=data.source.weight,
        )
        held_out = None
        if held is not None:
            held_store = self._store([held.X], device)
            held_out = TrainingRows(held_store, held.y, len(held), 0, data.costs, held.weight)
        trainer = replace(
            self._trainer(settings, n_outputs, seed),
            callbacks=self.callbacks or (),
            fingerprint=fingerprint,
            held_out=held_out,
        )
        frozen = None
        if isinstance(self.module, PretrainedBackbone) and not is_published(self):
            frozen = fit_frozen(trainer, rows)
            trainer = replace(trainer, start=frozen.network)
        objective = SourceOnlyObjective() if data.target is None else self._objective()
        unadapted = Unadapted(trainer, rows)
        sample = Sample.of(rows, self.precision)
        return Prepared(data, trainer, rows, objective, sample, unadapted, frozen)

    def _safeguard(self, prepared: Prepared) -> None:
        """Change the trained network where it cannot be trusted as it is."""
        self._keep_frozen_if_better(prepared)

    def _keep_frozen_if_better(self, prepared: Prepared) -> bool:
        """Go back to the frozen model if fine-tuning has lost the source. Return whether it has."""
        frozen = prepared.frozen
        if frozen is None:
            return False
        after = prepared.sample.source_scores(self.net_.module_)
        before = replace(prepared.sample, rows=frozen.rows).source_scores(frozen.top)
        if is_lost := has_lost_the_source(after, before, self):
            self.net_.module_.load_state_dict(frozen.network.state_dict())
        return is_lost

    def _finish(self, prepared: Prepared) -> None:
        """Note what the fit did, and keep only what prediction needs."""
        warn_near_chance(prepared.sample.source_scores(self.net_.module_), self)
        self._use(precision="bfloat16" if self.net_.recipe.bfloat16 else "float32")
        self._use(cuda_graph=self.net_.was_replayed_)
        self._keep_history()

    def _keep_history(self) -> None:
        self.history_ = self.net_.public_history()
        self.n_steps_ = self.history_[-1]["step"]
        self.net_.finish()

    def _resolve_settings(self, data: Domains, device: torch.device) -> Settings:
        """Return the settings for these rows, and note the value of every "auto"."""
        self._row_shape_ = data.X.shape[1:]
        if holds_vectors(data.X):
            self._n_varying_ = count_varying(data.X)
        n_rows = sum(part.shape[0] for part in data.parts)
        settings = resolve_settings(self, self._row_shape_, n_rows, self._has_ids)
        self._use(**{name: getattr(settings, name) for name in parameter_names(self)})
        if settings.pretrained_lr is not None and not isinstance(self.module, PretrainedBackbone):
            # No one number gives the two rates of a user's new and pretrained layers.
            self._use(lr="auto")
        self._use(device=str(device), validation_fraction=self._validation_fraction())
        self._use(**{k: v for k, v in self._automatic().items() if AUTO.accepts(getattr(self, k))})
        return settings

    def _hold_out(
        self, data: Domains, groups: Array, rng: np.random.Generator
    ) -> tuple[Domains, Domain | None]:
        """Return the domains without the source rows that validate the fit, and those rows."""
        if not (fraction := self._validation_fraction()):
            return data, None
        kept, held = hold_out(groups, fraction, rng)
        if not len(held):
            raise ValueError("validation_fraction needs more source rows than there are classes.")
        return replace(data, source=data.source.take(kept)), data.source.take(held)

    def _fit_reader(self, data: Domains, settings: Settings, device: torch.device) -> list[Matrix]:
        """Set how rows become tensors. Return the rows, which measuring may have uploaded."""
        parts = data.parts
        self._reader_: Any
        if self._integers_:
            self._reader_ = TokenReader()
        elif not self._row_shape_:
            self._reader_ = self.module._reader.fitted(parts)  # type: ignore[union-attr]
        elif settings.standardize:
            parts = upload(parts, device)
            self._reader_ = Standardizer(fit_scaler(data, parts, device))
        else:
            self._reader_ = Standardizer.identity(self._row_shape_)
        return parts

    def _store(self, parts: list[Matrix], device: torch.device) -> RowStore:
        if not self._row_shape_:
            parts = [self._reader_.decode(paths) for paths in parts]
        return RowStore(parts, self._reader_, device, self._pass_size(device))

    def _pass_size(self, device: torch.device) -> int:
        return rows_of_a_pass(self._row_shape_, device, is_built_in=self.module is None)

    def _trainer(self, settings: Settings, n_outputs: int, seed: int) -> Trainer:
        return Trainer(
            module=self.module,
            has_built_in_network=self.module is None or type(self.module) is PretrainedBackbone,
            n_outputs=n_outputs,
            settings=settings,
            seed=seed,
            precision=self.precision,
            cuda_graph=self.cuda_graph,
            verbose=self.verbose,
        )

    def _validation_fraction(self) -> float:
        readers = validation_readers(self.callbacks)
        if isinstance(self.validation_fraction, str):
            return _VALIDATION_FRACTION * bool(readers)
        if readers and not self.validation_fraction:
            raise ValueError(f"validation_fraction is 0, but {readers[0]} reads held-out rows.")
        return self.validation_fraction

    def _fingerprint(self, data: Domains) -> str:
        """Return what identifies a fit in a checkpoint."""
        free = ["fallback", "device", "precision", "cuda_graph", "verbose", "base_classifier"]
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

    def _infer(self, X: Data, output: Output) -> Array:
        X = self.validate_rows(X)
        device = prediction_device(self.device)
        reader = self._reader_
        # On a CPU, dense layers are cheap enough for float64, in which batch size leaves no trace.
        is_exact = device.type == "cpu" and self.module is None and len(X.shape) == 2
        blocks = (X[rows] for rows in slices(X.shape[0], self._pass_size(device)))
        if not self._row_shape_:
            blocks = reader.decode_ahead(blocks)
        batches = (reader.inputs(reader.stored(block, device)) for block in blocks)
        if is_exact:
            batches = (batch.double() for batch in batches)
        with own_defaults(device):
            network: Any = uploaded(self.net_.module_, device, torch.float64 if is_exact else None)
            return infer(network, batches, X.shape[0], output)

    def transform(self, X: Data) -> Data:
        """Return the adapted features as float32. They are what the last layer sees."""
        return self._infer(X, features_of)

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
