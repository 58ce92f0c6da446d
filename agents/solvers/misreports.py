"""What a device would gain by reporting another cost, or anything else that it can lie about."""

from dataclasses import replace

import numpy as np

from .. import search
from ..base import Floats, Integers, Numbers
from ..game.game import Game, take_totals
from ..game.stack import Posts, side_by_side, stack_size
from .stackelberg import post

FACTORS = (1.0, 1.1, 0.9, 1.25, 0.8, 1.5, 2 / 3, 2.0, 0.5, 3.0, 1 / 3, 5.0, 0.2)
"""Multiples of the true cost, from the mildest lie to the boldest."""


def utility_of_reports(
    game: Game, choice: Floats, row: Numbers, factor: Numbers, key: str = "cost"
) -> Floats:
    """The utility of a device's best response after it reports a multiple of its true `key`.

    The server posts again for each lie. The others keep their reports, and their choices as far as
    the new terms allow. `game` has them in their modes.

    `row` and `factor` broadcast to the shape of the lies. With choices [..., devices], the result
    has their leading axes, and then that shape.
    """
    rows, factors = np.broadcast_arrays(row, np.asarray(factor, dtype=np.float64))
    profiles = choice.reshape(-1, len(game.truth))
    utility, size = np.empty((len(profiles), rows.size)), stack_size(game.truth)
    for lies in (slice(at, at + size) for at in range(0, rows.size, size)):
        some = rows.ravel()[lies], factors.ravel()[lies]
        utility[:, lies] = _after_lies(game, profiles, *some, key)
    return utility.reshape(*choice.shape[:-1], *rows.shape)


def held(game: Game, choice: Floats) -> Floats:
    """What is left of some choices under a game's terms. A faker keeps a claim above capacity."""
    return game.options_within(np.maximum(game.truth.capacity, choice)).nearest(choice)


def _after_lies(game: Game, profiles: Floats, rows: Integers, factors: Floats, key: str) -> Floats:
    """[profiles, lies]. Each lie has a market of its own in one stack."""
    reports = game.reports.stacked(len(rows))
    told = reports.reportable(key).copy()
    told[reports.first_rows + rows] = factors * game.truth.reportable(key)[rows]
    reports = reports.reporting(key, told)
    posted = [
        post(game.mechanism, game.context, game.truth, reports.of_market(each))
        for each in range(len(rows))
    ]

    def utilities(markets: Integers, posts: Posts) -> list[Floats]:
        lied = posts.game(
            game.context, game.truth.stacked(len(markets)), reports.of_markets(markets)
        )
        places, found = lied.truth.first_rows + rows[markets], []
        liars = replace(lied, scan=search.grid_size(1)).take(places)
        for choice in np.tile(profiles, len(markets)):
            others = take_totals(lied.others(held(lied, choice)), places)
            found.append(liars.best_choice(others)[1])
        return found

    utility = np.empty((len(profiles), len(rows)))
    for markets, found in side_by_side(Posts(posted, np.arange(len(rows))), utilities):
        utility[:, markets] = found
    return utility


def first_best(utility: Floats) -> np.ndarray:
    """The place of the first report that is the best to within rounding, along the first axis."""
    best = utility.max(axis=0)
    return (utility >= best - 1e-12 * np.maximum(np.abs(best), 1)).argmax(axis=0)
