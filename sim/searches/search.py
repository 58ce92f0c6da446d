"""A search as waves of runs: batches of trials, and at last the winners on fresh seeds.

It plays nothing itself. So one pool of workers can serve many searches at once.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ...agents.progress import Progress
from ...analysis.metrics.constraints import Figures
from ...analysis.metrics.standings import league_figures
from ...analysis.store.files import FolderError
from ...analysis.store.folder import FORMAT_VERSION, Folder
from ...analysis.store.runs import load_run
from ..auditing.figures import has_figures, saved_figures
from ..errors import ScenarioError
from ..sweeps.extending import is_finished, require_todays_rules
from ..sweeps.jobs import Job
from ..sweeps.players import Player
from ..sweeps.summary import figures_of
from .proposing import Proposer
from .question import Question
from .saving import discard, save_answer, save_progress, save_start, stored_points
from .space import Point
from .trials import Ending, Trial

_PAUSE = 1.0
"""A search's runs are many and short, and one that is cut off counts for nothing."""


class Search:
    """One question's way to its answer, in the folder `home / name`."""

    def __init__(
        self, question: Question, home: Path, name: str = ".", also_audited: tuple[str, ...] = ()
    ) -> None:
        """`also_audited` are figures of the audit that only the winners need."""
        self.question, self.folder = question, Folder(home / name)
        self._home, self._name, self._also_audited = home, name, also_audited
        self._trials: list[Trial] = []
        self._playing: dict[str, tuple[Trial, int, Job]] = {}
        self._has_saved = self.is_over = False
        effort = question.effort
        self.planned = effort.seeds * (effort.trials if question.space.axes else 1)
        self.planned += effort.fresh_seeds
        """How many runs it expects to need in all."""

    @property
    def done(self) -> int:
        """How many runs have ended."""
        return sum(len(trial.endings) for trial in self._trials)

    def waves(self) -> Iterator[list[Job]]:
        """The runs to play. Each of a wave must be given to `take` before the next is asked for."""
        question, effort = self.question, self.question.effort
        proposer = Proposer(question.space, question.goals, effort.batch)
        points, failed = stored_points(self.folder, question)
        if points and self.folder.manifest()["format_version"] < FORMAT_VERSION:
            require_todays_rules(self._home, self._stored_jobs(points))
        points = points or proposer.more([], [])
        while points := points[: effort.trials - len(self._trials)]:
            yield self._wave(self._add(points, failed), question.trial_seeds, question.audited)
            self._forget_failures(proposer)
            failed = set()
            if not question.goals.ranked(means := self._means()):
                break  # there is nothing to learn from
            points = proposer.more([trial.point for trial in self._trials], means)
        winners = [self._trials[at] for at in question.goals.winners(self._means())]
        self.planned = self.done + len(winners) * effort.fresh_seeds
        audited = tuple(dict.fromkeys(question.audited + self._also_audited))
        yield self._wave(winners, question.fresh_seeds, audited)
        save_answer(self.folder, question, self._trials, winners)
        self.is_over = True

    def take(self, job: Job, error: str) -> None:
        """Enter a run that has ended."""
        trial, seed, _ = self._playing.pop(job.name)
        try:
            trial.endings[seed] = Ending(error) if error else self._ending(job)
        except FolderError as damage:
            trial.endings[seed] = Ending(str(damage))

    def interrupt(self) -> None:
        """Save what there is. A folder that was refused stays as it was."""
        if self._has_saved and not self.is_over:
            save_progress(self.folder, self.question, self._trials, "interrupted")

    def _ending(self, job: Job) -> Ending:
        run = load_run(self._home / job.name)
        saved = saved_figures(self._home / job.name) if job.audited else {}
        logged = league_figures(run) if self.question.is_for_league else figures_of(run)
        figures = logged | {name: saved[name] for name in job.audited}
        return Ending("", figures, run.manifest["warnings"], run.manifest["versions"])

    def _means(self) -> list[Figures]:
        return [trial.means(self.question.trial_seeds) for trial in self._trials]

    def _add(self, points: list[Point], failed: set[int]) -> list[Trial]:
        first, labels = len(self._trials), self.question.space.labels
        self._trials += [
            Trial(at, each, labels(each), has_failed=at in failed)
            for at, each in enumerate(points, first)
        ]
        return self._trials[first:]

    def _forget_failures(self, proposer: Proposer) -> None:
        """Where a failure has passed, go back to the first batch that was proposed without it."""
        seeds = self.question.trial_seeds
        if mended := [it.number for it in self._trials if it.has_failed and not it.error(seeds)]:
            end = proposer.end_of_batch(mended[0])
            discard(self.folder, self._trials[end:])
            del self._trials[end:]
        for trial in self._trials:
            trial.has_failed = False

    def _wave(self, trials: list[Trial], seeds: range, audited: tuple[str, ...]) -> list[Job]:
        """The runs that are not on disk yet. The others are checked before anything is saved."""
        for trial in trials:
            self._plan(trial, seeds, audited)
        for *_, job in list(self._playing.values()):
            is_played = is_finished(self._home, job, self.question.fingerprints)
            if is_played and has_figures(self._home / job.name, audited):
                self.take(job, "")
        if self._has_saved:
            save_progress(self.folder, self.question, self._trials, "running")
        else:
            save_start(self.folder, self.question, self._trials)
            self._has_saved = True
        return [job for *_, job in self._playing.values()]

    def _plan(self, trial: Trial, seeds: range, audited: tuple[str, ...]) -> None:
        try:
            for seed, job in zip(seeds, self._jobs(trial, seeds, audited), strict=True):
                self._playing[job.name] = trial, seed, job
        except ScenarioError as error:  # each value is allowed, but not all of them together
            trial.endings |= dict.fromkeys(seeds, Ending(str(error)))

    def _stored_jobs(self, points: list[Point]) -> Iterator[Job]:
        seeds = range(self.question.trial_seeds.start, self.question.fresh_seeds.stop)
        for number, point in enumerate(points):
            with suppress(ScenarioError):
                yield from self._jobs(Trial(number, point, {}), seeds, ())

    def _jobs(self, trial: Trial, seeds: range, audited: tuple[str, ...]) -> Iterator[Job]:
        scenario = self.question.space.scenario(trial.point)
        document, inputs = scenario.document(), scenario.inputs()
        for seed in seeds:
            name = Path(self._name, trial.run_name(seed)).as_posix()
            seeded, on_gpu = document | {"seed": seed}, self.question.on_gpu
            yield Job(name, seeded, inputs, scenario.origin, scenario, on_gpu, audited, _PAUSE)


def play_out(searches: Sequence[Search], play: Player, progress: Progress | None) -> None:
    """Take all the searches to their ends. Their waves are played as one, to keep workers busy."""
    waves = {search: search.waves() for search in searches}

    def report() -> None:
        if progress:
            progress(sum(each.done for each in searches), sum(each.planned for each in searches))

    try:
        while not all(search.is_over for search in searches):
            jobs = [(search, job) for search in searches for job in next(waves[search], [])]
            owners = {job.name: search for search, job in jobs}
            report()
            for job, error in play([job for _, job in jobs]):
                owners[job.name].take(job, error)
                report()
    except BaseException:
        for search in searches:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                search.interrupt()
        raise
