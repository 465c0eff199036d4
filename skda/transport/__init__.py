"""Moving the target onto the source by optimal transport. Needs the ``transport`` extra."""

from ._transformer import OptimalTransport

__all__ = ["OptimalTransport"]
