"""The members of the two ``AutoAdapt`` estimators: one function for each kind of rows.

Each returns named estimators with their prior weights. The wide benchmark fits those weights,
and shows what each member earns.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import Normalizer

from .._core.domains import GROUP_SIZE
from .._core.typing import Matrix
from .._stats.scaling import holds_words
from ..kernel import SelfTrainingRidgeClassifier
from ..pipeline import make_pipeline
from ..preprocessing import ArcsinhScaler, MomentAligner, QuantileBinner, RootNormalizer
from ..subspace import SPLClassifier
from ._regressors import PLSRegressorCV, RobustRidgeRegressor

Members = dict[str, Any]

PRIOR_WEIGHTS = {
    "linear": 0.94,
    "forest": 1.37,
    "boosting": 1.12,
    "self_training": 0.86,
    "aligned_self_training": 0.82,
    "aligned_spl": 0.97,
    "aligned_roots": 1.02,
    "words_linear": 0.97,
    "words_self_training": 1.05,
    "words_balanced_self_training": 0.99,
    # The wide benchmark has no embedded texts, so this one is set by hand.
    "words_centred_self_training": 1.5,
}
REGRESSOR_WEIGHTS = {
    "pls": 5.0,
    "aligned_pls": 0.1,
    "aligned_linear": 0.02,
    "aligned_boosting": 0.02,
}

N_TREES = 60
BOOSTING_ROUNDS = 60
#: Wider sparse rows cannot be made dense.
_MAX_DENSE_WIDTH = 10_000
#: Boosting grows a tree for each class and tries every column, and each node of a forest holds a
#: number for each class. So these are the most classes or columns that they get.
_BOOSTED_CLASSES = 12
_BOOSTED_COLUMNS = 200
_FOREST_CLASSES = 100
#: From so many columns on, the length of a row is noise, and the columns may be a spectrum.
_WIDE = 32
#: A regression tree splits until its leaves are small, so its time is that of the columns it tries.
_MAX_TRIED_COLUMNS = 64


def is_read_as_words(X: Matrix) -> bool:
    """Return whether rows are word counts or TF-IDF, or are too wide to be treated otherwise."""
    return (sparse.issparse(X) and X.shape[1] > _MAX_DENSE_WIDTH) or holds_words(X)


def _leaf_size(n_rows: int) -> int:
    """Return the least size of a leaf.

    It is at least five rows, and grows so that a tree's size is bounded.
    """
    return max(GROUP_SIZE, n_rows // 5000)


def _self_training(width: int) -> SelfTrainingRidgeClassifier:
    return SelfTrainingRidgeClassifier(standardize=False, normalize=width >= _WIDE)


def classifiers_for_vectors(n_rows: int, width: int, n_classes: int) -> Members:
    """Return plain members, and members that learn from the target as it is or aligned."""
    linear = LogisticRegression(C=min(0.3, 50 / width), max_iter=1000, tol=1e-3)
    members = {"linear": make_pipeline(ArcsinhScaler(), linear)}
    if n_classes <= _FOREST_CLASSES:
        tried = max(1, int(min(0.4 * width, 4 * width**0.5)))
        forest = ExtraTreesClassifier(
            N_TREES, min_samples_leaf=_leaf_size(n_rows), max_features=tried
        )
        members["forest"] = make_pipeline(ArcsinhScaler(), forest)
    if n_classes <= _BOOSTED_CLASSES and width <= _BOOSTED_COLUMNS:
        rounds = round(BOOSTING_ROUNDS * max(1, n_rows / 2000) ** 0.5 / (1 + (n_classes > 2)))
        boosting = HistGradientBoostingClassifier(
            max_iter=rounds,
            learning_rate=0.2,
            max_depth=3 + int(np.log2(max(1, n_rows / 2000))),
            max_features=0.15,
            min_samples_leaf=int(np.clip(n_rows // 20, GROUP_SIZE, 20)),
            l2_regularization=3.0,
            early_stopping=False,
        )
        members["boosting"] = make_pipeline(QuantileBinner(), boosting)
    spl = SPLClassifier(max_rounds=5, standardize=False, target_shares="source")
    if min(width, n_rows) > _BOOSTED_COLUMNS:
        spl.set_params(n_components=64, solver="scalable")
    return members | {
        "self_training": make_pipeline(ArcsinhScaler(), _self_training(width)),
        "aligned_self_training": make_pipeline(
            MomentAligner(target_shares=None), ArcsinhScaler(), _self_training(width)
        ),
        "aligned_spl": make_pipeline(MomentAligner(target_shares=None), ArcsinhScaler(), spl),
    }


def classifiers_for_counts(n_rows: int, width: int, n_classes: int) -> Members:
    """Return those for vectors, and one on square roots, in which histograms compare better."""
    ridge = _self_training(width).set_params(standardize=True)
    roots = make_pipeline(RootNormalizer(), MomentAligner(target_shares=None), ridge)
    return classifiers_for_vectors(n_rows, width, n_classes) | {"aligned_roots": roots}


def _linear_self_training(*first: Any, shares: Any = None) -> Any:
    ridge = SelfTrainingRidgeClassifier(
        kernel="linear", n_neighbors=0, pseudo_label_shares=shares, standardize=False
    )
    return make_pipeline(*first, Normalizer(), ridge)


def classifiers_for_words(target_shares: Any) -> Members:
    """Return linear members. Scaling each column would make a rare word count as a common one."""
    shares = "source" if target_shares is None else target_shares
    return {
        "words_linear": make_pipeline(Normalizer(), LogisticRegression(C=10, max_iter=1000)),
        "words_self_training": _linear_self_training(),
        "words_balanced_self_training": _linear_self_training(shares=shares),
    }


def classifiers_for_embedded_texts(n_embedding: int, target_shares: Any) -> Members:
    """Return two members that hedge each other.

    Centring the embedding gains most if the class proportions are as assumed, and loses otherwise.
    """
    shares = "source" if target_shares is None else target_shares
    centre = MomentAligner(target_shares=shares, with_std=False, columns=slice(n_embedding))
    return {
        "words_self_training": _linear_self_training(),
        "words_centred_self_training": _linear_self_training(centre),
    }


def regressors_for_vectors(n_rows: int, width: int, n_quantities: int) -> Members:
    """Return plain members, and twins of some that see the target aligned."""

    def boosting(*first: Any) -> Any:
        trees = HistGradientBoostingRegressor(
            max_iter=2 * BOOSTING_ROUNDS,
            max_leaf_nodes=int(np.clip(n_rows // 50, 4, 31)),
            max_features=0.5,
            min_samples_leaf=int(np.clip(n_rows // 20, GROUP_SIZE, 20)),
            l2_regularization=1.0,
            early_stopping=False,
        )
        return make_pipeline(*first, QuantileBinner(), trees)

    ridge = partial(RobustRidgeRegressor, trust_y=True)
    tried = max(1, int(min(0.5 * width, 4 * width**0.5, _MAX_TRIED_COLUMNS)))
    forest = ExtraTreesRegressor(N_TREES, min_samples_leaf=_leaf_size(n_rows), max_features=tried)
    members = {
        "line": ridge(),
        "linear": make_pipeline(ArcsinhScaler(), ridge()),
        "forest": make_pipeline(ArcsinhScaler(), forest),
        "aligned_linear": make_pipeline(MomentAligner(), ArcsinhScaler(), ridge()),
    }
    if width <= _BOOSTED_COLUMNS:
        members |= {"boosting": boosting(), "aligned_boosting": boosting(MomentAligner())}
    if n_quantities >= _WIDE:
        centred = make_pipeline(MomentAligner(with_std=False), PLSRegressorCV())
        members |= {"pls": PLSRegressorCV(), "aligned_pls": centred}
    return members


def regressors_for_words() -> Members:
    """Return ridge regressions with three penalties, for the gate to weigh."""
    return {f"ridge_{alpha}": make_pipeline(Normalizer(), Ridge(alpha)) for alpha in (0.1, 1, 10)}
