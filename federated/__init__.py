"""The learning: what your own detector, valuation, metric, forgery or partition is made from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .detectors import Detector
from .metrics import Metric
from .valuations import Valuation

if TYPE_CHECKING:
    from .federation import Uploads
    from .forgeries import Sight
    from .partitions import Partition

__all__ = ["Detector", "Metric", "Partition", "Sight", "Uploads", "Valuation"]
_HOMES = {"Partition": ".partitions", "Sight": ".forgeries", "Uploads": ".federation"}


def __getattr__(name: str) -> Any:
    """A name whose module may load torch is imported on first use."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
