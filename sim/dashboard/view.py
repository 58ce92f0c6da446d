"""What the page shows of a market: plain text and finished pictures, which never change."""

from dataclasses import dataclass
from functools import partial

from ...agents.game.actions import mode_names
from ...analysis.metrics.measures import contribution_unit, outcome_column
from ...analysis.metrics.words import amount, device_in_words, in_words, listing
from ...analysis.plots.overview import PANELS
from ...analysis.report.html import Picture
from ..engine.record import AnyRecord
from ..scenario.documents import as_written
from ..scenario.families import MECHANISM
from ..scenario.merging import dotted
from ..scenario.scenario import Scenario, Stage
from .dials import Dials
from .figures import plot_prospects, tile
from .live import LiveMarket
from .parameters import Parameter, as_typed, parameters_of

_MOST_LISTED_DEVICES = 500
_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Coming:
    """The scenario's events of one round."""

    round: int
    text: str
    overrides_user: bool


@dataclass(frozen=True, eq=False)
class Setup:
    """What holds from the next round."""

    scenario: Scenario
    played: int
    mechanism: str
    mechanisms: list[str]
    parameters: list[Parameter]
    dials: Dials
    coming: list[Coming]


@dataclass(frozen=True, eq=False)
class History:
    """The rounds so far."""

    headline: str
    pictures: list[Picture]


@dataclass(frozen=True, eq=False)
class CloseUp:
    """One device in the latest round."""

    number: int
    listed: dict[str, int]
    """Each device's number by what it is called. It is empty if there are too many to list."""
    text: str
    picture: Picture | None


def setup_of(market: LiveMarket) -> Setup:
    """This is quick."""
    settings, own = market.next_settings, market.wishes.own.at(market.round + 1)
    is_users = settings.mechanism != own.mechanism
    rounds: dict[int, list[Stage]] = {}
    for stage in market.coming:
        rounds.setdefault(stage.round, []).append(stage)
    return Setup(
        scenario=market.settings,
        played=market.round,
        mechanism=MECHANISM.name(settings.mechanism),
        mechanisms=market.mechanisms,
        parameters=parameters_of(settings),
        dials=market.wishes.dials,
        coming=[_coming(each, is_users and at > market.round + 1) for at, each in rounds.items()],
    )


def history_of(market: LiveMarket) -> History:
    """Draw the plots of the rounds so far."""
    if not market.history:
        return History(f"{market.settings.origin}: no round has been played yet.", [])
    run, row = market.so_far(), market.history[-1]
    outcome = outcome_column(run)
    headline = (
        f"Round {row['round']}, {row['mechanism']}: {in_words(outcome, run)} "
        f"{row[outcome]:.3f}, {amount(row['total_contribution'])} {contribution_unit(run)} given, "
        f"{row['free_rider_share']:.0%} free-riding"
    )
    return History(headline, [tile(title, partial(draw, run)) for title, draw in PANELS.items()])


def close_up_of(market: LiveMarket, number: int) -> CloseUp | None:
    """There is none before round 1."""
    if not (record := market.core.latest):
        return None
    numbers = record.outcome.game.truth.device
    listed = {}
    if len(numbers) <= _MOST_LISTED_DEVICES:
        listed = {_called(record, row): each for row, each in enumerate(numbers.tolist())}
    if number not in numbers:
        text = f"There is no device {number}. The numbers run from {numbers[0]} to {numbers[-1]}."
        return CloseUp(number, listed, text, None)
    row = int(numbers.searchsorted(number))
    picture = tile("What it expected of each contribution", partial(plot_prospects, record, row))
    return CloseUp(number, listed, _doings(record, row), picture)


def _coming(stages: list[Stage], has_users_mechanism: bool) -> Coming:
    changes = dict(each for stage in stages for each in dotted(as_written(stage.changes)))
    values = {key: as_typed(value) for key, value in changes.items()}
    text = listing(
        f"{key} = {value[:_LONGEST_VALUE]}{'…' if value[_LONGEST_VALUE:] else ''}"
        for key, value in values.items()
    )
    moves_mechanism = any("mechanism" in stage.changes for stage in stages)
    return Coming(stages[0].round, text, has_users_mechanism and moves_mechanism)


def _called(record: AnyRecord, row: int) -> str:
    number = int(record.outcome.game.truth.device[row])
    name = str(record.standing["name"][row]) if "name" in record.standing else ""
    return device_in_words(number, {number: name} if name else {})


def _doings(record: AnyRecord, row: int) -> str:
    group, strategy = (record.standing[key][row].as_py() for key in ("group", "strategy"))
    claimed, given = record.outcome.choice[row], record.outcome.effort.collected[row]
    did = "stayed out" if claimed < 0 else f"gave {amount(given)}"
    if claimed > given:
        did += f" but claimed {amount(claimed)}"
    if mode := mode_names(record.outcome.game.truth, record.outcome.choice)[row]:
        did += f" in the mode {mode}"
    return (
        f"It is in {group}, and plays {strategy}. It {did}, with regret {record.regret[row]:.3g}."
    )
