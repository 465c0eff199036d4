"""
Moving a calibration to another spectrometer
============================================

The second instrument has fewer wavelengths, another gain and a sloping baseline. Twelve standards
that were measured on both are enough to map its spectra onto the first one's.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import root_mean_squared_error

from skda import PiecewiseDirectStandardization, make_pipeline

rng = np.random.default_rng(0)
first = np.linspace(1100, 2500, 200)
second = np.linspace(1100, 2500, 140)


def measure(amounts: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Return the spectra of mixtures of five substances, each of which has one peak."""
    peaks = np.exp(-(((wavelengths - np.linspace(1300, 2300, 5)[:, None]) / 130) ** 2))
    return amounts @ peaks + rng.normal(0, 0.005, (len(amounts), len(wavelengths)))


def measure_on_second(amounts: np.ndarray) -> np.ndarray:
    return 1.2 * measure(amounts, second + 12) + (second - 1100) / 2000


ours, theirs, standards = (rng.uniform(0.2, 1, (n, 5)) for n in (80, 60, 12))
Xs = measure(ours, first)
Xt = measure_on_second(theirs)
model = make_pipeline(PiecewiseDirectStandardization(), PLSRegression(5))
model.fit(
    Xs,
    ours[:, 2],
    X_target=Xt,
    X_standards=measure(standards, first),
    X_target_standards=measure_on_second(standards),
)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.plot(first, measure(theirs[:1], first)[0], color="0.7", linewidth=4, label="first instrument")
left.plot(second, Xt[0], label="second instrument")
left.plot(first, model[0].transform(Xt[:1])[0], label="second, standardised")
left.set(title="One new sample", xlabel="wavelength (nm)", ylabel="absorbance")
left.legend(fontsize="small")

interpolated = np.array([np.interp(first, second, row) for row in Xt])
predictions = {"interpolated": model[1].predict(interpolated), "standardised": model.predict(Xt)}
for name, predicted in predictions.items():
    error = root_mean_squared_error(theirs[:, 2], predicted)
    right.scatter(theirs[:, 2], predicted, s=10, label=f"{name}: RMSE {error:.3f}")
right.axline((0.5, 0.5), slope=1, color="0.4", linewidth=1)
right.set(title="The third substance", xlabel="true amount", ylabel="prediction")
right.legend(fontsize="small")
