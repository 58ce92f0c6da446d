"""Who tries lies in a run's audit, against which choices, and the figures that come of it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.competition.competition import Competition
from ...agents.competition.either import AnyGame
from ...agents.game.options import STAY_OUT
from ...agents.game.probes import looks_ahead
from ...agents.progress import Progress
from ...analysis.store.runs import Run
from .last_round import LastRound
from .scope import lies_cover
from .truthfulness import Lie, best_lies, best_of, suspects

_ROUNDS_FOR_LIES = 6
_LEAST_LIARS, _MOST_LIARS, _MOST_LIAR_PAIRS = 10, 100, 2_000_000
"""Each lie has the server post again for all devices, so liars × devices is capped."""
_MOST_LIARS_TO_A_STACKELBERG_SERVER, _MOST_LIARS_TO_COMPETING_LEADERS = 8, 3


def lying(run: Run, last: LastRound, progress: Progress | None = None) -> dict[str, Lie | None]:
    """The best lie that is found about each key."""
    return best_lies(last.game, late_choices(run, last.game, last.choice), _liars(last), progress)


def lie_figures(game: AnyGame, lies: dict[str, Lie | None]) -> dict[str, Any]:
    """The audit's figures on truthfulness."""
    lie = best_of(lies)
    return {
        "max_misreport_gain": lie.gain if lie else 0.0 if lies_cover(game).any() else None,
        "most_tempted_device": int(game.truth.device[lie.row]) if lie else None,
        "misreport_factor": lie.factor if lie else None,
        "misreported": lie.key if lie else None,
        "misreport_gains": {key: each.gain if each else 0.0 for key, each in lies.items()},
    }


def notes_on_lies(last: LastRound) -> Iterator[str]:
    """Whom the search for lies leaves out."""
    count = len(last.choice)
    if 0 < (covered := int(lies_cover(last.game).sum())) < count:
        yield (
            f"Lies leave out fixed costs, and so are about most of what only {covered:,} of the "
            f"{count:,} devices bear."
        )


def sampled_liars(last: LastRound) -> int:
    """How many devices try lies, or 0 if all that could do."""
    liars = len(_liars(last))
    return liars if liars < len(_able(last)) else 0


def shuffled(last: LastRound) -> Integers:
    """The rows in the order in which an audit samples them."""
    return np.argsort(last.streams.uniform("audit", last.game.truth.device))


def late_choices(run: Run, game: AnyGame, final: Floats) -> Counter[bytes]:
    """How often each profile of choices was played in the latest rounds.

    Only a cycle or noise makes those differ. Devices that the log lacks keep their last choice.
    Where there are modes, or in a competition, only the last round counts.
    """
    if isinstance(game, Competition) or not game.truth.modes.is_neutral:
        return Counter([final.tobytes()])
    logged = run.read_agents(["joined", "claimed"], run.window[-_ROUNDS_FOR_LIES:])
    profiles: Counter[bytes] = Counter()
    for _, rows in logged[logged["device"].isin(game.truth.device)].groupby("round"):
        choice = final.copy()
        choice[np.searchsorted(game.truth.device, rows["device"])] = np.where(
            rows["joined"], rows["claimed"], STAY_OUT
        )
        profiles[choice.tobytes()] += 1
    return profiles or Counter([final.tobytes()])


def _able(last: LastRound) -> Integers:
    truth = last.game.truth
    return np.flatnonzero((truth.cost + truth.reportable("privacy_cost") > 0) & last.has_one_name)


def _liars(last: LastRound) -> Integers:
    able, order = _able(last), shuffled(last)
    if not len(able):
        return able
    in_order, most = able.searchsorted(order[np.isin(order, able)]), _most_liars(last.game)
    return able[suspects(last.game.take(able), last.choice[able], last.group[able], in_order, most)]


def _most_liars(game: AnyGame) -> int:
    if isinstance(game, Competition):  # whose lies cannot be stacked
        return _MOST_LIARS_TO_COMPETING_LEADERS if looks_ahead(game) else _LEAST_LIARS
    if looks_ahead(game):
        return _MOST_LIARS_TO_A_STACKELBERG_SERVER
    return int(np.clip(_MOST_LIAR_PAIRS // len(game.truth), _LEAST_LIARS, _MOST_LIARS))
