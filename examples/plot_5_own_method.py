"""
From a new loss to a paper's table
==================================

This loss aligns the domains' mean features. Its weight is tuned with no target labels, and it runs
beside a Deep Transfer Network (DTN) and beside its own unadapted twin.
"""

from torch import Tensor

import skda
from skda.deep import Batch, Objective, Outputs
from skda.deep.losses import mean_discrepancy
from skda.inspection import ComparisonDisplay
from skda.model_selection import TargetGridSearchCV, compare_domains


class MeanMatching(Objective):
    def __init__(self, weight: float = 0.3) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, out: Outputs, batch: Batch) -> Tensor:
        gap = mean_discrepancy(*batch.split(out.features))
        return self.supervised_loss(out, batch) + self.weight * batch.progress * gap


Xs, ys, Xt, yt = skda.datasets.load_shifted_digits(return_X_y=True)
domains = {"clean": (Xs[:450], ys[:450]), "slanted": (Xt[:450], yt[:450])}
small = {"hidden_layer_sizes": 64, "max_steps": 200}
mine = skda.DeepAdaptClassifier(MeanMatching(), **small)
models = {
    "mean matching": mine,
    "tuned": TargetGridSearchCV(mine, {"objective__weight": [0.03, 3]}),
    "DTN": skda.DTNClassifier(**small),
}
display = ComparisonDisplay(compare_domains(models, domains, seeds=2)).plot()
print(display.to_latex())
