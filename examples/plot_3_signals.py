"""
Source-free adaptation to a new sensor
======================================

Three gestures each make one of three channels loud. A new sensor has other gains.
"""

import matplotlib.pyplot as plt
import numpy as np

from skda import SourceOnlyClassifier

rng = np.random.default_rng(0)


def record(gains: list[float]) -> tuple[np.ndarray, np.ndarray]:
    gestures = rng.integers(3, size=300)
    loudness = (1 + np.eye(3)[gestures]) * gains
    return loudness[:, :, None] * rng.standard_normal((300, 3, 50)), gestures


# %%
# The model is trained once. ``adapt`` then needs only the model and unlabelled signals.
model = SourceOnlyClassifier(max_steps=200, random_state=0).fit(*record([1, 1, 1]))
Xt, yt = record([2.2, 1, 0.6])
adapted = model.adapt(Xt)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
left.plot(Xt[0].T + [0, 10, 20], linewidth=1)
left.set(title=f"Gesture {yt[0]} on the new sensor", xlabel="time", yticks=[])
bars = right.barh(["as trained", "adapted"], [model.score(Xt, yt), adapted.score(Xt, yt)])
right.bar_label(bars, fmt="%.2f")
right.set(title="Accuracy on the new sensor", xlim=(0, 1.1))

# %%
# The result is a plain module from raw signals to logits.
print(adapted.to_torch())
