"""A mode, one way of taking part: as a scenario states it, and as an entry of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from ..base import Arrays, Booleans, Floats, Numbers, Settings

Forgery = Literal["plain", "noise", "delta"]
_USUAL_CLIP = 1.0
_SEEN_BY_THE_SERVER = ("rho", "clip", "local_steps", "chance", "speed", "latency")


class Mode(Settings):
    """One of a group's `modes`. docs/reference/modes.md says what each key does."""

    rho: float | None = Field(default=None, ge=1e-9, le=1e9)
    clip: float = Field(default=_USUAL_CLIP, gt=0, le=1e9)
    local_steps: float | None = Field(default=None, gt=0, le=1e6)
    chance: float = Field(default=1.0, ge=0, le=1)
    speed: float | None = Field(default=None, ge=1e-15, le=1e15)
    latency: float | None = Field(default=None, ge=0, le=1e15)
    care: float = Field(default=1.0, ge=0, le=1)
    forgery: Forgery | None = None
    sabotage: float = Field(default=0.0, ge=0, le=1e12)
    cost_factor: float = Field(default=1.0, ge=0, le=1e15)
    fixed_cost: float = Field(default=0.0, ge=0, le=1e15)
    worth: float | None = Field(default=None, ge=0, le=1e6)

    @model_validator(mode="after")
    def _clips_for_privacy(self) -> Self:
        if self.rho is None and self.clip != _USUAL_CLIP:
            raise ValueError("clip is part of private training, so it needs a rho")
        return self

    @property
    def cheats(self) -> bool:
        """Whether it gives less, or worse, than the server takes it to."""
        return bool(self.forgery or self.sabotage) or self.care < 1

    @property
    def has_time(self) -> bool:
        """Whether it has a key of time."""
        return self.chance < 1 or self.speed is not None or self.latency is not None

    def looks_like(self, other: "Mode") -> bool:
        """Whether the server sees the same of both."""
        return all(getattr(self, key) == getattr(other, key) for key in _SEEN_BY_THE_SERVER)

    def honest(self) -> "Mode":
        """This mode with nothing left out, at the full cost of its samples."""
        plain = {"care": 1.0, "forgery": None, "sabotage": 0.0, "cost_factor": 1.0, "worth": None}
        return self.model_copy(update=plain)


class TrainingVariant(NamedTuple):
    """The keys of a mode that change how a device trains. The defaults are ordinary training."""

    rho: float = np.inf
    clip: float = np.inf
    local_steps: float = 0.0
    """0 for the usual ones."""
    care: float = 1.0
    forgery: str = ""
    chance: float = 1.0
    sabotage: float = 0.0

    @property
    def key(self) -> str:
        """The variant's name in a checkpoint, and in the random streams of its trials."""
        return " ".join(map(str, self if self.sabotage else self[:-1]))

    def mode(self) -> Mode:
        """A mode that trains this way. The forgery may be the name of a strategy's own."""
        privacy = {"rho": self.rho, "clip": self.clip} if np.isfinite(self.rho) else {}
        rest = {"local_steps": self.local_steps or None, "forgery": self.forgery or None}
        mode = Mode(care=self.care, chance=self.chance, sabotage=self.sabotage)
        return mode.model_copy(update=privacy | rest)


@dataclass(frozen=True, kw_only=True)
class ModeTable(Arrays):
    """Some modes, such as the one that each device is in. Every array has an entry for each."""

    name: np.ndarray
    rho: Floats
    """Infinite without privacy, as is `clip`."""
    clip: Floats
    local_steps: Floats
    """NaN for the device's usual ones."""
    chance: Floats
    speed: Floats
    """NaN for the device's own, as is `latency`."""
    latency: Floats
    care: Floats
    forgery: np.ndarray
    forges: Booleans
    sabotage: Floats
    cost_factor: Floats
    fixed_cost: Floats
    worth: Floats
    noise: Floats
    pace: Floats
    """`beliefs/with_modes.py` says how worth, noise and pace make a belief."""
    climb: Floats
    """Where training continues: how fast it nears its plateau, beside ordinary training."""
    own_worth: Floats
    """What each sample is believed to count for in the device's own model."""
    flag_chance: Floats
    """0 where flags are not foreseen."""

    @classmethod
    def as_stated(cls, modes: Sequence[tuple[str, Mode]]) -> "ModeTable":
        """Named modes, of which nothing has been measured."""

        def column(key: str, default: Numbers = np.nan) -> Floats:
            values = np.array([getattr(mode, key) for _, mode in modes], dtype=np.float64)
            return np.where(np.isnan(values), default, values)

        forgery = np.array([mode.forgery or "" for _, mode in modes])
        rho, care, forges = column("rho", np.inf), column("care"), forgery != ""
        worth = column("worth", care) * ~forges
        return cls(
            name=np.array([name for name, _ in modes]),
            rho=rho,
            clip=np.where(np.isfinite(rho), column("clip"), np.inf),
            local_steps=column("local_steps"),
            chance=column("chance"),
            speed=column("speed"),
            latency=column("latency"),
            care=care,
            forgery=forgery,
            forges=forges,
            sabotage=column("sabotage"),
            cost_factor=column("cost_factor"),
            fixed_cost=column("fixed_cost"),
            worth=worth,
            noise=np.zeros(len(modes)),
            pace=np.ones(len(modes)),
            climb=np.ones(len(modes)),
            own_worth=np.where(np.isfinite(rho), care, worth),  # at home, a device adds no noise
            flag_chance=np.zeros(len(modes)),
        )

    @property
    def keys(self) -> np.ndarray:
        """The `key` of each mode's variant."""
        return np.array([variant.key for variant in self.variants()])

    def variants(self) -> list[TrainingVariant]:
        """What each mode does to training. Names and costs make no difference to that."""
        steps = np.nan_to_num(self.local_steps)
        columns = self.rho, self.clip, steps, self.care, self.forgery, self.chance, self.sabotage
        return [
            TrainingVariant(*each)
            for each in zip(*(each.tolist() for each in columns), strict=True)
        ]
