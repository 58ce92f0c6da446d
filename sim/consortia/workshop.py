"""Getting coalitions trained: from the folder where they are there, and else by the workers."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...agents.progress import Progress
from ...analysis.store.files import DamageError, naming
from ...analysis.store.seals import digest
from ..errors import RunsFailed
from ..sweeps.jobs import Job
from ..sweeps.players import Player
from .parts import FILE, Part, read_part
from .question import Question
from .training import Scored


class Workshop:
    """A coalition's scores depend on nothing but its seed, so any call may use any other's."""

    def __init__(
        self, question: Question, home: Path, play: Player, progress: Progress | None
    ) -> None:
        """`play` writes under `home`."""
        self._question, self._home, self._play = question, home, play
        self._progress = progress or (lambda done, total: None)
        self._known: dict[tuple[int, int], Scored] = {}
        self.used: dict[tuple[int, int], Scored] = {}
        """By seed and coalition, all that were asked for."""
        for file in sorted(home.glob(f"{question.digest}/seed-*/{FILE}")):
            with suppress(DamageError):  # it is trained again
                self._known |= read_part(file)

    def require(self, wanted: Iterable[tuple[int, int]]) -> None:
        """Put these seeds' coalitions into `used`."""
        new = sorted(set(wanted) - self.used.keys())
        missing, total = [it for it in new if it not in self._known], len(self.used) + len(new)
        self._progress(done := total - len(missing), total)
        for job, error in self._play(self._parts(missing)) if missing else ():
            if error:
                raise RunsFailed(f"on the seed {job.document['seed']}, {error}")
            self._known |= (arrived := read_part(self._home / job.name / FILE))
            self._progress(done := done + len(arrived), total)
        self.used |= {each: self._known[each] for each in new}

    def _parts(self, missing: list[tuple[int, int]]) -> list[Job]:
        question, by_seed, parts = self._question, {}, []
        for seed, coalition in missing:
            by_seed.setdefault(seed, []).append(coalition)
        with naming(self._home):
            (self._home / question.digest).mkdir(parents=True, exist_ok=True)
        scenario = question.scenario
        document, inputs = scenario.document(), scenario.inputs()
        for seed, coalitions in by_seed.items():
            count = math.ceil(len(coalitions) / question.first.part_size)
            for some in (tuple(coalitions[at::count]) for at in range(count)):
                name = f"{question.digest}/seed-{seed}-{digest(str(some).encode())[:12]}"
                job = name, document | {"seed": seed}, inputs, scenario.origin, scenario
                parts.append(Part(*job, question.on_gpu, owners=question.names, coalitions=some))
        return parts
