"""One run of many, in a form that can travel. Importing this loads no numerical library."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import MarketWarning, in_words


@dataclass(frozen=True)
class Job:
    """A scenario with its files. It holds no `Path`, which another system could not unpickle."""

    name: str
    """The name of the run's folder, within that of the sweep, the search or the tournament."""
    document: dict[str, Any]
    inputs: dict[str, bytes]
    origin: str
    scenario: Any = field(default=None, repr=False)
    """The scenario itself, for a job that stays in this process."""
    on_gpu: bool = False
    audited: tuple[str, ...] = ()
    """The figures of the audit to save in its folder."""
    pause: float = 0.0
    """The seconds of play whose rounds are saved together."""

    def seeded(self) -> Any:
        """The scenario itself, with this run's seed."""
        return self.scenario.model_copy(update={"seed": self.document["seed"]})

    def play(self, home: Path, cache: Path) -> str:
        """Play the run under `home`, or go on with it. Returns what went wrong, or ""."""
        from ..scenario.scenario import unpack

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", MarketWarning)  # the manifest keeps them
                if self.scenario:
                    scenario = self.seeded()
                else:
                    scenario = unpack(self.document, self.inputs, self.origin)
                self.work(scenario, home / self.name, cache)
        except Exception as error:
            return in_words(error)
        return ""

    def work(self, scenario: Any, folder: Path, cache: Path) -> None:
        """What `play` does with the scenario. Other kinds of job differ only in this."""
        from ..auditing.figures import save_figures
        from ..market.saving import play_into

        play_into(scenario, folder, resume=True, cache=cache, pause=self.pause)
        if self.audited:
            save_figures(folder, scenario, self.audited)
