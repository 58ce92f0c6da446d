"""One component for each feature. `state.Component` says what each can do."""

from ....agents.game.mechanism import Mechanism
from ....agents.solvers.stackelberg import CHOSEN
from ....analysis.metrics.measures import MODEL_ERROR
from ...scenario.scenario import Scenario
from ..columns import AGENTS, NUMBER, OWN_TESTS, ROUNDS, TEXT, Tables, merged, with_servers
from ..population.table import Population
from ..state import Component
from .competition import Competing
from .delivery import Delivery
from .detection import Detection
from .look_ahead import LookAhead
from .modes import DeviceModes
from .own_models import OwnModels
from .own_tests import OwnTesting
from .principals import Principals
from .privacy import Privacy
from .sabotage import Sabotage
from .server_memory import ServerMemory
from .time import Time
from .training import RealTraining
from .values import Values
from .warm_start import WarmStarting

COMPONENTS: tuple[type[Component], ...] = (
    RealTraining,
    OwnTesting,
    DeviceModes,
    Detection,
    Privacy,
    Time,
    OwnModels,
    Sabotage,
    WarmStarting,
    Values,
    LookAhead,
    Delivery,
    ServerMemory,
    Principals,
    Competing,
)
"""The order in which hooks are called. So beliefs are layered: modes, time, own models,
sabotage, and last the warm start."""


def columns_under(settings: Scenario, mechanism: Mechanism, server: str = "") -> Tables:
    """The columns that a mechanism and the components add under one server's settings.

    A named server's terms are in `servers`, and not in `rounds`.
    """
    if isinstance(mechanism.columns, str):
        raise ValueError('mechanism: its columns must be a tuple, such as ("price",)')
    if taken := ROUNDS.keys() & mechanism.columns:
        raise ValueError(f"mechanism: the log already has a column called {min(taken)}")
    tables: Tables = {}
    for kind in COMPONENTS:
        tables = merged(tables, kind.columns(settings, mechanism))
    terms = dict.fromkeys(mechanism.columns, NUMBER)
    if not server:
        return merged(tables, {"rounds": terms})
    if CHOSEN in tables.get("rounds", ()):
        terms[CHOSEN] = tables["rounds"].pop(CHOSEN)
    outcome = {name: NUMBER for name in terms if name == MODEL_ERROR}
    return merged(tables, {"rounds": outcome, "servers": terms})


def scenario_columns(scenario: Scenario, population: Population) -> Tables:
    """The columns that a scenario needs in any of its rounds."""
    named = {"name": TEXT} if "name" in population.blanks else {}
    named |= {"server": TEXT} if scenario.servers else {}
    tables = {"rounds": dict(ROUNDS), "agents": AGENTS | named}
    for stage in scenario.stages:
        for server, own in stage.settings.by_server.items():
            tables = merged(tables, columns_under(own, own.mechanism, server))
    if scenario.servers and "training" in tables:
        tables = merged(tables, {"training": {"server": TEXT}})
    return with_servers(tables) if scenario.servers else tables


def result_columns(scenario: Scenario, population: Population) -> list[str]:
    """The entries of a run's result: columns of `rounds`, and each server's, as in north.pot."""
    tables = scenario_columns(scenario, population)

    def numbers(table: str) -> list[str]:
        columns = tables[table] | (OWN_TESTS["rounds"] if population["tests_on"].any() else {})
        return [name for name, kind in columns.items() if kind != TEXT and name != "round"]

    at_the_end = scenario.at(scenario.rounds).servers or ()
    return numbers("rounds") + [f"{it}.{name}" for it in at_the_end for name in numbers("servers")]
