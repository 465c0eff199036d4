"""The Office-Caltech benchmark."""

from typing import Any

from .._core.params import one_of
from .._core.typing import Array
from ._cache import PathLike, cached_file
from ._files import load_features
from ._task import task

_CLASSES = "backpack bike calculator headphones keyboard laptop monitor mouse mug projector"
_DOMAIN = one_of("amazon", "caltech", "dslr", "webcam")


def fetch_office_caltech(
    source: str,
    target: str,
    *,
    features: str = "surf",
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Any:
    """Load two domains of Office-Caltech: photographs of ten kinds of object, as feature vectors.

    Parameters
    ----------
    source, target : {"amazon", "caltech", "dslr", "webcam"}
        They have 958, 1,123, 157 and 295 rows.
    features : {"surf", "decaf6"}, default="surf"
        800 raw counts of SURF words, or 4,096 activations of a pretrained network.
    data_home : path, default=None
        The cache. By default the ``SKDA_DATA`` environment variable, or else a folder "skda" in
        the user's cache directory.
    download_if_missing : bool, default=True
        If False, a file that is not in the cache raises ``FileNotFoundError``.
    return_X_y : bool, default=False
        Return the tuple ``X, y, X_target, y_target``.

    Returns
    -------
    data : Bunch
        ``X``, ``y``, ``X_target``, ``y_target``, and ``class_names`` for the labels 1 to 10.

    See Also
    --------
    skda.datasets.load_features : Reads your own file of features.

    References
    ----------
    Saenko et al. 2010 and Gong et al. 2012 (pictures, labels, SURF); Donahue et al. 2014 (DeCAF).
    """
    _DOMAIN.check("source", source)
    _DOMAIN.check("target", target)
    one_of("surf", "decaf6").check("features", features)

    def load(domain: str) -> tuple[Array, Any]:
        surf = f"{domain.replace('caltech', 'Caltech10')}_SURF_L10.mat"
        name = surf if features == "surf" else f"{domain}_decaf.mat"
        X, y = load_features(cached_file(f"office_caltech/{name}", data_home, download_if_missing))
        return X.astype(float), y

    return task(load(source), load(target), return_X_y, class_names=_CLASSES.split())
