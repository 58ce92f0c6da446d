"""The mechanisms, by the names that scenarios use."""

from .base import Context, Mechanism, Terms, Totals
from .contract import Contract, Uniform
from .plain import EqualShare, Local
from .realfm import RealFM

MECHANISMS: dict[str, type[Mechanism]] = {
    "local": Local,
    "equal_share": EqualShare,
    "realfm": RealFM,
    "contract": Contract,
    "uniform": Uniform,
}

__all__ = ["MECHANISMS", "Context", "Mechanism", "Terms", "Totals"]
