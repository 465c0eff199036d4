"""
A drifting instrument, or another population?
=============================================

Both move the features. Aligning the domains mends the first and ruins the second.
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error

from skda import AutoAdaptRegressor, DomainScaler, make_pipeline
from skda.datasets import make_shift

figure, panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
titles = {"mean": "Another instrument", "population": "Another population"}
for axes, (kind, title) in zip(panels, titles.items(), strict=True):
    Xs, ys, Xt, yt = make_shift(kind, task="regression", random_state=0)
    models = {
        "ridge": Ridge().fit(Xs, ys),
        "scaled, then ridge": make_pipeline(DomainScaler(), Ridge()).fit(Xs, ys, X_target=Xt),
        "AutoAdaptRegressor": AutoAdaptRegressor(random_state=0).fit(Xs, ys, X_target=Xt),
    }
    for name, model in models.items():
        predicted = model.predict(Xt)
        error = root_mean_squared_error(yt, predicted)
        axes.scatter(yt, predicted, s=8, alpha=0.6, label=f"{name}: RMSE {error:.2f}")
    axes.axline((0, 0), slope=1, color="0.4", linewidth=1)
    axes.set(title=title, xlabel="true value", ylabel="prediction")
    axes.legend(fontsize="small")
