"""The measurements behind the ensemble's report."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._core.domains import Domain, sample_domain
from .._core.held_out import held_out_probabilities
from .._core.inputs import n_rows
from .._core.numeric.blocks import sample_rows, stack_rows, stored_width
from .._core.params import draw_seed
from .._core.routing import fit_any
from .._core.shares import shares_of
from .._core.typing import Array, Data, Matrix
from .._core.views import View
from .._core.voices import strengths
from ..metrics import proxy_a_distance
from ._assembly import Assembly
from ._clues import clues_of, rows_repeat
from ._drift import describe_columns, ignored_columns, is_unfamiliar
from ._ledger import Ledger
from ._members import unadapted
from ._report import AdaptationReport

_MAX_ROWS = 5000
_MAX_ENTRIES = 2 * 10**7
#: Of the target's probabilities, which the model keeps to bring its report up to date.
_MAX_KEPT_ENTRIES = 50_000


def sample(domain: Domain, rng: np.random.Generator, groups: Array | None = None) -> Domain:
    limit = min(_MAX_ROWS, max(100, _MAX_ENTRIES // stored_width(domain.X)))
    return sample_domain(domain, limit, rng, groups)


@dataclass
class Unadapted:
    """The domains and a plain logistic regression, before any adaptation."""

    distance: float
    source_accuracy: float
    #: The codes that it predicts for the target's sample.
    predicted: Array
    #: Each column's part of its coefficients.
    reliance: Array

    @classmethod
    def measure(cls, source: Domain, target: Matrix, rng: np.random.Generator) -> "Unadapted":
        """Both are samples already, with no missing values."""
        seed, model = draw_seed(rng), unadapted(target.shape[1])
        distance = (
            proxy_a_distance(source.X, target, random_state=seed) if target.shape[0] > 1 else 0.0
        )
        view = View(root=False, per_domain=False).fit(source.X, target)
        source = Domain(view(source.X, is_source=True), source.y, source.weight)
        P, held = held_out_probabilities(model, source, np.unique(source.y), None, 3, rng)
        rows = source.take(held)
        accuracy = (
            np.average(P.argmax(axis=1) == rows.y, weights=rows.weight) if len(held) else np.nan
        )
        predicted = fit_any(model, source.X, source.y, weight=source.weight).predict(
            view(target, is_source=False)
        )
        sizes = np.linalg.norm(model[-1].coef_, axis=0)
        return cls(distance, float(accuracy), predicted, sizes / (sizes.sum() or 1.0))


def diagnose(
    fit: Assembly,
    before: Unadapted,
    source: Domain,
    target: Domain,
    tables: tuple[Data, Data],
    wild: Array,
    costs: Array | float,
) -> tuple[Ledger, AdaptationReport]:
    """``source`` and ``target`` are encoded samples of the user's ``tables``."""
    encoder, plain, n_classes = fit.encoder, fit.mixture.plain, len(fit.classes)
    rows = sample_rows(len(target), max(200, _MAX_KEPT_ENTRIES // n_classes), fit.rng)
    opinions = [(member, P[rows]) for member, P in fit.opinions]
    P = softmax(fit.mixture.logits(opinions), axis=1)
    agreements = [
        np.mean(Q.argmax(axis=1) == P.argmax(axis=1)) for m, Q in opinions if m.view is not None
    ]
    ledger = Ledger(
        sample=clues_of(fit.mixture, target.X[rows], opinions),
        P=P,
        votes=np.array(
            [P.argmax(axis=1) for _, P in opinions], dtype=np.min_scalar_type(n_classes)
        ),
        weights=np.array([member.weight for member, _ in opinions]),
        unadapted=before.predicted[rows],
        n_target=n_rows(tables[1]) if fit.n_target else 0,
        adapting=fit.adapting,
        agreement=float(np.mean(agreements or [1.0])),
        known_shares=fit.known_shares,
        costs=costs,
        rows_repeat=rows_repeat(target.X[rows]),
        seed=fit.seed,
    )

    reliance = before.reliance
    if plain is not None:
        own = plain.reliance(stack_rows([source.X, target.X]), encoder.owner, fit.rng)
        reliance = fit.adapting * reliance + (1 - fit.adapting) * own
    filled = Domain(encoder.filled(source.X), source.y, source.weight)
    unfamiliar = is_unfamiliar(filled.X, encoder.filled(target.X), strengths(filled))
    return ledger, AdaptationReport(
        **ledger.findings(),
        classes=fit.classes,
        n_target=ledger.n_target,
        distance=before.distance,
        source_shares=fit.shares,
        unadapted_shares=shares_of(before.predicted, n_classes),
        shares_given=fit.known_shares is not None,
        source_accuracy=before.source_accuracy,
        notes=ignored_columns(encoder) + fit.notes,
        _members={
            "member": [member.name for member, _ in opinions],
            "weight": ledger.weights.tolist(),
        },
        adapting=fit.adapting,
        unfamiliar_share=float(unfamiliar.mean()),
        _unfamiliar=np.union1d(np.asarray(target.rows)[unfamiliar], wild) if fit.n_target else wild,
        _columns=describe_columns(encoder, *tables, source.X, target.X, reliance),
    )
