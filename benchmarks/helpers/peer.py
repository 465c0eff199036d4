"""skada's side of comparisons. Importing skada changes sklearn's settings, so each call does it."""

from typing import Any

import numpy as np

from .common import Task
from .measure import fastest


def _stacked(task: Task) -> dict[str, np.ndarray]:
    """skada takes one array, with the target marked by a negative domain and the label -1."""
    n_source = len(task.X)
    n_target = len(task.X_target)
    return {
        "X": np.concatenate([task.X, task.X_target]),
        "y": np.r_[task.y, np.full(n_target, -1)],
        "sample_domain": np.repeat([1, -2], [n_source, n_target]),
    }


def _accuracy(model: Any, task: Task) -> float:
    domain = np.full(len(task.X_target), -2)
    return 100 * np.mean(model.predict(task.X_target, sample_domain=domain) == task.y_target)


def deep(method: str, task: Task, n_steps: int, device: str, repeats: int) -> dict[str, float]:
    import skada.deep
    import torch
    from skada.deep.modules import GradientReversalLayer
    from torch import nn

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.hidden = nn.Sequential(nn.Linear(task.X.shape[1], 500), nn.Tanh())
            self.head = nn.Linear(500, task.y.max() + 1)

        def forward(self, X: torch.Tensor, sample_weight: None = None) -> torch.Tensor:
            return self.head(self.hidden(X))

    class Discriminator(nn.Sequential):
        def forward(self, X: torch.Tensor) -> torch.Tensor:
            return super().forward(GradientReversalLayer.apply(X, 1))[:, 0].sigmoid()

    def build(epochs: int) -> Any:
        torch.manual_seed(0)
        layers = nn.Linear(500, 128), nn.ReLU(), nn.Linear(128, 1)
        return getattr(skada.deep, method)(
            Network(),
            layer_name="hidden",
            batch_size=100,  # Of each domain.
            max_epochs=epochs,
            train_split=None,
            optimizer=torch.optim.AdamW,
            lr=1e-3,
            verbose=0,
            device=device,
            **{"domain_classifier": Discriminator(*layers)} if method == "DANN" else {},
        )

    data = _stacked(task)
    epochs = n_steps // len(build(1).fit(**data).history[-1, "batches"])
    models = []
    result = fastest(lambda: models.append(build(epochs).fit(**data)), repeats)
    model = models[-1]
    steps = sum(len(epoch["batches"]) for epoch in model.history)
    return result | {"steps": steps, "accuracy": _accuracy(model, task)}


def shallow(
    method: str, params: dict[str, Any], classifier: Any, tasks: list[Task], repeats: int = 1
) -> dict[str, float]:
    import skada
    from sklearn.base import clone

    scores = []

    def work() -> None:
        for task in tasks:
            last = clone(classifier)
            data = _stacked(task)
            if "Reweight" in method:
                last.set_fit_request(sample_weight=True)
            if method == "JDOTRegressor":
                data["y"] = np.where(data["sample_domain"] < 0, np.nan, data["y"])
                model = skada.JDOTRegressor(last, **params)
                model.fit(**data)
                scores.append(100 * model.score(task.X_target, task.y_target))
                continue
            if method == "JDOTClassifier":
                model = skada.JDOTClassifier(last, **params)
            else:
                model = skada.make_da_pipeline(getattr(skada, f"{method}Adapter")(**params), last)
            model.fit(**data)
            scores.append(_accuracy(model, task))

    return fastest(work, repeats) | {"accuracy": float(np.mean(scores))}
