"""The economics: what a mechanism, strategy or payoff of your own is made from."""

from .base import MarketError
from .mechanisms import Context, Mechanism
from .options import STAY_OUT, Menu, Range
from .payoffs import Payoff
from .profiles import Profiles
from .strategies import Situation, Strategy
from .views import Device, Server

__all__ = [
    "STAY_OUT",
    "Context",
    "Device",
    "MarketError",
    "Mechanism",
    "Menu",
    "Payoff",
    "Profiles",
    "Range",
    "Server",
    "Situation",
    "Strategy",
]
