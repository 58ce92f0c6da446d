"""What a market carries between rounds: the settings in force, the devices and their beliefs."""

from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.beliefs.detection import FlagRecord
from ...agents.beliefs.value_record import ValueScale
from ...agents.devices.curves import Curve
from ...agents.devices.modes import Modes
from ...agents.devices.profiles import Profiles
from ...agents.dynamics.play import Play
from ...agents.game.mechanism import defines_hook
from ...agents.mechanisms import Mechanism
from ...agents.random_streams import RandomStreams
from ...agents.strategies import Strategy
from ..environments.fingerprints import fingerprints_in, require_same_fingerprints
from ..environments.source import NO_ACCURACY, AccuracySource
from ..errors import Warn, blame
from ..scenario.coherence import (
    check_memory,
    check_own_tests,
    check_pairs,
    check_stackelberg,
    check_time_columns,
    check_valuation,
)
from ..scenario.hooks import misspelt_hooks
from ..scenario.idle import idle_keys, rounding_warnings
from ..scenario.scenario import Scenario, Stage
from .population.changes import Changes
from .population.imitation import mutants, spread_strategies
from .population.membership import apply_stage, renumbered_modes, turn_over
from .population.records import keep_best_models, with_kept_models
from .population.table import Population
from .population.true_types import allowing_targets, fit_costs, true_types

_SLOW_QUEUE = 20_000
_SLOW_SCAN = 20_000_000


class World:
    """Keeps the devices' profiles and data in step with events. `start` or `restore` it first."""

    truth: Profiles
    reports: Profiles

    def __init__(self, scenario: Scenario, warn: Warn, cache: Path | None = None) -> None:
        self.scenario, self._warn = scenario, warn
        self.now = scenario
        """The scenario with the events so far applied."""
        self.population = Population(scenario)
        self.source = _source_of_accuracy(scenario, warn, cache)
        self.value_scale = ValueScale()
        self._replacement: Mechanism | None = None
        self.flag_records: dict[str, FlagRecord] = {}
        """By detector and way of training. The dictionary is replaced, and never changed."""
        self.first_newcomer = 0
        """The lowest number of a device that has not played."""

    @property
    def mechanism(self) -> Mechanism:
        """The one in force: the scenario's, unless Python has replaced it since its last event."""
        return self.now.mechanism if self._replacement is None else self._replacement

    @property
    def valuation(self) -> Any:
        """What measures the values of real uploads now, or None."""
        return self.now.valuation_under(self.mechanism)

    def start(self) -> None:
        """Set up round 1, then rehearse the events, so that a bad one fails now and not midway."""
        scenario = self.scenario
        self._begin(scenario.stages[0])
        self._check_mechanism()
        if scenario.size > _SLOW_QUEUE and scenario.dynamics.order != "simultaneous":
            self._warn(
                f"{scenario.size:,} devices that choose one at a time are slow; "
                "dynamics.order = 'simultaneous' is at least ten times as fast"
            )
        if scenario.curve and not self.source.curve:
            self._warn("[curve] is not used: it is for samples, and this mechanism buys updates")
        for message in (*idle_keys(scenario), *rounding_warnings(scenario)):
            self._warn(message)
        if not scenario.events:
            return
        at_start = self.state()
        for stage in scenario.stages[1:]:
            if stage.round > scenario.rounds:
                self._warn(too_late(stage.round))
            with blame(f"the event at round {stage.round}"):
                self._begin(stage)
                self._check_mechanism()
        self.restore(at_start, 0)

    def advance(self, streams: RandomStreams, changes: Changes) -> None:
        """Bring on a round: its events, then the changes made from Python, then its turnover."""
        self.first_newcomer = 0 if streams.round == 1 else int(self.population.next_numbers(1)[0])
        for stage in self.scenario.stages:
            if stage.round == streams.round:
                self._begin(stage)
                self._check_mechanism()
                if "mechanism" in stage.changes and changes.mechanism is not None:
                    self._warn(
                        f"the mechanism that was set from Python overrides the event at round "
                        f"{stage.round}"
                    )
        self.take(changes)
        if streams.round > 1 and turn_over(self.population, self.now, streams):
            if not (admitted := self.source.admits(self.population.client_data())).all():
                self._warn("some newcomers were turned away, because the data set had run out")
                self.population.keep(admitted)
            self._refresh()
            self._check_mechanism()

    def take(self, changes: Changes) -> None:
        """Treat changes from Python like an event of the round that is being brought on."""
        if changes.mechanism is not None:
            self._replacement = changes.mechanism
        with blame("after the changes made from Python"):
            if changes.settings or changes.leaving:
                self._change_devices(changes)
            if changes:
                self._check_mechanism()

    def report(self, lies: Floats) -> None:
        """Take the factors that strategies put on their devices' costs."""
        self.population.take_lies(lies)
        self._update_reports()

    def take_modes(self, modes: Modes | None) -> None:
        """Give the devices their modes for a round, with what is believed of each."""
        self.truth = replace(self.truth, modes=modes)
        self._update_reports()

    def play(self, streams: RandomStreams) -> Play:
        """The devices' side of the round."""
        population = self.population
        return Play(
            dynamics=self.now.dynamics,
            strategies=population.kinds["strategy"],
            strategy=population["strategy"],
            last_choice=population["choice"],
            last_mode=population.last_modes(),
            memory=population.memory,
            streams=streams,
        )

    def keep_models(self, enjoyed: Floats) -> None:
        """Let devices keep the models of these accuracies, where training continues."""
        if self.scenario.continues:
            keep_best_models(self.population, self.truth, enjoyed)
            self.truth = with_kept_models(self.truth, self.population)
            self._update_reports()

    def imitate(self, surplus: Floats, streams: RandomStreams) -> None:
        """Let devices copy each other's strategies, if the scenario has imitation."""
        if self.now.imitation:
            so_far = (stage for stage in self.scenario.stages if stage.round <= streams.round)
            nodes = max(stage.settings.size for stage in so_far)
            spread_strategies(self.population, surplus, self.now, nodes, streams)
            self._update_reports()

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        objects = self.population.kinds.state()
        if self._replacement is not None:
            objects["mechanism"] = [self._replacement]
        return {
            "population": self.population.state(),
            "source": self.source.state(),
            "value_scale": dict(vars(self.value_scale)),
            "flags": {key: list(astuple(each)) for key, each in self.flag_records.items()},
            "objects": objects,
        }

    def require_same_training(self, state: dict[str, Any]) -> None:
        """Refuse a state that was reached with another data set or network."""
        require_same_fingerprints(fingerprints_in(state), self.source.fingerprints)

    def restore(self, state: dict[str, Any], round_played: int) -> None:
        """Go back to the end of a round."""
        self.now = self.scenario.at(round_played)
        self._replacement = state["objects"].get("mechanism", [None])[0]
        self.population.restore(state["population"])
        self.population.kinds.restore(state["objects"])
        self.source.restore(state["source"])
        self.value_scale = ValueScale(**state["value_scale"])
        self.flag_records = {key: FlagRecord(*each) for key, each in state["flags"].items()}
        self._refresh()

    def _begin(self, stage: Stage) -> None:
        before, self.now = self.now, stage.settings
        if "mechanism" in stage.changes and self._replacement is not None:
            self._warn(
                f"the event at round {stage.round} replaces the mechanism that was set from "
                "Python, with all its parameters"
            )
            self._replacement = None
        resets_clock = "server" in stage.changes and (before.keeps_time or self.now.keeps_time)
        if stage.round > 1 and "devices" not in stage.changes and not resets_clock:
            if "imitation" in stage.changes:  # a mutation may now bring fakers
                self._refresh()
            return
        apply_stage(self.population, stage)
        for name in renumbered_modes(before, stage):
            self.population.forget_modes(self.population.rows_of(name))
        if stage.round == 1:  # nothing has been played, so the start follows the event
            self.population.forget_choices()
        self._refresh()

    def _change_devices(self, changes: Changes) -> None:
        population = self.population
        changes.apply(population)
        population.forget_choices(self.first_newcomer)
        self._refresh(exact_optima=changes.rows(population, "local_optimum"))

    def _strategies(self) -> list[Strategy]:
        """Those that devices have now, or may take by mutation."""
        population = self.population
        places = np.flatnonzero(np.bincount(population["strategy"])).tolist()
        if self.now.imitation:
            places += mutants(population, self.now)
        return [population.kinds["strategy"][at] for at in places]

    def _check_mechanism(self) -> None:
        """Refuse a mechanism that cannot serve these devices, or that a strategy objects to."""
        population = self.population
        check_pairs("strategy", self._strategies(), self.mechanism)
        check_stackelberg(self.now.stackelberg, self.mechanism)
        check_valuation(self.now, self.mechanism)
        check_own_tests("tests_on", bool(population["tests_on"].any()), self.mechanism)
        _ask_mechanism(self.mechanism, self.reports)
        if self.scenario.all_modes or self.now.fine is not None:
            check_memory(self.mechanism)
        if self.scenario.ever_keeps_time:
            check_time_columns(self.mechanism)
        if defines_hook(type(self.mechanism), "weigh") and not self.now.training:
            self._warn("the mechanism's weigh has no effect: it needs [training]")
        if self.mechanism.exhaustive and self.truth.capacity.sum() > _SLOW_SCAN:
            self._warn(
                "an exhaustive mechanism tries every whole number up to each device's capacity, "
                "which is slow here; state a smaller one"
            )
        members = (
            self.mechanism,
            self.now.detector,
            self.now.valuation,
            *population.kinds["strategy"],
            *population.kinds["payoff"],
        )
        of_training = vars(self.now.training).values() if self.now.training else ()
        for kind in dict.fromkeys(map(type, (*members, *of_training))):
            for message in misspelt_hooks(kind):
                self._warn(message)

    def _refresh(self, exact_optima: Integers | None = None) -> None:
        """Work out all that follows from the population's columns.

        The rows in `exact_optima` must have the local optimum that they state, even in a group
        that would draw an impossible one again.
        """
        population = self.population
        if not len(population):
            raise ValueError("devices: none is left in the market")
        population.take_sizes(self.source.deal(population.client_data()))
        has_fakers = any(each.forges() for each in self._strategies())
        as_new = self.source.calibrated(
            population.client_data(), self._alone(exact_optima), has_fakers
        )
        self.truth = with_kept_models(as_new, population)
        self._update_reports()
        from_optimum = self.now.dynamics.start == "local_optimum"
        population.start_choices(
            self.truth.local_optimum if from_optimum else np.zeros(len(population))
        )

    def _alone(self, exact_optima: Integers | None) -> Profiles:
        """The devices by themselves. A cost that is derived follows the curve as it ends up."""
        population = self.population
        unpriced = np.flatnonzero(np.isnan(population["cost"]))

        def solved(curve: Curve) -> Profiles:
            curve = allowing_targets(population, curve)
            if len(unpriced):
                population.change(unpriced, {"cost": np.full(len(unpriced), np.nan)})
            if exact_optima is not None and len(exact_optima):
                fit_costs(population, curve, exact_optima)
            return true_types(population, curve, self.now)

        return self.source.standing_alone(population.client_data(), solved)

    def _update_reports(self) -> None:
        population = self.population
        self.reports = self.truth.with_cost(population.reported_cost())
        if self.truth.modes:
            self.reports = self.reports.in_modes(population.last_modes()).taken_for_honest()


def too_late(round_number: int) -> str:
    """The warning of an event that is never reached. Extending the run may withdraw it."""
    return f"the event at round {round_number} comes after the last round"


def check_start(scenario: Scenario) -> tuple[Population, AccuracySource]:
    """Find what would stop a scenario or its events, short of calibrating.

    Returns the devices at its start, and their data. Costs that only calibration could tell are
    stand-ins.
    """
    population, first = Population(scenario), None
    source = _source_of_accuracy(scenario, lambda message: None, None)
    for stage in scenario.stages:
        apply_stage(population, stage)
        population.take_sizes(source.deal(population.client_data()))
        if not source.curve:
            unknown = np.flatnonzero(np.isnan(population["cost"]))
            population.change(unknown, {"cost": np.ones(len(unknown))})
        truth = true_types(population, source.curve or NO_ACCURACY, stage.settings)
        _ask_mechanism(stage.settings.mechanism, truth.with_cost(population.reported_cost()))
        first = first or population.state()
    assert first
    population.restore(first)
    return population, source


def _ask_mechanism(mechanism: Mechanism, reports: Profiles) -> None:
    with blame("mechanism"):
        if isinstance(objection := mechanism.check(reports), str):  # as a strategy would object
            raise ValueError(objection)


def _source_of_accuracy(scenario: Scenario, warn: Warn, cache: Path | None) -> AccuracySource:
    if not scenario.training:
        return AccuracySource(scenario)
    from ..environments.training_source import TrainingSource  # which loads torch

    return TrainingSource(scenario, warn, cache)
