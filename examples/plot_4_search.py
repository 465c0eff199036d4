"""
A search with twenty labels
===========================

The two loss weights of a Deep Transfer Network (DTN), judged by twenty labelled target rows
that no candidate learns from.
"""

import numpy as np
from sklearn.model_selection import GridSearchCV

from skda import DTNClassifier
from skda.datasets import load_shifted_digits
from skda.inspection import SearchDisplay
from skda.model_selection import keep_default, make_target_scorer

Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
model = DTNClassifier(hidden_layer_sizes=64, max_steps=200, random_state=0)
rows, weights = np.arange(len(Xs)), [0, 10, 1000]
search = GridSearchCV(
    model,
    {"lam": weights, "mu": weights},
    scoring=make_target_scorer(Xt, X_target_labeled=Xt[:20], y_target_labeled=yt[:20]),
    cv=[(rows, rows)],
    refit=keep_default(model),
).fit(Xs, ys, X_target=Xt)
SearchDisplay.from_search(search, "lam", "mu")

# %%
# The search stands beside the default, on the other target rows.
print("chosen:", search.best_params_, search.best_estimator_.score(Xt[20:], yt[20:]))
print("default:", model.fit(Xs, ys, X_target=Xt).score(Xt[20:], yt[20:]))
