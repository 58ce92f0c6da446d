"""The learning: what your own detector, forgery or partition is made from. It knows no money."""

from .detectors import Detector
from .federation import Uploads
from .forgeries import Sight
from .partitions import Partition

__all__ = ["Detector", "Partition", "Sight", "Uploads"]
