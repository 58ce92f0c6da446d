"""A run's last round, posed again from its checkpoint."""

from dataclasses import dataclass, replace

import numpy as np

from ...agents.base import Booleans, Floats, Integers
from ...agents.beliefs.values import ValueForecast
from ...agents.devices.holdings import Holdings
from ...agents.game.game import Game
from ...agents.game.last_terms import LastTerms
from ...agents.game.tolerance import Tolerance
from ...agents.mechanisms import Context
from ...agents.random_streams import RandomStreams
from ...agents.solvers.stackelberg import post
from ...analysis.store.runs import Run
from ..engine.population.records import last_outcome, server_memory
from ..engine.population.table import Population
from ..engine.population.true_types import true_types
from ..market.records.checkpoints import (
    belief_from,
    curve_from,
    last_checkpoint,
    modes_from,
    scenario_of,
)
from ..scenario.datasets import OwnerList


@dataclass(frozen=True)
class LastRound:
    """Arrays have one entry for each device in the game."""

    number: int
    game: Game
    """With the devices in the modes that they played."""
    choice: Floats
    forges: Booleans
    tolerance: Tolerance
    group: Integers
    streams: RandomStreams


def last_round(run: Run) -> LastRound:
    """It needs neither the network nor the data, which may be out of reach."""
    state = last_checkpoint(run, needed=("payoff", "mechanism"))
    table = run.scenario.get("training", {}).get("dataset")
    names = tuple(map(str, state.get("source", {}).get("owners", ())))
    column = table.get("owner", "owner" if names else None) if isinstance(table, dict) else None
    owners = OwnerList(names, column)
    unused = {"training.model": "mlp", "training.loss": "cross_entropy", "training.dataset": owners}
    scenario = scenario_of(run, unused if "training" in run.scenario else {})
    population, played, now = Population(scenario), state["played"], scenario.at(state["round"])
    population.restore(state["population"])
    population.kinds.restore(state["objects"])
    (mechanism,) = state["objects"].get("mechanism", [now.mechanism])
    holdings = Holdings(**played["holdings"]) if played.get("holdings") else None
    truth = true_types(population, curve_from(played["alone"]), now, holdings)
    truth = replace(truth, modes=modes_from(played["modes"]) if played.get("modes") else None)
    history = run.rounds[run.rounds["round"] < state["round"]].to_dict("records")
    records = played.get("records", {})
    context = Context(
        expected_accuracy=belief_from(played["together"], scenario, truth),
        server_value=now.server.value,
        history=history,  # pyright: ignore[reportArgumentType]
        last_terms=LastTerms(played["last_terms"]),
        last_choices=played["last_choices"],
        stackelberg=now.stackelberg,
        memory=server_memory(records, mechanism, len(truth)),
        last_outcome=last_outcome(records, len(truth)),
        values=ValueForecast(**played["values"]) if played.get("values") else None,
        devices=truth.device,
        streams=RandomStreams(scenario.seed, state["round"]),
        fine=now.fine,
        time_cost=now.server.time_cost,
    )
    reports = truth.with_cost(played["reported_cost"]).in_modes(played.get("last_mode", 0))
    game = post(mechanism, context, truth, reports.taken_for_honest())
    choice, streams = played["choice"], RandomStreams(scenario.seed)
    collected = played["collected"] if "collected" in played else _as_logged(run, game, choice)
    forges, tolerance = (choice > 0) & (collected == 0), Tolerance(**played["tolerance"])
    return LastRound(state["round"], game, choice, forges, tolerance, population["group"], streams)


def _as_logged(run: Run, game: Game, choice: Floats) -> Floats:
    """What each device collected. One that the log lacks is taken to have kept to its mode."""
    logged = run.read_agents(["contribution"], run.window[-1:]).set_index("device")["contribution"]
    collected = logged.reindex(game.truth.device).to_numpy()
    return np.where(np.isnan(collected), game.truth.collected(np.maximum(choice, 0)), collected)
