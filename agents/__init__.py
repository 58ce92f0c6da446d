"""The economics: what a mechanism, strategy or payoff of your own is made from."""

from .base import MarketError
from .devices.profiles import Profiles
from .game.equilibrium import equilibrium
from .game.options import STAY_OUT, Menu, Range
from .mechanisms import Context, Mechanism
from .mesa_agents import Device, Server
from .payoffs import Payoff
from .strategies import Situation, Strategy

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
    "equilibrium",
]
