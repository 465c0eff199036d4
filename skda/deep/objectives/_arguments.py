"""What the training loop hands to an objective."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor


def _only_in_training(*args: Any, **kwargs: Any) -> Any:
    raise RuntimeError("Only a training step can make another view or run the network again.")


@dataclass(frozen=True)
class Problem:
    """What ``Objective.setup`` is told. The training rows are numbered, labelled ones first.

    Attributes
    ----------
    n_features : int
        The width of ``Outputs.features``.
    layer_widths : list of int
        The entries that one row has in each of ``Outputs.layers``.
    n_outputs : int
        The width of ``Outputs.scores``: the number of classes, or of a regressor's outputs.
    n_labeled, n_unlabeled : int
        The rows with a label, of either domain, and the rows of ``X_target``.
    input_dropout : float
        The share of the inputs that training drops.
    generator : torch.Generator
        A seeded CPU generator that no other thread draws from.
    hidden_dropout : float
        The share of the features that training drops before the last layer.
    n_domains : int
        The number of the source's domains, as ``source_domain`` names them.
    network : torch.nn.Module
        The network with its initial weights. It maps a batch to scores, and has ``features`` and
        ``head``. Copy it for a teacher. Later, ``Outputs.network`` is the one in training.
    """

    n_features: int
    layer_widths: list[int]
    n_outputs: int
    n_labeled: int
    n_unlabeled: int
    input_dropout: float
    generator: torch.Generator
    hidden_dropout: float = 0.0
    n_domains: int = 1
    network: Any = None


@dataclass(frozen=True)
class Batch:
    """The rows of one step: source rows, then any labelled target rows, then unlabelled ones.

    Attributes
    ----------
    X : Tensor of shape (n_rows, ...)
        The input, standardised and with its training noise. For a dict of inputs it is a dict of
        tensors, which can also be sliced by rows.
    y : Tensor of shape (n_labeled,) or (n_labeled, n_outputs)
        The labels of the leading rows, as positions in ``classes_``; or a regressor's values,
        standardised.
    cost : Tensor of shape (n_labeled,)
        Their ``class_weight``, scaled to a mean of about one. ``sample_weight`` is not in it:
        source rows are drawn in proportion to that.
    rows : Tensor of shape (n_rows,)
        Each row's number in the training data, for objectives that remember rows.
    n_source, n_labeled : int
        The source rows, and those together with the labelled target rows.
    progress : float or Tensor
        The share of the fit's steps that is done, from 0 to 1. It is a scalar tensor only in a step
        that is replayed as a CUDA graph.
    domain : long Tensor of shape (n_rows,)
        Each source row's ``source_domain``, numbered from 0 in the order of first appearance. A
        target row has -1.
    view : callable
        ``view()`` returns the same rows with other noise, and other again at each call.
        ``view(noise=False)`` returns them with none.
    """

    X: Any
    y: Tensor
    cost: Tensor
    rows: Tensor
    n_source: int
    n_labeled: int
    progress: float | Tensor
    domain: Any = None
    view: Callable[..., Any] = field(default=_only_in_training, repr=False)

    def split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Split a tensor that has a row for each row of the batch into the source's rows and the
        target's.
        """
        source, target = values.split([self.n_source, len(values) - self.n_source])
        return source, target


@dataclass(frozen=True)
class Outputs:
    """One pass of the network over a ``Batch``.

    Attributes
    ----------
    features : Tensor of shape (n_rows, n_features)
        The extractor's output. It is float32, unless the objective asks for ``mixed_precision``.
    layers : list of Tensor
        The outputs of the layers that ``Objective.layers`` names; if none, just ``features``.
    scores : float32 Tensor of shape (n_rows, n_outputs)
        The last layer's output: a classifier's logits, or a regressor's standardised values.
    network : torch.nn.Module
        The network that is being trained.
    run : callable
        ``run(X)`` returns the ``Outputs`` of a further pass over any rows of a batch or of its
        views, with gradients. ``run(X, other)`` uses a copy of the network with other weights, such
        as a teacher. Both have the fit's precision and its dropout of features, unless
        ``noise=False``.
    """

    features: Tensor
    layers: list[Tensor]
    scores: Tensor
    network: Any = field(default=None, repr=False)
    run: Callable[..., "Outputs"] = field(default=_only_in_training, repr=False)


def labeled_part(out: Outputs, batch: Batch) -> tuple[Outputs, Batch]:
    """Return the outputs and the batch without their unlabelled rows."""
    n = batch.n_labeled
    layers = [layer[:n] for layer in out.layers]
    labeled = replace(
        batch,
        X=batch.X[:n],
        rows=batch.rows[:n],
        domain=batch.domain[:n],
        view=lambda **options: batch.view(**options)[:n],
    )
    return replace(out, features=out.features[:n], layers=layers, scores=out.scores[:n]), labeled


def in_float32(out: Outputs) -> Outputs:
    layers = [layer.float() for layer in out.layers]
    return replace(out, features=out.features.float(), layers=layers)
