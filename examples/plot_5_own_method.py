"""
Your own method, on many tasks
==============================

A deep method is a loss. This one aligns the domains' mean features. It runs beside a Deep
Transfer Network (DTN) and adaptation-regularised least squares (ARRLS), on every pair of three
domains.
"""

from torch import Tensor

import skda
from skda.deep import Batch, Objective, Outputs
from skda.deep.losses import mean_discrepancy
from skda.inspection import ComparisonDisplay
from skda.model_selection import compare_domains


class MeanMatching(Objective):
    def forward(self, out: Outputs, batch: Batch) -> Tensor:
        gap = mean_discrepancy(*batch.split(out.features))
        return self.supervised_loss(out, batch) + 0.3 * batch.progress * gap


Xs, ys, Xt, yt = skda.datasets.load_shifted_digits(return_X_y=True)
domains = {
    "clean": (Xs[:450], ys[:450]),
    "faint": (0.5 * Xs[450:], ys[450:]),
    "slanted": (Xt[:450], yt[:450]),
}
small = {"hidden_layer_sizes": 64, "max_steps": 200}
models = {
    "no adaptation": skda.SourceOnlyClassifier(**small),
    "mean matching": skda.DeepAdaptClassifier(MeanMatching(), **small),
    "DTN": skda.DTNClassifier(**small),
    "ARRLS": skda.ARRLSClassifier(),
}
print(ComparisonDisplay(compare_domains(models, domains)).plot())
