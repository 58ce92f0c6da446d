"""One component for each feature. `state.Component` says what each can do."""

from ....agents.game.mechanism import Mechanism
from ...scenario.scenario import Scenario
from ..columns import AGENTS, NUMBER, OWN_TESTS, ROUNDS, TEXT, Tables, merged
from ..population.table import Population
from ..state import Component
from .delivery import Delivery
from .detection import Detection
from .look_ahead import LookAhead
from .modes import DeviceModes
from .own_models import OwnModels
from .own_tests import OwnTesting
from .principals import Principals
from .privacy import Privacy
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
    WarmStarting,
    Values,
    LookAhead,
    Delivery,
    ServerMemory,
    Principals,
)
"""The order in which hooks are called. So beliefs are layered: modes, time, own models, and last
the warm start."""


def columns_under(settings: Scenario, mechanism: Mechanism) -> Tables:
    """The columns that a mechanism and the components add under these settings."""
    if isinstance(mechanism.columns, str):
        raise ValueError('mechanism: its columns must be a tuple, such as ("price",)')
    if taken := ROUNDS.keys() & mechanism.columns:
        raise ValueError(f"mechanism: the log already has a column called {min(taken)}")
    tables: Tables = {}
    for kind in COMPONENTS:
        tables = merged(tables, kind.columns(settings, mechanism))
    return merged(tables, {"rounds": dict.fromkeys(mechanism.columns, NUMBER)})


def scenario_columns(scenario: Scenario, population: Population) -> Tables:
    """The columns that a scenario needs in any of its rounds."""
    named = {"name": TEXT} if "name" in population.blanks else {}
    tables = {"rounds": dict(ROUNDS), "agents": AGENTS | named}
    for stage in scenario.stages:
        tables = merged(tables, columns_under(stage.settings, stage.settings.mechanism))
    return tables


def result_columns(scenario: Scenario, population: Population) -> list[str]:
    """The columns of `rounds` that a run's result has the means of."""
    columns = scenario_columns(scenario, population)["rounds"]
    columns |= OWN_TESTS["rounds"] if population["tests_on"].any() else {}
    return [name for name, kind in columns.items() if kind != TEXT and name != "round"]
