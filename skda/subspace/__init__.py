"""Methods that find a representation in which the two domains look alike."""

from ._coral import CORAL
from ._dipls import DIPLSRegressor
from ._fssl import FSSL
from ._gfk import GFK
from ._jda import JDA
from ._sa import SubspaceAlignment
from ._spl import SPLClassifier
from ._tca import TCA
from ._tjm import TJM

__all__ = [
    "CORAL",
    "FSSL",
    "GFK",
    "JDA",
    "TCA",
    "TJM",
    "DIPLSRegressor",
    "SPLClassifier",
    "SubspaceAlignment",
]
