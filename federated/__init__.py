"""The learning: what a detector of your own is made from. This package knows nothing of money."""

from .detectors import Detector
from .federation import Uploads

__all__ = ["Detector", "Uploads"]
