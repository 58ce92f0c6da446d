"""The economics: what a mechanism, strategy, payoff or belief of your own is made from."""

from .base import MarketError
from .beliefs import Belief, Evidence
from .devices.profiles import Profiles
from .game.actions import Choice
from .game.options import STAY_OUT, Menu, Range
from .mechanisms import Context, Mechanism
from .mesa_agents import Device, Server
from .payoffs import Payoff
from .solvers.equilibrium import equilibrium
from .strategies import Situation, Strategy

__all__ = [
    "STAY_OUT",
    "Belief",
    "Choice",
    "Context",
    "Device",
    "Evidence",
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
