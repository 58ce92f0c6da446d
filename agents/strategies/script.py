"""Following a list of actions."""

from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, StrictBool, StrictInt, model_validator, with_config
from typing_extensions import TypedDict

from ..base import Floats, unknown
from ..devices.profiles import REPORTED, Profiles
from ..game.actions import Action, mode_numbers, server_names
from ..game.options import BEST_RESPONSE, STAY_OUT, UNLIMITED
from .base import Outlook
from .rational import BestResponse

WORDS = {"best_response": BEST_RESPONSE, "stay_out": STAY_OUT, "capacity": UNLIMITED}
"""The contributions that a script names, and the amount that each stands for."""
_Amount = (
    Annotated[float, Field(ge=0, le=UNLIMITED, strict=True)]
    | Literal["best_response", "stay_out", "capacity"]
)
_Factor = Annotated[float, Field(gt=0, le=1e9, strict=True)]


@with_config(ConfigDict(extra="forbid"))
class Step(TypedDict, total=False):
    """One entry of a script. A list has a value for each of the device's names."""

    contribution: _Amount | Annotated[list[_Amount], Field(min_length=1)]
    mode: str | Annotated[list[str], Field(min_length=1)]
    server: str
    reports: dict[str, _Factor | Annotated[list[_Factor], Field(min_length=1)]]
    newcomer: StrictBool
    rounds: Annotated[StrictInt, Field(ge=1)]


class Script(BestResponse):
    """Takes its `actions` in order, from the round in which the device adopts it.

    Then it keeps to the last, or with `repeat` starts again.
    """

    always_revises: ClassVar[bool] = True

    actions: list[Step] = Field(min_length=1)
    repeat: bool = False

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        for place, step in enumerate(self.actions):
            for key in step.get("reports", {}).keys() - set(REPORTED):
                raise ValueError(f"actions.{place}.reports: {unknown('key', key, REPORTED)}")
            if "mode" in step and step.get("contribution", "best_response") == "best_response":
                raise ValueError(
                    f"actions.{place}: a mode needs a contribution, since a best response picks "
                    "its own mode"
                )
        return self

    def plan_ahead(self, outlook: Outlook) -> Action:
        outlook.memory.set("rounds", (played := outlook.memory.get("rounds")) + 1)
        return self.action(outlook.game.truth, played)

    def action(self, truth: Profiles, played: Floats) -> Action:
        """What some devices do, each after so many rounds of the script."""
        amount, mode = np.empty(len(truth)), np.zeros(len(truth), dtype=np.int64)
        reports = {key: np.full(len(truth), np.nan) for key in REPORTED}
        newcomer, server = np.zeros(len(truth), dtype=bool), np.full(len(truth), "", dtype=object)
        for rounds in np.unique(played).tolist():
            step, is_new = self._step_after(int(rounds))
            own = truth.take(rows := np.flatnonzero(played == rounds))
            amount[rows] = _amounts(own, step.get("contribution", "best_response"))
            if "mode" in step:
                mode[rows] = mode_numbers(own, _by_name(own, step["mode"]))
            for key, factor in step.get("reports", {}).items():
                reports[key][rows] = _by_name(own, factor)
            newcomer[rows] = is_new and step.get("newcomer", False)
            server[rows] = step.get("server", "")
        return Action(amount, mode, reports, newcomer, server=server)

    def check(self, truth: Profiles, servers: Collection[str]) -> None:
        """Raise `ValueError` if some step does not suit these devices, in a run with `servers`."""
        for rounds in accumulate((each.get("rounds", 1) for each in self.actions[:-1]), initial=0):
            action = self.action(truth, np.full(len(truth), rounds))
            server_names(action.server, servers, (len(truth),))

    def _step_after(self, rounds: int) -> tuple[Step, bool]:
        """The entry that is due after so many rounds, and whether it begins now."""
        starts = [0, *accumulate(each.get("rounds", 1) for each in self.actions)]
        rounds = rounds % starts[-1] if self.repeat else rounds
        place = min(bisect_right(starts, rounds), len(self.actions)) - 1
        return self.actions[place], starts[place] == rounds


def _amounts(devices: Profiles, stated: Any) -> Floats:
    return np.array([WORDS.get(each, each) for each in _by_name(devices, stated)])


def _by_name(devices: Profiles, stated: Any) -> list[Any]:
    """A value for each device, from one for all or one for each name."""
    if not isinstance(stated, list):
        return [stated] * len(devices)
    names, ones = devices.names, np.ones(len(devices), dtype=np.int64)
    if (wrong := (count := names.count if names else ones) != len(stated)).any():
        raise ValueError(
            f"device {devices.device[wrong.argmax()]}: its script lists {len(stated)} values, and "
            f"needs one for each of its {count[wrong.argmax()]} names"
        )
    return [stated[place] for place in (names.place if names else 0 * ones)]
