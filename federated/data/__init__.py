"""Samples: where they come from, and how they are held in memory."""

from .arrays import Classifier, Data  # networks that 0.1 saved name Classifier by this path

__all__ = ["Classifier", "Data"]
