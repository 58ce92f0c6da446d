"""What the page shows of a market: plain text and finished pictures, which never change."""

from dataclasses import dataclass, replace

from ...analysis.findings.of_runs import headline
from ...analysis.metrics.measures import measures_of, score_name
from ...analysis.report.html import Block
from ...analysis.report.of_runs import run_blocks
from ..scenario.families import MECHANISM
from ..scenario.scenario import Scenario
from .coming import Coming, coming_events
from .dials import Dials, can_ride, has_own_strategies
from .live import LiveMarket
from .parameters import Parameter, parameters_of


@dataclass(frozen=True, eq=False)
class Rules:
    """One server's mechanism."""

    server: str
    mechanism: str
    parameters: list[Parameter]


@dataclass(frozen=True, eq=False)
class Setup:
    """What holds from the next round."""

    scenario: Scenario
    played: int
    rules: list[Rules]
    mechanisms: list[str]
    dials: Dials
    can_ride: bool
    sets_once: bool
    """Whether the slider acts once, since devices have strategies of their own."""
    coming: list[Coming]

    @property
    def is_over(self) -> bool:
        """Whether the last round has been played."""
        return self.played >= self.scenario.rounds


@dataclass(frozen=True, eq=False)
class History:
    """The rounds so far."""

    played: int
    headline: str
    blocks: list[Block]
    """The parts of a report on them, with the plots first. The page has the warnings elsewhere."""


def setup_of(market: LiveMarket) -> Setup:
    """What the controls show. It draws nothing, and so is quick."""
    settings = market.next_settings
    return Setup(
        scenario=market.settings,
        played=market.round,
        rules=[
            Rules(name, MECHANISM.name(own.mechanism), parameters_of(own))
            for name, own in settings.by_server.items()
        ],
        mechanisms=market.mechanisms,
        dials=market.wishes.dials,
        can_ride=can_ride(settings),
        sets_once=has_own_strategies(market.wishes.own),
        coming=coming_events(market),
    )


def history_of(market: LiveMarket) -> History:
    """Tell and draw the rounds so far."""
    if not market.history:
        return History(0, f"{market.settings.origin}: no round has been played yet.", [])
    run = market.so_far()
    latest = headline(market.history[-1], measures_of(run), score_name(run))
    blocks = (replace(each, warnings=()) for each in run_blocks(run))
    in_order = sorted(blocks, key=lambda each: not each.figures)
    return History(market.round, f"Round {market.round}, {latest}", in_order)
