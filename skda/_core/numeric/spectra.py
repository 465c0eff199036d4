"""Bands of frequencies."""

import numpy as np

from ..typing import Array


def band_matrix(n_frequencies: int, n_bands: int) -> Array:
    """Return the matrix that averages frequencies into at most ``n_bands`` bands, which widen as
    the mel scale's do.
    """
    places = np.log1p(4 * np.arange(n_frequencies) / n_frequencies) / np.log1p(4)
    band = np.unique((n_bands * places).astype(int), return_inverse=True)[1]
    members = np.eye(band.max() + 1)[band].T
    return members / members.sum(axis=1, keepdims=True)
