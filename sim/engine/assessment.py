"""From a round's outcome to what is logged of it: regrets, the row of `rounds`, and warnings."""

import hashlib
from collections.abc import Callable, Iterator
from numbers import Real

import numpy as np
import pyarrow as pa

from ...agents.base import Booleans, Floats, Numbers
from ...agents.competition.either import AnyOutcome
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
from .record import AnyRecord, ByDevice, Record
from .state import State

Among = Booleans | slice
_ALL = slice(None)
_NO_SUCH_MODEL = (
    "the mechanism's outcome is an accuracy that no model has, so it is held at the trained model's"
)
OF_THE_OUTCOME: dict[str, Callable[[AnyOutcome], Numbers]] = {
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
    game, effort = outcome.game, outcome.effort
    expected_utility, regret = expectations(game, effort.choice, effort.collected, responses)
    if names := game.truth.names:  # whose choices are worth something only together
        believed = resolve(game, Actions(effort.choice, game.mode), Beliefs(game), effort.scripted)
        expected_utility = np.where(names.count > 1, believed.utility_on_average, expected_utility)
        regret = regret * (names.count == 1)
    return recorded(state, outcome, standing(state), (expected_utility, regret), server_utility)


def recorded(
    state: State,
    outcome: Outcome,
    settings: ByDevice,
    expected: tuple[Floats, Floats],
    server_utility: float | None,
) -> Record:
    """`assess`, given the devices' `standing`, and their expected utilities and regrets."""
    slopes, tolerance = None, Tolerance()
    report = outcome.measurement.training
    if rows := (report and report.test_rows) or state.source.test_rows:
        slopes = Slopes.of(outcome, rows)
        tolerance = Tolerance.of(slopes, outcome.settlement.accuracy, rows)
    usual = outcome.server_value - outcome.paid
    extra = 0.0 if server_utility is None else server_utility - usual
    columns = (each.by_device(state, outcome) for each in state.active())
    return Record(
        round=state.round + 1,
        outcome=outcome.settled(),
        standing=settings,
        last_terms=state.last_terms,
        records=state.population.records,
        server_utility=outcome.server_utility + extra,
        welfare=outcome.welfare + extra,
        slopes=slopes,
        tolerance=tolerance,
        expected_utility=expected[0],
        regret=expected[1],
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


def figures(state: State, record: Record, among: Among = _ALL) -> Row:
    """A round's row for one server. Of the devices, it counts those `among` some rows."""
    outcome = record.outcome
    return {
        **of_devices(record, shirking(outcome.game, outcome.effort), among),
        "mechanism": MECHANISM.name(outcome.game.mechanism),
        "expected_accuracy": outcome.expected[0],
        "diverged": outcome.measurement.diverged,
        "choices_digest": _choices_digest(outcome),
        **_mechanisms_figures(outcome, outcome.paid, state.warn),
        **{key: it for each in state.active() for key, it in each.figures(state, record).items()},
    }


def of_devices(record: AnyRecord, shirks: Booleans, among: Among = _ALL) -> Row:
    """The columns that a record tells by itself. Shares are of all the devices."""
    outcome, count = record.outcome, len(record.outcome.choice)
    settled, collected = outcome.settlement, outcome.effort.collected
    utility, alone = settled.utility[among], record.standing["utility_alone"][among]
    expected, regret = record.expected_utility[among], record.regret[among]
    joined, claimed = outcome.choice[among] >= 0, float(outcome.effort.claimed.sum())
    tolerance = (np.broadcast_to(it, count)[among] for it in vars(record.tolerance).values())
    of_regret, of_loss = tolerance

    def share_below_alone(utility: Floats, tolerance: Numbers) -> float:
        return float((joined & below(utility, alone, tolerance)).sum() / max(joined.sum(), 1))

    gain, has_lost = utility - alone, below(utility, alone)
    return {
        "round": record.round,
        "devices": count,
        "participants": int(joined.sum()),
        **{name: figure(outcome) for name, figure in OF_THE_OUTCOME.items()},
        "free_rider_share": float(settled.free_riding.sum() / max(count, 1)),
        "shirker_share": float(shirks.mean()),
        "forged_share": (claimed - float(collected.sum())) / claimed if claimed else 0.0,
        "server_utility": record.server_utility,  # a subclass of Server may have its own
        "device_utility": float(utility.sum()),
        "device_utility_alone": float(alone.sum()),
        "welfare": record.welfare,
        "max_regret": float(regret.max(initial=0)),
        "total_regret": float(regret.sum()),
        "regretful": int(below(expected, expected + regret, of_regret).sum()),
        "gain_above_alone": float(gain[~has_lost].sum()),
        "loss_below_alone": float((-gain[has_lost]).sum()),
        "below_alone_share": share_below_alone(utility, of_loss),
        "expected_below_alone_share": share_below_alone(expected, of_regret),
        "charged": int((settled.payment < 0).sum()),
        "at_capacity": int(((collected >= outcome.game.truth.capacity) & (collected > 0)).sum()),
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
