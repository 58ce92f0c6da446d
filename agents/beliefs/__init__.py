"""What devices and the server expect of training, by the names that scenarios use."""

from .base import Belief, Evidence
from .by_class import Auto, ByClass
from .pooled import Pooled

BELIEFS: dict[str, type[Belief]] = {"auto": Auto, "pooled": Pooled, "by_class": ByClass}

__all__ = ["BELIEFS", "Auto", "Belief", "ByClass", "Evidence", "Pooled"]
