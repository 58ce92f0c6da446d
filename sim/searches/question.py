"""What a search is asked, checked before any run is played."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ...agents.base import unknown
from ..auditing.figures import FIGURES, needs_training
from ..errors import ScenarioError
from ..limits import MOST_SWEEP_RUNS, MOST_TRIALS
from ..sweeps.cells import Cell, check_cells
from .goals import Goals
from .space import Space


@dataclass(frozen=True)
class Effort:
    """How much a search may play."""

    trials: int
    seeds: int
    """How many seeds each trial is played with."""
    fresh_seeds: int
    """How many more seeds each winner is played with. An interval needs two."""
    batch: int
    """How many trials are proposed at once."""

    def __post_init__(self) -> None:
        for name, count in vars(self).items():
            least = 2 if name == "fresh_seeds" else 1
            if not isinstance(count, Integral) or not least <= int(count) <= MOST_TRIALS:
                raise ScenarioError(
                    f"{name} must be a whole number from {least} to {MOST_TRIALS:,}, not {count!r}"
                )
            object.__setattr__(self, name, int(count))
        if (runs := self.trials * self.seeds) > MOST_SWEEP_RUNS:
            raise ScenarioError(f"the search has {runs:,} runs; the limit is {MOST_SWEEP_RUNS:,}")


class Question:
    """Which setting in a space serves some goals best."""

    def __init__(
        self, space: Space, goals: Goals, effort: Effort, here: bool, is_for_league: bool = False
    ) -> None:
        """Refuses what could not be played, or judged. `here` is as in `check_cells`."""
        self.space, self.goals, self.effort = space, goals, effort
        self.is_for_league = is_for_league
        """Whether a run counts by its `league_figures`, and not by its result."""
        corners = space.corners()
        self.scenarios = [cell.scenario for cell in corners]
        self.inputs = _all_inputs(space, corners)
        starts = list(check_cells(corners, here, "setting")[0].values())
        self.on_gpu = any(start.on_gpu for start in starts)
        self.fingerprints = starts[0].fingerprints
        logged = [*dict.fromkeys(name for start in starts for name in start.columns), "collapsed"]
        self.audited = tuple(name for name in goals.columns if name not in logged)
        for name in self.audited:
            if name not in FIGURES:
                hint = unknown("column", name, dict.fromkeys([*logged, *FIGURES]))
                raise ScenarioError(f"neither these runs nor their audit have that figure: {hint}")
            if needs_training(name) and not space.base.training:
                raise ScenarioError(f"{name} needs a scenario with [training]")

    @property
    def trial_seeds(self) -> range:
        """Every trial meets the same luck, so that only its setting tells it from the others."""
        return range(self.space.base.seed, self.space.base.seed + self.effort.seeds)

    @property
    def fresh_seeds(self) -> range:
        """The seeds after those of the trials. They have no say in who wins."""
        return range(self.trial_seeds.stop, self.trial_seeds.stop + self.effort.fresh_seeds)

    def described(self) -> dict[str, Any]:
        """For a manifest."""
        return {
            "over": self.space.described(),
            "goals": self.goals.directions,
            "subject_to": [str(each) for each in self.goals.constraints],
            "seed": self.space.base.seed,
            "rounds": self.space.base.rounds,
            **vars(self.effort),
            **({"scored": "as in a league"} if self.is_for_league else {}),
        }


def _all_inputs(space: Space, corners: list[Cell]) -> dict[str, bytes]:
    """The files that any setting needs. They share one folder."""
    files = space.base.inputs()
    for cell in corners:
        for name, content in cell.scenario.inputs().items():
            if files.setdefault(name, content) != content:
                raise ScenarioError(f"two different files are called {name}; rename one")
    return files
