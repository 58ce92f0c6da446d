"""A run's last round, posed again from its checkpoint."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats, Integers
from ...agents.beliefs.warm_start import WarmStart
from ...agents.competition.competition import Competition
from ...agents.competition.either import AnyGame
from ...agents.competition.moves import Moves
from ...agents.game.tolerance import Tolerance
from ...agents.random_streams import RandomStreams
from ...agents.strategies import BestResponse
from ...analysis.store.runs import Run
from ..engine.aliases import has_names, under_names
from ..engine.columns import Row
from ..engine.components import scenario_columns
from ..engine.components.values import Values
from ..engine.components.warm_start import WarmStarting
from ..engine.lifecycle import blank, give_histories, restore_devices
from ..engine.population.servers import places_of
from ..engine.population.true_types import true_types
from ..engine.state import PLANNED, State, Warnings
from ..engine.steps import open_round
from ..environments.source import AccuracySource
from ..market.records.checkpoints import Checkpoint, last_checkpoint, played_by_server, scenario_of
from ..market.records.packing import unpacked
from ..scenario.datasets import DEFAULT_TASK, OwnerList
from ..scenario.scenario import Scenario


@dataclass(frozen=True)
class LastRound:
    """Arrays have one entry for each device in the game."""

    opened: State
    """The state in which it opened, as far as posting needs."""
    after: State
    """The state after it, with the beliefs that it had, from which what-ifs can go on."""
    number: int
    game: AnyGame
    """The round's game, with the devices in the modes, and at the servers, that they chose."""
    choice: Floats
    forges: Booleans
    tolerance: Tolerance
    group: Integers
    streams: RandomStreams

    @property
    def has_one_name(self) -> Booleans:
        """Which devices are real members with no false name."""
        names = self.game.truth.names
        return names.count == 1 if names else np.ones(len(self.choice), dtype=bool)


def _stand_ins(training: dict[str, Any] | None, owners: OwnerList) -> dict[str, Any]:
    """Built-in values for the keys that only training uses."""
    if training is None:
        return {}
    from ...federated.tasks import TASKS

    task = TASKS[training.get("task", DEFAULT_TASK)]
    keys = {"model": "mlp", "loss": task.defaults["loss"], "metric": task.metrics[0]}
    return {f"training.{key}": each for key, each in (keys | {"dataset": owners}).items()}


def last_round(run: Run) -> LastRound:
    """A run's last round. It needs neither the network nor the data, which may be out of reach."""
    checkpoint = last_checkpoint(run, needed=("payoff", "mechanism"))
    table = run.scenario.get("training", {}).get("dataset")
    names = tuple(map(str, checkpoint.get("source", {}).get("owners", ())))
    column = table.get("owner", "owner" if names else None) if isinstance(table, dict) else None
    owners = OwnerList(names, column)
    scenario = scenario_of(run, checkpoint, _stand_ins(run.scenario.get("training"), owners))
    played, choice = checkpoint["played"], checkpoint["played"]["choice"]
    history: Any = run.rounds[run.rounds["round"] <= checkpoint["round"]].to_dict("records")
    server_rows: Any = run.servers.to_dict("records") if scenario.servers else []
    state = _as_opened(scenario, checkpoint, history[:-1], server_rows)
    game, streams = open_round(state), RandomStreams(scenario.seed)
    collected = played["collected"] if "collected" in played else _as_logged(run, game, choice)
    forges = (choice > 0) & (game.truth.members.sum(collected) == 0)
    after = _after(state, checkpoint, history, server_rows, bool(run.manifest.get("interventions")))
    if isinstance(game, Competition):
        places = places_of(after.population, scenario, after.now) if scenario.servers else 0
        game = replace(game, server=Moves.to(places, choice).server)
    tolerance, group = Tolerance(**played["tolerance"]), state.population["group"]
    return LastRound(
        state, after, checkpoint["round"], game, choice, forges, tolerance, group, streams
    )


def _as_opened(
    scenario: Scenario, checkpoint: Checkpoint, history: list[Row], server_rows: list[Row]
) -> State:
    """The state in which the checkpoint's round opened, with the beliefs that it had then."""
    state, played = blank(scenario, AccuracySource(scenario), Warnings()), checkpoint["played"]
    restore_devices(state, checkpoint)
    state.round, state.history = checkpoint["round"] - 1, tuple(history)
    state.population.records, by_server = played["records"], played_by_server(played)
    state.population.take_choices(played["last_choices"])
    curve, holdings = unpacked(played["alone"]), unpacked(played["holdings"])
    truth = true_types(state.population, curve, state.now, holdings)
    state.truth = members = replace(truth, modes=unpacked(by_server[min(by_server)]["modes"]))
    if has_names(state.population):
        state.truth = under_names(members, state.population)
        members = members.take(np.flatnonzero(state.population["alias"] == 0))
    state.population.take_records(PLANNED, {})
    state.population.take_modes(played["last_mode"] + np.zeros(len(truth), dtype=np.int64))
    state.update_reports(played["reported_cost"])
    stated = scenario.training and scenario.training.beliefs
    for own in state.at_each_server():
        kept = by_server[own.server]
        own.truth, own.last_terms = (
            own.truth.with_parts(modes=unpacked(kept["modes"])),
            kept["last_terms"],
        )
        own.belief = unpacked(kept["together"], belief=stated, everyone=members)
        own.component(Values).forecast = unpacked(kept["values"])
    if state.desks:
        state.add_columns(scenario_columns(scenario, state.population))
        give_histories(state, server_rows)
    return state


def _after(
    opened: State,
    checkpoint: Checkpoint,
    history: list[Row],
    server_rows: list[Row],
    by_python: bool,
) -> State:
    """The state that the checkpoint holds. If Python played a part, all devices best-respond."""
    state = opened.copy()
    state.population.restore(checkpoint["population"])
    state.add_columns(scenario_columns(state.scenario, state.population))
    state.round, state.history = checkpoint["round"], tuple(history)
    give_histories(state, server_rows)
    if by_python:
        state.population.reset_strategies(BestResponse())
    for own in state.at_each_server():
        own.last_terms = checkpoint.get("servers", {"": checkpoint})[own.server]["last_terms"]
        own.truth = own.truth.in_modes(0)
        if isinstance(belief := own.belief, WarmStart):
            start = own.history[-1]["accuracy"]
            for_each = np.clip(belief.start_as_tested + start - belief.start, 0, None)
            own.belief = replace(belief, start=start, start_as_tested=for_each)
            own.component(WarmStarting).after_refresh(own)
    state.update_reports()
    return state


def _as_logged(run: Run, game: AnyGame, choice: Floats) -> Floats:
    """What each device collected. One that the log lacks is taken to have kept to its mode."""
    logged = run.read_agents(["contribution"], run.window[-1:]).set_index("device")["contribution"]
    collected = logged.reindex(game.truth.device).to_numpy()
    return np.where(np.isnan(collected), game.truth.collected(np.maximum(choice, 0)), collected)
