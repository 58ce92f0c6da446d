"""The options of `fedmarket reproduce`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command's options. None stands for the paper's setting."""

    paper: str
    train: bool
    measured: Path | None
    dataset: str | None
    data: Path | None
    devices: int | None
    epochs: int | None
    seeds: int | None
    alone: int | None
    uniform_only: bool

    def check(self) -> None:
        """Refuse options that would have no effect."""
        if self.paper not in ("realfm", "contract"):
            raise ValueError(f"unknown paper {self.paper!r}; choose realfm or contract")
        for name, value in vars(self).items():
            if name in ("paper", "train"):
                continue
            option = f"--{name.replace('_', '-')}"
            if value and self.paper == "contract" and name not in ("dataset", "seeds"):
                raise ValueError(f"{option} belongs to reproduce realfm")
            if value and not self.train and name != "measured":
                raise ValueError(f"{option} needs --train")
        if self.paper == "realfm":
            if self.dataset not in (None, "mnist", "cifar10") or self.devices not in (None, 8, 16):
                raise ValueError("the paper has --dataset mnist or cifar10, and --devices 8 or 16")
            if self.data and not self.dataset:
                raise ValueError("--data needs --dataset, to say whose network and costs to use")
