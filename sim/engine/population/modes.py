"""From the groups' modes, and the strategies that forge, to the arrays of `Modes`."""

from collections.abc import Sequence

import numpy as np

from ....agents.base import Integers, rows_by_kind
from ....agents.devices.mode_table import Mode, ModeTable
from ....agents.devices.modes import NEUTRAL_MODES, Modes
from ...scenario.groups import NEEDS_RHO
from ...scenario.scenario import Scenario
from .table import Population

Named = tuple[str, Mode]
_NO_MODES: tuple[Named, ...] = (("", Mode()),)
_NEVER_WORTH_IT = 1e100


def modes_of(population: Population, settings: Scenario, scripted: Sequence[str] = ()) -> Modes:
    """The devices' modes as they are stated, with every device in its first.

    `scripted` names the forgery of each of the population's strategies, or has "" for none.
    """
    forgers_plan = settings.has_own_models and settings.resource.is_data and any(scripted)
    if not (settings.has_modes or forgers_plan) and settings.fine is None:
        return NEUTRAL_MODES
    table, count = _Table(), np.zeros(len(population), dtype=np.int64)
    most = max(len(group.offered_modes) or 1 for group in settings.devices.values())
    entry = np.zeros((most + 1, len(population)), dtype=np.int64)
    for group, rows in rows_by_kind(population["group"]):
        own = tuple(settings.devices[population.groups[group]].offered_modes.items()) or _NO_MODES
        places = [table.place_of(each, own) for each in own]
        entry[:, rows] = np.array(places + places[:1] * (most + 1 - len(own)))[:, None]
        count[rows] = len(own)
        for strategy, some in rows_by_kind(population["strategy"][rows]) if any(scripted) else ():
            if scripted[strategy]:
                forging = own[0][1].model_copy(update={"forgery": scripted[strategy]})
                entry[-1, rows[some]] = table.place_of(("", forging), own)
    modes = Modes(
        table=ModeTable.as_stated([named for named, _ in table.places]),
        twin=table.twins(),
        entry=entry,
        count=count,
        privacy_cost=population["privacy_cost"]
        if settings.has_modes
        else np.zeros(len(population)),
        mode=np.zeros(len(population), dtype=np.int64),
    )
    if (unpriced := (modes.privacy_cost > 0) & modes.lacks_rho).any():
        raise ValueError(
            f"device {population['device'][unpriced.argmax()]}: privacy_cost {NEEDS_RHO}"
        )
    return modes


class _Table:
    """The distinct modes, each with the place of its honest twin if it is not its own."""

    def __init__(self) -> None:
        self.places: dict[tuple[Named, int | None], int] = {}

    def place_of(self, named: Named, among: Sequence[Named]) -> int:
        """`among` are the modes of its group."""
        twin = self.place_of(_twin(named[1], among), among) if named[1].cheats else None
        return self.places.setdefault((named, twin), len(self.places))

    def twins(self) -> Integers:
        return np.array([own if twin is None else twin for (_, twin), own in self.places.items()])


def _twin(mode: Mode, among: Sequence[Named]) -> Named:
    """The first honest mode that looks like a cheating one, or else its honest version.

    No device has that version. So a server counts on it only if the group has no honest mode.
    """
    honest = [each for each in among if not each[1].cheats]
    made_up = mode.honest().model_copy(update={"fixed_cost": _NEVER_WORTH_IT} if honest else {})
    return next((each for each in honest if each[1].looks_like(mode)), ("", made_up))
