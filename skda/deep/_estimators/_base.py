"""The scikit-learn side of the deep methods: parameters, dtypes, seeds and validation."""

import copy
from collections import OrderedDict
from dataclasses import replace
from typing import Any, Self

import joblib
import numpy as np
import torch
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ..._core.datasets import labels_in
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
from ..._stats.scaling import holds_words
from ...base import BaseAdapter, Domain, Domains
from ...image import PretrainedBackbone
from .._data._blocks import rows_of_a_pass
from .._data._layout import choose_layout
from .._data._measuring import count_varying, fit_scaler
from .._data._named import NamedReader, is_named
from .._data._readers import Standardizer, TokenReader
from .._data._rows import RowStore, TrainingRows, upload
from .._data._sources import check_source, looks_up_ids, takes_integers
from .._networks._copying import allow_pickling, copy_module
from .._networks._export import ByKeywords, Rescale, Squash
from .._networks._inference import Output, features_of, infer
from .._networks._modules import ACTIVATIONS
from .._safeguards._fallback import Unadapted
from .._safeguards._learning import has_lost_the_source, warn_near_chance
from .._safeguards._sample import Sample
from .._training._callbacks import check_callbacks, validation_readers
from .._training._frozen import fit_frozen
from .._training._settings import Settings
from .._training._trainer import Trainer, is_built_in
from ..objectives import Objective
from ..objectives._base import SourceOnlyObjective
from . import _docs
from ._prefixed import PrefixedMixin, with_parameters
from ._prepared import Prepared
from ._settings import chosen_settings, is_published, parameter_names, resolve_settings

_VALIDATION_FRACTION = 0.1
_MODULE = Rule(
    "a torch.nn.Module or its class",
    lambda v: issubclass(v if isinstance(v, type) else type(v), nn.Module),
)
_SIZES = Rule(
    "a tuple of integers >= 1",
    lambda v: isinstance(v, tuple | list) and len(v) > 0 and all(map(integer(1).accepts, v)),
)


@with_parameters
class BaseDeep(
    PrefixedMixin, ClassNamePrefixFeaturesOutMixin, AdapterTransformerMixin, BaseAdapter
):
    """An estimator that has a skorch net. Subclasses supply the task and the objective."""

    hidden_layer_sizes: tuple[int, ...] | int | str = "auto"
    activation: str = "auto"
    module: nn.Module | type[nn.Module] | None = None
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
    #: What was built from a ``module`` that is a class or has arguments; after a fit, as trained.
    _built_module_ = None  # type: Any
    _reader_ = None  # type: Any

    _rules = {
        "hidden_layer_sizes": _SIZES | integer(1) | AUTO,
        "activation": one_of("auto", *ACTIVATIONS),
        "module": _MODULE | NONE,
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
        if isinstance(self.module, nn.Module):
            allow_pickling(self.module)
        # A module that the user passed on a GPU would not load on a machine without one.
        return {name: on_cpu(value) for name, value in super().__getstate__().items()}

    def __sklearn_clone__(self) -> Self:
        if not isinstance(self.module, nn.Module):
            return super().__sklearn_clone__()
        # scikit-learn's deep copy fails on some modules.
        stripped: Any = type(self).__new__(type(self))
        vars(stripped).update(vars(self), module=None)
        return clone(stripped).set_params(module=copy_module(self.module))

    @property
    def _module(self) -> Any:
        """The user's feature extractor as an instance, or None."""
        return self.module if self._built_module_ is None else self._built_module_

    def _build_module(self) -> None:
        arguments = self._arguments_for("module")
        if self.module is None and arguments:
            raise ValueError(f"module__{next(iter(arguments))} is set, but there is no module.")
        if arguments or isinstance(self.module, type):
            kind = self.module if isinstance(self.module, type) else type(self.module)
            try:
                self._built_module_ = kind(**arguments)
            except TypeError as error:
                raise ValueError(
                    f"module cannot be built from the module__ parameters {arguments}: {error}"
                ) from error

    def _automatic(self) -> dict[str, Any]:
        """Return what "auto" means for the parameters that are not among the ``Settings``."""
        return {}

    def _objective(self) -> Objective:
        return SourceOnlyObjective()

    def _encode(self, data: Domains) -> tuple[Domains, int]:
        """Return the domains with the ``y`` that is trained on, and the number of outputs."""
        raise NotImplementedError

    def _check_rows(self, X: Data, name: str) -> Matrix:
        rows = check_source(X, name, self._module)
        return rows if self._layout_ is None or rows.ndim != 4 else self._layout_(rows)

    def _check_units(self, data: Domains, names: Data) -> None:
        """Compare the domains' units, unless the rows are ids, which have none."""
        may_be_ids = not (self._changes_rows or self._is_named)
        self._integers_ = may_be_ids and takes_integers(self._module, data.X)
        if not self._has_ids:
            super()._check_units(data, names)

    @property
    def scaler_(self) -> Any:
        """What ``standardize`` fitted, or None for ids and pictures."""
        return getattr(self._reader_, "scaler", None)

    @property
    def _changes_rows(self) -> bool:
        """Whether the user asked for scaling or noise."""
        names = "standardize", "input_dropout", "input_noise", "input_warp"
        return any(map(chosen_settings(self).get, names))

    @property
    def _is_named(self) -> bool:
        return isinstance(self._reader_, NamedReader)

    @property
    def _has_ids(self) -> bool:
        return self._is_named or self._integers_ or looks_up_ids(self._module)

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Train on the labelled source and the unlabelled target.

        Parameters
        ----------
        X : array-like of shape (n_source, ...)
            Vectors, signals as (channels, time), or images as (channels, height, width). They may
            be dense, sparse, memory-mapped, a torch ``Dataset``, or, with a
            ``PretrainedBackbone``, paths of pictures. The entries of a dict of arrays, or of a
            ``Dataset`` of dicts, go to your ``module`` unchanged, as keyword arguments.
        y : array-like of shape (n_source,)
            Their labels, or a regressor's values, which may have several columns.
            None takes them from a ``Dataset`` of (input, label) pairs, or from a dict's entry
            "labels", "label" or "y", which is never an input.
        X_target : array-like, default=None
            Unlabelled target rows. Any labels in a ``Dataset`` are ignored.
        sample_weight : array-like of shape (n_source,), default=None
            Source rows are drawn in proportion to it.
        source_domain : array-like of shape (n_source,), default=None
            Each source row's domain, for ``Batch.domain``. Our methods pool them, except M3SDA.
        X_target_labeled, y_target_labeled : array-like, default=None
            Any labelled target rows. They take up to an eighth of each batch.
        """
        device = resolve_device(self.device)
        rng = self._rng()
        check_callbacks(self.callbacks)
        if "lr" in self._arguments_for("optimizer"):
            raise ValueError("optimizer__lr is set. Use lr, which the schedule and params_ follow.")
        seed = draw_seed(rng)
        # A user's module or Dataset may draw from torch's global generators at any point.
        with own_defaults(device), torch.inference_mode(False), seeded(seed, device):
            self._build_module()
            y = labels_in(X) if y is None else y
            rows = self._flat(X=X, X_target=X_target, X_target_labeled=X_target_labeled)
            if self._module is None:
                self._layout_ = choose_layout(check_source(X, "X", None))
            data = self.validate_domains(
                y=y,
                sample_weight=sample_weight,
                source_domain=source_domain,
                y_target_labeled=y_target_labeled,
                **rows,
            )
            prepared = self._prepare(data, device, rng, seed)
            self.net_ = prepared.trainer.train(
                prepared.rows, prepared.objective, prepared.taught_labels
            )
            self._safeguard(prepared)
            self._finish(prepared)
        return self

    def _flat(self, **arguments: Data) -> dict[str, Data]:
        """Return the arguments that hold rows, with any dicts of inputs laid out flat."""
        given = {name: X for name, X in arguments.items() if X is not None or name == "X"}
        if self._module is None or not is_named(given["X"]):
            return given
        if self._changes_rows:
            raise ValueError(
                "X has several inputs, which reach the module as they are. Leave standardize and "
                "the input_ parameters unset, and do that work in the module."
            )
        self._reader_ = NamedReader.of(given)
        return {name: self._reader_.flat(X, name) for name, X in given.items()}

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
            site=data.source.site,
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
        if isinstance(self._module, PretrainedBackbone) and not is_published(self):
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
        if self._built_module_ is not None:
            self._built_module_ = self.net_.module_.features

    def _resolve_settings(self, data: Domains, device: torch.device) -> Settings:
        """Return the settings for these rows, and note the value of every "auto"."""
        self._row_shape_ = data.X.shape[1:]
        if holds_vectors(data.X):
            self._n_varying_ = count_varying(data.X)
        n_rows = sum(X.shape[0] for X in data.parts)
        settings = resolve_settings(self, self._row_shape_, n_rows, self._has_ids)
        self._use(**{name: getattr(settings, name) for name in parameter_names(self)})
        if settings.pretrained_lr is not None and not isinstance(self._module, PretrainedBackbone):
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
        if self._is_named:
            return parts
        if self._integers_:
            self._reader_ = TokenReader()
        elif not self._row_shape_:
            self._reader_ = self._module._reader.fitted(parts)  # type: ignore[union-attr]
        elif settings.standardize:
            parts = upload(parts, device)
            scaler = fit_scaler(data, parts, device)
            self._reader_ = Standardizer(scaler, self._takes_sparse(data, settings))
        else:
            self._reader_ = Standardizer.identity(self._row_shape_)
        return parts

    def _takes_sparse(self, data: Domains, settings: Settings) -> bool:
        """Return whether the batches can be sparse tensors. A user's own code gets dense ones."""
        is_ours = self._module is None and not self.callbacks and is_built_in(self._objective())
        is_sparse = all(map(sparse.issparse, data.parts)) and not settings.input_noise
        return is_ours and is_sparse and holds_words(data.X)

    def _store(self, parts: list[Matrix], device: torch.device) -> RowStore:
        if not self._row_shape_:
            parts = [self._reader_.decode(paths) for paths in parts]
        return RowStore(parts, self._reader_, device, self._pass_size(device))

    def _pass_size(self, device: torch.device) -> int:
        return rows_of_a_pass(self._row_shape_, device, is_built_in=self._module is None)

    def _trainer(self, settings: Settings, n_outputs: int, seed: int) -> Trainer:
        return Trainer(
            module=self._module,
            has_built_in_network=self._module is None or type(self._module) is PretrainedBackbone,
            n_outputs=n_outputs,
            settings=settings,
            seed=seed,
            precision=self.precision,
            cuda_graph=self.cuda_graph,
            verbose=self.verbose,
            optimizer_options=self._arguments_for("optimizer"),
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
        sites = [] if data.source.site is None else [data.source.site]
        return str(
            joblib.hash((type(self).__name__, params, samples, data.labels, *weights, *sites))
        )

    @property
    def _n_features_out(self) -> int:
        return self.net_.module_.head.in_features

    def _validate_as_given(self, X: Data) -> Matrix:
        check_is_fitted(self)
        X = super()._validate_as_given(X) if self._layout_ is None else self._check_rows(X, "X")
        if X.shape[1:] != self._row_shape_:
            raise ValueError(f"X has rows of shape {X.shape[1:]}; fit had {self._row_shape_}.")
        return X

    def _rows_and_reader(self, X: Data, name: str) -> tuple[Matrix, Any]:
        """Return checked rows, and their reader. Padded texts may have a length of their own."""
        if not self._is_named:
            return self.validate_rows(X), self._reader_
        reader = self._reader_.for_later(X, name)
        return self._check_rows(reader.flat(X, name), name), reader

    def _infer(self, X: Data, output: Output) -> Array:
        X, reader = self._rows_and_reader(X, "X")
        device = prediction_device(self.device)
        # On a CPU, dense layers are cheap enough for float64, in which batch size leaves no trace.
        is_exact = device.type == "cpu" and self._module is None and len(X.shape) == 2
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
        in evaluation mode. For pictures it takes the output of the backbone's image processor,
        and for several inputs one dict of tensors.
        """
        check_is_fitted(self)
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        if self._layout_ is not None:
            layers["layout"] = copy.deepcopy(self._layout_)
        if (scaler := self.scaler_) is not None:
            if scaler.tails_ is not None:
                layers["squash"] = Squash(*scaler.tails_.shaped(scaler.factor_.shape))
            layers["standardize"] = Rescale(np.asarray(scaler.mean_), scaler.factor_, torch.float32)
        layers.update(copy_module(self.net_.module_).named_children())
        if self._is_named:
            layers["features"] = ByKeywords(layers["features"])
        return nn.Sequential(layers).eval()
