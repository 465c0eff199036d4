"""A test of whether two sets of rows differ in any way, also where their means are equal."""

import numpy as np

from .._core.numeric.blocks import dense, stack_rows
from .._core.numeric.maps import inner_products
from .._core.typing import Matrix
from .sampling import fixed_sample
from .source_classes import RowScaler

_MAX_ROWS = 400
_N_NEIGHBORS = 3
_N_PERMUTATIONS = 100
#: So many deviations above chance are reached about once in 700 times.
_CLEARLY = 3.0


def neighbors_differ(X: Matrix, X_target: Matrix) -> bool:
    """Test whether rows have too many neighbours from their own domain (Schilling 1986).

    Scaling each domain by itself hides a shift from a test of the means, and not from this one.
    """
    samples = [rows[fixed_sample(rows.shape[0], _MAX_ROWS)] for rows in (X, X_target)]
    Z = RowScaler.fit(samples)(stack_rows(samples), np.float32)
    products = dense(inner_products(Z, Z))
    if len(products) <= _N_NEIGHBORS + 1:
        return False
    rng = np.random.default_rng(0)
    # The jitter breaks ties, which would otherwise favour the source's rows for coming first.
    distances = products.diagonal() - 2 * products + 1e-5 * rng.random(products.shape)
    np.fill_diagonal(distances, np.inf)
    neighbors = np.argpartition(distances, _N_NEIGHBORS, axis=1)[:, :_N_NEIGHBORS]
    is_source = np.arange(len(products)) < samples[0].shape[0]
    shuffled = rng.permuted(np.tile(is_source, (_N_PERMUTATIONS, 1)), axis=1)
    by_chance = np.mean(shuffled[:, neighbors] == shuffled[..., None], axis=(1, 2))
    observed = np.mean(is_source[neighbors] == is_source[:, None])
    return bool(observed > by_chance.mean() + _CLEARLY * by_chance.std())
