"""Both domains in the plane, before and after adaptation."""

from typing import Any, Self

import numpy as np
import sklearn.pipeline
from scipy import sparse
from sklearn.manifold import TSNE

from .._core.estimators import steps_of
from .._core.extras import as_text, make_axes, require
from .._core.numeric.blocks import sample_rows, stack_rows
from .._core.numeric.maps import FeatureMap, Scaling
from .._core.numeric.subspaces import principal_axes
from .._core.params import draw_seed, integer, make_rng, one_of
from .._core.task import check_labels, check_values, predicts_numbers
from .._core.typing import Array, Data, Matrix
from .._core.validation import from_tensor, indexable, n_rows, take
from .._tables.reader import numeric_rows
from ..base import as_source

_MAX_LEGEND_CLASSES = 12


def _is_continuous(y: Array | None) -> bool:
    if y is None or y.dtype.kind != "f":
        return False
    return bool(np.any(y != np.round(y)) or len(np.unique(y)) > 4 * _MAX_LEGEND_CLASSES)


def _representation(model: Any, X: Data) -> Matrix:
    """Return the rows as the model represents them just before it decides."""
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "transform"):
        return model.transform(X)
    is_pipeline = isinstance(model, sklearn.pipeline.Pipeline)
    last = model[-1] if is_pipeline else model
    if is_pipeline and not type(last).__module__.startswith("skda.") and len(model) > 1:
        return model[:-1].transform(X)
    # skda's shallow estimators adapt their scores, not their input.
    for method in ("decision_function", "predict_proba", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X).reshape(n_rows(X), -1)
    raise TypeError("estimator has no transform or predict to draw.")


def _embed(source: Data, target: Data, method: str, seed: int) -> tuple[Array, Array]:
    parts = [X if sparse.issparse(X) else np.asarray(X) for X in (source, target)]
    scaling = Scaling.fit(parts)
    axes = principal_axes(parts, scaling, 2 if method == "pca" else 30, "auto")[1]
    Z = FeatureMap(scaling, weights=axes).apply(stack_rows(parts))
    if Z.shape[1] == 1:
        # One dimension is drawn as two strips, one a domain.
        strips = np.repeat([0, 1], [X.shape[0] for X in parts])
        Z = np.c_[Z, strips + make_rng(seed).uniform(-0.4, 0.4, len(Z))]
    elif Z.shape[1] > 2:
        Z = TSNE(perplexity=min(30, len(Z) / 4), random_state=seed).fit_transform(Z)
    return Z[: parts[0].shape[0]], Z[parts[0].shape[0] :]


class DomainDisplay:
    """Source and target rows in the plane, before and after adaptation.

    Source rows are dots in the colour of their class or value. Target rows are dark crosses; where
    adaptation worked, they lie on the source's clusters.

    Parameters
    ----------
    before, after : pair of ndarray of shape (n_rows, 2)
        The positions of the source and the target rows.
    y : ndarray, default=None
        The source rows' labels.

    Attributes
    ----------
    ax_ : list of matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skda.metrics.proxy_a_distance : How well a classifier tells the domains apart.

    Examples
    --------
    >>> from skda import TCA
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(random_state=0)
    >>> display = DomainDisplay.from_estimator(TCA().fit(Xs, X_target=Xt), Xs, ys, Xt, method="pca")
    """

    def __init__(
        self, *, before: tuple[Array, Array], after: tuple[Array, Array], y: Array | None = None
    ) -> None:
        self.before = before
        self.after = after
        self.y = y

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        X_target: Data,
        *,
        method: str = "tsne",
        max_rows: int = 500,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Embed and draw the input, and the fitted estimator's representation of it.

        Parameters
        ----------
        estimator : fitted transformer, classifier, regressor or pipeline
            One without ``transform`` is represented by its scores or values; a pipeline that ends
            in a stock estimator, by that estimator's input.
        X, y : array-like
            Source rows, and their labels or None.
        X_target : array-like
        method : {"tsne", "pca"}, default="tsne"
            Each panel is embedded by itself, so only nearness within a panel has meaning.
        max_rows : int, default=500
            Draw at most this many rows of each domain.
        random_state : int, RandomState or None, default=0
        ax : pair of matplotlib Axes, default=None
        """
        one_of("tsne", "pca").check("method", method)
        integer(2).check("max_rows", max_rows)
        require("matplotlib", "plot")
        rng = make_rng(random_state)
        source_view = as_source(estimator)
        i, j = (sample_rows(n_rows(rows), max_rows, rng) for rows in (X, X_target))
        regresses = predicts_numbers(estimator)
        if y is not None and (regresses or _is_continuous(np.asarray(from_tensor(y)))):
            y = check_values(y, "y", n_rows(X), "X").reshape(n_rows(X), -1)[i, 0]
        elif y is not None:
            y = check_labels(y, "y", n_rows(X), "X")[i]
        X = take(indexable(X), i)
        X_target = take(indexable(X_target), j)
        seed = draw_seed(rng)
        adapted = _representation(source_view, X), _representation(estimator, X_target)
        source, target = numeric_rows(steps_of(estimator), X, X_target)
        before = _embed(source, target, method, seed)
        return cls(before=before, after=_embed(*adapted, method, seed), y=y).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on a pair of axes, or in a new figure."""
        self.ax_ = make_axes(ax, 2, 5.0, 4.2)
        self.figure_ = self.ax_[0].figure
        classes, codes = np.unique([0] if self.y is None else self.y, return_inverse=True)
        colormaps = require("matplotlib", "plot").colormaps
        palette = (
            colormaps["tab10"] if len(classes) <= 10 else colormaps["turbo"].resampled(len(classes))
        )
        graded = _is_continuous(self.y)
        colors = {"c": self.y} if graded else {"color": palette(codes)}
        panels = {"Before adaptation": self.before, "After adaptation": self.after}
        for axes, (title, (source, target)) in zip(self.ax_, panels.items(), strict=True):
            drawn = axes.scatter(*source.T, **colors, s=22, alpha=0.7, linewidths=0)
            crosses = axes.scatter(*target.T, color="0.15", marker="x", s=12, linewidths=0.6)
            axes.set(title=title, xticks=[], yticks=[])

        if graded:
            self.figure_.colorbar(drawn, ax=self.ax_[1], label="source: y (crosses: target)")
            return self
        named = self.y is not None and len(classes) <= _MAX_LEGEND_CLASSES
        names = [f"source: {as_text(label)}" for label in classes] if named else ["source"]
        line = require("matplotlib.lines", "plot").Line2D
        dots = [line([], [], marker="o", linestyle="", color=palette(i)) for i in range(len(names))]
        self.ax_[1].legend(
            [*dots, crosses],
            [*names, "target"],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
        )
        return self
