"""What ``update`` does, from top to bottom. Each step returns a new service."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.domains import GROUP_SIZE
from .._core.typing import Array, Data
from .._stats.calibration import uncentered_probabilities
from ._correction import MAX_FOLDS, DriftCorrection, LogitCorrection, ValueCorrection
from ._findings import findings, sampling_weights, source_rmse
from ._labels import Labels, look_random
from ._model import Reading
from ._novelty import NewClasses
from ._state import Service

#: The prior of the labels' offset is at least this part of the offset that they show.
_LEAST_REACH = 0.1


def updated(service: Service, X: Data, rows: Reading, y: Array, learn: bool) -> Service:
    """Return the service after it has taken labelled rows, which the model read as ``rows``."""
    batch = service.batch
    assert batch is not None
    # A label is kept with what the model made of its row, rounded so as not to give the row away.
    features = service.describer(rows).coarsened(batch.sample, service.describer.resolution)
    if service.decider is None:
        y = service.describer.standardized(y)  # type: ignore[union-attr]
        positions = np.empty((len(y), 0))
    else:
        service, y, positions = _encode_classes(service, rows, y, learn)
    new = Labels.of(features, y, service.model.digests(X, rows), positions, learn)
    labels = service.labels.with_labels(new, batch.rows_repeat)

    taught = fitted_to_labels(replace(service, labels=labels))
    if not learn:
        taught = replace(service, labels=taught.labels, held_out=taught.held_out)
    return replace(taught, report=replace(taught.report, **findings(taught)))


def _encode_classes(
    service: Any, rows: Reading, y: Array, learn: bool
) -> tuple[Service, Array, Array]:
    """Return the service with any new classes, the labels' codes, and the rows' positions."""
    decider = service.decider
    landmarks = service.novelty.landmarks
    task = decider.task.extended(y, "y")
    codes = task.encode(y, "y")
    positions = landmarks.locate(rows)

    counts = np.bincount(codes)
    commonest = counts.argmax()
    is_new = commonest >= len(decider.task.classes)
    if is_new and counts[commonest] > max(GROUP_SIZE, len(y) / 2):
        is_unfamiliar = landmarks.score(positions[codes == commonest]) < 1
        if is_unfamiliar.mean() < 0.5:
            raise ValueError(
                f"y has {task.classes.tolist()[commonest]!r} for {counts[commonest]} of its "
                f"{len(y)} rows, which is no class of the source. If it marks unlabelled rows, "
                "pass only the labelled ones. If it is a new class, pass its rows together with at "
                "least as many of the known classes."
            )

    if learn:
        decider = replace(decider, task=task)
    # A class that the model may not learn is one that it always gets wrong.
    codes = np.where(codes < len(decider.task.classes), codes, -1)
    positions = landmarks.blur(positions, codes >= rows.P.shape[1])
    return replace(service, decider=decider), codes, positions


def fitted_to_labels(service: Service) -> Service:
    """Fit anew all that depends on the labels so far."""
    service = replace(service, correction=None, held_out=None)
    if service.decider is None:
        return _correct_values(service)
    service = _review_labels(service)
    if service.labels.all is not None:
        service = _correct_logits(service)
        service = _add_classes(service)
    return _tune_decision(service)


# These are a classifier's steps.


def _review_labels(service: Any) -> Service:
    """Mark the labels that are no random sample, and drop a class that has lost all of its own."""

    def are_random(labels: Labels) -> bool:
        return look_random(labels, sampling_weights(service, labels), service.batch.moments)

    n_known = service.batch.P.shape[1]
    labels, present = service.labels.marked(are_random).without_lost_classes(n_known)
    return replace(
        service,
        labels=labels,
        decider=service.decider.with_classes(present, n_known),
        novelty=replace(service.novelty, new_classes=None),
    )


def _correct_logits(service: Any) -> Service:
    """Fit the correction to the labels of the source's classes."""
    labels = service.labels.all
    batch = service.batch
    is_used = labels.learns & (labels.y >= 0) & (labels.y < batch.P.shape[1])

    # A row whose class is known is not of a new one, and neither are its neighbours.
    novelty = service.novelty
    if len(current := np.flatnonzero(is_used[: service.labels.count])):
        landmarks = novelty.landmarks.with_known_rows(labels.positions[current])
        novelty = replace(novelty, landmarks=landmarks)

    are_random = bool(np.any(is_used & labels.is_fair))
    if are_random:
        is_used &= labels.is_fair
    features = labels.features[is_used]
    y = labels.y[is_used]
    weights = service.labels.weights[is_used]

    correction: Any = None
    held_out = uncentered_probabilities(labels.features.decision, service.describer.floor_shares)
    if len(y) and (are_random or np.ptp(y)):
        knows_source = service.reference is not None and service.reference.is_source
        correction, left_out = LogitCorrection.fit(
            features,
            y,
            np.arange(len(y)),
            weights,
            learns_shares=are_random and batch.known is None,
            distance=batch.distance if knows_source else None,
        )
        held_out = correction(labels.features)
        held_out[is_used] = left_out
    elif len(y) and (linear := service.describer.linear) is not None:
        correction = DriftCorrection.fit(linear, features.scores, y, weights)
        held_out = correction(labels.features)
    return replace(service, correction=correction, held_out=held_out, novelty=novelty)


def _add_classes(service: Any) -> Service:
    """Fit the classes that the source lacks, if labels named any."""
    labels = service.labels.all
    n_classes = len(service.decider.costs)
    if n_classes == service.batch.P.shape[1]:
        return service

    def fit(is_used: Array) -> NewClasses:
        is_used = is_used & labels.learns
        landmarks = service.novelty.landmarks
        return landmarks.new_classes(labels.positions[is_used], labels.y[is_used], n_classes)

    folds = np.arange(len(labels.y)) % MAX_FOLDS
    held_out = np.empty((len(folds), n_classes))
    for k in np.unique(folds):
        rows = folds == k
        held_out[rows] = fit(~rows).extend(service.held_out[rows], labels.positions[rows])
    novelty = replace(service.novelty, new_classes=fit(labels.learns))
    return replace(service, novelty=novelty, held_out=held_out)


def _tune_decision(service: Any) -> Service:
    """Choose the rule that turns the corrected probabilities into classes."""
    batch = service.batch
    P = service.sample_probabilities()
    shares = P.mean(axis=0)
    is_told = batch.known is not None or service.novelty.new_classes is not None
    if not is_told and service.reference is not None:
        # To make all classes count alike, P is divided by its mean if only the rows have moved,
        # and by the source's proportions if only the classes' have. Nothing says which, and the
        # larger magnifies no class that may be absent.
        ratios = service.reference.summary_of_y / batch.P.mean(axis=0).clip(1e-12)
        shares = shares * np.fmax(1, ratios)
    current = service.labels.current
    has_labels = current is not None and np.any(current.learns & current.is_fair)
    decider = service.decider.tuned(P, shares, batch.unadapted, is_told, has_labels)
    return replace(service, decider=decider)


# This is a regressor's only step.


def _correct_values(service: Any) -> Service:
    if (labels := service.labels.all) is None:
        return service
    if not (is_used := labels.learns).any():
        return replace(service, held_out=labels.scored_y - labels.features.decision[:, 0])

    # The priors are multiples of the expected error, and must reach an offset that all labels show.
    batch = service.batch
    residuals = (labels.y - labels.features.decision[:, 0])[is_used]
    if batch.expected is None:
        error = np.sqrt(np.mean(residuals**2) / 2) + service.describer.resolution
    else:
        expected = np.exp(batch.expected[0])
        error = np.sqrt(expected * np.fmin(source_rmse(service), expected)) / service.describer.unit
    correction, left_out = ValueCorrection.fit(
        labels.features[is_used],
        labels.y[is_used],
        batch.sample,
        max(error, _LEAST_REACH * abs(np.median(residuals)), 1e-9),
        batch.known is not None,
        service.labels.weights[is_used],
    )
    held_out = labels.y - correction(labels.features)[:, 0]
    held_out[is_used] = left_out
    return replace(service, correction=correction, held_out=held_out + labels.scored_y - labels.y)
