"""The learning: what a detector or a forgery of your own is made from. It knows no money."""

from .detectors import Detector
from .federation import Uploads
from .forgeries import Sight

__all__ = ["Detector", "Sight", "Uploads"]
