"""The Mesa model: one step is one round of the market."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import mesa

from ...agents import Device, Server
from ...agents.base import MarketError
from ..engine.columns import Row
from ..errors import ScenarioError
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.scenario import Scenario
from .bridge.callers import batch_run_arguments, reset_arguments
from .bridge.collecting import RoundsCollector
from .bridge.host import Host
from .bridge.roster import DeviceClass
from .core import Core
from .round import Round
from .snapshots import Keeper, Snapshot

_SCENARIOS_KEYS = Scenario.model_fields.keys() - {"seed", "population", "devices", "server", "log"}


class Market(mesa.Model):
    """A server and its devices. docs/tutorials/mesa.md shows how to work with them.

    Args:
        scenario: A preset's name, a TOML file, a run's folder, a dictionary or a `Scenario`.
        device_class: A subclass of `Device` for all devices, or a dictionary of them by group.
        kwargs: Keys to override, as in `seed=1` or `**{"devices.phones.cost": 0.01}`.

    >>> market = sim.Market("three_devices", seed=1)
    >>> market.step()
    >>> market.round, market.device(0).contribution
    (1, 0.0)
    """

    def __init__(
        self,
        scenario: ScenarioLike | Core | None = None,
        *,
        device_class: DeviceClass | None = None,
        **kwargs: Any,
    ) -> None:
        users_attributes, batch = set(vars(self)), batch_run_arguments()
        if _is_missing(scenario):
            scenario, old_class = Market._before_reset()
            device_class = device_class or old_class
        self.core = scenario if isinstance(scenario, Core) else _started(scenario, kwargs, batch)
        """All that the market knows. It is not public."""
        self._host = Host(self, self.core, device_class or Device, in_batch=batch is not None)
        self.agent_link = self._host.link
        self.step = self._host.clock.step  # Mesa wraps whatever it finds here
        super().__init__(rng=self.settings.seed)
        self._host.roster.seat_servers()
        self._host.show_round()
        built_in = {*vars(self).keys() - users_attributes, "_keeper"}
        self._keeper = Keeper(self.core, self._host, built_in)
        self.datacollector: mesa.DataCollector = RoundsCollector(self.core.logbook)

    def step(self) -> None:
        """Play one round."""
        with self.open_round() as this_round:  # the server posts its terms
            this_round.choose()  # the devices decide what to contribute
            this_round.train()  # their contributions give an accuracy
            this_round.settle()  # the mechanism's rule gives the rewards
            this_round.close()  # everyone learns from them

    def open_round(self) -> Round:
        """Bring on the next round, and have the server post. You then play its phases."""
        return Round(self.core, self._host)

    def snapshot(self) -> Snapshot:
        """The market as it is between two rounds, with your own agents and attributes."""
        return self._keeper.take()

    def restore(self, snapshot: Snapshot) -> None:
        """Go back, or forward, to a snapshot. It can be restored any number of times."""
        self._keeper.restore(snapshot)

    def device(self, number: int) -> Device:
        """One device, by its number in the log. Unlike `agents`, it makes no other."""
        return self._host.roster.device(number)

    @property
    def server(self) -> Server:
        """The agent that posts the mechanism."""
        if self.settings.servers:
            raise AttributeError("this market has [servers]; take one from market.servers, by name")
        return self._host.roster.servers[""]

    @server.setter
    def server(self, server: Server) -> None:
        if not (isinstance(server, Server) and server.model is self):
            raise MarketError("a market's server must be a Server that was made for it")
        self._host.roster.seat(server)

    @property
    def servers(self) -> Mapping[str, Server]:
        """The open `[servers]`, by name. To take a seat, make a `Server` with that `name`."""
        return MappingProxyType(self._host.roster.servers if self.settings.servers else {})

    @property
    def settings(self) -> Scenario:
        """The scenario, with all its events. A new one may differ in `rounds` and later events."""
        return self.core.scenario

    @settings.setter
    def settings(self, scenario: ScenarioLike) -> None:
        self.core.require_closed("change the scenario")
        self.core.go_back_to(self.core.save().under(load_scenario(scenario)))
        self._host.after_going_back()

    @property
    def round(self) -> int:
        """How many rounds have been played."""
        return self.core.round

    @property
    def history(self) -> list[Row]:
        """The rows of the `rounds` table so far."""
        return self.core.logbook.history

    @property
    def warnings(self) -> list[str]:
        """What it has warned of."""
        return self.core.logbook.warnings

    @property
    def agents(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The server, the devices present and your own agents. Asking makes every device."""
        self._host.roster.make_all()
        return super().agents

    @property
    def agents_by_type(self) -> Any:
        """The agents by class. Asking makes every device."""
        self._host.roster.make_all()
        return super().agents_by_type

    @property
    def agent_types(self) -> list[type]:
        """The classes of the agents."""
        return self._host.roster.types()

    def register_agent(self, agent: mesa.Agent) -> None:
        """Mesa calls this for each new agent."""
        self._host.roster.enrol(agent)

    def deregister_agent(self, agent: mesa.Agent) -> None:
        """Mesa calls this from an agent's `remove`."""
        self._host.roster.remove(agent)

    def remove_all_agents(self) -> None:
        """Empty a market that has played its last round."""
        self._host.roster.remove_all()
        super().remove_all_agents()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SCENARIOS_KEYS and type(self) is Market:  # a subclass may have what it likes
            self.core.logbook.warn(
                f"market.{name} was set, which the market ignores; set market.server.mechanism, "
                "or give market.settings a new scenario"
            )
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._host.clock.restart()

    @staticmethod
    def _before_reset() -> tuple[ScenarioLike, DeviceClass]:
        """SolaraViz's Reset passes no scenario, and means the one that was playing."""
        old, parameters = reset_arguments() or (None, {})
        if not isinstance(old, Market):
            raise ScenarioError('a Market needs a scenario, as in Market("quickstart")')
        return parameters.get("scenario", old.settings), old._host.roster.device_class  # noqa: SLF001


def _is_missing(scenario: object) -> bool:
    """Mesa 3.5 passes a `Scenario` of its own where the caller gave none."""
    return scenario is None or any(
        kind.__module__.startswith("mesa.") for kind in type(scenario).__mro__
    )


def _started(scenario: Any, keys: dict[str, Any], batch: dict[str, Any] | None) -> Core:
    # `seed` stays out of Market's signature, or batch_run in Mesa 3.5 would set it to None.
    seed, rng = keys.pop("seed", None), keys.pop("rng", None)
    if seed is not None or rng is not None:
        keys["seed"] = rng if seed is None else seed
    core = Core.started(load_scenario(scenario, keys))
    if batch and batch["iteration"] > 0:
        given = batch["kwargs"]
        if "seed" not in keys or "seed" in given or ("rng" in given and rng is None):
            core.logbook.warn(
                "batch_run's iterations repeat one seed, and so one run; give it a list of seeds, "
                'as in {"seed": range(10)}'
            )
    return core
