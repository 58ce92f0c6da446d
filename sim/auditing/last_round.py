"""A run's last round, posed again from its checkpoint."""

from dataclasses import dataclass, replace

import numpy as np

from ...agents.base import Booleans, Floats, Integers
from ...agents.game.game import Game
from ...agents.game.tolerance import Tolerance
from ...agents.random_streams import RandomStreams
from ...analysis.store.runs import Run
from ..engine.columns import Row
from ..engine.components.values import Values
from ..engine.lifecycle import blank, restore_devices
from ..engine.population.true_types import true_types
from ..engine.state import State, Warnings
from ..engine.transition import open_round
from ..environments.source import AccuracySource
from ..market.records.checkpoints import Checkpoint, last_checkpoint, scenario_of
from ..market.records.packing import unpacked
from ..scenario.datasets import OwnerList
from ..scenario.scenario import Scenario


@dataclass(frozen=True)
class LastRound:
    """Arrays have one entry for each device in the game."""

    number: int
    game: Game
    """The round's game, with the devices in the modes that they played."""
    choice: Floats
    forges: Booleans
    tolerance: Tolerance
    group: Integers
    streams: RandomStreams


def last_round(run: Run) -> LastRound:
    """A run's last round. It needs neither the network nor the data, which may be out of reach."""
    checkpoint = last_checkpoint(run, needed=("payoff", "mechanism"))
    table = run.scenario.get("training", {}).get("dataset")
    names = tuple(map(str, checkpoint.get("source", {}).get("owners", ())))
    column = table.get("owner", "owner" if names else None) if isinstance(table, dict) else None
    owners = OwnerList(names, column)
    unused = {"training.model": "mlp", "training.loss": "cross_entropy", "training.dataset": owners}
    scenario = scenario_of(run, checkpoint, unused if "training" in run.scenario else {})
    played, choice = checkpoint["played"], checkpoint["played"]["choice"]
    history = run.rounds[run.rounds["round"] < checkpoint["round"]].to_dict("records")
    state = _as_opened(scenario, checkpoint, history)  # pyright: ignore[reportArgumentType]
    game, streams = open_round(state), RandomStreams(scenario.seed)
    collected = played["collected"] if "collected" in played else _as_logged(run, game, choice)
    forges, tolerance = (choice > 0) & (collected == 0), Tolerance(**played["tolerance"])
    return LastRound(
        checkpoint["round"], game, choice, forges, tolerance, state.population["group"], streams
    )


def _as_opened(scenario: Scenario, checkpoint: Checkpoint, history: list[Row]) -> State:
    """The state in which the checkpoint's round opened, with the beliefs that it had then."""
    state, played = blank(scenario, AccuracySource(scenario), Warnings()), checkpoint["played"]
    restore_devices(state, checkpoint)
    state.round, state.history = checkpoint["round"] - 1, tuple(history)
    state.last_terms, state.population.records = played["last_terms"], played["records"]
    state.population.take_choices(played["last_choices"])
    curve, holdings = unpacked(played["alone"]), unpacked(played["holdings"])
    truth = true_types(state.population, curve, state.now, holdings)
    state.truth = truth = replace(truth, modes=unpacked(played["modes"]))
    reports = truth.with_cost(played["reported_cost"]).in_modes(played["last_mode"])
    state.reports, stated = (
        reports.taken_for_honest(),
        scenario.training and scenario.training.beliefs,
    )
    state.belief = unpacked(played["together"], belief=stated, everyone=truth)
    state.component(Values).forecast = unpacked(played["values"])
    return state


def _as_logged(run: Run, game: Game, choice: Floats) -> Floats:
    """What each device collected. One that the log lacks is taken to have kept to its mode."""
    logged = run.read_agents(["contribution"], run.window[-1:]).set_index("device")["contribution"]
    collected = logged.reindex(game.truth.device).to_numpy()
    return np.where(np.isnan(collected), game.truth.collected(np.maximum(choice, 0)), collected)
