"""The learning: what your own algorithm, detector, valuation, metric and more are made from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .algorithms import Algorithm
from .detectors import Detector
from .metrics import Metric
from .valuations import Valuation

if TYPE_CHECKING:
    from .exchange import Exchange
    from .forgeries import Sight
    from .partitions import Partition
    from .uploads import Uploads

__all__ = [
    "Algorithm",
    "Detector",
    "Exchange",
    "Metric",
    "Partition",
    "Sight",
    "Uploads",
    "Valuation",
]
_HOMES = {
    "Exchange": ".exchange",
    "Partition": ".partitions",
    "Sight": ".forgeries",
    "Uploads": ".uploads",
}


def __getattr__(name: str) -> Any:
    """A name whose module may load torch is imported on first use."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
