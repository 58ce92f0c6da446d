"""The audit: what papers prove by theorem, measured on a run. It never trains."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.game.equilibrium import equilibrium
from ...agents.game.game import Game
from ...agents.game.last_terms import LastTerms
from ...agents.game.options import STAY_OUT
from ...agents.game.planner import best_welfare
from ...agents.game.settlement import below
from ...agents.game.stackelberg import post, starting_choices
from ...agents.luck import Luck
from ...agents.mechanisms import Context
from ...analysis.metrics.settling import TOLERANCE, settling
from ...analysis.store.files import FolderError
from ...analysis.store.runs import Run, load_run
from ...analysis.store.stretches import spoken_rounds
from ..market.people.population import Population
from ..market.people.true_types import true_types
from ..market.records.checkpoints import curve_from, last_checkpoint, scenario_of
from ..scenario.datasets import OwnerList
from .answers import Audit
from .truthfulness import Progress, best_lie, suspects

MOST_AUDITED = 100
"""Lies and other equilibria are tried on at most so many devices."""
_ROUNDS_FOR_LIES = 6
_MOST_LIARS_TO_A_STACKELBERG_SERVER = 8


def audit(run: Run | str | os.PathLike[str], *, progress: Progress | None = None) -> Audit:
    """Audit a run, or its folder. This runs the scenario's plug-ins.

    Figures from the log are means over the run's window. What-ifs use the last round's devices,
    terms and beliefs. `progress` gets how many lies have been tried, and how many will be at most.
    """
    run = run if isinstance(run, Run) else load_run(run)
    if run.rounds.empty:
        raise FolderError(f"{run.path} has no finished round to audit")
    game, choice, groups, luck = _last_game(run)
    result, count = run.result(), len(game.truth)
    notes = [f"Figures from the log are over {spoken_rounds(run.window[0], run.window[-1])}."]
    order = np.argsort(luck.uniform("audit", game.truth.device))
    liars = suspects(game, choice, groups, order, _most_liars(game))
    sample = np.sort(order[:MOST_AUDITED])
    if len(liars) < count:
        notes.append(f"Lies were tried on a sample of {len(liars)} of the {count:,} devices.")
    if len(sample) < count:
        notes.append(f"Other equilibria were sought in a market of {len(sample)} sampled devices.")
    if "devices" in run.scenario.get("log", {}):
        notes.append("Devices are named from the logged sample. The figures cover them all.")
    if "training" in run.scenario:
        notes.append(
            f"With training, rounds count as alike within {TOLERANCE:.0%} of their total. "
            "The planner goes by the fitted belief, which measured welfare can exceed."
        )
    if run.rounds["total_claimed"].iloc[-1] != run.rounds["total_contribution"].iloc[-1]:
        notes.append("Regrets and equilibria weigh honest choices only, not a switch to forging.")
    if game.truth.joining_cost.any() or (game.truth.cost_exponent < 1).any():
        notes.append("With joining costs or concave costs, the planner's best is an upper bound.")
    if run.manifest.get("interventions"):
        notes.append(
            "Python code changed this run. What-ifs take the last round's devices and mechanism "
            "as they were, let every device best-respond, and do not run your agents."
        )

    has_planner = game.mechanism.buys == "samples"
    if _has_own_utility(run, game):
        has_planner = False
        notes.append("The server has a utility of its own, which the planner does not know.")
    if _improves_on_training(game, choice):
        has_planner = False
        notes.append("The mechanism's outcome exceeds training's, which the planner goes by.")

    lie = best_lie(game, _late_choices(run, game, choice), liars, progress)
    return Audit(
        mechanism=str(run.rounds["mechanism"].iloc[-1]),
        rounds=len(run.rounds),
        **vars(settling(run)),
        **{key: float(result[key]) for key in _MEANS},
        **_named_devices(run),
        **_other_equilibria(game, sample),
        max_misreport_gain=lie.gain if lie else 0.0,
        most_tempted_device=int(game.truth.device[lie.row]) if lie else None,
        misreport_factor=lie.factor if lie else None,
        server_value=float(result["server_utility"] + result["payments"]),
        devices_charged=float(result["charged"]),
        best_welfare=best_welfare(game.truth, game.context) if has_planner else None,
        notes=tuple(notes),
        window=(run.window[0], run.window[-1]),
        buys=game.mechanism.buys,
    )


_MEANS = (
    "max_regret",
    "total_regret",
    "below_alone_share",
    "expected_below_alone_share",
    "payments",
    "server_utility",
    "device_utility",
    "welfare",
)


def _last_game(run: Run) -> tuple[Game, Floats, Integers, Luck]:
    """The last round's game, and each device's choice and group, from the checkpoint."""
    state = last_checkpoint(run, needed=("payoff", "mechanism"))
    # Neither the network nor the data matters here, and either may be out of reach.
    table = run.scenario.get("training", {}).get("dataset")
    names = tuple(map(str, state.get("source", {}).get("owners", ())))
    owners = OwnerList(names, table.get("owner") if isinstance(table, dict) else None)
    unused = {"training.model": "mlp", "training.loss": "cross_entropy", "training.dataset": owners}
    scenario = scenario_of(run, unused if "training" in run.scenario else {})
    population, played, now = Population(scenario), state["played"], scenario.at(state["round"])
    population.restore(state["population"])
    population.kinds.restore(state["objects"])
    (mechanism,) = state["objects"].get("mechanism", [now.mechanism])
    alone, together = curve_from(played["alone"]), curve_from(played["together"])
    history = run.rounds[run.rounds["round"] < state["round"]].to_dict("records")
    context = Context(
        expected_accuracy=together,
        server_value=now.server.value,
        history=history,  # pyright: ignore[reportArgumentType]
        last_terms=LastTerms(played["last_terms"]),
        last_choices=played.get("last_choices", played["choice"]),  # format 1 lacks them
        stackelberg=now.stackelberg,
    )
    truth = true_types(population, alone, now)
    game = post(mechanism, context, truth, truth.with_cost(played["reported_cost"]))
    return game, played["choice"], population["group"], Luck(scenario.seed)


def _has_own_utility(run: Run, game: Game) -> bool:
    """Whether a subclass of `Server` logged something else than φ_C(A) less the payments."""
    last = run.rounds.iloc[-1]
    usual = game.context.server_value(last["accuracy"]) - last["payments"]
    return not np.isclose(last["server_utility"], usual)


def _improves_on_training(game: Game, choice: Floats) -> bool:
    """Whether the federation's A is above the belief, so that no plan bounds the welfare."""
    total = np.maximum(choice, 0).sum()
    better = game.expected_outcome(total) > game.context.expected_accuracy(total)
    return bool(better and (choice >= 0).any())


def _most_liars(game: Game) -> int:
    """Each lie makes the server post again, which is far slower where it looks ahead."""
    if game.context.stackelberg or getattr(game.mechanism, "price", None) == "stackelberg":
        return min(_MOST_LIARS_TO_A_STACKELBERG_SERVER, MOST_AUDITED)
    return int(np.clip(2e6 // len(game.truth), 10, MOST_AUDITED))


def _late_choices(run: Run, game: Game, final: Floats) -> Counter[bytes]:
    """How often each profile of choices was played in the latest rounds.

    Only a cycle or noise makes those differ. Devices that the log lacks keep their last choice.
    """
    logged = run.read_agents(["joined", "claimed"], run.window[-_ROUNDS_FOR_LIES:])
    profiles: Counter[bytes] = Counter()
    for _, rows in logged[logged["device"].isin(game.truth.device)].groupby("round"):
        choice = final.copy()
        choice[np.searchsorted(game.truth.device, rows["device"])] = np.where(
            rows["joined"], rows["claimed"], STAY_OUT
        )
        profiles[choice.tobytes()] += 1
    return profiles or Counter([final.tobytes()])


def _named_devices(run: Run) -> dict[str, Any]:
    """Who has the most regret, and who is furthest below standing alone."""
    recent = run.window[-max(int(2e6 // run.rounds["devices"].max()), 1) :]
    rows = run.read_agents(["regret", "utility", "utility_alone"], recent)
    under = below(rows["utility"].to_numpy(), rows["utility_alone"].to_numpy())
    rows["loss"] = (rows["utility_alone"] - rows["utility"]) * under
    means = rows.groupby("device")[["regret", "loss"]].mean()

    def most(column: str) -> int | None:
        return int(means[column].idxmax()) if (means[column] > 0).any() else None  # pyright: ignore[reportArgumentType]

    return {"most_regretful_device": most("regret"), "worst_off_device": most("loss")}


def _other_equilibria(game: Game, sample: Integers) -> dict[str, Any]:
    """Where sequential best responses end from three starts."""
    if len(sample) < len(game.truth):
        truth, reports = (
            replace(each.take(sample), row=np.arange(len(sample)))
            for each in (game.truth, game.reports)
        )
        start = starting_choices(game.reports, game.context)[sample]
        game = post(game.mechanism, replace(game.context, last_choices=start), truth, reports)
    truth = game.truth
    starts = {
        "zero": 0 * truth.capacity,
        "local_optimum": truth.local_optimum,
        "capacity": truth.capacity,
    }
    ends = {name: equilibrium(game, start) for name, start in starts.items()}
    found = [np.maximum(end, 0) for end in ends.values() if end is not None]
    # Rounding to whole samples alone can leave two rests a sample or so apart.
    apart = any(np.abs(end - found[0]).sum() > max(len(end), 0.01 * end.sum()) for end in found)
    totals = {
        name: None if end is None else float(np.maximum(end, 0).sum()) for name, end in ends.items()
    }
    if not apart and len(found) < len(starts):
        return {"equilibria": totals, "unique": None}
    return {"equilibria": totals, "unique": not apart}
