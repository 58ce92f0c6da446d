"""Federated algorithms: what devices minimise, and how the server combines their updates."""

from dataclasses import dataclass

import numpy as np

from .errors import require
from .parameters import Parameters


@dataclass(frozen=True)
class FedAvg(Parameters):
    """The weighted mean of the devices' models (McMahan et al., 2017)."""

    @property
    def pull(self) -> float:
        """μ, the strength of the proximal term μ/2·‖w − w_global‖²."""
        return 0.0

    def coefficients(self, shares: np.ndarray, travel: np.ndarray) -> np.ndarray:
        """Each update's factor in the global step, from averaging weights that sum to 1."""
        return shares


@dataclass(frozen=True)
class FedProx(FedAvg):
    """FedAvg with a proximal term in each device's loss (Li et al., 2020)."""

    mu: float = 0.01

    def __post_init__(self) -> None:
        require(self.mu >= 0, "mu must be at least 0")

    @property
    def pull(self) -> float:
        return self.mu


@dataclass(frozen=True)
class FedNova(FedAvg):
    """Updates are normalised by their local steps before averaging (Wang et al., 2020)."""

    def coefficients(self, shares: np.ndarray, travel: np.ndarray) -> np.ndarray:
        return shares * (shares @ travel) / travel


ALGORITHMS: dict[str, type[FedAvg]] = {"fedavg": FedAvg, "fedprox": FedProx, "fednova": FedNova}
