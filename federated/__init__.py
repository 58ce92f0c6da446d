"""The learning: what your own detector, valuation, forgery or partition is made from."""

from .detectors import Detector
from .federation import Uploads
from .forgeries import Sight
from .partitions import Partition
from .valuations import Valuation

__all__ = ["Detector", "Partition", "Sight", "Uploads", "Valuation"]
