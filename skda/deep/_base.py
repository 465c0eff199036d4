"""The scikit-learn side of the deep methods: labels, dtypes, seeds and validation."""

import copy
from collections.abc import Callable
from typing import Any, Self

import joblib
import numpy as np
import torch
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from skorch.history import History
from torch import Tensor, nn
from torch.utils.data import Dataset

from .._core.hardware import (
    DEVICE,
    has_bfloat16,
    prediction_device,
    resolve_device,
    seeded,
    to_device,
)
from .._core.mixins import AdapterTransformerMixin, atomic_fit
from .._core.numeric.blocks import spaced_rows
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
    make_rng,
    one_of,
)
from .._core.typing import Array, Data, Matrix
from ..base import BaseAdapter, Domains
from ..image import PretrainedBackbone
from . import _docs
from ._batches import TrainingRows
from ._inputs import choose_reader, read_blocks
from ._modules import ACTIVATIONS, Network, initialize, lenet, mlp, probe
from ._net import AdaptationNet, Recipe
from ._objective import Batch, Objective, Outputs, Problem
from ._settings import Settings, optimizer_and_schedule, resolve_settings
from ._sources import check_source, labels_of

_SIZES = Rule(
    "a tuple of integers >= 1",
    lambda v: isinstance(v, tuple | list) and len(v) > 0 and all(map(integer(1).accepts, v)),
)


class SourceOnlyObjective(Objective):
    def needs_target(self, round_index: int) -> bool:
        return False

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        loss = self.supervised_loss(out, batch)
        return {"loss": loss, "cross_entropy": loss}


class BaseDeepClassifier(
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    AdapterTransformerMixin,
    BaseAdapter,
):
    """A classifier that has a skorch net. Subclasses supply the objective."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _rules = {
        "hidden_layer_sizes": _SIZES | integer(1) | AUTO,
        "activation": one_of("auto", *ACTIVATIONS),
        "module": Rule("a torch.nn.Module instance", lambda v: isinstance(v, nn.Module)) | NONE,
        "batch_size": integer(4) | AUTO,
        "max_steps": integer(1) | AUTO,
        "lr": POSITIVE | AUTO,
        "optimizer": one_of("auto", "adamw", "sgd") | Rule("a callable", callable),
        "input_dropout": FRACTION | AUTO,
        "input_noise": NON_NEGATIVE | AUTO,
        "input_warp": FRACTION | AUTO,
        "standardize": FLAG | AUTO,
        "precision": one_of("auto", "float32", "bfloat16"),
        "device": DEVICE,
        "callbacks": Rule("a list", lambda v: isinstance(v, list | tuple)) | NONE,
        "random_state": SEED,
        "verbose": FLAG | integer(0),
    }

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = cls.__doc__.replace("{parameters}", _docs.PARAMETERS)
            cls.__doc__ = cls.__doc__.replace("{attributes}", _docs.ATTRIBUTES)

    def __init__(
        self,
        *,
        hidden_layer_sizes: tuple[int, ...] | int | str = "auto",
        activation: str = "auto",
        module: nn.Module | None = None,
        batch_size: int | str = "auto",
        max_steps: int | str = "auto",
        lr: float | str = "auto",
        optimizer: Any = "auto",
        input_dropout: float | str = "auto",
        input_noise: float | str = "auto",
        input_warp: float | str = "auto",
        standardize: bool | str = "auto",
        precision: str = "auto",
        device: str | torch.device = "auto",
        callbacks: list[Any] | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.module = module
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.lr = lr
        self.optimizer = optimizer
        self.input_dropout = input_dropout
        self.input_noise = input_noise
        self.input_warp = input_warp
        self.standardize = standardize
        self.precision = precision
        self.device = device
        self.callbacks = callbacks
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _objective(self) -> Objective:
        return SourceOnlyObjective()

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return check_source(X, name, self.module)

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
        X : array-like of shape (n_source, n_features) or (n_source, channels, height, width)
            Source rows: dense, sparse, memory-mapped, a torch ``Dataset``, or, with a
            ``PretrainedBackbone``, paths of pictures.
        y : array-like of shape (n_source,)
            Their labels. None takes them from a ``Dataset`` of (input, label) pairs.
        X_target : array-like, default=None
            Unlabelled target rows. Any labels in a ``Dataset`` are ignored.
        sample_weight : array-like of shape (n_source,), default=None
            Source rows are drawn in proportion to it.
        X_target_labeled, y_target_labeled : array-like, default=None
            Any labelled target rows. They take up to an eighth of each batch.
        """
        device = resolve_device(self.device)
        seed = draw_seed(make_rng(self.random_state))
        # A user's module or Dataset may draw from torch's global generators at any point.
        with seeded(seed, device):
            y = labels_of(X) if y is None and isinstance(X, Dataset) else y
            data = self.validate_domains(
                X,
                y,
                X_target,
                sample_weight=sample_weight,
                X_target_labeled=X_target_labeled,
                y_target_labeled=y_target_labeled,
            )
            self._row_shape_ = data.X.shape[1:]
            settings = resolve_settings(self, self._row_shape_, sum(p.shape[0] for p in data.parts))
            self._reader_ = choose_reader(data, settings.standardize, self.module)
            rows = TrainingRows(data, self._reader_, device)
            self.net_ = self._build_net(data, rows, settings, seed)
            self.net_.fit(rows)
        internal = ("batches", "fingerprint")
        self.history_ = History(
            {key: value for key, value in row.items() if key not in internal}
            for row in self.net_.history
        )
        self.n_steps_ = self.history_[-1]["step"]
        self.net_.finish()
        return self

    def _build_network(
        self, sample: Tensor, settings: Settings, generator: torch.Generator
    ) -> Network:
        if self.module is not None:
            extractor = copy.deepcopy(self.module).float()
        else:
            shape, layers = sample.shape[1:], (settings.hidden_layer_sizes, settings.activation)
            extractor = mlp(shape[0], *layers) if len(shape) == 1 else lenet(shape, *layers)
            initialize(extractor.float(), generator)
        n_features = probe(extractor.to(sample.device), sample)
        head = nn.Linear(n_features, len(self.classes_), dtype=torch.float32)
        initialize(head, generator)
        return Network(extractor, head)

    def _build_net(
        self, data: Domains, rows: TrainingRows, settings: Settings, seed: int
    ) -> AdaptationNet:
        generator = torch.Generator().manual_seed(seed)
        sample = to_device(rows.reader(data.X[:2]), rows.device)
        network = self._build_network(sample, settings, generator)
        objective = self._objective() if rows.n_unlabeled else SourceOnlyObjective()
        problem = Problem(
            n_features=network.head.in_features,
            layer_widths=network.widths_of(sample, objective.layers),
            n_outputs=network.head.out_features,
            n_labeled=rows.n_labeled,
            n_unlabeled=rows.n_unlabeled,
            input_dropout=settings.input_dropout,
            generator=generator,
        )
        objective.setup(problem)
        objective.float()

        groups = []
        if isinstance(self.module, PretrainedBackbone):
            groups.append(("features.backbone.*", {"lr": settings.lr * self.module.lr_factor}))
        optimizer, schedule = optimizer_and_schedule(settings.optimizer)
        recipe = Recipe(
            rounds=objective.plan(settings.max_steps),
            schedule=schedule,
            input_dropout=settings.input_dropout,
            input_noise=settings.input_noise,
            input_warp=settings.input_warp,
            hidden_dropout=0.5 if self.module is None and len(rows.shape) > 1 else 0.0,
            bfloat16=self.precision == "bfloat16"
            or (self.precision == "auto" and has_bfloat16(rows.device)),
            seed=seed,
            fingerprint=self._fingerprint(data) if self.callbacks else "",
        )
        return AdaptationNet(
            network,
            objective,
            recipe=recipe,
            optimizer=optimizer,
            optimizer__param_groups=groups,
            lr=settings.lr,
            batch_size=settings.batch_size,
            max_epochs=len(recipe.rounds),
            callbacks=list(self.callbacks or ()),
            device=rows.device,
            verbose=self.verbose,
        )

    def _fingerprint(self, data: Domains) -> str:
        free = ("device", "precision", "verbose")
        params = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in free and isinstance(value, str | int | float | tuple)
        }
        samples = [(X.shape, X[spaced_rows(X.shape[0], 8)]) for X in data.parts]
        weights = [] if (each := data.weights(with_costs=True)) is None else [each]
        return str(joblib.hash((type(self).__name__, params, samples, data.labels, *weights)))

    @property
    def _n_features_out(self) -> int:
        return self.net_.module_.head.in_features

    def _infer(self, X: Data, output: Callable[[Network, Tensor], Tensor]) -> Array:
        """Apply ``output`` to the network and each block of rows."""
        X = self.validate_rows(X)
        if X.shape[1:] != self._row_shape_:
            raise ValueError(f"X has rows of shape {X.shape[1:]}; fit had {self._row_shape_}.")
        network, device = self.net_.module_, prediction_device(self.device)
        # Dense layers are cheap enough for float64, in which batch size leaves no trace.
        dtype = torch.float64 if self.module is None and len(X.shape) == 2 else torch.float32
        if (device.type, dtype) != ("cpu", torch.float32):
            network = copy.deepcopy(network).to(device, dtype)
        result = np.empty(0)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            for rows, batch in read_blocks(self._reader_, X):
                block = output(network, to_device(batch, device).to(dtype)).cpu().numpy()
                if rows.start == 0:
                    result = np.empty((X.shape[0], *block.shape[1:]), block.dtype)
                result[rows] = block
        return result

    def predict_proba(self, X: Data) -> Array:
        """Class probabilities of target rows, of shape (n_rows, n_classes)."""
        return self._infer(X, lambda network, batch: network(batch).double().softmax(1))

    def predict(self, X: Data) -> Array:
        """The class of each target row."""
        best = self._infer(X, lambda network, batch: network(batch).argmax(1))
        return self.classes_[best]

    def transform(self, X: Data) -> Data:
        """The adapted features, as float32: what the classification layer sees."""
        return self._infer(X, lambda network, batch: network.features(batch).float())
