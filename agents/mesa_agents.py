"""The Mesa agents. The market's state lives in arrays, and a device is a handle on one row."""

from collections.abc import Callable
from typing import Any, Protocol

import mesa

from .base import Floats, MarketError, Numbers
from .devices.profiles import Profiles
from .game.actions import Choice
from .game.game import Game
from .mechanisms import Context, Mechanism
from .solvers.stackelberg import post
from .strategies import Situation

Value = Callable[[Numbers], Floats]


class Link(Protocol):
    """What agents ask of a market, which offers it as `agent_link`."""

    def read(self, agent: "Device | Server", name: str) -> Any:
        """One of the market's values for this agent. Raises `AttributeError` if there is none."""

    def write(self, agent: "Device | Server", name: str, value: Any) -> bool:
        """Ask for a change. Returns False if the name means nothing to the market."""
        ...

    def remembered(self, number: int) -> dict[str, Any]:
        """What a device's strategy remembers."""
        ...

    def situation(self, number: int) -> Situation:
        """What a device sees in its turn."""
        ...

    def choose(self, number: int, contribution: float | Choice) -> None:
        """Take a device's choice in its turn."""


class _Agent(mesa.Agent):
    """Names that the market knows go through its link. All others are ordinary attributes."""

    _link: Link | None = None

    def __init__(self, model: mesa.Model, unique_id: int | None, **settings: Any) -> None:
        self._link = getattr(model, "agent_link", None)
        # A subclass may have set some before it called this.
        early = {name: each for name, each in vars(self).items() if name not in ("number", "_name")}
        for name, value in (early | settings).items():
            if self._link and self._link.write(self, name, value):  # pyright: ignore[reportArgumentType]
                vars(self).pop(name, None)
            else:
                vars(self)[name] = value
        super().__init__(model)
        self.unique_id = self.unique_id if unique_id is None else unique_id

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):  # a property failed, so let it say why
            return object.__getattribute__(self, name)
        if name.startswith("_") or self._link is None:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._link.read(self, name)  # pyright: ignore[reportArgumentType]

    def __setattr__(self, name: str, value: Any) -> None:
        if self._link is None or not self._link.write(self, name, value):  # pyright: ignore[reportArgumentType]
            super().__setattr__(name, value)


class Server(_Agent):
    """Posts the mechanism, and values the model.

    Making one puts it in the place of a market's server. What is left out stays as it is.

    Args:
        model: The market whose server it becomes.
        mechanism: A name, a table or an object. By default the one in force.
        value: φ_C. It can only be the scenario's.
        name: Which of the `[servers]` it becomes.

    >>> market = sim.Market("three_devices")
    >>> market.server.mechanism = "local"
    >>> market.step()
    >>> market.history[-1]["participants"]
    0
    """

    mechanism: Mechanism
    """Set it to a name, a table or an object, and it holds from the next round."""
    value: Value
    """φ_C: what a model of some accuracy is worth to the server."""

    _name = ""

    def __init__(
        self,
        model: mesa.Model,
        mechanism: Mechanism | None = None,
        value: Value | None = None,
        *,
        name: str = "",
    ) -> None:
        vars(self).update({"_name": name} if name else {})
        given = {"value": value, "mechanism": mechanism}
        stated = {key: each for key, each in given.items() if each is not None}
        super().__init__(model, None if name else 1, **stated)

    def post(self, context: Context, truth: Profiles, reports: Profiles) -> Game:
        """Announce the round's terms, which depend on the reports alone."""
        return post(self.mechanism, context, truth, reports)

    def utility(self, accuracy: float, paid: float) -> float:
        """φ_C(A) less what it paid out."""
        return float(self.value(accuracy)) - paid


def seat_of(server: Server) -> str:
    """The name of the server that an agent is, whatever it keeps as its own `name`."""
    return server._name  # noqa: SLF001


class Device(_Agent):
    """One device. It has the keys of its group, and the latest round's columns of `agents`.

    A key that you set, such as `cost`, holds from the next round. An outcome, such as `utility`,
    cannot be set. `number` is its number in the log. Mesa's `unique_id` is not.

    A subclass may define `step`, which the market calls in the device's turn to choose, and
    `advance`, which it calls once the round is settled.

    Args:
        model: The market that it is in.
        number: Its number in the log.

    >>> class Steady(agents.Device):
    ...     def step(self):
    ...         self.choose(10)
    >>> market = sim.Market("three_devices", device_class=Steady)
    >>> market.step()
    >>> market.device(2).contribution
    10.0
    """

    number: int

    def __init__(self, model: mesa.Model, number: int) -> None:
        vars(self).update(number=number)
        super().__init__(model, number + 2)

    @property
    def has_played(self) -> bool:
        """Whether it has outcomes to read."""
        return hasattr(self, "joined")

    @property
    def strategy_memory(self) -> dict[str, Any]:
        """A copy of what its strategy remembers, by name."""
        return self._market.remembered(self.number)

    @property
    def situation(self) -> Situation:
        """In `step`: what a strategy would see. Each array has one entry.

        Among `[servers]`, it is that at the server of its best response.
        """
        return self._market.situation(self.number)

    def best_response(self) -> float:
        """In `step`: the choice with the highest expected utility, which may be `STAY_OUT`."""
        situation = self.situation
        return float(situation.game.best_response(situation.others)[0][0])

    def best_choice(self) -> Choice:
        """In `step`: the `Choice` with the highest expected utility, over modes and servers."""
        situation = self.situation
        best, modes = situation.game.best_choice(situation.others)[0][0], situation.game.truth.modes
        mode = 0 if modes.is_neutral else modes.names(0)[best.mode]
        return Choice(float(best.amount), mode, server=situation.server)

    def choose(self, contribution: float | Choice) -> None:
        """In `step`: give this much, `STAY_OUT`, or make a `Choice`. Else its strategy chooses."""
        self._market.choose(self.number, contribution)

    @property
    def _market(self) -> Link:
        if self._link is None:
            raise MarketError(f"{self!r} is not in a Market")
        return self._link

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.number})"
