"""All that one network's training needs to know, beside its rows."""

from dataclasses import dataclass

from ..._core.typing import Array
from .._data._rows import TrainingRows
from ._optimizers import Schedule
from ._settings import Settings

#: A base classifier's labels guide this share of the steps.
TAUGHT_SHARE = 1 / 3


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    #: The number of steps of each round.
    rounds: list[int]
    schedule: Schedule
    bfloat16: bool
    seed: int
    #: The estimator's parameter, and whether the network and the objective are both skda's own.
    cuda_graph: bool | str
    is_built_in: bool
    #: Identifies the data and settings, so that a checkpoint resumes only its own fit.
    fingerprint: str = ""
    #: Source rows that are not trained on.
    held_out: TrainingRows | None = None
    #: A base classifier's label for each unlabelled row.
    taught_labels: Array | None = None

    def steps_before(self, round_index: int) -> int:
        return sum(self.rounds[:round_index])

    def is_taught(self, round_index: int) -> bool:
        has_begun_in_time = self.steps_before(round_index) < TAUGHT_SHARE * sum(self.rounds)
        return self.taught_labels is not None and has_begun_in_time
