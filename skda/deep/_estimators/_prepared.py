"""What the first stage of a fit hands to the other two."""

from dataclasses import dataclass

from ..._core.domains import Domains
from ..._core.typing import Array
from .._data._rows import TrainingRows
from .._safeguards._fallback import Unadapted
from .._safeguards._plan import Plan
from .._safeguards._sample import Sample
from .._safeguards._survey import Survey
from .._training._frozen import Frozen
from .._training._trainer import Trainer
from ..objectives import Objective


@dataclass(frozen=True)
class Prepared:
    #: The arguments of ``fit``, on the host and without any held-out rows.
    data: Domains
    #: These are what is trained: by whom, on which rows, and for which loss.
    trainer: Trainer
    rows: TrainingRows
    objective: Objective
    #: These serve the plan and the safeguards.
    sample: Sample
    unadapted: Unadapted
    frozen: Frozen | None = None
    survey: Survey | None = None
    plan: Plan | None = None
    #: A base classifier's label for each unlabelled row.
    taught_labels: Array | None = None
