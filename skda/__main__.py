"""``python -m skda``: each method beside no adaptation, on a task that needs no download."""

import argparse

from sklearn.neighbors import KNeighborsClassifier

import skda


def main() -> None:
    argparse.ArgumentParser(prog="python -m skda", description=__doc__).parse_args()
    Xs, ys, Xt, yt = skda.datasets.load_shifted_digits(return_X_y=True)

    def accuracy(*steps: object) -> float:
        return 100 * skda.make_pipeline(*steps).fit(Xs, ys, X_target=Xt).score(Xt, yt)

    print(f"Digits: {len(Xs)} labelled scans, and {len(Xt)} unlabelled ones from a worse scanner.")
    print("Accuracy (%) on the latter, whose labels are used for this score only.\n")
    print(
        f"{'method':8}{'baseline':22}{'no adaptation':>14}{'adapted':>9}{'change':>8}", flush=True
    )
    network = "the same network", accuracy(skda.SourceOnlyClassifier(random_state=0))
    neighbor = "1-nearest neighbour", accuracy(KNeighborsClassifier(1))
    for name, (baseline, before), steps in [
        ("DTN", network, [skda.DTNClassifier(random_state=0)]),
        ("DSAN", network, [skda.DSANClassifier(random_state=0)]),
        ("TCA", neighbor, [skda.TCA(), KNeighborsClassifier(1)]),
        ("GFK", neighbor, [skda.GFK(), KNeighborsClassifier(1)]),
        ("ARRLS", ("RLS", accuracy(skda.RLSClassifier())), [skda.ARRLSClassifier()]),
    ]:
        after = accuracy(*steps)
        print(f"{name:8}{baseline:22}{before:14.1f}{after:9.1f}{after - before:+8.1f}", flush=True)


if __name__ == "__main__":
    main()
