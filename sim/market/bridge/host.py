"""All that a round needs of Mesa."""

from typing import Any

from ..core import Core
from .clock import StepCounter
from .collecting import collect
from .link import MarketLink
from .roster import DeviceClass, Roster

Generators = tuple[Any, Any]


class Host:
    """The Mesa model around a core: its agents, its clock and its collector."""

    def __init__(self, model: Any, core: Core, device_class: DeviceClass, in_batch: bool) -> None:
        self.model, self._core, self._in_batch = model, core, in_batch
        self.link = MarketLink(core)
        self.roster = Roster(model, core, self.link, device_class)
        self.clock = StepCounter(model, core)

    def show_round(self) -> None:
        """Let Mesa know how many rounds were played, and whether any are left."""
        self.model.running = self._core.round < self._core.scenario.rounds
        self.clock.show()

    def count_round(self) -> None:
        """Let Mesa know of one more round. A market that the user has stopped stays so."""
        stopped = not self.model.running
        self.show_round()
        if stopped:
            self.model.running = False

    def generators(self) -> Generators:
        """The states of Mesa's two random generators."""
        return self.model.random.getstate(), self.model.rng.bit_generator.state

    def set_generators(self, states: Generators) -> None:
        """Put them back."""
        self.model.random.setstate(states[0])
        self.model.rng.bit_generator.state = states[1]

    def after_abandoning(self, generators: Generators) -> None:
        """Undo a round. Its newcomers are dropped, so that their `__init__` will run again."""
        self.roster.forget_leavers()
        self.set_generators(generators)
        self.after_going_back()

    def after_round(self) -> None:
        """Tidy up and collect, once a round is closed for good."""
        self.roster.forget_leavers()
        collect(self.model, self._in_batch)

    def after_going_back(self) -> None:
        """Follow a core that was put back to another time."""
        self.show_round()
        self.roster.catch_up()
