"""One run of a sweep, in a form that can travel. Importing this loads no numerical library."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import MarketWarning


@dataclass(frozen=True)
class Job:
    """A scenario with its files, and the folder for its results."""

    path: Path
    document: dict[str, Any]
    inputs: dict[str, bytes]
    origin: str
    scenario: Any = field(default=None, repr=False)
    """The scenario itself, for a job that stays in this process."""

    def play(self, cache: Path) -> str:
        """Play the run, or go on with it. Returns what went wrong, or ""."""
        from ..market.saving import play_into
        from ..scenario.loading import load_scenario
        from ..scenario.scenario import unpack

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", MarketWarning)  # the manifest keeps them
                if self.scenario:
                    scenario = load_scenario(self.scenario, {"seed": self.document["seed"]})
                else:
                    scenario = unpack(self.document, self.inputs, self.origin)
                play_into(scenario, self.path, resume=True, cache=cache)
        except Exception as error:
            return str(error) if isinstance(error, ValueError | OSError) else repr(error)
        return ""
