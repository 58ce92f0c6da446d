"""Each feature's sentences, plots and figures. One that is listed here shows everywhere."""

from ...store.runs import Run
from .base import Topic
from .cheating import Flags, Forging, Principals
from .market import Gains, SingleDevices, Supply, Terms
from .modes import Modes, Privacy, Time
from .population import Imitation, Turnover
from .servers import Rivalry, Servers
from .training import Beliefs, MeasuredRegret, OwnModels, Promises, Task
from .worth import Reputations, Values

TOPICS: list[type[Topic]] = [
    *(Supply, Task, Gains, Terms, Servers, Rivalry, Turnover, Imitation),
    *(Forging, Flags, Principals, Modes, Privacy, Time, Values, Reputations),
    *(OwnModels, Promises, Beliefs, MeasuredRegret, SingleDevices),
]
"""In the order in which they are told."""


def topics_of(run: Run) -> list[Topic]:
    """The topics that a run has. Before its first round, it has none."""
    each = [kind(run) for kind in TOPICS] if len(run.rounds) else []
    return [topic for topic in each if topic.applies()]
