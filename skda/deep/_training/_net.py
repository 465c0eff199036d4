"""The skorch net that trains every deep method. One skorch epoch is one round."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochTimer
from skorch.history import History
from torch import Tensor
from tqdm.auto import tqdm

from ..._core.numeric.blocks import slices
from ..._core.saving import Saved, migrate
from ..._core.typing import Array
from .._data._rows import TrainingRows
from .._networks._copying import detach_computed
from ..objectives import Batch, Outputs
from ._callbacks import CallbackBatch, begin_training
from ._recipe import Recipe
from ._rounds import Rounds

#: skorch's loggers pass over a batch's entries that are named as events.
_FINGERPRINT = "event_fingerprint"
_OF_A_RUNNING_FIT = ("_progress_bar", "_rounds")


class _Finished(Exception):
    """The objective has converged."""


def _own_iterator(dataset: TrainingRows, batch_size: int) -> TrainingRows:
    return dataset


def _in_order(rows: TrainingRows, batch_size: int) -> Iterator[Batch]:
    """Yield the labelled rows in batches, once each."""
    labels, costs = rows.supervision()
    for block in slices(rows.n_labeled, batch_size):
        X = rows.store.reader.inputs(rows.store.read(np.arange(block.start, block.stop)))
        index = torch.arange(block.start, block.stop, device=rows.device)
        yield Batch(X, labels[block], costs[block], index, len(index), len(index), 1.0)


class AdaptationNet(Saved, NeuralNet):
    """A ``NeuralNet`` that hands each round's steps to ``Rounds``, and reads their losses once.

    A round depends only on the seed, its number and the state that skorch checkpoints, so a
    resumed fit ends where an uninterrupted one would.
    """

    def __init__(self, *args: Any, recipe: Recipe | None = None, **kwargs: Any) -> None:
        defaults = {
            "iterator_train": _own_iterator,
            "train_split": None,
            "predict_nonlinearity": partial(torch.softmax, dim=-1),
        }
        super().__init__(*args, **defaults | kwargs)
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
        self._classifies = X.labels.dtype.kind != "f"
        if not self._classifies:
            self.predict_nonlinearity = None
        begin_training(self, X=X, y=y)
        self._check_resumed_history()
        done = len(self.history)
        rounds = self.recipe.rounds
        converged = done and self.history[-1].get("converged")
        self._progress_bar = tqdm(
            total=sum(rounds), initial=sum(rounds[:done]), unit="step", disable=not self.verbose
        )
        callbacks = [callback for name, callback in self.callbacks_ if name != "epoch_timer"]
        self._rounds = Rounds(
            self.module_, self.criterion_, self.optimizer_, X, self.recipe, callbacks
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
            self.was_replayed_ = self._rounds.replays
            # This frees any graphs.
            del self._progress_bar, self._rounds
        self.notify("on_train_end", X=X, y=y)
        return self

    def _check_resumed_history(self) -> None:
        if not self.history:
            return
        migrate(self.history)
        saved = (self.history[-1]["batches"] or [{}])[0].get(_FINGERPRINT)
        if saved != self.recipe.fingerprint:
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
        with torch.enable_grad():
            terms = self._rounds.run(index, self._notify_in_step, self._progress_bar.update)
        self._record_losses(terms, iterator, self.recipe.steps_before(index))
        extras = self.criterion_.end_round(index, partial(self._target_scores, iterator))
        self.history[-1].update(extras)
        self.history[-1]["batches"][0][_FINGERPRINT] = self.recipe.fingerprint

    def _validate(self, rows: TrainingRows) -> None:
        self.module_.eval()
        total = 0.0
        for batch in _in_order(rows, self.batch_size):
            self.notify("on_batch_begin", batch=CallbackBatch(**vars(batch)), training=False)
            with torch.no_grad():
                features = self.module_.extract(batch.X)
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

    def _notify_in_step(self, hook: str, batch: Batch, **results: Tensor) -> None:
        if hook == "on_batch_begin":
            self.notify(hook, batch=CallbackBatch(**vars(batch)), training=True)
        elif hook == "on_grad_computed":
            parameters = list(self.get_all_learnable_params())
            self.notify(hook, named_parameters=parameters, batch=batch, training=True)
        else:
            self._end_batch(batch, results["scores"], results["loss"], training=True)

    def _record_losses(self, terms: dict[str, Array], rows: TrainingRows, before: int) -> None:
        """Put a round's losses into the history. It began after ``before`` steps."""
        losses = terms["train_loss"]
        broken = np.flatnonzero(~np.isfinite(losses))
        sums = torch.stack([p.detach().sum() for p in self.module_.parameters()])
        if len(broken) or not sums.isfinite().all():
            step = before + (broken[0] + 1 if len(broken) else len(losses))
            raise ValueError(
                f"The loss or the weights became NaN or infinite at step {step}, with "
                f"lr={self.lr:g}. Lower lr, and keep standardize on if the features are large."
            )
        means = {name: float(values.mean(dtype=float)) for name, values in terms.items()}
        self.history[-1].update(means, step=before + len(losses))
        self._record_mean("train_loss", means["train_loss"])
        entries = self.history[-1]["batches"]
        if not entries:
            # No callback was told of the batches. One may still read their entries.
            n_labeled = sum(rows.batch_sizes(self.batch_size, with_unlabeled=False))
            n_entries = len(losses) if self.callbacks else 1
            entries.extend({"train_batch_size": n_labeled} for _ in range(n_entries))
        for entry, loss in zip(entries, losses.tolist(), strict=False):
            entry["train_loss"] = loss

    def _record_mean(self, key: str, loss: float) -> None:
        best = all(loss < earlier[key] for earlier in self.history[:-1])
        self.history[-1].update({key: loss, f"{key}_best": best})

    def _target_scores(self, rows: TrainingRows) -> Tensor:
        self.module_.eval()
        with (
            torch.no_grad(),
            torch.autocast(rows.device.type, torch.bfloat16, self.recipe.bfloat16),
        ):
            return torch.cat([self.module_(X).float() for X in rows.store.batches(rows.unlabeled)])

    def public_history(self) -> History:
        """Return one dict for each round, without the entries that serve skorch."""
        return History({k: v for k, v in row.items() if k != "batches"} for row in self.history)

    def finish(self) -> None:
        """Keep what prediction needs and nothing else, on the CPU."""
        self.trim_for_prediction()
        self.module_.zero_grad()
        self.module_.cpu()
        detach_computed(self.module_)
        self.device = "cpu"
        self.recipe = None
        self._classifies = False

    # skorch pickles the module apart from the rest, to move it off the GPU on loading. It is on
    # the CPU already, and one pickle stores it once and lets cloudpickle handle users' classes.
    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _OF_A_RUNNING_FIT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
