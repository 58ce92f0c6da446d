"""From a round's outcome to what is logged of it: regrets, the row of `rounds`, and warnings."""

import hashlib
from collections.abc import Callable, Iterator
from numbers import Real

import numpy as np
import pyarrow as pa

from ...agents.base import Floats, Numbers
from ...agents.game.actions import Actions
from ...agents.game.environment import Beliefs
from ...agents.game.outcome import Outcome, resolve
from ...agents.game.settlement import below, shirking
from ...agents.game.tolerance import Slopes, Tolerance
from ...agents.solvers.best_responses import BestResponses, expectations
from ..environments.source import DEFAULT_CAPACITY
from ..errors import Warn
from ..scenario.families import MECHANISM, PAYOFF
from ..scenario.own_tests import TESTS
from ..scenario.scenario import Scenario
from .columns import Row
from .population.membership import SETTINGS
from .record import ByDevice, Record
from .state import State

_NO_SUCH_MODEL = (
    "the mechanism's outcome is an accuracy that no model has, so it is held at the trained model's"
)
OF_THE_OUTCOME: dict[str, Callable[[Outcome], Numbers]] = {
    "total_contribution": lambda it: it.total(it.effort.collected),
    "total_claimed": lambda it: it.total(it.effort.claimed),
    "accuracy": lambda it: it.accuracy,
    "payments": lambda it: it.paid,
    "server_utility": lambda it: it.server_utility,
    "device_utility": lambda it: it.total(it.settlement.utility),
    "welfare": lambda it: it.welfare,
}
"""The columns of `rounds` that an outcome tells by itself, even that of a stack."""


def assess(
    state: State,
    outcome: Outcome,
    responses: BestResponses | None = None,
    server_utility: float | None = None,
) -> Record:
    """The record of an outcome of the state's coming round.

    `responses` are those to its choices, if they are known. `server_utility`, before the cost of
    time, is for a server that does not go by φ_C(A) less the payments.
    """
    game, effort, settled = outcome.game, outcome.effort, outcome.settlement
    expected_utility, regret = expectations(game, effort.choice, effort.collected, responses)
    if names := game.truth.names:  # whose choices are worth something only together
        believed = resolve(game, Actions(effort.choice, game.mode), Beliefs(game), effort.scripted)
        expected_utility = np.where(names.count > 1, believed.utility_on_average, expected_utility)
        regret = regret * (names.count == 1)
    slopes, tolerance = None, Tolerance()
    report = outcome.measurement.training
    if rows := (report and report.test_rows) or state.source.test_rows:
        slopes = Slopes.of(outcome, rows)
        tolerance = Tolerance.of(slopes, settled.accuracy, rows)
    usual = outcome.server_value - outcome.paid
    extra = 0.0 if server_utility is None else server_utility - usual
    columns = (each.by_device(state, outcome) for each in state.active())
    return Record(
        round=state.round + 1,
        outcome=outcome.settled(),
        standing=standing(state),
        last_terms=state.last_terms,
        records=state.population.records,
        server_utility=outcome.server_utility + extra,
        welfare=outcome.welfare + extra,
        slopes=slopes,
        tolerance=tolerance,
        expected_utility=expected_utility,
        regret=regret,
        occasional={name: values for each in columns for name, values in each.items()},
    )


def standing(state: State) -> ByDevice:
    """The devices' settings and attributes as they are now, and what follows from them."""
    population, truth = state.population, state.truth
    attributes = population.attributes()
    if "name" in attributes:
        attributes["name"] = attributes["name"].astype(str)
    payoffs = [PAYOFF.name(each) for each in population.kinds["payoff"]]
    settings = {key: population[key] for key in SETTINGS}
    return (settings | attributes) | {
        "device": truth.device,
        "group": pa.DictionaryArray.from_arrays(population["group"], population.groups),
        "strategy": pa.DictionaryArray.from_arrays(population["strategy"], population.kinds.labels),
        "payoff": pa.DictionaryArray.from_arrays(population["payoff"], payoffs),
        "tests_on": pa.DictionaryArray.from_arrays(population["tests_on"].view(np.int8), TESTS),
        "cost": truth.cost,
        "reported_cost": state.reports.cost,
        "quality": truth.quality,
        "capacity": truth.capacity,
        "local_optimum": truth.local_optimum,
        "utility_alone": truth.real.utility_alone,
    }


def figures(state: State, record: Record) -> Row:
    """A round's row of `rounds`."""
    outcome = record.outcome
    game, settled, collected = outcome.game, outcome.settlement, outcome.effort.collected
    truth, joined = game.truth.real, outcome.choice >= 0
    plain = {name: figure(outcome) for name, figure in OF_THE_OUTCOME.items()}
    claimed, paid, participants = plain["total_claimed"], outcome.paid, int(joined.sum())

    def share_below_alone(utility: Floats, tolerance: Numbers) -> float:
        is_below = joined & below(utility, truth.utility_alone, tolerance)
        return float(is_below.sum() / max(participants, 1))

    gain = settled.utility - truth.utility_alone
    has_lost = below(settled.utility, truth.utility_alone)
    best, tolerance = record.expected_utility + record.regret, record.tolerance

    return {
        "round": record.round,
        "mechanism": MECHANISM.name(game.mechanism),
        "devices": len(truth),
        "participants": participants,
        **plain,
        "expected_accuracy": outcome.expected[0],
        "free_rider_share": float(settled.free_riding.sum() / max(len(truth), 1)),
        "shirker_share": float(shirking(game, outcome.effort).mean()),
        "forged_share": (claimed - float(collected.sum())) / claimed if claimed else 0.0,
        "server_utility": record.server_utility,  # a subclass of Server may have its own
        "device_utility_alone": float(truth.utility_alone.sum()),
        "welfare": record.welfare,
        "max_regret": float(record.regret.max(initial=0)),
        "total_regret": float(record.regret.sum()),
        "regretful": int(below(record.expected_utility, best, tolerance.regret).sum()),
        "gain_above_alone": float(gain[~has_lost].sum()),
        "loss_below_alone": float((-gain[has_lost]).sum()),
        "below_alone_share": share_below_alone(settled.utility, tolerance.loss),
        "expected_below_alone_share": share_below_alone(record.expected_utility, tolerance.regret),
        "charged": int((settled.payment < 0).sum()),
        "at_capacity": int(((collected >= game.truth.capacity) & (collected > 0)).sum()),
        "diverged": outcome.measurement.diverged,
        "choices_digest": _choices_digest(outcome),
        **_mechanisms_figures(outcome, paid, state.warn),
        **{key: it for each in state.active() for key, it in each.figures(state, record).items()},
    }


def cautions(state: State, outcome: Outcome, row: Row) -> Iterator[str]:
    """The warnings that a round gives rise to."""
    if report := outcome.measurement.training:
        yield from report.warnings
    if outcome.is_held:
        yield _NO_SUCH_MODEL
    if row["at_capacity"] and _default_capacity_binds(outcome, state.now):
        yield (
            f"some devices give {DEFAULT_CAPACITY:,.0f}, the default capacity, so that shapes the "
            "result; state the capacity that they have"
        )
    for component in state.components:
        yield from component.cautions(state, outcome)


def _default_capacity_binds(outcome: Outcome, settings: Scenario) -> bool:
    is_unstated = any(group.value("capacity") is None for group in settings.devices.values())
    return is_unstated and bool((outcome.effort.collected == DEFAULT_CAPACITY).any())


def _mechanisms_figures(outcome: Outcome, paid: float, warn: Warn) -> dict[str, float]:
    game, totals = outcome.game, outcome.settlement.totals
    late = game.mechanism.figures(game.terms, totals, outcome.accuracy, paid)
    for name in late.keys() - set(game.mechanism.columns):
        warn(f"the mechanism's figure {name!r} is not logged, since its columns do not list it")
    terms = {**game.terms, **late}
    for name in game.mechanism.columns:
        if not isinstance(terms.get(name), Real | np.bool_):
            raise game.broken(
                f"lists the column {name!r}, which post or figures must give as one number"
            )
    return {name: float(terms[name]) for name in game.mechanism.columns}


def _choices_digest(outcome: Outcome) -> str:
    game, digest = outcome.game, hashlib.blake2b(digest_size=8)
    choice, collected = outcome.choice + 0.0, outcome.effort.collected + 0.0  # −0 becomes 0
    for part in (game.truth.device, choice, collected, game.reports.cost):
        digest.update(part.tobytes())
    if game.mode.any():
        digest.update(game.mode.tobytes())
    return digest.hexdigest()
