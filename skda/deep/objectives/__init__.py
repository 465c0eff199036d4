"""The mathematics of each deep method, and the base class for a method of your own."""

from ._adversarial import CDANObjective, DANNObjective
from ._arguments import Batch, Outputs, Problem
from ._base import Objective, SourceOnlyObjective, progress_of
from ._dsan import DSANObjective
from ._dtn import DTNObjective
from ._joint import DeepJDOTObjective, JANObjective
from ._m3sda import M3SDAObjective
from ._mcc import MCCObjective
from ._mdd import MDDObjective
from ._mean_teacher import MeanTeacherObjective
from ._moments import CORALObjective, DANObjective
from ._penalized import phased_in
from ._sum import Sum

__all__ = [
    "Batch",
    "CDANObjective",
    "CORALObjective",
    "DANNObjective",
    "DANObjective",
    "DSANObjective",
    "DTNObjective",
    "DeepJDOTObjective",
    "JANObjective",
    "M3SDAObjective",
    "MCCObjective",
    "MDDObjective",
    "MeanTeacherObjective",
    "Objective",
    "Outputs",
    "Problem",
    "SourceOnlyObjective",
    "Sum",
    "phased_in",
    "progress_of",
]
