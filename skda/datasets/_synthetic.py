"""Tasks that need no download."""

from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_moons

from .._core.params import NON_NEGATIVE, NONE, draw_seed, integer, make_rng, one_of
from .._core.typing import Array
from ._task import task as _task

_KINDS = {
    "classification": ("mean", "scale", "shares", "moons"),
    "regression": ("mean", "scale", "population"),
}


def load_shifted_digits(*, as_images: bool = False, return_X_y: bool = False) -> Any:
    """Load scikit-learn's 8 x 8 digits, with every second picture seen through a worse scanner.

    The 899 source pictures are unchanged. The 898 others, the target, are slanted, have less
    contrast, and grow darker from left to right.

    Parameters
    ----------
    as_images : bool, default=False
        Give rows the shape (1, 8, 8), not (64,).
    return_X_y : bool, default=False
        Return the tuple ``X, y, X_target, y_target``.

    Returns
    -------
    data : Bunch
        ``X``, ``y``, ``X_target`` and ``y_target``.

    See Also
    --------
    skda.datasets.make_shift : Generates a shifted task.

    References
    ----------
    Alpaydin, Kaynak. Optical recognition of handwritten digits. UCI repository, 1998.

    Examples
    --------
    >>> load_shifted_digits().X_target.shape
    (898, 64)
    """
    digits = load_digits()
    slant = [[1, 0, 0], [0, 1, 0], [0, 0.25, 1]]
    slanted = ndimage.affine_transform(
        digits.images[1::2], slant, offset=[0, 0, -0.875], order=1, mode="grid-constant"
    )
    shape = (-1, 1, 8, 8) if as_images else (-1, 64)
    source = digits.images[::2]
    target = 0.7 * slanted + np.linspace(0, 6, 8)
    return _task(
        (source.reshape(shape), digits.target[::2]),
        (target.reshape(shape), digits.target[1::2]),
        return_X_y,
    )


def make_shift(
    kind: str = "mean",
    *,
    n_source: int = 300,
    n_target: int = 300,
    n_features: int | None = None,
    n_classes: int | None = None,
    strength: float = 1.0,
    task: str = "classification",
    random_state: Any = None,
) -> tuple[Array, Array, Array, Array]:
    """Generate a source and a shifted target.

    Parameters
    ----------
    kind : {"mean", "scale", "shares", "moons", "population"}, default="mean"
        The first three start from Gaussian classes of unit variance, whose centres are about
        five apart. "mean" moves the target by three units from the first class's centre towards
        the second's, and by as much in a random direction. "scale" multiplies each feature by a
        log-normal gain. "shares" makes the first half of the classes five times rarer.
        "moons" turns two half circles by 30 degrees about their centre.

        For regression, the features are noisy readings of three hidden quantities, which decide
        ``y``. "mean" and "scale" give each feature an offset or a gain, as another instrument
        does, and leave ``y`` alone. "population" raises the first quantity, and ``y`` with it.
    n_source, n_target : int, default=300
    n_features : int, default=None
        20, or 2 for "moons", where further features are noise.
    n_classes : int, default=None
        3, or 2 for "moons", which has no other choice.
    strength : float, default=1.0
        Multiplies the shift; 0 draws both domains from one distribution.
    task : {"classification", "regression"}, default="classification"
    random_state : int, RandomState or None, default=None

    Returns
    -------
    X, y, X_target, y_target : ndarray

    See Also
    --------
    skda.datasets.load_shifted_digits : A small embedded task.

    Examples
    --------
    >>> X, y, X_target, y_target = make_shift("moons", n_target=50, random_state=0)
    >>> X.shape, X_target.shape
    ((300, 2), (50, 2))
    """
    one_of(*_KINDS).check("task", task)
    one_of(*_KINDS[task]).check("kind", kind)
    integer(1).check("n_source", n_source)
    integer(1).check("n_target", n_target)
    (integer(2) | NONE).check("n_features", n_features)
    (integer(2) | NONE).check("n_classes", n_classes)
    NON_NEGATIVE.check("strength", strength)
    rng = make_rng(random_state)
    if task == "regression":
        if n_classes is not None:
            raise ValueError(f'n_classes must be None for task="regression"; got {n_classes}.')
        return _readings(kind, (n_source, n_target), n_features or 20, strength, rng)
    if kind == "moons":
        if n_classes not in (None, 2):
            raise ValueError(f'n_classes must be 2 for kind="moons"; got {n_classes}.')
        width = n_features or 2
        return (*_moons(n_source, width, 0.0, rng), *_moons(n_target, width, 30 * strength, rng))

    width = n_features or 20
    count = n_classes or 3
    centers = rng.standard_normal((count, width))
    centers *= 5 / pdist(centers).mean()
    ys, yt = (rng.permutation(n) % count for n in (n_source, n_target))
    if kind == "shares":
        shares = np.where(np.arange(count) < count // 2, 5.0**-strength, 1.0)
        yt = rng.choice(count, n_target, p=shares / shares.sum())
    Xs, Xt = (centers[y] + rng.standard_normal((len(y), width)) for y in (ys, yt))
    if kind == "mean":
        for direction in (centers[1] - centers[0], rng.standard_normal(width)):
            Xt += 3 * strength * direction / np.linalg.norm(direction)
    elif kind == "scale":
        Xt *= np.exp(strength * rng.standard_normal(width))
    return Xs, ys, Xt, yt


def _readings(
    kind: str, sizes: tuple[int, int], width: int, strength: float, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    mixing = rng.standard_normal((3, width))
    faults = strength * rng.standard_normal(width)
    source, target = (rng.standard_normal((n, 3)) for n in sizes)
    target[:, 0] += 1.5 * strength * (kind == "population")
    Xs, Xt = (H @ mixing + 0.3 * rng.standard_normal((len(H), width)) for H in (source, target))
    ys, yt = (
        H @ [1, 0.5, 0] + 0.2 * H[:, 2] ** 2 + 0.1 * rng.standard_normal(len(H))
        for H in (source, target)
    )
    if kind == "mean":
        # One part of the offset looks like more of the first quantity, and the rest like nothing.
        Xt += strength * mixing[0] + 2 * (faults - faults @ np.linalg.pinv(mixing) @ mixing)
    elif kind == "scale":
        Xt *= np.exp(faults)
    return Xs, ys, Xt, yt


def _moons(n: int, width: int, degrees: float, rng: np.random.Generator) -> tuple[Array, Array]:
    X, y = make_moons(n, noise=0.1, random_state=draw_seed(rng))
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    center = [0.5, 0.25]
    turned = (X - center) @ np.array([[cos, sin], [-sin, cos]]) + center
    return np.hstack([turned, 0.1 * rng.standard_normal((n, width - 2))]), y
