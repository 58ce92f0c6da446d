"""The economics: what a mechanism, strategy, payoff or belief of your own is made from."""

from .base import MarketError
from .beliefs import Belief, Evidence
from .competition.competition import Competition
from .competition.either import equilibrium
from .devices.profiles import Profiles
from .game.actions import Action, Choice
from .game.options import BEST_RESPONSE, STAY_OUT, Menu, Range
from .mechanisms import Context, Mechanism
from .mesa_agents import Device, Server
from .payoffs import Payoff
from .strategies import Outlook, Situation, Strategy

__all__ = [
    "BEST_RESPONSE",
    "STAY_OUT",
    "Action",
    "Belief",
    "Choice",
    "Competition",
    "Context",
    "Device",
    "Evidence",
    "MarketError",
    "Mechanism",
    "Menu",
    "Outlook",
    "Payoff",
    "Profiles",
    "Range",
    "Server",
    "Situation",
    "Strategy",
    "equilibrium",
]
