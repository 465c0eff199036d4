"""
Semi-supervised adaptation of a table
=====================================

A model of breast tumours moves to a clinic that sees smaller ones and loses some readings.
The measurements are those of Wolberg, Street and Mangasarian; the split and the gaps are made here.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer

from skda import AutoAdaptClassifier

frame, benign = load_breast_cancer(return_X_y=True, as_frame=True)
rng = np.random.default_rng(0)
at_clinic = frame["mean radius"] + rng.normal(0, 3, len(frame)) < 13.5
Xs = frame[~at_clinic]
ys = benign[~at_clinic]
Xt = frame[at_clinic].copy()
yt = benign[at_clinic]
Xt["worst texture"] = Xt["worst texture"].mask(rng.random(len(Xt)) < 0.4)

# %%
# The report says what moved, and how far to trust the model.
model = AutoAdaptClassifier(preset="fast", random_state=0).fit(Xs, ys, X_target=Xt)
print(model.report_)
model.report_.plot()

# %%
# Active learning: the model picks twenty rows to label, which test that estimate.
# The other labels only score the result.
rows = model.suggest_labels(Xt, 20)
rest = np.setdiff1d(np.arange(len(Xt)), rows)
before = model.score(Xt.iloc[rest], yt.iloc[rest])
low, high = model.update(Xt.iloc[rows], yt.iloc[rows]).report_.accuracy_interval
print(f"Accuracy {before:.2f} before and {model.score(Xt.iloc[rest], yt.iloc[rest]):.2f} after.")
print(f"The report's range is {low:.2f} to {high:.2f}.")
