"""Servers post their terms. Those that look ahead take turns, each answering the others' terms.

One of them revises in a round, and the rest keep their terms, as in the alternating moves of
Maskin and Tirole (1988). As there, values lie on a grid, or two would outbid each other by ever
smaller steps.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..base import Floats
from ..devices.profiles import Profiles
from ..game.actions import Actions
from ..game.game import Game
from ..game.mechanism import Context
from ..game.probes import looks_ahead
from ..solvers.stackelberg import POINTS, post
from .competition import Competition
from .moves import NOWHERE
from .order import rests
from .rivalry import Rivalry

TICK = 0.05
MOST_DEVICES, MOST_ENTANGLED = 200, 30
"""For a server that looks ahead, since its devices come to rest one at a time. The second is with
rivalry or consent."""
_PASSES = 12

Post = Callable[[Context, Profiles, Profiles], Game]


def post_all(
    drafts: Mapping[str, Game], by_consent: frozenset[str], posts: Mapping[str, Post] | None = None
) -> Competition:
    """The competition that follows from each server's game without terms.

    A context's `last_choices` say who is at that server. `posts` stand in for some mechanisms.
    """
    first = next(iter(drafts.values()))
    last = np.array([each.context.last_choices for each in drafts.values()])
    server = np.where(last.max(axis=0) >= 0, last.argmax(axis=0), NOWHERE)
    unposted = Competition(drafts, by_consent, Rivalry.among(first.truth), server)
    looking = [name for name, each in drafts.items() if looks_ahead(each)]
    looking.sort(key=lambda name: drafts[name].context.streams.seed)  # by lot, and not as listed
    revising = [name for name in looking if not drafts[name].context.last_terms]
    if looking and not revising:
        revising = [looking[first.context.streams.round % len(looking)]]
    posted: dict[str, Game] = {}
    for name in [*(it for it in drafts if it not in revising), *revising]:
        draft, context = drafts[name], drafts[name].context
        if name in looking:
            known = {it: replace(game, truth=game.reports) for it, game in posted.items()}
            seen = name, known, unposted, last.max(axis=0)
            others = _Competitors(*seen, name not in revising, TICK * (len(looking) > 1))
            context = replace(context, competitors=others)
        if posts and name in posts:
            posted[name] = posts[name](context, draft.truth, draft.reports)
        else:
            posted[name] = post(draft.mechanism, context, draft.truth, draft.reports)
    return replace(unposted, by_server={name: posted[name] for name in drafts})


def reposted(game: Competition, told: Callable[[Game], Profiles]) -> Competition:
    """The competition, had each server got the reports that are made of its game."""
    drafts = {name: replace(each, reports=told(each)) for name, each in game.by_server.items()}
    return replace(post_all(drafts, game.by_consent), server=game.server)


@dataclass(frozen=True)
class _Competitors:
    """What a server knows of the others: the terms posted so far, and the devices' reports."""

    name: str
    posted: Mapping[str, Game]
    unposted: Competition
    last_choice: Floats
    waits: bool
    tick: float

    @property
    def at_once(self) -> int:
        """Without rivalry, a turn takes about as long in many markets as in one."""
        return 16 if self.unposted.rivalry else 64

    def at_rest(self, game: Game) -> Actions:
        before, count = self.unposted, len(self.last_choice)
        markets = len(game.truth) // count
        rows = np.tile(np.arange(count), markets)
        games = {name: each.take(rows) for name, each in self.posted.items()} | {self.name: game}
        games = {name: games[name] for name in before.by_server if name in games}
        rivalry = before.rivalry and before.rivalry.take(rows)
        places = [list(games).index(it) if it in games else NOWHERE for it in before.by_server]
        server = np.array([*places, NOWHERE])[before.server[rows]]
        imagined = Competition(games, before.by_consent & games.keys(), rivalry, server)
        start = imagined.allowed(imagined.moves(self.last_choice[rows]))
        end = rests(imagined, start, markets, POINTS, _PASSES)[0]
        return end.seen_by(list(games).index(self.name))
