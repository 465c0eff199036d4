"""The measurements behind the regressor's report."""

import numpy as np

from ..._core.domains import Domain
from ..._core.numeric.blocks import sample_rows
from ..._core.typing import Array, Data
from ...metrics import proxy_a_distance
from .._clues import rows_repeat
from .._drift import describe_columns, ignored_columns, is_unfamiliar
from .assembly import Assembled
from .blend import by_form
from .ledger import ValueLedger
from .report import RegressionReport

_MAX_KEPT_ROWS = 2000
#: For each unit of A-distance: how much the error grows, and the doubt about its logarithm.
_GROWTH, _DOUBT = 0.12, 0.1
_LEAST_DOUBT = 0.08
#: What another instrument adds to the error after aligning, in deviations of ``y``.
_AFTER_ALIGNING = 0.35


def diagnose(
    fit: Assembled,
    source: Domain,
    target: Domain,
    tables: tuple[Data, Data],
    *,
    n_target: int,
    units: tuple[float, float],
    knows_mean: bool,
    wild: Array,
    notes: list[str],
    seed: int,
) -> tuple[ValueLedger, RegressionReport]:
    """``source`` and ``target`` are encoded samples of the user's ``tables``."""
    blend, encoder, (level, unit) = fit.blend, fit.blend.encoder, units
    filled = [encoder.filled(rows.X) for rows in (source, target)]
    distance = (
        proxy_a_distance(*filled, random_state=seed) if min(n_target, len(source)) > 1 else 0.0
    )
    kept = target.X[sample_rows(len(target), _MAX_KEPT_ROWS, np.random.default_rng(seed))]
    clues, opinions = blend.clues(kept), blend.each(kept)
    dissent = np.mean(np.sum(clues.steps[:, 0, 2:] ** 2, axis=1))
    error = np.sqrt(fit.source_rmse**2 + dissent + fit.aligned * _AFTER_ALIGNING**2)
    ledger = ValueLedger(
        sample=clues,
        level=level,
        unit=unit,
        source_rmse=fit.source_rmse,
        expected_rmse=float(error * (1 + _GROWTH * distance * (not knows_mean))),
        doubt=float(
            np.hypot(_LEAST_DOUBT + _DOUBT * distance * (1 + fit.aligned), len(source) ** -0.5)
        ),
        knows_mean=knows_mean,
        rows_repeat=rows_repeat(kept),
        seed=seed,
    )
    unaligned, aligned = (level + unit * float(values.mean()) for values in by_form(opinions))
    unfamiliar = is_unfamiliar(filled[0], filled[1], fit.strength)
    return ledger, RegressionReport(
        **ledger.findings(),
        source_rmse=unit * fit.source_rmse,
        source_mean=level,
        unaligned_mean=unaligned,
        aligned_mean=aligned,
        mean_given=knows_mean,
        aligned=fit.aligned,
        distance=distance,
        unfamiliar_share=float(unfamiliar.mean()),
        n_target=n_target,
        notes=ignored_columns(encoder) + notes,
        _members={
            "member": [member.name for member, _ in opinions],
            "weight": [member.weight for member, _ in opinions],
            "mean": [level + unit * float(values.mean()) for _, values in opinions],
        },
        _unfamiliar=np.union1d(np.asarray(target.rows)[unfamiliar], wild) if n_target else wild,
        _columns=describe_columns(encoder, *tables, source.X, target.X, fit.reliance),
    )
