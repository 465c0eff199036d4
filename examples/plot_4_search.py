"""
A search with twenty labels
===========================

The two loss weights of a Deep Transfer Network (DTN), judged by twenty labelled target rows.
"""

from skda import DTNClassifier
from skda.datasets import load_shifted_digits
from skda.inspection import SearchDisplay
from skda.model_selection import TargetGridSearchCV

Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
model = DTNClassifier(hidden_layer_sizes=64, max_steps=200, random_state=0)
labels = {"X_target_labeled": Xt[:20], "y_target_labeled": yt[:20]}
search = TargetGridSearchCV(model, {"lam": [0, 10, 1000], "mu": [0, 10]})
SearchDisplay.from_search(search.fit(Xs, ys, X_target=Xt, **labels), "lam", "mu")

# %%
# The search stands beside the default with the same labels, on the other target rows.
print("chosen:", search.best_params_, search.score(Xt[20:], yt[20:]))
print("default:", model.fit(Xs, ys, X_target=Xt, **labels).score(Xt[20:], yt[20:]))
