"""The Amazon reviews benchmark."""

from typing import Any

from sklearn.datasets import load_svmlight_file

from .._core.params import one_of
from .._core.typing import Array, Matrix
from ._cache import PathLike, cached_file
from ._task import task

_DOMAIN = one_of("books", "dvd", "electronics", "kitchen")


def fetch_amazon_reviews(
    source: str,
    target: str,
    *,
    subset: str = "train",
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Any:
    """Load reviews from two product categories, as sparse counts of 5,000 words and word pairs.

    Parameters
    ----------
    source, target : {"books", "dvd", "electronics", "kitchen"}
    subset : {"train", "test"}, default="train"
        The file to read for both. "train" has 2,000 reviews of each category.
    data_home, download_if_missing, return_X_y
        As in ``fetch_office_caltech``.

    Returns
    -------
    data : Bunch
        ``X`` and ``X_target`` as CSR matrices; ``y`` and ``y_target``, -1 or +1;
        ``class_names``.

    See Also
    --------
    skda.datasets.load_features : Reads your own file of features.

    References
    ----------
    Blitzer et al. 2007 (reviews and labels); Chen et al. 2012 (features).
    """
    _DOMAIN.check("source", source)
    _DOMAIN.check("target", target)
    one_of("train", "test").check("subset", subset)

    def load(domain: str) -> tuple[Matrix, Array]:
        name = f"amazon_reviews/{domain}_{subset}.svmlight"
        path = cached_file(name, data_home, download_if_missing)
        X, y = load_svmlight_file(str(path), n_features=5000, zero_based=True)
        return X, y.astype(int)

    return task(load(source), load(target), return_X_y, class_names=["negative", "positive"])
