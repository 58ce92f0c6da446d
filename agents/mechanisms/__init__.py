"""The mechanisms, by the names that scenarios use."""

from ..base import Totals
from ..game.mechanism import Context, Mechanism, Terms
from .auction import Auction
from .contract import Contract, Uniform
from .cost_sharing import CostSharing
from .penalty import Penalty
from .plain import EqualShare, Local
from .pots import PayByValue, SharedPot
from .pricing import PostedPrice
from .realfm import RealFM
from .reputation import ReputationAuction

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
    "shared_pot": SharedPot,
    "pay_by_value": PayByValue,
    "reputation_auction": ReputationAuction,
}

__all__ = ["MECHANISMS", "Context", "Mechanism", "Terms", "Totals"]
