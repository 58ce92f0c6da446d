"""What is logged of a competition: a row for each server, and the market's, which sums them up."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...agents.competition.deviations import expectations
from ...agents.competition.moves import at_own_server
from ...agents.competition.outcome import CompetitionOutcome
from ...agents.game.settlement import shirking
from ...agents.game.tolerance import Tolerance
from ..scenario.families import DETECTOR
from ..scenario.scenario import Scenario
from .assessment import figures, of_devices, recorded, standing
from .columns import TEXT, Row
from .record import AnyRecord, ByDevice, Record, RoundRecord
from .state import State

_SUMMED = {"cost_of_time", "dropped_uploads"}
_LARGEST = {"duration", "communication_rounds", "diverged"}
"""How the market's row is made of the servers'. Other figures are means, by their members."""
_AT_A_SERVER = {"model_accuracy", "expected_model_accuracy"}
"""Like a mechanism's memory, these are blank for a device that is at none of the `[servers]`."""


def assess_competition(
    state: State, outcome: CompetitionOutcome, server_utility: Mapping[str, float]
) -> AnyRecord:
    """`assess`. Each server's record has the market's utilities, which are net of rivalry."""
    settings = standing(state) | {"utility_alone": outcome.utility_alone}
    expected = expectations(outcome.game, outcome.choice, outcome.effort.collected)
    settled, place, servers = outcome.settled(), outcome.moves.server, {}
    for at, (name, own) in enumerate(state.by_server().items()):
        record = recorded(
            own, outcome.by_server[name], settings, expected, server_utility.get(name)
        )
        slopes = record.slopes
        if name and slopes:
            slopes = replace(slopes, payoff=slopes.payoff * (place == at))
        # A test row moves the rivals' accuracy too.
        scale = 1 + outcome.game.rivalry.weight if outcome.game.rivalry else 1
        tolerance = Tolerance(*(scale * each for each in vars(record.tolerance).values()))
        own = {"outcome": settled.by_server[name], "slopes": slopes, "tolerance": tolerance}
        servers[name] = replace(record, **own)
    extra = sum(each.server_utility for each in servers.values()) - outcome.server_utility
    tolerances = zip(*(vars(each.tolerance).values() for each in servers.values()), strict=True)
    return RoundRecord(
        round=state.round + 1,
        outcome=settled,
        standing=settings,
        last_terms=state.last_terms,
        records=state.population.records,
        server_utility=outcome.server_utility + extra,
        welfare=outcome.welfare + extra,
        slopes=None,
        tolerance=Tolerance(*(at_own_server(each, place) for each in tolerances)),
        expected_utility=expected[0],
        regret=expected[1],
        occasional=_by_device(state, outcome, servers),
        servers=servers,
    )


def rows_of(state: State, record: AnyRecord) -> tuple[Row, dict[str, Row]]:
    """The market's row of `rounds`, and each server's own row, which counts only its members."""
    outcome, rows = record.outcome, {}
    assert isinstance(outcome, CompetitionOutcome)
    for at, (name, own) in enumerate(state.by_server().items()):
        members = outcome.moves.server == at
        rows[name] = row = figures(own, record.servers[name], members)
        row["welfare"] = row["server_utility"] + row["device_utility"]
    shirks = outcome.own(lambda each: shirking(each.game, each.effort))
    market = of_devices(record, shirks)
    if "" in rows:
        return rows[""] | market, {"": rows[""] | market}
    given = dict.fromkeys(key for each in rows.values() for key in each)
    rest = (key for key in given if key in state.columns["rounds"] and key not in market)
    market |= {
        key: _of_all(key, [each.get(key) for each in rows.values()], outcome) for key in rest
    }
    return market, {name: _rules(state.now, name) | each for name, each in rows.items()}


def _rules(settings: Scenario, server: str) -> Row:
    entry = "consent" if server in settings.by_consent else "open"
    detector = settings.by_server[server].detector
    return {
        "server": server,
        "entry": entry,
        "detector": DETECTOR.name(detector) if detector else "",
    }


def _of_all(column: str, values: list[Any], outcome: CompetitionOutcome) -> Any:
    """The market's figure, from those of the servers, of which some may have none."""
    given = [each for each in values if each is not None]
    if column == "choices_digest":
        return hashlib.blake2b("".join(given).encode(), digest_size=8).hexdigest()
    if isinstance(given[0], str):
        return " + ".join(dict.fromkeys(given))
    if column in _SUMMED or column.endswith(("utility_data_error", "welfare_data_error")):
        return sum(given)
    return max(given) if column in _LARGEST else outcome.mean(values)


def _by_device(state: State, outcome: CompetitionOutcome, servers: dict[str, Record]) -> ByDevice:
    """The components' columns of `agents`, in which each device has its own server's."""
    place, found = outcome.moves.server, {}
    blank = _AT_A_SERVER.union(*(each.outcome.game.context.memory for each in servers.values()))
    for name in dict.fromkeys(key for each in servers.values() for key in each.occasional):
        values = [each.occasional.get(name, np.nan) for each in servers.values()]
        if isinstance(values[0], pa.Array):
            texts = [np.asarray(each.dictionary.to_pylist())[each.indices] for each in values]
            found[name] = pa.array(at_own_server(texts, place), TEXT).dictionary_encode()
        else:
            found[name] = at_own_server(values, place)
        if name in blank and state.desks:
            found[name] = np.where(place < 0, np.nan, found[name])
    if state.desks:
        found["server"] = pa.DictionaryArray.from_arrays(place + 1, ["", *state.desks])
    return found | (
        {"rivalry_cost": outcome.rivalry_cost} if state.scenario.ever_has_rivalry else {}
    )
