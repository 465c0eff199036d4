"""Random crops of decoded pictures, in torch, so that they can be part of a replayed step."""

import torch
from torch import Tensor

#: A picture takes two numbers for each axis, and one that may mirror it.
N_DRAWS = 5
_LEAST_SIDE = 0.8


def _positions(size: int, draws: Tensor) -> Tensor:
    """Return where each of ``size`` pixels of a random window lies in the picture, on one axis."""
    side = (1 + _LEAST_SIDE) / 2 + (1 - _LEAST_SIDE) / 2 * draws[:, :1]
    start = (1 - side) * (1 + draws[:, 1:]) / 2
    steps = torch.arange(size, dtype=draws.dtype, device=draws.device)
    return (size - 1) * start + side * steps


def _neighbours(positions: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pixel before each position, and the weight of the next one."""
    before = positions.floor().clamp(0, positions.shape[1] - 2)
    # bfloat16 holds every byte exactly, in half the memory of float32.
    return before.long(), (positions - before).bfloat16()


def random_crops(pictures: Tensor, draws: Tensor) -> Tensor:
    """Return a window of 80 to 100% of each side at the full size, mirrored half of the time.

    ``pictures`` are bytes of shape (n, channels, height, width), and ``draws`` has ``N_DRAWS``
    numbers from -1 to 1 for each. The interpolation is bilinear. It takes one axis at a time, which
    on a CPU is ten times as fast as ``grid_sample``.
    """
    n, n_channels, height, width = shape = pictures.shape
    columns = _positions(width, draws[:, :2])
    left, weight = _neighbours(torch.where(draws[:, 4:] > 0, columns.flip(1), columns))
    lefts, rights = (pictures.gather(3, i[:, None, None].expand(shape)) for i in (left, left + 1))
    lines = lefts.bfloat16().lerp_(rights.bfloat16(), weight[:, None, None]).view(-1, width)

    upper, weight = _neighbours(_positions(height, draws[:, 2:4]))
    first_lines = torch.arange(0, len(lines), height, device=lines.device).view(n, n_channels, 1)
    upper = (first_lines + upper[:, None]).flatten()
    uppers, lowers = (lines.index_select(0, i).view(shape) for i in (upper, upper + 1))
    return uppers.lerp_(lowers, weight[:, None, :, None])
