"""
A batch effect, and a few healthy controls
==========================================

A new hospital's assay reads every gene differently, and most of its patients are ill. Removing the
whole difference between the hospitals removes the illness too. Thirty labelled controls show which
part of it is the assay's.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LogisticRegression

from skda import ComBat, make_pipeline

rng = np.random.default_rng(0)
illness = rng.normal(0, 0.5, 40)
offsets = rng.normal(0, 2, 40)
gains = rng.uniform(0.8, 1.3, 40)
ys = np.arange(400) % 2
yt = 1 * (np.arange(400) >= 100)
Xs = np.outer(ys, illness) + rng.normal(size=(400, 40))
Xt = np.outer(yt, illness) + gains * rng.normal(size=(400, 40)) + offsets - illness
controls = {"X_target_labeled": Xt[:30], "y_target_labeled": yt[:30]}

models = {
    "No correction": LogisticRegression().fit(Xs, ys),
    "ComBat": make_pipeline(ComBat(), LogisticRegression()).fit(Xs, ys, X_target=Xt),
    "ComBat with controls": make_pipeline(ComBat(), LogisticRegression()).fit(
        Xs, ys, X_target=Xt, **controls
    ),
}

figure, panels = plt.subplots(1, 3, figsize=(9, 3), layout="constrained", sharey=True)
for axes, (name, model) in zip(panels, models.items(), strict=True):
    logits = model.decision_function(Xt[30:])
    for label, group in enumerate(["healthy", "ill"]):
        axes.hist(logits[yt[30:] == label], bins=20, alpha=0.6, label=group)
    axes.axvline(0, color="0.3", linewidth=1)
    axes.set(title=f"{name}: {model.score(Xt[30:], yt[30:]):.0%} right", xlabel="log-odds of ill")
panels[0].legend()
