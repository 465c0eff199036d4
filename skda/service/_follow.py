"""What ``adapt`` does, from top to bottom: it makes a target the current batch, and reports."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core.domains import GROUP_SIZE, Domain
from .._core.metric import F_MEASURES, weighs_rare_classes
from .._core.numeric.blocks import sample_rows
from .._core.params import make_rng
from .._core.typing import Array, Data
from .._core.validation import n_rows, take
from .._stats.clusters import relevance_of_columns
from .._stats.label_shift import check_shares
from .._stats.microaggregation import group_means, similar_groups
from .._tables.column_types import Ignored
from ._batch import Batch
from ._checks import Checks, lost_columns
from ._digests import rows_repeat
from ._estimate import accuracy_features, expected_accuracy, expected_log_rmse, rmse_features
from ._familiarity import familiarity_by_distance, familiarity_of_target
from ._findings import findings, source_rmse
from ._model import Reading
from ._novelty import Embedding, Landmarks, Novelty
from ._reference import Reference
from ._report import MANY_CHANGED, MEANS_APART, AdaptationReport, RegressionReport
from ._state import Service
from ._update import fitted_to_labels

#: Labels are suggested, and a batch is described, from a random sample of this many rows.
MAX_SAMPLE_ROWS = 5000
#: So many of the target's probabilities or values are kept, to bring the report up to date.
_MAX_KEPT_ENTRIES = 50_000
_MAX_KEPT_VALUES = 2000


class Sample(NamedTuple):
    """Some rows of a target, and the model's reading of them."""

    X: Data
    rows: Reading
    #: Where they stand in the target, and how many rows that has.
    positions: Array
    n_target: int
    #: The class proportions or the mean of ``y``, if the user gave them.
    known: Any
    notes: list[str]


def followed(service: Service, X: Data, known: Any, source: Domain | None = None) -> Service:
    """Adapt the model to a sample of these rows, and observe that sample."""
    positions = sample_rows(n_rows(X), MAX_SAMPLE_ROWS, make_rng(service.seed))
    sampled = take(X, positions)
    model, rows, notes = service.model.follow(sampled, known)
    sample = Sample(sampled, rows, positions, n_rows(X), known, notes)
    return observed(replace(service, model=model), sample, source)


def observed(service: Any, sample: Sample, source: Domain | None) -> Service:
    """Make a sample the current batch, and write its report.

    ``source`` is a sample of the filled source, if that is at hand. Unfamiliar rows are then found
    by their neighbours, and otherwise by the summary of the source.
    """
    rows = sample.rows
    reader = service.model.reader
    is_own_reference = service.reference is None
    service = _with_first_batch(service, rows, source)
    reference = service.reference

    # How does the batch differ from the reference, and does anything in it look like a mistake?
    columns = reference.columns.describe(reader, rows.table, rows.encoded)
    shifts = reference.shifts(columns, reader, rows.encoded)
    location, familiarity = reference.gaussian.locate(rows.filled)
    if is_own_reference:
        familiarity = familiarity.clip(1)
    checks = service.model.check(sample.X, rows, reference, columns)
    sensitivity, matters = _sensitivity(service, checks)
    lost, findings_of_lost = lost_columns(checks.findings, columns, shifts)

    # Keep a summary of it. Labels of the batch before count as far as the two are alike.
    batch = Batch(
        n_rows=sample.n_target or len(sample.positions),
        sample=service.describer(rows),
        rows_repeat=rows_repeat(rows.encoded),
        location=location,
        distance=0.0 if is_own_reference else reference.distance(location, shifts),
        known=None if isinstance(sample.known, str) else sample.known,
        sensitivity=sensitivity,
    )
    if service.batch is not None:
        n_known = np.inf if service.decider is None else rows.P.shape[1]
        labels = service.labels.for_next_batch(service.batch.location, location, n_known)
        service = replace(service, labels=labels)
    if service.decider is None:
        service = replace(service, batch=_batch_of_values(service, batch))
        if source is not None:
            relevance = relevance_of_columns(source, False)
            familiarity = familiarity_by_distance(source.X, rows.filled, relevance)
    else:
        batch, kept = _batch_of_classes(service, batch, sample, lost)
        service = replace(service, batch=batch)
        novelty, familiarity = _novelty(service, rows, kept, familiarity, source)
        service = replace(service, novelty=novelty)
    service = _with_operating_point(fitted_to_labels(service))

    ignored = [
        f"Column {name!r} is not used: {column.reason}."
        for name, column in zip(reader.names, reader.columns, strict=False)
        if isinstance(column, Ignored) and reference.is_source
    ]
    is_unfamiliar = familiarity < 1
    make_report = _regression_report if service.decider is None else _adaptation_report
    report = make_report(
        service,
        rows,
        n_target=sample.n_target,
        distance=batch.distance,
        notes=ignored + sample.notes,
        unfamiliar_share=float(is_unfamiliar.mean()),
        knows_source=reference.is_source,
        _unfamiliar=sample.positions[is_unfamiliar & (sample.n_target >= GROUP_SIZE)],
        _columns=columns,
        _findings=checks.findings,
        _relied_on=checks.relied_on if matters else findings_of_lost,
    )
    return replace(service, report=report)


def _with_first_batch(service: Any, rows: Reading, source: Domain | None) -> Service:
    """Set what the first batch settles for all later ones."""
    reference = service.reference or Reference.of_batch(service.model.reader, rows)
    embedding = service.describer.embedding or Embedding.fit(rows.filled, source and source.X)
    describer = replace(service.describer, embedding=embedding)
    if service.decider is not None and service.batch is None:
        has_floor = weighs_rare_classes(service.decider.metric)
        floor_shares = rows.P.mean(axis=0) + 1 / len(rows.P) if has_floor else None
        describer = replace(describer, linear=reference.linear, floor_shares=floor_shares)
        if (held := reference.held_out) is not None:
            on_source = held.decisions.get((service.decider.metric, service.decider.positive))
            service = replace(service, decider=replace(service.decider, on_source=on_source))
    return replace(service, reference=reference, describer=describer)


def _with_operating_point(service: Service) -> Service:
    """With no source, let the rule for an F-measure on the first batch stand in for that."""
    decider = service.decider
    if decider is None or decider.on_source is not None or decider.metric not in F_MEASURES:
        return service
    if service.labels.all is not None:
        return service
    return replace(service, decider=replace(decider, on_source=decider.decision))


def _sensitivity(service: Service, checks: Checks) -> tuple[float, bool]:
    """Return how far the other reading changes the predictions, and whether to warn of that."""
    if checks.outputs is None:
        return 0.0, False
    as_given, otherwise = checks.outputs
    if service.decider is None:
        gap = float(np.sqrt(np.mean((as_given - otherwise) ** 2)))
        return gap, gap > MEANS_APART * source_rmse(service)
    changed = float(np.mean(as_given.argmax(axis=1) != otherwise.argmax(axis=1)))
    return changed, changed > MANY_CHANGED


def _batch_of_values(service: Any, batch: Batch) -> Batch:
    """Replace the batch's rows by means of a few, and estimate the error on it."""
    rng = make_rng(service.seed)
    kept = batch.sample[sample_rows(len(batch.sample.decision), _MAX_KEPT_VALUES, rng)]
    alike = similar_groups(kept.decision[:, 0], np.zeros(len(kept.decision), int))
    batch = replace(batch, sample=kept.aggregated(alike, rng))
    if (held := service.reference.held_out) is None:
        return batch
    features = rmse_features(held, batch.distance)
    expected = expected_log_rmse(held, features, batch.n_rows, service.model.members.kind)
    return replace(batch, features=features, expected=expected)


def _batch_of_classes(
    service: Any, batch: Batch, sample: Sample, lost: float
) -> tuple[Batch, Array]:
    """Do the same for a classifier. Also return which of the sample's rows were kept."""
    P = sample.rows.P
    rng = make_rng(service.seed)
    kept = sample_rows(len(P), max(200, _MAX_KEPT_ENTRIES // P.shape[1]), rng)
    alike = similar_groups(P[kept].max(axis=1), P[kept].argmax(axis=1))
    statistics = batch.sample.statistics
    batch = replace(
        batch,
        sample=batch.sample[kept].aggregated(alike, rng),
        P=group_means(P[kept], alike),
        unadapted=service.model.unadapted(sample.X, sample.rows)[kept],
        moments=np.array([statistics.mean(axis=0), statistics.std(axis=0)]),
    )
    if batch.known is not None:
        classes = service.decider.task.classes[: P.shape[1]]
        batch = replace(batch, known=check_shares(batch.known, classes, quiet=True))
    if (held := service.reference.held_out) is not None:
        features = accuracy_features(held, P, batch.distance)
        expected = expected_accuracy(held, features, batch.n_rows, service.model.members.kind, lost)
        batch = replace(batch, features=features, expected=expected)
    return batch, kept


def _novelty(
    service: Any, rows: Reading, kept: Array, familiarity: Array, source: Domain | None
) -> tuple[Novelty, Array]:
    """Place landmarks among the rows. Also return each row's familiarity."""
    reader = service.model.reader
    if source is not None and (linear := service.reference.linear) is not None:
        familiarity = familiarity_of_target(source, rows, service.batch.known, linear, reader)
    # A position means what it did for earlier batches, so their labels keep theirs.
    locate = service.novelty.landmarks.locate if service.novelty else service.describer.embedding
    landmarks = Landmarks.fit(locate, rows, familiarity)
    positions = locate(rows)
    familiarity = np.where(np.isnan(familiarity), landmarks.score(positions), familiarity)
    return Novelty(landmarks, landmarks.cells(positions[kept])), familiarity


def _adaptation_report(service: Any, rows: Reading, **about_batch: Any) -> AdaptationReport:
    members = service.model.members
    held = service.reference.held_out
    agreements = np.mean(rows.outputs.argmax(axis=1) == rows.P.argmax(axis=1)[:, None], axis=0)
    return AdaptationReport(
        source_accuracy=np.nan if held is None else held.score,
        adapting=float(members.weights @ members.adapts),
        agreement=float(members.weights @ agreements),
        _members={"member": members.names, "weight": members.weights.tolist()},
        _agreements=agreements.tolist(),
        **about_batch,
        **findings(service),
    )


def _regression_report(service: Any, rows: Reading, **about_batch: Any) -> RegressionReport:
    members = service.model.members
    means = rows.outputs[:, 0].mean(axis=0)

    def mean_of(is_chosen: Array) -> float:
        return float(np.average(means, weights=members.weights * is_chosen + 1e-300))

    return RegressionReport(
        source_rmse=source_rmse(service),
        source_mean=service.reference.summary_of_y,
        unaligned_mean=mean_of(~members.aligns),
        aligned_mean=mean_of(members.aligns if members.aligns.any() else ~members.aligns),
        mean_given=service.batch.known is not None,
        aligned=float(members.weights @ members.aligns),
        _members={
            "member": members.names,
            "weight": members.weights.tolist(),
            "mean": means.tolist(),
        },
        **about_batch,
        **findings(service),
    )
