"""
One call for signals
====================

Three machines hum at three pitches. A new sensor hears more noise, and less of the high notes.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier

import skda

rng = np.random.default_rng(0)


def record(noise: float, damping: float) -> tuple[np.ndarray, np.ndarray]:
    machine = rng.integers(3, size=150)
    hum = np.sin(np.outer(0.5 + 0.4 * machine + rng.normal(0, 0.05, 150), np.arange(256)))
    return lfilter([1], [1, -damping], hum + rng.normal(0, noise, hum.shape))[:, None], machine


Xs, ys = record(0.5, 0)
Xt, yt = record(1.2, 0.6)
plain = skda.make_pipeline(skda.SignalFeatures(), RandomForestClassifier(random_state=0))
models = {"a forest": plain, "adapted": skda.AutoAdaptClassifier(preset="fast", random_state=0)}
scores = [model.fit(Xs, ys, X_target=Xt).score(Xt, yt) for model in models.values()]

axes = plt.figure(figsize=(6, 2), layout="constrained").gca()
axes.bar_label(axes.barh(list(models), scores), fmt="%.2f")
axes.set(title="Accuracy on the new sensor", xlim=(0, 1.1))
