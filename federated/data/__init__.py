"""Samples: where they come from, and how they are held in memory."""

from .arrays import Data

__all__ = ["Data"]
