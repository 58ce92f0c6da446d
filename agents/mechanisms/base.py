"""The path from which released plug-ins could import a mechanism's base class."""

from ..game.mechanism import Context, Mechanism, Terms, Totals

__all__ = ["Context", "Mechanism", "Terms", "Totals"]
