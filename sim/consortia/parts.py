"""Some coalitions on one seed, as a job for a worker, and the file that keeps their scores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...analysis.store.checkpoint import read_checkpoint, write_checkpoint
from ...analysis.store.files import naming
from ..scenario.scenario import Scenario
from ..sweeps.jobs import Job
from .coalitions import as_code, from_code
from .training import CoalitionTrainer, Scored

FILE = "scores.npz"


@dataclass(frozen=True, kw_only=True)
class Part(Job):
    """Its folder appears only when all its coalitions are scored."""

    owners: tuple[str, ...]
    coalitions: tuple[int, ...]

    def work(self, scenario: Scenario, folder: Path, cache: Path) -> None:
        scored = list(CoalitionTrainer(scenario, self.owners).scored(self.coalitions))
        arrays = {name: np.array([vars(each)[name] for each in scored]) for name in vars(scored[0])}
        codes = np.array([as_code(each, len(self.owners)) for each in self.coalitions])
        with naming(folder):
            folder.mkdir(parents=True, exist_ok=True)
        write_checkpoint(folder / FILE, {"seed": scenario.seed, "codes": codes, "scored": arrays})


def read_part(file: Path) -> dict[tuple[int, int], Scored]:
    """By seed and coalition. Raises `DamageError` if the file is not sound."""
    saved = read_checkpoint(file)
    return {
        (saved["seed"], from_code(code)): Scored(**{k: v[at] for k, v in saved["scored"].items()})
        for at, code in enumerate(saved["codes"].tolist())
    }
