"""Joint distribution optimal transport."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from .._core.estimators import soft_predictions
from .._core.extras import require
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import draw_by_weight, map_rows, stack_rows, stored_width
from .._core.numeric.maps import Scaling, inner_products, squared_norms
from .._core.params import FRACTION, NONE, PREDICTOR, SEED, integer
from .._core.routing import fit_any
from .._core.typing import Array, Data, Matrix
from .._stats.label_shift import SHARES
from .._stats.scaling import Standardize, logistic
from .._stats.shift_model import with_shares
from .._stats.standardizing import StandardizeMixin
from ..base import BaseAdapter, Domain, Domains
from ..reweighting import finds_no_shift, fit_class_prior

#: A batch is the positions of its source rows, their masses, and the positions of its target rows.
Batch = tuple[Array, Array, Array]
#: The rounds end once the transported labels change by less than this part of their spread.
_TOLERANCE = 0.01
#: The default classifier's ``C`` is this over the number of columns.
_INVERSE_PENALTY_BY_WIDTH = 4.0


def draw_batches(source: Domain, n_target: int, size: int, rng: np.random.Generator) -> list[Batch]:
    """Divide the target into batches, and give each source rows that are spread over ``y``."""
    weight = np.ones(len(source)) if source.weight is None else source.weight
    batches = []
    order = np.lexsort((rng.random(len(source)), source.y))
    for target_rows in np.array_split(rng.permutation(n_target), -(-n_target // size)):
        source_rows = np.arange(len(source))
        masses = weight
        if len(source) > size:
            source_rows = order[draw_by_weight(size, weight[order], rng)]
            masses = np.ones(size)
        batches.append((source_rows, masses / masses.sum(), target_rows))
    return batches


def jdot(
    X: Matrix,
    Y: Array,
    X_target: Matrix,
    fit: Callable[[Array], tuple[Any, Array]],
    loss: Callable[[Array, Array], Array],
    batches: list[Batch],
    alpha: float,
    n_rounds: int,
    outputs: Array | None = None,
) -> tuple[Any, int]:
    """Alternate between a transport plan and a model of the target (Courty et al. 2017).

    The plan ``G`` of each batch minimises ``sum_ij G_ij C_ij``, with the cost
    ``C_ij = (1 - alpha) d_ij / mean(d) + alpha * loss(Y_i, f(x_j))`` for the squared distances
    ``d``. Target row ``j`` then gets the mean of the source's ``Y``, of shape (n_source,
    n_outputs), under ``G[:, j]``. ``fit`` takes those labels, and returns ``f`` and its outputs.
    The first plan has the given ``outputs``, or else no ``f``. The result is the last model, and
    the number of rounds.
    """
    emd = require("ot", "transport").emd
    scaling = Scaling.fit([X, X_target])
    labels = np.zeros((X_target.shape[0], Y.shape[1]))
    for done in range(1, n_rounds + 1):  # noqa: B007
        before = labels.copy()
        for source_rows, masses, target_rows in batches:
            A = scaling(X[source_rows])
            B = scaling(X_target[target_rows])
            cost = squared_norms(A)[:, None] + squared_norms(B) - 2 * inner_products(A, B)
            cost *= (1 - alpha) / (cost.mean() or 1.0)
            if outputs is not None:
                cost += alpha * loss(Y[source_rows], outputs[target_rows])
            plan = emd(
                masses,
                np.full(len(target_rows), 1 / len(target_rows)),
                np.ascontiguousarray(cost),
                10**7,
            )
            labels[target_rows] = len(target_rows) * plan.T @ Y[source_rows]
        model, outputs = fit(labels)
        if np.sum((labels - before) ** 2) <= _TOLERANCE * len(labels) * Y.var(axis=0).sum():
            break
    return model, done


class BaseJDOT(StandardizeMixin, BaseAdapter):
    _rules = {
        "estimator": PREDICTOR | NONE,
        "alpha": FRACTION,
        "max_rounds": integer(1),
        "batch_size": integer(2),
        "random_state": SEED,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float = 0.5,
        max_rounds: int = 10,
        batch_size: int = 1250,
        standardize: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.max_rounds = max_rounds
        self.batch_size = batch_size
        self.standardize = standardize
        self.random_state = random_state

    def _default(self) -> Any:
        raise NotImplementedError

    def _weighted(self, data: Domains) -> Domains:
        """Return the domains as they are to be transported, with no target if they are not."""
        return data

    def _jdot(self, source: Domain, X_target: Matrix, batches: list[Batch]) -> tuple[Any, int]:
        raise NotImplementedError

    def _model(self) -> Any:
        return self._default() if self.estimator is None else clone(self.estimator)

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Fit on the labelled source ``X, y`` and the unlabelled ``X_target``.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self._fit_scaler(
            self.validate_domains(
                X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
            )
        )
        data = self._weighted(data)
        rng = self._rng()
        if data.target is None or not data.has_measurable_target:
            self.n_rounds_ = 0
            self.estimator_ = fit_any(self._model(), data.X[:], data.y, weight=data.source.weight)
            return self
        batches = draw_batches(data.source, len(data.target), self.batch_size, rng)
        self.estimator_, self.n_rounds_ = self._jdot(data.source, data.target.X[:], batches)
        return self

    def _by_blocks(self, function: Callable[[Any, Matrix], Array], X: Data) -> Array:
        X = self._scaled_rows(X)
        width = 4 * max(stored_width(X), len(getattr(self, "classes_", ())))
        return map_rows(lambda rows: function(self.estimator_, rows), X, width)


class JDOTClassifier(ClassifierMixin, BaseJDOT):
    """Joint distribution optimal transport: learn the labels that it carries to the target.

    Rows are matched by their distance and by how well the source's label suits the model's present
    prediction. The estimator is then fitted on the target's rows, with the labels that they got.
    The source is first weighted to the target's class proportions, since every row must be carried
    somewhere. The first plan has the predictions of a model of the source, where the paper's has
    distances alone. The matching is done in mini-batches, so time is linear in the rows. Needs the
    ``transport`` extra.

    Parameters
    ----------
    estimator : classifier, default=None
        Any classifier whose ``fit`` takes ``sample_weight``. It is fitted to positions in
        ``classes_``. It must not learn its rows by heart, or no round mends the one before. By
        default, logistic regression on standardised features, whose penalty grows with their
        number.
    alpha : float, default=0.5
        The weight of the cross-entropy in the cost. The squared distance, over its mean, has the
        rest.
    max_rounds : int, default=10
        The most rounds of matching and fitting. They end early once the labels hardly change.
    batch_size : int, default=1250
        The most rows of each domain in one transport plan. If both fit in one, it is the paper's.
    standardize : bool, "auto" or "clip", default="auto"
        As in ``RLSClassifier``. False leaves the rows as they are.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions or counts: by label, or in the order of ``classes_``. With
        None they are estimated. "source" assumes no label shift, as the paper does. Otherwise, a
        target that a two-sample test cannot tell from the source takes no part in the fit.
    random_state : int, RandomState or None, default=0
        It draws the batches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimator_ : classifier
        The model of the last round.
    n_rounds_ : int
    target_shares_, prior_estimator_
        As in ``ARRLSClassifier``.
    scaler_ : transformer or None
        What ``standardize`` fitted.

    See Also
    --------
    skda.JDOTRegressor : The same for numbers.
    skda.DeepJDOTClassifier : The same on a network's features.
    skda.OptimalTransport : Moves target rows onto the source, without the labels.

    References
    ----------
    Courty, Flamary, Habrard, Rakotomamonjy. Joint distribution optimal transportation for domain
    adaptation. 2017.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> JDOTClassifier().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.9
    True
    """

    _rules = {"target_shares": SHARES}

    def __init__(
        self,
        estimator: Any = None,
        *,
        alpha: float = 0.5,
        max_rounds: int = 10,
        batch_size: int = 1250,
        standardize: bool | str = "auto",
        target_shares: Any = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimator,
            alpha=alpha,
            max_rounds=max_rounds,
            batch_size=batch_size,
            standardize=standardize,
            random_state=random_state,
        )
        self.target_shares = target_shares

    def _default(self) -> Any:
        return logistic(C=min(1.0, _INVERSE_PENALTY_BY_WIDTH / self.n_features_in_))

    def _weighted(self, data: Domains) -> Domains:
        fit_class_prior(self, data)
        if finds_no_shift(self, data):
            return replace(data, target=None)
        return with_shares(data, self.target_shares_)  # type: ignore[attr-defined]

    def _jdot(self, source: Domain, X_target: Matrix, batches: list[Batch]) -> tuple[Any, int]:
        def fit(labels: Array) -> tuple[Any, Array]:
            # A row comes once for each class that it got a part of. So does each class, at least.
            rows, classes = np.nonzero(labels > 1e-9)
            absent = np.setdiff1d(np.arange(labels.shape[1]), classes)
            weight = np.r_[labels[rows, classes], np.full(len(absent), 1e-9)]
            X = stack_rows([X_target[rows], X_target[0 * absent]])
            model = fit_any(self._model(), X, np.r_[classes, absent], weight=weight)
            return model, soft_predictions(model, X_target)

        def cross_entropy(Y: Array, P: Array) -> Array:
            return -Y @ np.log(P.T.clip(1e-12))

        Y = np.eye(len(self.classes_))[source.y]
        of_source = fit_any(self._model(), source.X[:], source.y, weight=source.weight)
        P = soft_predictions(of_source, X_target)
        return jdot(
            source.X, Y, X_target, fit, cross_entropy, batches, self.alpha, self.max_rounds, P
        )

    def predict_proba(self, X: Data) -> Array:
        """Return the estimator's probabilities for target rows, or the softmax of its values."""
        return self._by_blocks(soft_predictions, X)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class JDOTRegressor(RegressorMixin, BaseJDOT):
    """``JDOTClassifier``'s method, for one number. Needs the ``transport`` extra.

    It assumes that ``y`` has the same distribution in both domains.

    Parameters
    ----------
    estimator : regressor, default=None
        By default, ridge regression on standardised features.
    alpha : float, default=0.5
        The weight in the cost of the squared error, over the variance of ``y``.
    max_rounds, batch_size, standardize, random_state
        As in ``JDOTClassifier``.

    Attributes
    ----------
    estimator_, n_rounds_, scaler_
        As in ``JDOTClassifier``.

    See Also
    --------
    skda.JDOTClassifier : The same for classes.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> JDOTRegressor().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.5
    True
    """

    _has_one_output = True

    def _default(self) -> Any:
        return make_pipeline(Standardize(), Ridge(tol=1e-10))

    def _jdot(self, source: Domain, X_target: Matrix, batches: list[Batch]) -> tuple[Any, int]:
        def fit(values: Array) -> tuple[Any, Array]:
            model = self._model().fit(X_target, values[:, 0])
            return model, np.reshape(model.predict(X_target), (-1, 1))

        def squared_error(Y: Array, values: Array) -> Array:
            return (Y - values.T) ** 2 / (source.y.var() or 1.0)

        Y = source.y[:, None]
        return jdot(source.X, Y, X_target, fit, squared_error, batches, self.alpha, self.max_rounds)

    def predict(self, X: Data) -> Array:
        """Return the value of each target row."""
        return self._by_blocks(lambda model, rows: np.ravel(model.predict(rows)), X)
