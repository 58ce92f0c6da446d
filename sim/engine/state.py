"""All that a market knows between two steps, and what a feature must define to join it."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np

from ...agents.base import Floats, Integers, Numbers
from ...agents.devices.curves import Curve
from ...agents.devices.modes import Modes
from ...agents.devices.profiles import Profiles
from ...agents.dynamics.play import Play
from ...agents.game.actions import Actions
from ...agents.game.mechanism import Mechanism
from ...agents.game.options import STAY_OUT
from ...agents.game.outcome import Outcome
from ...agents.random_streams import RandomStreams
from ..copying import Copyable
from ..environments.base import MarketEnvironment
from ..environments.source import AccuracySource
from ..errors import Warn
from ..scenario.scenario import Scenario
from .columns import Row, Tables, in_full, merged, with_servers
from .population.servers import places_of
from .population.table import Population, under
from .population.timing import timing_of
from .record import ByDevice, Record

Kind = TypeVar("Kind", bound="Component")
PLANNED, HELD = "planned/", "held"
"""The records of what devices have settled on for the coming round, and of those that a what-if
holds to their choices."""


class Warnings(Copyable):
    """The distinct warnings so far. Call it to add one."""

    def __init__(self, listener: Warn | None = None) -> None:
        """The `listener` hears of each at once. A copy has none, so a what-if stays silent."""
        self.given: list[str] = []
        self._listener = listener

    def __call__(self, message: str) -> None:
        if message not in self.given:
            self.given.append(message)
            if self._listener:
                self._listener(message)

    def _detach(self, copies: dict[int, Any]) -> None:
        self._listener = None


class Desk(Copyable):
    """What one of the `[servers]` has to itself. `State.at` puts it in the state's place."""

    FIELDS = ("replacement", "last_terms", "last_valuation", "history", "belief")
    """Those that it shares with `State`."""

    def __init__(self, components: tuple["Component", ...], opened: int) -> None:
        self.components = {type(each): each.copy() for each in components if each.is_by_server}
        self.opened = opened
        """The round from which it has been open."""
        self.modes: Modes | None = None
        """The devices' modes, with its detector's chances of a flag, once they are calibrated."""
        self.replacement: Mechanism | None = None
        self.last_terms: dict[str, Any] = {}
        self.last_valuation: Any = None
        self.history: tuple[Row, ...] = ()
        self.belief: Any = None

    def _detach(self, copies: dict[int, Any]) -> None:
        self.components = {kind: each.copy(copies) for kind, each in self.components.items()}


class State(Copyable):
    """A market without Mesa and without its log. Make one with `lifecycle.started`.

    The functions of `transition` never change a state. Each takes a `copy`, which shares all the
    arrays, and lets the components work on that.

    Where servers have names, all that concerns a server is to be asked of the state `at` it.
    """

    truth: Profiles
    reports: Profiles
    belief: Callable[[Numbers], Floats]
    """What is expected of training in the coming round. `transition.calibrate` sets it."""

    def __init__(self, scenario: Scenario, source: AccuracySource, warn: Warnings) -> None:
        self.scenario, self.source, self.warn = scenario, source, warn
        self.now = scenario
        """The scenario with the events so far applied."""
        self.seed = scenario.seed
        """Of the rounds' random streams. A what-if may have other luck."""
        self.round = 0
        """How many rounds have been played."""
        self.population = Population(scenario)
        self.components: tuple[Component, ...] = ()
        self.replacement: Mechanism | None = None
        """The mechanism that Python has set since the scenario's last changed."""
        self.first_newcomer = 0
        """The lowest number of a device that has not played."""
        self.last_terms: dict[str, Any] = {}
        self.last_valuation: Any = None
        """The valuation that held in the last round."""
        self.history: tuple[Row, ...] = ()
        """The rows of `rounds`."""
        self.columns: Tables = {}
        self.desks: dict[str, Desk] = {}
        """Those of the open `[servers]`, by name."""
        self.server = ""
        """The name of the server that it is `at`."""

    def _detach(self, copies: dict[int, Any]) -> None:
        self.components = tuple(each.copy(copies) for each in self.components)
        self.desks = {name: each.copy(copies) for name, each in self.desks.items()}

    def at(self, server: str, places: Integers | None = None) -> "State":
        """The market as if it had only this server, of which all but its members stay out.

        It shares this state's parts. `places` are those of `places_of`, if they are known.
        """
        if not server:
            return self
        desk, own = self.desks[server], object.__new__(State)
        vars(own).update(vars(self), **{key: getattr(desk, key) for key in Desk.FIELDS})
        own.server, own.desks, own.now = server, {}, self.now.by_server[server]
        own.components = tuple(desk.components.get(type(it), it) for it in self.components)
        places = places_of(self.population, self.scenario, self.now) if places is None else places
        is_member = places == list(self.desks).index(server)
        choice = np.where(is_member, self.population["choice"], STAY_OUT)
        own.population = self.population.at_server(server, choice)
        timing = timing_of(self.population, own.now)
        own.truth = self.truth.with_parts(modes=desk.modes or self.truth.modes, timing=timing)
        own.update_reports(self.reports.cost)
        return own

    def by_server(self) -> dict[str, "State"]:
        """The state `at` each open server, by its name, which is "" for `[server]`."""
        if not self.desks:
            return {"": self}
        places = places_of(self.population, self.scenario, self.now)
        return {name: self.at(name, places) for name in self.desks}

    def at_each_server(self) -> Iterator["State"]:
        """The state `at` each in turn. This one takes in whatever is changed in those."""
        if not self.desks:
            yield self
        for name, desk in self.desks.items():
            yield (own := self.at(name))
            vars(desk).update(
                {key: getattr(own, key) for key in Desk.FIELDS}, modes=own.truth.modes
            )
            self.population.take_records_of(name, own.population.records)
            self.truth, self.reports = own.truth, own.reports
            self.add_columns(own.columns)

    @property
    def server_rows(self) -> list[Row]:
        """The rows of `servers` that the open servers look back on."""
        return [row for desk in self.desks.values() for row in desk.history]

    @property
    def streams(self) -> RandomStreams:
        """The random numbers of the coming round."""
        return RandomStreams(self.seed, self.round + 1)

    @property
    def mechanism(self) -> Mechanism:
        """The mechanism in force. Among `[servers]`, it is the first's as the scenario has it."""
        if self.now.servers:
            return next(iter(self.now.by_server.values())).mechanism
        return self.now.mechanism if self.replacement is None else self.replacement

    @property
    def valuation(self) -> Any:
        """What measures the values of real uploads now, or None."""
        return self.now.valuation_under(self.mechanism)

    def component(self, kind: type[Kind]) -> Kind:
        """The component of this class."""
        return next(each for each in self.components if isinstance(each, kind))

    def active(self) -> Iterator["Component"]:
        """The components whose feature is on."""
        return (each for each in self.components if each.is_on(self))

    def environment(self, streams: RandomStreams | None = None) -> MarketEnvironment:
        """The scenario's curve or real training, for the coming round or with other `streams`."""
        fields = {key: it for each in self.active() for key, it in each.equip(self).items()}
        fields |= {"clients": self.population.client_data(), "streams": streams or self.streams}
        environment, names = self.source.environment(**fields), self.truth.names
        return environment.under_names(names) if names else environment

    def environments(self, streams: RandomStreams | None = None) -> dict[str, MarketEnvironment]:
        """Each server's `environment`."""
        return {name: own.environment(streams) for name, own in self.by_server().items()}

    def play(self) -> Play:
        """The devices' side of the coming round. It writes to this state's memory."""
        population, servers = self.population, self.scenario.server_names
        planned = None
        if known := under(PLANNED, population.records):
            named = np.array(["", *servers])[known["server"].astype(np.int64)]
            planned = Actions(known["amount"], known["mode"].astype(np.int64), server=named)
        return Play(
            dynamics=self.now.dynamics,
            strategies=population.kinds["strategy"],
            strategy=population["strategy"],
            last_choice=population["choice"],
            last_mode=population.last_modes(),
            memory=population.memory,
            streams=self.streams,
            planned=planned,
            is_held=population.records.get(HELD, 0) > 0,
            servers=servers,
        )

    def update_reports(self, cost: Floats | None = None) -> None:
        """Work out what the server is told, from the truth and the devices' lies or this `cost`."""
        cost = self.population.reported_cost() if cost is None else cost
        reports = self.truth.with_parts(names=None).with_cost(cost)
        for key, factor in self.population.other_lies().items():
            reports = reports.reporting(key, factor * self.truth.reportable(key))
        self.reports = reports.in_modes(self.population.last_modes()).taken_for_honest()

    def add_columns(self, more: Tables) -> None:
        """Let the log have these columns too. Earlier rounds get blanks."""
        more = with_servers(more) if self.scenario.servers else more
        before, self.columns = self.columns, merged(self.columns, more)
        histories = [(self, self.table), *((each, "servers") for each in self.desks.values())]
        for owner, table in histories:
            if self.columns.get(table) is not before.get(table):
                owner.history = tuple(in_full(row, self.columns, table) for row in owner.history)

    @property
    def table(self) -> str:
        """The table whose rows are its `history`."""
        return "servers" if self.server else "rounds"


class Component(Copyable):
    """One feature: its state, its columns, its checks, and what it does around a round.

    Every hook is optional. While it is off, only `columns`, `check`, `cautions`, `saved` and
    `restore` are called.
    What it keeps for each device goes in `state.population.records`, which follows turnover.
    Among `[servers]`, its hooks are called for each, with the state `at` that one.
    """

    is_by_server: ClassVar[bool] = False
    """Whether each named server has one of its own. Else all share it, as they do the beliefs."""

    def __init__(self, state: State) -> None:
        """Set up for a run. The state has its scenario and its source, but no devices yet."""

    def is_on(self, state: State) -> bool:
        """Whether the feature takes part in the coming round."""
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        """What it adds to the log under these settings, by table."""
        return {}

    def check(self, state: State) -> None:
        """Raise `ValueError` if the mechanism or the devices do not suit it."""

    def stacks(self, state: State) -> bool:
        """Whether what-ifs can be played side by side.

        `before_imagined_round`, `inform` and `after_round` then get a state that is a stack.
        """
        return False

    def before_imagined_round(self, state: State) -> None:
        """In a what-if, which calibrates nothing: amend what depends on how it has been played."""

    def after_naming(self, state: State) -> None:
        """Extend what `before_round` found of the real members to their false names."""

    def local_curve(self, state: State, curve: Curve) -> Curve:
        """What it makes of the curve by which devices judge training alone."""
        return curve

    def after_refresh(self, state: State) -> None:
        """Amend `state.truth`, which was just worked out anew from the population."""

    def before_round(self, state: State) -> None:
        """Calibrate what is new, and amend `state.truth` and `state.belief`."""

    def inform(self, state: State) -> dict[str, Any]:
        """The feature's fields of the `Context` in which the server posts."""
        return {}

    def equip(self, state: State) -> dict[str, Any]:
        """The feature's fields of the round's `MarketEnvironment`."""
        return {}

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        """The feature's columns of `agents` in this round."""
        return {}

    def figures(self, state: State, record: Record) -> Row:
        """The feature's columns of `rounds` in this round."""
        return {}

    def cautions(self, state: State, outcome: Outcome) -> Iterator[str]:
        """Warnings that a round gives rise to."""
        yield from ()

    def after_round(self, state: State, outcome: Outcome) -> None:
        """Learn from a round."""

    def saved(self) -> dict[str, Any]:
        """The feature's state as arrays, numbers and text, for a checkpoint."""
        return {}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take on what `saved` returned."""
