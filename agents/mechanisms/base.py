"""The path from which released plug-ins could import a mechanism's base class."""

from ..base import Totals
from ..game.mechanism import Context, Mechanism, Terms

__all__ = ["Context", "Mechanism", "Terms", "Totals"]
