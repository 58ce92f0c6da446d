"""The Mesa model, its round, and playing it into a log."""

from .market import Market

__all__ = ["Market"]
