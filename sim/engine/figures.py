"""A round's row of the table `rounds`."""

import hashlib
import math
from numbers import Real
from typing import Any

import numpy as np

from ...agents.base import Floats, Numbers
from ...agents.game.settlement import below, shirking
from ...agents.solvers.stackelberg import CHOSEN
from ...analysis.metrics.measures import DATA_ERRORS
from ..errors import Warn
from ..scenario.families import MECHANISM
from .record import Outcome

Row = dict[str, Any]


def figures(outcome: Outcome, warn: Warn) -> Row:
    """The columns that every round has, and those that its own mechanism logs."""
    game, settled, collected = outcome.game, outcome.settlement, outcome.collected
    truth, joined = game.truth, outcome.choice >= 0
    claimed, paid = float(outcome.agents["claimed"].sum()), float(settled.payment.sum())
    participants, device_utility = int(joined.sum()), float(settled.utility.sum())

    def share_below_alone(utility: Floats, tolerance: Numbers) -> float:
        is_below = joined & below(utility, truth.utility_alone, tolerance)
        return float(is_below.sum() / max(participants, 1))

    gain = settled.utility - truth.utility_alone
    has_lost = below(settled.utility, truth.utility_alone)
    best, tolerance = outcome.expected_utility + outcome.regret, outcome.tolerance

    return {
        "round": outcome.round,
        "mechanism": MECHANISM.name(game.mechanism),
        "devices": len(truth),
        "participants": participants,
        "total_contribution": float(collected.sum()),
        "total_claimed": claimed,
        "accuracy": outcome.accuracy,
        "expected_accuracy": outcome.expected[0],
        "free_rider_share": float(settled.free_riding.sum() / max(len(truth), 1)),
        "shirker_share": float(shirking(game, outcome.choice, collected).mean()),
        "forged_share": (claimed - float(collected.sum())) / claimed if claimed else 0.0,
        "payments": paid,
        "server_utility": outcome.server_utility,
        "device_utility": device_utility,
        "device_utility_alone": float(truth.utility_alone.sum()),
        "welfare": outcome.welfare,
        "max_regret": float(outcome.regret.max(initial=0)),
        "total_regret": float(outcome.regret.sum()),
        "regretful": int(below(outcome.expected_utility, best, tolerance.regret).sum()),
        "gain_above_alone": float(gain[~has_lost].sum()),
        "loss_below_alone": float((-gain[has_lost]).sum()),
        "below_alone_share": share_below_alone(settled.utility, tolerance.loss),
        "expected_below_alone_share": share_below_alone(outcome.expected_utility, tolerance.regret),
        "charged": int((settled.payment < 0).sum()),
        "at_capacity": int(((collected >= truth.capacity) & (collected > 0)).sum()),
        "diverged": outcome.measurement.diverged,
        "choices_digest": _choices_digest(outcome),
        **_mechanisms_figures(outcome, paid, warn),
        **_occasional_figures(outcome),
    }


def _data_errors(outcome: Outcome) -> Row:
    """The standard errors that no number of seeds removes, since all share one data set."""
    slopes, rows = outcome.slopes, outcome.measurement.accuracy_rows
    assert slopes and rows
    paid = float(slopes.payment.sum())
    devices = float(slopes.payoff[outcome.settlement.accuracy > 0].sum())
    error = math.sqrt(outcome.accuracy * (1 - outcome.accuracy) / rows)
    each = 1, slopes.server_payoff - paid, devices + paid, slopes.server_payoff + devices
    return {name: error * abs(it) for name, it in zip(DATA_ERRORS.values(), each, strict=True)}


def _occasional_figures(outcome: Outcome) -> Row:
    row: Row = {}
    if outcome.measurement.communication_rounds is not None:
        row["communication_rounds"] = outcome.measurement.communication_rounds
        row |= _data_errors(outcome)
    if sheet := outcome.measurement.timesheet:
        row |= {"duration": sheet.duration, "dropped_uploads": float(sheet.dropped.sum())}
        row["cost_of_time"] = outcome.measurement.cost_of_time(outcome.game)
    if outcome.measurement.beliefs:
        row["beliefs"] = outcome.measurement.beliefs
    was_predicted = outcome.measurement.beliefs and (outcome.choice > 0).any()
    if was_predicted:
        row["belief_error"] = abs(outcome.expected[0] - outcome.accuracy)
    if was_predicted and outcome.as_tested is not None:
        misses = np.abs(outcome.expected[1] - outcome.as_tested)
        row["own_belief_error"] = float(misses[outcome.game.truth.tests_on_own].mean())
    if outcome.game.context.stackelberg:
        row[CHOSEN] = outcome.game.terms[CHOSEN]
    return row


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
    choice, collected = outcome.choice + 0.0, outcome.collected + 0.0  # −0 becomes 0
    for part in (game.truth.device, choice, collected, game.reports.cost):
        digest.update(part.tobytes())
    if game.mode.any():
        digest.update(game.mode.tobytes())
    return digest.hexdigest()
