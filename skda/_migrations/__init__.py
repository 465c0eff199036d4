"""The only code that knows what earlier releases saved."""

from ._paths import register_moved_paths
from ._steps import migrate

__all__ = ["migrate", "register_moved_paths"]
