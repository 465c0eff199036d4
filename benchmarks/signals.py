"""Gestures from arm muscles: each person as the target of all the others."""

import argparse

from common import SourceFree, emg, show_comparison
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

import skda
from skda.model_selection import compare_domains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a subfolder a person, as docs/datasets.md says")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    amplitudes = FunctionTransformer(lambda X: abs(X).mean(axis=2) ** 0.5)
    models = {
        "no adaptation": skda.SourceOnlyClassifier(),
        "logistic on amplitudes": skda.make_pipeline(amplitudes, LogisticRegression(max_iter=1000)),
        "DTN": skda.DTNClassifier(),
        "DSAN": skda.DSANClassifier(),
        "source only, then adapt": SourceFree(),
    }
    options = {"tasks": "rest", "seeds": args.seeds, "n_jobs": args.jobs}
    show_comparison(compare_domains(models, emg(args.folder), **options))


if __name__ == "__main__":
    main()
