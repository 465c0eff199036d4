"""
One call for text
=================

Reviews of books are labelled. Those of phones share some of their words, and have their own.
"""

import numpy as np

from skda import AutoAdaptClassifier

rng = np.random.default_rng(0)


def reviews(thing: str, bad: list[str], good: list[str]) -> tuple[list[str], np.ndarray]:
    liked = rng.integers(2, size=300)
    shared = [["poor", "my", "this"], ["great", "my", "this"]]
    own = [" and ".join(rng.choice([bad, good][k], 2)) for k in liked]
    return [
        f"{rng.choice(shared[k])} {thing}: {words}" for k, words in zip(liked, own, strict=True)
    ], liked


Xs, ys = reviews("book", ["dull", "slow", "flat"], ["moving", "witty", "wise"])
Xt, yt = reviews("phone", ["slow", "flat", "buggy"], ["witty", "sturdy", "wise"])

# %%
# The default preset adds a pretrained sentence encoder, which it downloads.
model = AutoAdaptClassifier(preset="fast", random_state=0).fit(Xs, ys, X_target=Xt)
print(model.score(Xt, yt), model.predict(["a sturdy and wise phone"]))
