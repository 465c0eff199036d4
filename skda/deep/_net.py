"""The skorch net that trains every deep method. One skorch epoch is one round."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochTimer, LRScheduler
from torch import Tensor
from tqdm.auto import tqdm

from .._core.hardware import seeded
from .._core.params import draw_seed
from .._core.saving import Saved, migrate
from ._batches import TrainingRows
from ._callbacks import CallbackBatch, begin_training
from ._corruption import Corruption
from ._objective import Batch, Outputs


@dataclass(frozen=True)
class Recipe:
    """The resolved settings of one fit."""

    rounds: list[int]
    #: The factor on the learning rate, given the share of the steps that is done.
    schedule: Callable[[float], float]
    input_dropout: float
    input_noise: float
    input_warp: float
    hidden_dropout: float
    bfloat16: bool
    seed: int
    #: Identifies the data and settings, so that a checkpoint resumes only its own fit.
    fingerprint: str
    #: Source rows that are not trained on.
    held_out: TrainingRows | None = None


#: skorch's loggers pass over a batch's entries that are named as events.
_FINGERPRINT = "event_fingerprint"


class _Finished(Exception):
    """The objective has converged."""


def _own_iterator(dataset: TrainingRows, batch_size: int) -> TrainingRows:
    return dataset


def _named_terms(result: Any) -> dict[str, Tensor]:
    """Return an objective's terms under the history's keys, with the loss first."""
    terms = dict(result) if isinstance(result, Mapping) else {"loss": result}
    if "loss" not in terms or not all(isinstance(v, Tensor) and not v.ndim for v in terms.values()):
        found = {k: tuple(v.shape) if isinstance(v, Tensor) else type(v) for k, v in terms.items()}
        raise ValueError(
            'objective must return a scalar tensor, or a dict of them with the key "loss"; '
            f"got {found}."
        )
    return {"train_loss": terms.pop("loss"), **terms}


class AdaptationNet(Saved, NeuralNet):
    """A ``NeuralNet`` that takes device-resident batches and reads losses once a round.

    A round depends only on the seed, its number and the state that skorch checkpoints, so a
    resumed fit ends where an uninterrupted one would.
    """

    def __init__(self, *args: Any, recipe: Recipe | None = None, **kwargs: Any) -> None:
        own = {
            "iterator_train": _own_iterator,
            "train_split": None,
            "predict_nonlinearity": partial(torch.softmax, dim=-1),
        }
        super().__init__(*args, **own | kwargs)
        self.recipe: Any = recipe

    def get_default_callbacks(self) -> list[Any]:
        return [("epoch_timer", EpochTimer())]

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> tuple[Any, Any]:
        return X, self.recipe.held_out

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        is_held_out = isinstance(dataset, TrainingRows) and not training
        return dataset if is_held_out else super().get_iterator(dataset, training)

    # While it trains, scoring callbacks take the net for a classifier of positions in classes_.
    _classifies = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self._classifies else None
        return tags

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.module_.head.out_features)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.predict_proba(X)
        return scores.argmax(axis=1) if self._classifies else scores

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        """Save as skorch does, but with contiguous weights, since safetensors refuses channels-last
        ones.
        """

        def make_contiguous(module: Any, state: dict[str, Any], *_: Any) -> None:
            state.update({k: v.contiguous() for k, v in state.items() if isinstance(v, Tensor)})

        with self.module_.register_state_dict_post_hook(make_contiguous):
            super().save_params(*args, **kwargs)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Any:
        """Train as skorch does, but let an interrupt reach the caller."""
        self._classifies = not X.labels.is_floating_point()
        if not self._classifies:
            self.predict_nonlinearity = None
        begin_training(self, X=X, y=y)
        self._check_resumed_history()
        done, rounds = len(self.history), self.recipe.rounds
        converged = done and self.history[-1].get("converged")
        self._progress_bar = tqdm(
            total=sum(rounds), initial=sum(rounds[:done]), unit="step", disable=not self.verbose
        )
        try:
            self.fit_loop(X, y, epochs=0 if converged else len(rounds) - done)
        except _Finished:
            pass
        except KeyboardInterrupt:
            # EarlyStopping ends a fit by raising KeyboardInterrupt.
            stoppers = (cb for _, cb in self.callbacks_ if isinstance(cb, EarlyStopping))
            if not any(cb.misses_ >= cb.patience for cb in stoppers):
                raise
        finally:
            self._progress_bar.close()
            del self._progress_bar
        self.notify("on_train_end", X=X, y=y)
        return self

    def _check_resumed_history(self) -> None:
        if not self.history:
            return
        migrate(self.history)
        found = (self.history[-1]["batches"] or [{}])[0].get(_FINGERPRINT)
        if found != self.recipe.fingerprint:
            raise ValueError(
                "callbacks loaded a checkpoint of a fit with other data or parameters. Give "
                "each fit its own Checkpoint(dirname=...), or remove the old one."
            )

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        if method_name == "on_epoch_begin":
            # A progress bar counts a round's batches from the length of its data.
            n_rows = self.recipe.rounds[len(self.history)] * self.batch_size
            cb_kwargs["dataset_train"] = range(n_rows)
        super().notify(method_name, **cb_kwargs)
        if method_name == "on_epoch_end" and self.history[-1].get("converged"):
            raise _Finished

    def run_single_epoch(
        self, iterator: Any, training: bool, prefix: str, step_fn: Any, **fit_params: Any
    ) -> None:
        if not training:
            return None if iterator is None else self._validate(iterator)
        index = len(self.history) - 1
        rng = np.random.default_rng([self.recipe.seed, index])
        self.module_.train()

        with seeded(draw_seed(rng), iterator.device), torch.enable_grad():
            values = torch.stack(list(self._steps(iterator, index, rng)))
        self._record_losses(values.cpu().numpy(), sum(self.recipe.rounds[:index]))
        extras = self.criterion_.end_round(index, partial(self._target_scores, iterator))
        self.history[-1].update(extras)
        self.history[-1]["batches"][0][_FINGERPRINT] = self.recipe.fingerprint

    def _validate(self, rows: TrainingRows) -> None:
        self.module_.eval()
        total = 0.0
        for batch in rows.labeled_batches(self.batch_size):
            self.notify("on_batch_begin", batch=CallbackBatch(**vars(batch)), training=False)
            with torch.no_grad():
                features = self.module_.features(batch.X)
                out = Outputs(features, [features], self.module_.head(features))
                loss = self.criterion_.supervised_loss(out, batch)
            self.history.record_batch("valid_loss", loss.item())
            self._end_batch(batch, out.scores, loss, training=False)
            total += loss.item() * batch.n_labeled
        self._record_mean("valid_loss", total / rows.n_labeled)

    def _end_batch(self, batch: Batch, scores: Tensor, loss: Tensor, training: bool) -> None:
        prefix = "train" if training else "valid"
        self.history.record_batch(f"{prefix}_batch_size", batch.n_labeled)
        self.notify(
            "on_batch_end",
            batch=CallbackBatch(**vars(batch)),
            training=training,
            loss=loss,
            y_pred=scores.detach()[: batch.n_labeled],
        )

    def _steps(self, rows: TrainingRows, index: int, rng: np.random.Generator) -> Iterator[Tensor]:
        """Train for one round, yielding each step's loss terms without reading them."""
        recipe = self.recipe
        batch_rng, input_rng, hidden_rng = rng.spawn(3)
        corrupt_input = Corruption(
            input_rng, recipe.input_dropout, recipe.input_noise, recipe.input_warp
        )
        corrupt_hidden = Corruption(hidden_rng, recipe.hidden_dropout)
        batches = rows.batches(
            recipe.rounds[index], self.batch_size, self.criterion_.needs_target(index), batch_rng
        )
        own_schedule = not any(isinstance(cb, LRScheduler) for _, cb in self.callbacks_)
        total = sum(recipe.rounds)
        if not self.callbacks:
            self.history.new_batch()

        for step, batch in enumerate(batches, start=sum(recipe.rounds[:index])):
            for group in self.optimizer_.param_groups if own_schedule else ():
                base = group.setdefault("initial_lr", group["lr"])
                group["lr"] = base * recipe.schedule(step / total)
            if self.callbacks:
                self.notify("on_batch_begin", batch=CallbackBatch(**vars(batch)), training=True)
            batch = replace(batch, X=corrupt_input(batch.X), progress=step / total)
            values, scores = self.train_step(batch, corrupt=corrupt_hidden)
            if self.callbacks:
                self._end_batch(batch, scores, values[0], training=True)
            self._progress_bar.update()
            yield values

    def train_step(self, batch: Batch, **fit_params: Any) -> tuple[Tensor, Tensor]:
        """Take one step, and return the loss terms and the network's scores."""
        network, objective = self.module_, self.criterion_
        with self._autocast(batch.X.device):
            features, layers = network.trace(batch.X, objective.layers)
            logits = network.head(fit_params["corrupt"](features))
        # Only skda's own objectives know which of their operations may round.
        is_ours = type(objective).__module__.startswith("skda.")
        outputs = Outputs(features, layers, logits.float())
        if not is_ours:
            outputs = Outputs(features.float(), [layer.float() for layer in layers], outputs.scores)
        with self._autocast(batch.X.device, is_ours):
            terms = _named_terms(objective(outputs, batch))
        self._terms, values = list(terms), list(terms.values())
        self.optimizer_.zero_grad()
        values[0].backward()
        if self.callbacks:
            parameters = list(self.get_all_learnable_params())
            self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)
        self.optimizer_.step()
        return torch.stack([value.detach().float() for value in values]), outputs.scores

    def _autocast(self, device: torch.device, wanted: bool = True) -> torch.autocast:
        return torch.autocast(device.type, torch.bfloat16, wanted and self.recipe.bfloat16)

    def _record_losses(self, values: np.ndarray, steps_before: int) -> None:
        broken = np.flatnonzero(~np.isfinite(values[:, 0]))
        sums = torch.stack([p.detach().sum() for p in self.module_.parameters()])
        if len(broken) or not sums.isfinite().all():
            step = steps_before + (broken[0] + 1 if len(broken) else len(values))
            raise ValueError(
                f"The loss or the weights became NaN or infinite at step {step}, with "
                f"lr={self.lr:g}. Lower lr, and keep standardize on if the features are large."
            )
        names = self._terms
        row = dict(zip(names, values.mean(axis=0, dtype=float).tolist(), strict=True))
        self.history[-1].update(row, step=steps_before + len(values))
        self._record_mean("train_loss", row["train_loss"])
        for entry, loss in zip(self.history[-1]["batches"], values[:, 0].tolist(), strict=False):
            entry["train_loss"] = loss

    def _record_mean(self, key: str, loss: float) -> None:
        best = all(loss < earlier[key] for earlier in self.history[:-1])
        self.history[-1].update({key: loss, f"{key}_best": best})

    def _target_scores(self, rows: TrainingRows) -> Tensor:
        self.module_.eval()
        with torch.no_grad(), self._autocast(rows.device):
            return torch.cat([self.module_(X).float() for X in rows.unlabeled_blocks()])

    def finish(self) -> None:
        """Keep what prediction needs and nothing else, on the CPU."""
        self.trim_for_prediction()
        self.module_.zero_grad()
        self.module_.cpu()
        self.device, self.recipe, self._classifies = "cpu", None, False

    # skorch pickles the module apart from the rest, to move it off the GPU on loading. It is on
    # the CPU already, and one pickle stores it once and lets cloudpickle handle users' classes.
    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_progress_bar"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
