"""Band powers, covariances between channels, and the course of the spectrum."""

from typing import Self

import numpy as np
from scipy import fft
from scipy.signal import get_window
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.feature_selection import f_classif
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from .._core.domains import Domain
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import map_rows, sample_rows
from .._core.numeric.spectra import band_matrix
from .._core.params import AUTO, ParamsMixin, integer
from .._core.saving import Saved
from .._core.typing import Array, Data
from .._core.validation import check_signals
from .._stats.clusters import relevance_for_classes

_FRAME = 256
_MAX_ROWS = 500
#: More channels have too many pairs.
_MAX_PAIRED_CHANNELS = 32
_BANDS = 24
_STAGES = 5
#: Stages are kept if the labels explain this much of them, as a part of what they do of the bands.
_USEFUL = 0.25
#: The waveform is thinned to at most so many samples, and kept if it is this surely informative.
_SAMPLES = 32
_SIGNIFICANCE = 1e-3
#: Powers are measured down to this part of the window's mean, so that silence is finite.
_FLOOR = 1e-6


def _fill_gaps(X: Array) -> Array:
    """Fill missing readings by linear interpolation. A channel with no reading becomes flat."""
    X, time = X.astype(np.float64), np.arange(X.shape[2])
    for i, j in np.argwhere(np.isnan(X).any(axis=2)):
        seen = ~np.isnan(X[i, j])
        X[i, j] = np.interp(time, time[seen], X[i, j, seen]) if seen.any() else 0.0
    return X


def _log_correlations(X: Array) -> Array:
    """Return the off-diagonal of the logarithm of each window's correlation matrix: its tangent
    vector.
    """
    Z = (X - X.mean(axis=2, keepdims=True)) / X.std(axis=2, keepdims=True).clip(1e-300)
    values, vectors = np.linalg.eigh(Z @ Z.transpose(0, 2, 1) / X.shape[2])
    logs = (vectors * np.log(values.clip(0) + 0.1)[:, None]) @ vectors.transpose(0, 2, 1)
    return logs[:, *np.triu_indices(X.shape[1], 1)]


def _frames(length: int, size: int) -> Array:
    """Return the positions of frames that overlap by half or more, and cover the whole window."""
    n_frames = 1 + int(np.ceil(2 * (length - size) / size))
    return np.linspace(0, length - size, n_frames).round().astype(int)[:, None] + np.arange(size)


def _waveform(X: Array, n_samples: int) -> Array:
    """Return each channel's mean in equal stretches of time, less the mean of the whole window."""
    starts = np.arange(n_samples + 1) * X.shape[2] // max(1, n_samples)
    means = np.add.reduceat(X, starts[:-1], axis=2) / np.diff(starts)
    return (means - X.mean(axis=2, keepdims=True)).reshape(len(X), -1)


def _medians(features: Array) -> Array:
    return np.nan_to_num(np.ma.median(np.ma.masked_invalid(features), axis=0).filled(0))


def _is_informative(features: Array, codes: Array) -> bool:
    """Test whether any column's mean differs between the classes, with Bonferroni's correction."""
    varies = np.ptp(features, axis=0) > 0
    if not varies.any() or not 1 < codes.max() + 1 < len(codes):
        return False
    with np.errstate(divide="ignore", invalid="ignore"):
        return bool(np.any(f_classif(features[:, varies], codes)[1] < _SIGNIFICANCE / varies.sum()))


def _stages(power: Array, n_stages: int, floor: float) -> Array:
    """Return the spectrum in each stage, less their mean. Stages hold equal parts of the loudness.

    So it does not matter when in the window an event starts, or how fast it goes.
    """
    loudness = (power.sum(axis=(1, 2)) + 1e-300) ** 0.3
    loudness /= loudness.sum(axis=1, keepdims=True)
    place = n_stages * (loudness.cumsum(axis=1) - loudness / 2) - 0.5
    weights = loudness[..., None] * np.exp(-2 * (place[..., None] - np.arange(n_stages)) ** 2)
    least = floor * power.mean(axis=(2, 3), keepdims=True) + 1e-300
    logs = (
        np.log(power + least) @ (weights / (weights.sum(axis=1, keepdims=True) + 1e-300))[:, None]
    )
    return (logs - logs.mean(axis=3, keepdims=True)).reshape(len(power), -1)


class SignalFeatures(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ParamsMixin, Saved, BaseEstimator
):
    """Turn windows of shape (rows, channels, time) into feature vectors.

    Each channel gives its log band powers, log deviation and mean. From 2 to 32 channels also
    give their correlations, in the tangent space. Missing readings (NaN) are interpolated, and a
    dead channel gets the features that are usual in ``fit``.

    Parameters
    ----------
    n_bands : int or "auto", default="auto"
        The most bands, from 0 to half the sampling rate. The low ones are narrower. "auto" is 24,
        or 1 if the waveform says something about ``y`` and the bands do not.
    n_stages : int or "auto", default="auto"
        How many stages of an event, such as a spoken word, get their own spectrum. "auto" is 5 if
        the stages say something about ``y``, and otherwise 1.
    n_samples : int or "auto", default="auto"
        How many samples of each channel's thinned waveform are features too. They show an evoked
        response, which comes at a fixed time. "auto" is up to 32 if their mean differs
        significantly with ``y``, and otherwise 0.

    Attributes
    ----------
    n_bands_, n_stages_, n_samples_ : int
        What the three parameters came to.

    See Also
    --------
    skda.AutoAdaptClassifier : Takes signals as they are.

    Examples
    --------
    >>> windows = np.random.default_rng(0).standard_normal((10, 2, 128))
    >>> SignalFeatures(n_bands=8).fit_transform(windows).shape
    (10, 21)
    """

    _rules = {
        "n_bands": integer(1) | AUTO,
        "n_stages": integer(1) | AUTO,
        "n_samples": integer(0) | AUTO,
    }

    def __init__(
        self,
        *,
        n_bands: int | str = "auto",
        n_stages: int | str = "auto",
        n_samples: int | str = "auto",
    ) -> None:
        self.n_bands = n_bands
        self.n_stages = n_stages
        self.n_samples = n_samples

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    @atomic_fit
    def fit(self, X: Data, y: Data = None) -> Self:
        """Learn the windows' shape, and from any ``y`` whether the order in time matters."""
        X = check_signals(X, "X")
        self._shape_ = X.shape[1:]
        rows = sample_rows(len(X), _MAX_ROWS, np.random.default_rng(0))
        length = X.shape[2]
        self._floor_ = _FLOOR
        codes = None if y is None else _as_classes(np.asarray(y)[rows])
        self.n_samples_ = min(length, _SAMPLES if self.n_samples == "auto" else int(self.n_samples))
        if self.n_samples == "auto":
            waveform = _waveform(_fill_gaps(X[rows]), self.n_samples_)
            self.n_samples_ *= codes is not None and _is_informative(waveform, codes)
        tries = self.n_stages == "auto" and y is not None and X.shape[2] >= 2 * _STAGES
        self.n_stages_ = _STAGES if tries else 1 if self.n_stages == "auto" else int(self.n_stages)
        self.n_bands_ = _BANDS if self.n_bands == "auto" else int(self.n_bands)
        self._frames_ = _frames(length, min(_FRAME, length))
        self._stage_frames_ = _frames(length, int(np.clip(length // self.n_stages_, 2, _FRAME)))
        whole, stages = self._blocks(X[rows])
        whole = np.where(np.isnan(whole), _medians(whole), whole)
        if tries and codes is not None:
            source_rows, target_rows = (
                np.quantile(relevance_for_classes(Domain(block, codes)), 0.9)
                for block in (stages, whole)
            )
            is_useful = source_rows > _USEFUL * target_rows and _is_informative(stages, codes)
            self.n_stages_ = _STAGES if is_useful else 1
        if self.n_bands == "auto" and self.n_samples_ and codes is not None and self.n_stages_ == 1:
            bands = np.log(
                self._powers(_fill_gaps(X[rows]), self._frames_, _BANDS).mean(axis=3) + 1e-300
            )
            if not _is_informative(bands.reshape(len(rows), -1), codes):
                self.n_bands_ = 1
                whole = self._blocks(X[rows])[0]
        self._fill_ = _medians(whole)
        self._use(n_bands=self.n_bands_, n_stages=self.n_stages_, n_samples=self.n_samples_)
        self._n_features_out = self.transform(X[:1]).shape[1]
        return self

    def _powers(self, X: Array, frames: Array, n_bands: int) -> Array:
        """Return band powers of shape (n_rows, n_channels, n_bands, n_frames)."""
        size = frames.shape[1]
        window = get_window("hann", frames.shape[1])
        parts = X[:, :, frames]
        parts -= parts.mean(axis=3, keepdims=True)
        spectra = fft.rfft(np.multiply(parts, window, out=parts))[..., 1:].swapaxes(2, 3)
        # Each frequency but the highest stands for its negative too.
        sides = np.where(2 * np.arange(1, size // 2 + 1) < size, 2, 1) / (window @ window)
        power = (spectra.real**2 + spectra.imag**2) * sides[:, None]
        return band_matrix(power.shape[2], n_bands) @ power

    def _blocks(self, X: Array) -> tuple[Array, Array]:
        """Return the features of whole windows, which are NaN for a dead channel, and those of
        stages.
        """
        n, n_channels, _ = X.shape
        X = _fill_gaps(X)
        power = self._powers(X, self._frames_, self.n_bands_).mean(axis=3)
        deviation = np.where(np.ptp(X, axis=2) > 0, X.std(axis=2), np.nan)[..., None]
        logs = np.log(power + self._floor_ * deviation**2)
        whole = [np.dstack([logs, np.log(deviation), X.mean(axis=2)]).reshape(n, -1)]
        whole += [_log_correlations(X)] if n_channels <= _MAX_PAIRED_CHANNELS else []
        whole += [_waveform(X, self.n_samples_)]
        if self.n_stages_ == 1:
            return np.hstack(whole), np.empty((n, 0))
        stages = _stages(
            self._powers(X, self._stage_frames_, -(-self.n_bands_ // 2)),
            self.n_stages_,
            self._floor_,
        )
        return np.hstack(whole), stages

    def transform(self, X: Data) -> Data:
        """Return the features of each window."""
        check_is_fitted(self)
        X = check_signals(X, "X")
        if X.shape[1:] != self._shape_:
            raise ValueError(f"X has windows of shape {X.shape[1:]}; fit had {self._shape_}.")

        def one_block(rows: Array) -> Array:
            whole, stages = self._blocks(rows)
            return np.c_[np.where(np.isnan(whole), self._fill_, whole), stages]

        return map_rows(one_block, X, 4 * X[0].size)


def _as_classes(y: Array) -> Array:
    """Return codes of the labels, or of the quarters of a regressor's values."""
    y = y.reshape(len(y), -1)[:, 0]
    if y.dtype.kind in "iuf" and (type_of_target(y) == "continuous" or len(set(y)) > len(y) / 4):
        y = np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)
    return np.unique(y, return_inverse=True)[1]
