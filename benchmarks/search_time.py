"""Print the seconds of a 5 x 5 search over DTN's lam and mu, with whichever skda is on the path."""

import sys
import time

import numpy as np
from sklearn.model_selection import GridSearchCV

import skda
from skda.model_selection import make_target_scorer


def main() -> None:
    X, y, X_target, _ = skda.datasets.fetch_office_caltech("amazon", "webcam", return_X_y=True)
    folds, rows, weights = int(sys.argv[1]), np.arange(len(y)), [0, 1, 10, 100, 1000]
    search = GridSearchCV(
        skda.make_pipeline(skda.DomainScaler(), skda.DTNClassifier(random_state=0)),
        {"dtnclassifier__lam": weights, "dtnclassifier__mu": weights},
        scoring=make_target_scorer(X_target),
        cv=folds if folds > 1 else [(rows, rows)],
    )
    start = time.perf_counter()
    search.fit(X, y, X_target=X_target)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
