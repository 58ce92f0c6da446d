"""The mechanisms, by the names that scenarios use."""

from .base import Context, Mechanism, Terms, Totals
from .contract import Contract, Uniform
from .plain import EqualShare, Local
from .pricing import PostedPrice
from .realfm import RealFM
from .rivals import Auction, CostSharing, Penalty

MECHANISMS: dict[str, type[Mechanism]] = {
    "local": Local,
    "equal_share": EqualShare,
    "realfm": RealFM,
    "contract": Contract,
    "uniform": Uniform,
    "posted_price": PostedPrice,
    "auction": Auction,
    "penalty": Penalty,
    "cost_sharing": CostSharing,
}

__all__ = ["MECHANISMS", "Context", "Mechanism", "Terms", "Totals"]
