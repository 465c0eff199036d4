"""How two domains differ. None of these needs the target's labels."""

from ._a_distance import local_a_distance, proxy_a_distance
from ._checks import check_domains
from ._mmd import local_mmd, mmd, mmd_test

__all__ = ["check_domains", "local_a_distance", "local_mmd", "mmd", "mmd_test", "proxy_a_distance"]
