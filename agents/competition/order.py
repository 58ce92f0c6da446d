"""Devices that move one at a time, each seeing where those before it have gone.

A window of devices is asked at once. All answers up to the first device that moves were given to
the true standing, so they hold, and the next window begins after that device.
"""

from collections.abc import Callable

import numpy as np

from ..base import Booleans, Integers
from ..progress import tell
from .competition import Competition
from .moves import Moves
from .standing import Standing, searching

_WIDEST = 2048


def in_turn(
    standing: Standing,
    queue: Integers,
    decide: Callable[[Integers], Moves],
    alone: Booleans | None = None,
    passes: int = 1,
) -> Booleans:
    """Give the rows in a queue so many turns each, in every market. Returns which came to rest.

    `decide` gives the moves of the devices at some places. Those that must be asked `alone`, and
    only once, are marked by row. That is for one pass over one market.
    """
    count, width = len(queue), 4
    done, quiet = np.zeros((2, standing.markets), dtype=np.int64)
    stops = np.append(np.flatnonzero(alone[queue]) if alone is not None else [], passes * count)
    while len(moving := np.flatnonzero((done < passes * count) & (quiet < count))):
        furthest = done[moving].max()
        if count > _WIDEST:
            tell(f"turn {furthest % count + 1:,} of {count:,}")
        room = int(stops[stops.searchsorted(furthest)]) - furthest
        span = max(min(width, room, count, _WIDEST // len(moving)), 1)
        turns = queue[(done[moving, None] + np.arange(span)) % count]
        places = (moving[:, None] * standing.size + turns).ravel()
        new = decide(places)
        differs = new.differs(standing.moves[places]).reshape(turns.shape)
        moved, first = differs.any(axis=1), differs.argmax(axis=1)
        if len(movers := (np.arange(len(moving)) * span + first)[moved]):
            standing.move(places[movers], new[movers])
        steps = np.where(moved, first + 1, span)
        done[moving] += steps
        quiet[moving] = np.where(moved, 0, quiet[moving] + span)
        width = int(2 * steps.mean())
    return quiet >= count


def rests(
    game: Competition, start: Moves, markets: int, points: int, passes: int
) -> tuple[Moves, Booleans]:
    """Where best responses, in the order of rows, lead in each market, and whether they rest."""
    standing = Standing(searching(game, points), start, markets)
    queue = np.arange(standing.size)
    at_rest = in_turn(standing, queue, lambda places: standing.best(places)[0], passes=passes)
    return standing.moves, at_rest
