"""A-distances: how well a classifier tells the domains apart."""

from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from .._core.params import draw_seed, make_rng
from .._core.typing import Data, Matrix
from .._stats.density_ratio import balanced_domains, default_domain_classifier
from ._samples import sample_labeled_pair, sample_pair


def _a_distance(X: Matrix, X_target: Matrix, classifier: Any, rng: np.random.Generator) -> float:
    rows, domain = balanced_domains(X, X_target, X.shape[0], rng)
    folds = StratifiedKFold(min(3, len(domain) // 2), shuffle=True, random_state=draw_seed(rng))
    classifier = default_domain_classifier(rows) if classifier is None else classifier
    error = np.mean(cross_val_predict(classifier, rows, domain, cv=folds, params={}) != domain)
    return max(0.0, float(2 * (1 - 2 * error)))


def proxy_a_distance(
    X: Data,
    X_target: Data,
    *,
    classifier: Any = None,
    max_rows: int | None = 4000,
    random_state: Any = 0,
) -> float:
    """Return ``2 (1 - 2 e)``, where ``e`` is the held-out error of telling the domains apart.

    0 means that the classifier cannot tell them apart, and 2 that it always can. The larger
    domain is sampled down to the size of the smaller, and the error is 3-fold cross-validated.

    Parameters
    ----------
    X : array-like of shape (n_source, n_features)
    X_target : array-like of shape (n_target, n_features)
    classifier : estimator, default=None
        By default, logistic regression on standardised features. Being linear, it misses a
        shift that leaves the means alone.
    max_rows : int or None, default=4000
        Use a random sample of at most this many rows of each domain.
    random_state : int, RandomState or None, default=0

    See Also
    --------
    skda.metrics.local_a_distance : The A-distance within each class.
    skda.metrics.mmd_test : Tests whether the domains differ.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> X, _, X_target, _ = make_shift(strength=5, random_state=0)
    >>> proxy_a_distance(X, X_target)
    2.0
    """
    rng = make_rng(random_state)
    return _a_distance(*sample_pair(X, X_target, max_rows, rng), classifier, rng)


def local_a_distance(
    X: Data,
    y: Data,
    X_target: Data,
    y_pred: Data,
    *,
    classifier: Any = None,
    max_rows: int | None = 4000,
    random_state: Any = 0,
) -> float:
    """Return the proxy A-distance within each class, weighted by the class's share of the target.

    Classes with fewer than two rows in either domain are left out.

    Parameters
    ----------
    y : array-like of shape (n_source,)
        The source's labels.
    y_pred : array-like of shape (n_target,)
        Labels that a model predicts for the target.
    X, X_target, classifier, max_rows, random_state
        As in ``proxy_a_distance``.

    See Also
    --------
    skda.metrics.proxy_a_distance : How well a classifier tells the domains apart.
    skda.metrics.local_mmd : The MMD within each class.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> local_a_distance(*make_shift(strength=5, random_state=0))
    2.0
    """
    X, y, X_target, y_pred = sample_labeled_pair(X, y, X_target, y_pred, max_rows, random_state)
    classes = [c for c in np.unique(y_pred) if min(np.sum(y == c), np.sum(y_pred == c)) >= 2]
    if not classes:
        raise ValueError("No class has two rows in both y and y_pred.")
    rng = make_rng(random_state)
    distances = [_a_distance(X[y == c], X_target[y_pred == c], classifier, rng) for c in classes]
    return float(np.average(distances, weights=np.bincount(y_pred)[classes]))
