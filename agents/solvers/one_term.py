"""Looking ahead for a mechanism that posts a single number, such as a price or a pot.

Copies of the market, each with another number, are solved side by side in the time of a few.
"""

from dataclasses import replace

import numpy as np

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.actions import Actions
from ..game.game import Game
from ..game.mechanism import Context, Mechanism, Terms
from ..game.options import Options
from .equilibrium import side_by_side
from .stackelberg import POINTS, starting_choices

_MANY_DEVICES, _SLACK = 64, 1e-4
"""In a crowd, the work creeps from device to device long after the total, which is all that the
server pays for, has settled."""
_THE_RULES = (
    "rule",
    "options",
    "select",
    "outcome",
    "forecast",
    "summands",
    "breakpoints",
    "exhaustive",
)
"""What decides how devices answer the number. `post` is not among them, so a subclass that adds a
deadline there must hand `super().post` the reports `with_deadline`."""


class _ByRow(Mechanism):
    """Applies another mechanism's rule, with each row's own terms."""

    inner: Mechanism

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        own_terms = {name: values[own.row] for name, values in terms.items()}
        return self.inner.rule(own_terms, own, contribution, totals, accuracy)

    def options(self, terms: Terms, own: Profiles) -> Options:
        return self.inner.options({}, own)

    def summands(self, terms: Terms, own: Profiles, contribution: Floats) -> Totals:
        return self.inner.summands({}, own, contribution)


def keeps_rules_of(kind: type[Mechanism], mechanism: Mechanism) -> bool:
    """Whether a mechanism, which may be a user's subclass, plays just as that class does."""
    return all(getattr(type(mechanism), name) is getattr(kind, name) for name in _THE_RULES)


def at_once(reports: Profiles) -> int:
    """How many copies of this market take little longer than one."""
    return int(np.clip(512 // len(reports), 4, 16 if reports.holdings else 64))


def choices_at_rest(
    mechanism: Mechanism, term: str, reports: Profiles, context: Context, values: Floats
) -> Actions:
    """As [values, devices]. Beside `rule`, it asks only `options` and `summands`, with no terms."""
    count, by_row = len(reports), _ByRow(inner=mechanism)
    slack = _SLACK if count > _MANY_DEVICES else None

    def solved(some: Floats) -> Actions:
        rows = np.tile(np.arange(count), len(some))
        copies = replace(reports.take(rows), row=np.arange(len(rows)))
        game = Game(by_row, context, {term: np.repeat(some, count)}, copies, copies)
        start = game.allowed(starting_choices(reports, context)[rows])
        return side_by_side(game, start.reshape(len(some), count), POINTS, slack)[0]

    numbers = reports.holdings.label_mix.size if reports.holdings else count
    batches = min(1 + len(values) * numbers // 100_000, len(values))
    choices = Actions.of(np.zeros((len(values), count)))
    for places in np.array_split(np.arange(len(values)), batches):
        choices[places] = solved(values[places])
    return choices
