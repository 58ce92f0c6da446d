"""What a market carries between rounds: the settings in force, the devices and their beliefs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.devices.profiles import Profiles
from ...agents.dynamics.networks import anyone_else, neighbour
from ...agents.dynamics.play import Play
from ...agents.luck import Luck
from ..accuracy.source import NO_ACCURACY, AccuracySource
from ..errors import blame
from ..scenario.merging import as_table
from ..scenario.scenario import Scenario, Stage
from .population import Population

_SLOW_QUEUE = 20_000


class World:
    """Keeps the devices' profiles and data in step with events."""

    truth: Profiles
    reports: Profiles

    def __init__(self, scenario: Scenario, warn: Callable[[str], None], cache: Path | None) -> None:
        self.scenario, self._warn = scenario, warn
        self.now = scenario
        """The scenario with the events so far applied."""
        self.population = Population(scenario)
        self.source = AccuracySource(scenario)
        if scenario.training:
            from ..accuracy.measured import TrainingSource

            self.source = TrainingSource(scenario, warn, cache)

    def start(self) -> None:
        """Set up round 1, then rehearse the events, so that a bad one fails now and not midway."""
        scenario = self.scenario
        self._begin(scenario.stages[0])
        if scenario.size > _SLOW_QUEUE and scenario.dynamics.order != "simultaneous":
            self._warn(
                f"{scenario.size:,} devices that choose one at a time are slow; "
                "dynamics.order = 'simultaneous' is about a hundred times faster"
            )
        if scenario.curve and not self.source.curve:
            self._warn("[curve] is not used: it is for samples, and this mechanism buys updates")
        saved, profiles = self.state(), (self.truth, self.reports)
        for stage in scenario.stages[1:]:
            if stage.round > scenario.rounds:
                self._warn(f"the event at round {stage.round} comes after the last round")
            with blame(f"the event at round {stage.round}"):
                self._begin(stage)
        self.population.restore(saved["population"])
        self.source.restore(saved["source"])
        self.now, (self.truth, self.reports) = scenario, profiles
        self.source.enrol(self.population)

    def check(self) -> None:
        """Find what would stop the start, short of calibrating. It cannot be played after."""
        people, first = self.population, {}
        for stage in self.scenario.stages:
            people.begin(stage)
            self.source.deal(people)
            if not self.source.curve:  # costs that need calibration cannot be known yet
                people.columns["cost"] = np.nan_to_num(people["cost"], nan=1.0)
            truth = people.profiles(self.source.curve or NO_ACCURACY, stage.settings.devices)
            with blame("mechanism"):
                stage.settings.mechanism.check(truth.with_cost(people.reported_cost()))
            first = first or people.state()
        people.restore(first)

    def advance(self, luck: Luck) -> None:
        """Apply the events of the round that begins, and then its turnover."""
        for stage in self.scenario.stages:
            if stage.round == luck.round:
                self._begin(stage)
        if luck.round > 1 and self.population.turn_over(self.now, luck):
            if not (admitted := self.source.admits(self.population)).all():
                self._warn("some newcomers were turned away, because the data set had run out")
                self.population.keep(admitted)
            self._refresh()
            self.now.mechanism.check(self.reports)

    def report(self, lies: Floats) -> None:
        """Take the factors that strategies put on their devices' costs."""
        self.population.columns["lie"] = lies
        self.reports = self.truth.with_cost(self.population.reported_cost())

    def imitate(self, surplus: Floats, luck: Luck) -> None:
        """Let devices copy each other's strategies, if the scenario has imitation."""
        imitation, people = self.now.imitation, self.population
        if not imitation:
            return
        draw = luck.uniform("imitation/peer", people["device"])
        peer = anyone_else(draw)
        if imitation.network:
            nodes = max(stage.settings.size for stage in self.scenario.stages)
            seed = Luck(luck.seed).key("network") % 2**32
            peer = neighbour(imitation.network, nodes, seed, people.nodes(nodes), draw)
        listed = [each for group in self.now.devices.values() for each in group.members("strategy")]
        mutants = sorted({people.kinds["strategy"].index(each) for each in listed})
        spread = imitation.spread(
            people["strategy"], surplus, peer, mutants, people["device"], luck
        )
        people.adopt(np.arange(len(people)), spread)
        self.report(people["lie"])

    def play(self, luck: Luck) -> Play:
        """The devices' side of the round."""
        people = self.population
        strategies = people.kinds["strategy"]
        return Play(
            self.now.dynamics, strategies, people["strategy"], people["choice"], people.memory, luck
        )

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        return {"population": self.population.state(), "source": self.source.state()}

    def restore(self, state: dict[str, Any], round_played: int) -> None:
        """Go back to the end of a round."""
        self.now = self.scenario.at(round_played)
        self.population.restore(state["population"])
        self.source.restore(state["source"])
        self._refresh()

    def _begin(self, stage: Stage) -> None:
        self.now = stage.settings
        if stage.round <= 1 or "devices" in stage.changes:
            people = self.population
            people.begin(stage)
            if stage.round == 1:  # nothing has been played, so the start follows the event
                people.columns["choice"] = np.full(len(people), np.nan)
            for name, changes in stage.changes.get("devices", {}).items():
                if {"quality", "file"} & set(as_table(changes, "") or ()):
                    self.source.forget_curve(people.groups.index(name))
            self._refresh()
        with blame("mechanism"):
            self.now.mechanism.check(self.reports)

    def _refresh(self) -> None:
        """Work out all that follows from the population's columns."""
        people = self.population
        if not len(people):
            raise ValueError("devices: none is left in the market")
        self.truth = people.profiles(self.source.enrol(people), self.now.devices)
        self.reports = self.truth.with_cost(people.reported_cost())
        first = self.truth.local_optimum * (self.now.dynamics.start == "local_optimum")
        people.columns["choice"] = np.where(np.isnan(people["choice"]), first, people["choice"])
