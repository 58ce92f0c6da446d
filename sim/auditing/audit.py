"""The audit: what papers prove by theorem, measured on a run."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...agents.base import Integers
from ...agents.competition.either import AnyGame
from ...agents.game.settlement import below
from ...agents.progress import Progress
from ...analysis.metrics.coverage import device_names, recent_rounds, sample_in_words
from ...analysis.metrics.measures import has_beliefs
from ...analysis.metrics.servers import drifting_terms
from ...analysis.metrics.settling import TOLERANCE, settling
from ...analysis.metrics.words import percent
from ...analysis.store.files import FolderError
from ...analysis.store.runs import Run, load_run
from ...analysis.store.stretches import spoken_rounds
from .answers import Audit
from .breakaway import FIGURE, breakaway_figures
from .critical_discount import discount_needed
from .efficiency import efficiency
from .exploits import search
from .exploits.confirmation import Confirmation
from .exploits.exploit import Bounds
from .exploits.one_round import Posed
from .exploits.replays import require_savable, save_replays
from .fields import devices_in
from .kept_answers import keep_answers
from .last_round import LastRound, last_round
from .lies import late_choices, lie_figures, lying, notes_on_lies, sampled_liars, shuffled
from .measured_regret import MOST_RETRAINED, REPLICATES, measure_regret, require_trainable
from .retraining import Retraining
from .scope import untested, what_carries_over
from .stored_regret import keep_measured, kept_measured
from .truthfulness import best_of, suspects
from .uniqueness import other_equilibria

MOST_AUDITED = 100
"""Other equilibria are sought among at most so many devices."""


def audit(
    run: Run | str | os.PathLike[str],
    *,
    train: bool = False,
    replicates: int | None = None,
    group: int = Bounds.group,
    names: int = Bounds.names,
    horizon: int = Bounds.horizon,
    save: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Audit a run. This runs the scenario's plug-ins.

    Figures from the log are means over the run's window. What-ifs use the last round's devices,
    terms and beliefs.

    Args:
        run: A `Run`, or its folder.
        train: Whether real training also measures regret and exploits. The run keeps those figures.
        replicates: With `train`: how many times, from 4 to 10,000. By default 16.
        group: The most devices in a small group that colludes or breaks away, up to 8. Here and
            below, 0 leaves a search out.
        names: The most names that a device takes, up to 16.
        horizon: The rounds of a plan, up to 100.
        save: A new folder for the scenarios that replay the exploits.
        progress: Gets how many choices, and then lies, have been tried, and of how many.

    >>> sim.audit(sim.run("three_devices")).is_equilibrium
    True
    """
    run = run if isinstance(run, Run) else load_run(run)
    if run.rounds.empty:
        raise FolderError(f"{run.path} has no finished round to audit")
    if replicates is not None and not train:
        raise ValueError("replicates has no effect without train")
    bounds, replicates = (
        Bounds(group, names, horizon),
        REPLICATES if replicates is None else replicates,
    )
    if train:
        require_trainable(run, replicates)
    last = last_round(run)
    if save is not None:
        require_savable(run, last, Path(save))
    game, choice = last.game, last.choice
    result, count = run.result(), len(game.truth)
    notes = [f"Figures from the log are over {spoken_rounds(run.window[0], run.window[-1])}."]
    sample = np.sort(shuffled(last)[:MOST_AUDITED])
    notes += notes_on_lies(last)
    sizes = {"equilibria": len(sample) * (len(sample) < count), "lies": sampled_liars(last)}
    samples = {key: f"a sample of {it} of the {count:,} devices" for key, it in sizes.items() if it}
    samples |= {"log": logged} if (logged := sample_in_words(run)) else {}
    notes += (_ON_SAMPLES[key].format(sizes.get(key), count) for key in samples)
    notes += _notes(run, last)
    late = late_choices(run, game, choice)
    planned, on_planner = efficiency(run, last, late)
    notes += on_planner

    retraining = Retraining(run, last) if train else None
    regrets = retraining and measure_regret(retraining, _retrained(last), replicates, progress)
    lie = best_of(by_key := lying(run, last, progress))
    gaps = untested(run, game, has_lie=lie is not None)
    findings = search.on_beliefs(last, bounds, lie, gaps.get("is_equilibrium"), False)
    if retraining and regrets:
        confirmation = Confirmation(run, last, retraining)
        kinds = search.beyond_beliefs(last, findings, bounds)
        trained = search.by_training(run, last, confirmation, findings, kinds, bounds, replicates)
        keep_measured(run, regrets, search.as_json(trained, bounds))
    measured, kept = kept_measured(run)
    findings |= search.from_json(kept, bounds)
    if measured:
        notes += measured.notes(count)
    elif _beliefs(run):
        notes.append("Real training may not bear out the devices' beliefs; audit --train checks.")

    settled = settling(run)
    regret = _regret(run, last)
    is_agreement = settled.settled_at and not regret["is_equilibrium"]
    patience, remarks = discount_needed(run, game, choice) if is_agreement else ({}, [])
    lies = lie_figures(game, by_key)
    waiting = float(result.get("cost_of_time", 0.0))
    exploits = search.figures(findings, float(result["max_regret"]), lies["max_misreport_gain"])
    breakaway = breakaway_figures(last, bounds.group)
    if "untested" in breakaway:
        gaps[FIGURE] = breakaway.pop("untested")
    else:
        exploits["tried"]["breakaway"] = breakaway.pop("tried")
    budgets = {name: float(result[f"{name}.server_utility"]) for name in game.by_server if name}
    found = Audit(
        mechanism=str(run.rounds["mechanism"].iloc[-1]),
        rounds=len(run.rounds),
        **vars(settled),
        **patience,
        **{key: float(result[key]) for key in _MEANS},
        **regret,
        **other_equilibria(game, sample),
        **lies,
        **exploits,
        **breakaway,
        servers=tuple(budgets),
        servers_in_debt={name: -each for name, each in budgets.items() if each < -1e-9},
        server_value=float(result["server_utility"] + result["payments"]) + waiting,
        cost_of_time=waiting,
        devices_charged=float(result["charged"]),
        **planned,
        untested=gaps | search.untested_kinds(findings),
        carries_over=what_carries_over(run, game),
        **(measured.fields() if measured else {}),
        beliefs=_beliefs(run),
        notes=(*notes, *remarks),
        window=(run.window[0], run.window[-1]),
        buys=last.opened.now.buys,
        samples=samples,
    )
    found = replace(found, **dict.fromkeys(gaps.keys() & {"is_equilibrium", "unique"}))
    found = replace(found, device_names=_names(run, game, devices_in(found)))
    if bounds == Bounds():
        keep_answers(run, found)
    if save is not None:
        save_replays(run, last, [it for it in found.found_exploits if it.counted], Path(save))
    return found


_ON_SAMPLES = {
    "equilibria": "Other equilibria were sought in a market of {} sampled devices.",
    "lies": "Lies were tried on a sample of {} of the {:,} devices.",
    "log": "Devices are named from the logged sample. The figures cover them all.",
}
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


def _retrained(last: LastRound) -> Integers:
    rows = suspects(last.game, last.choice, last.group, shuffled(last), MOST_RETRAINED)
    return rows[last.has_one_name[rows]]


def _notes(run: Run, last: LastRound) -> Iterator[str]:
    """What a reader should know, whichever devices were tried."""
    game = last.game
    yield from filter(None, [drifting_terms(run)])
    if "training" in run.scenario:
        yield f"With training, rounds count as alike within {TOLERANCE:.0%} of their total."
    if run.scenario.get("training", {}).get("continues"):
        yield (
            "The model continues, but only the plans look more than one round ahead. "
            "What a device could train alone is taken from its belief."
        )
    if last.opened.now.by_consent:
        yield "A regret counts a server with consent only if it would take the best choice there."
    if any(each.context.memory for each in game.by_server.values()):
        yield "Only the plans follow how a choice or a lie would change the server's memory."
    if game.truth.names:
        yield "A member that has false names already is given no regret, and tries no lie."
    if (Posed.as_played(last).can_deviate < (game.truth.capacity > 0)).any():
        yield "Devices that fake, collude or have false names already try no group, name or plan."
    modes = [each.truth.modes for each in game.by_server.values()]
    if not all(each.is_neutral for each in modes):
        yield "Regrets, lies and equilibria weigh a device's own modes, and no other cheating."
        if any(each.table.flag_chance.any() for each in modes):
            yield "Regrets go by the foreseen chances of a flag. The planner flags nobody."
    elif last.forges.any():
        yield "Regrets and equilibria weigh honest choices only, not a switch to forging."
    if run.manifest.get("interventions"):
        yield (
            "Python code changed this run. What-ifs take the last round's devices and mechanism "
            "as they were, let every device best-respond, and do not run your agents."
        )


def _beliefs(run: Run) -> str | None:
    """The name of those that devices planned with, where samples were bought and trained on."""
    if not has_beliefs(run):
        return None
    logged = run.rounds["beliefs"].iloc[-1] if "beliefs" in run.rounds else None
    if isinstance(logged, str):
        return logged
    return "curve" if "curve" in run.scenario else "pooled"  # in format 1


def _names(run: Run, game: AnyGame, numbers: list[int]) -> dict[int, str]:
    """The log knows those that have left, and the last round those that the log does not keep."""
    names = device_names(run, recent_rounds(run))
    if names and "name" in game.truth.attributes:
        present = game.truth.device.tolist(), game.truth.attributes["name"].astype(str).tolist()
        names |= dict(zip(*present, strict=True))
    return {number: names[number] for number in numbers if names.get(number)}


def _regret(run: Run, last: LastRound) -> dict[str, Any]:
    """The verdict on equilibrium, who has the most regret, and who is furthest below alone."""
    columns = ["regret", "utility", "utility_alone", "strategy"]
    rows, window = run.read_agents(columns, recent_rounds(run)), run.rounds.tail(len(run.window))
    tolerance = pd.DataFrame(vars(last.tolerance), index=last.game.truth.device)
    own = tolerance["loss"].reindex(rows["device"]).fillna(tolerance["loss"].median()).to_numpy()
    utility, alone = rows["utility"].to_numpy(), rows["utility_alone"].to_numpy()
    rows["loss"] = (alone - utility) * below(utility, alone, own)
    means = rows.groupby("device")[["regret", "loss"]].mean()

    def most(column: str) -> int | None:
        return int(means[column].idxmax()) if (means[column] > 0).any() else None  # pyright: ignore[reportArgumentType]

    def of_device(column: str) -> float:
        """The tolerance of the device that has the most, or else the median one."""
        return float(tolerance[column].to_dict().get(most(column), tolerance[column].median()))

    regretful = window.reindex(columns=["regretful"])["regretful"].fillna(window["max_regret"])
    strategy = rows.loc[rows["device"] == most("regret"), "strategy"]
    return {
        "is_equilibrium": not regretful.any(),
        "tolerance": of_device("regret"),
        "most_regretful_device": most("regret"),
        "why_regret": _why_regret(run, str(strategy.iloc[-1])) if len(strategy) else None,
        "worst_off_device": most("loss"),
        "worst_loss": float((alone - utility)[below(utility, alone)].max(initial=0)),
        "loss_tolerance": of_device("loss"),
    }


def _why_regret(run: Run, strategy: str) -> str | None:
    """What keeps the device with the most regret from its best response, if the scenario tells."""
    if strategy.partition("(")[0] not in ("best_response", "misreporter"):
        return f"its strategy, {strategy}, need not best-respond"
    dynamics = [run.scenario, *run.scenario.get("events", ())]
    rate = [each["dynamics"] for each in dynamics if "dynamics" in each][-1]["revision_rate"]
    if rate < 1:
        moves = "the beliefs are refitted" if _beliefs(run) else "others may move"
        return f"it reconsiders in {percent(rate)} of the rounds, while {moves} in each"
    return "others moved after it had chosen"
