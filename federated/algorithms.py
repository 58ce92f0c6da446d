"""Federated algorithms: what devices minimise, the server's step, and who is handed which model."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .errors import require, users_code
from .parameters import Parameters

if TYPE_CHECKING:
    from torch import Tensor

    from .exchange import Exchange

_LEAST_REPUTATION = 1e-3
_TINY = 1e-30


@dataclass(frozen=True)
class Algorithm(Parameters):
    """What the server does in a communication round. With no hook of your own, it is FedAvg.

    >>> class Clipped(federated.Algorithm):
    ...     length: float = 0.5
    ...
    ...     def aggregate(self, exchange):
    ...         lengths = exchange.updates.norm(dim=1).cpu().numpy()
    ...         return exchange.weighted(exchange.share / np.maximum(lengths / self.length, 1))
    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> result = sim.run(keys | {"training": training | {"algorithm": Clipped()}})
    >>> bool(result.rounds["accuracy"].item() > 0.3)
    True
    """

    most_devices: ClassVar[int] = 10**9

    @property
    def pull(self) -> float:
        """μ, the strength of the proximal term μ/2·‖w − w_start‖² in each device's loss."""
        return 0.0

    def coefficients(self, shares: np.ndarray, travel: np.ndarray) -> np.ndarray:
        """Each update's factor in the default global step, from averaging weights that sum to 1.

        `travel` is how many plain steps each device's local training amounts to.
        """
        return shares

    def first_memory(self, size: int) -> Mapping[str, Any]:
        """What to keep of each device, by name: a number or an array, as it is for a newcomer.

        `size` is the number of entries in an update.
        """
        return {}

    def aggregate(self, exchange: "Exchange") -> "Tensor":
        """The global step, with as many entries as an update."""
        return exchange.weighted(exchange.factors)

    def hand_out(self, exchange: "Exchange", step: "Tensor") -> "Tensor":
        """[devices, entries]: how each device's own model moves, given the global step.

        If you define this, every device trains on from a model of its own.
        """
        return step.expand_as(exchange.updates)


def defines(algorithm: Algorithm, hook: str) -> bool:
    """Whether an algorithm has its own version of a hook."""
    return getattr(type(algorithm), hook) is not getattr(Algorithm, hook)


def reads_updates(algorithm: Algorithm) -> bool:
    """Whether it needs all the updates at once, where a weighted sum can go chunk by chunk."""
    return defines(algorithm, "aggregate") or defines(algorithm, "hand_out")


def require_pull(algorithm: Algorithm) -> None:
    """Refuse a `pull` that is no number."""
    pull = algorithm.pull
    require(
        isinstance(pull, Real) and 0 <= float(pull) < np.inf,
        f"{type(algorithm).__name__}.pull must be a number of 0 or more, as in `pull: float = 0.1`",
    )


def factors_of(algorithm: Algorithm, shares: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """What the algorithm's `coefficients` gives, checked. The default gives `shares` itself."""
    if not defines(algorithm, "coefficients"):
        return shares
    name = f"{type(algorithm).__name__}.coefficients"
    with users_code(f"{name} failed"):
        factors = np.asarray(algorithm.coefficients(shares.copy(), travel), dtype=np.float64)
    require(
        factors.shape == shares.shape and np.isfinite(factors[shares > 0]).all(),
        f"{name} must return a finite number for each of the shares",
    )
    return np.where(shares > 0, factors, 0)


@dataclass(frozen=True)
class FedAvg(Algorithm):
    """The weighted mean of the devices' models (McMahan et al., 2017)."""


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


@dataclass(frozen=True)
class Median(Algorithm):
    """Each entry's median over the updates, which all count alike (Yin et al., 2018)."""

    def aggregate(self, exchange: "Exchange") -> "Tensor":
        return _mean_of_the_middle(exchange.updates, (len(exchange.updates) - 1) // 2)


@dataclass(frozen=True)
class TrimmedMean(Algorithm):
    """Each entry's plain mean, without its largest and smallest values (Yin et al., 2018)."""

    trim: float = 0.2
    """The part of the updates that is cut from each end, rounded down."""

    def __post_init__(self) -> None:
        require(0 <= self.trim < 0.5, "trim must be at least 0, and below 0.5")

    def aggregate(self, exchange: "Exchange") -> "Tensor":
        count = len(exchange.updates)
        cut = min(int(self.trim * count + 1e-9), (count - 1) // 2)
        return _mean_of_the_middle(exchange.updates, cut)


def _mean_of_the_middle(updates: "Tensor", cut: int) -> "Tensor":
    """NaN sorts as the largest value. On a CPU, numpy sorts many times as fast as torch."""
    if updates.device.type == "cpu":
        by_entry = updates.new_empty(updates.shape[::-1]).copy_(updates.T)
        by_entry.numpy().sort(axis=1)
    else:
        by_entry = updates.T.sort(dim=1).values
    return by_entry[:, cut : len(updates) - cut].mean(dim=1)


@dataclass(frozen=True)
class Krum(Algorithm):
    """The update that lies nearest to its n − `faulty` − 2 neighbours (Blanchard et al., 2017)."""

    most_devices: ClassVar[int] = 2000
    faulty: int = 1
    """How many bad updates to reckon with. It is lowered where there are under 2·faulty + 3."""
    keep: int = 1
    """So many of the best are averaged, as in Multi-Krum."""

    def __post_init__(self) -> None:
        require(self.faulty >= 0, "faulty must be at least 0")
        require(self.keep >= 1, "keep must be at least 1")

    def aggregate(self, exchange: "Exchange") -> "Tensor":
        updates, count = exchange.updates, len(exchange.updates)
        products = updates.new_zeros(count, count).double()
        for part in (each.double() for each in updates.split(2**14, dim=1)):
            products += part @ part.T
        lengths = products.diagonal()
        squares = (lengths[:, None] + lengths - 2 * products).nan_to_num(np.inf, np.inf, np.inf)
        squares = np.where(np.eye(count, dtype=bool), np.inf, squares.cpu().numpy())
        faulty = min(self.faulty, max((count - 3) // 2, 0))
        scores = np.sort(squares, axis=1)[:, : max(count - faulty - 2, 1)].sum(axis=1)
        best = np.lexsort((-exchange.share, scores))[: self.keep]  # two updates always tie
        first, *others = (updates[place] for place in best.tolist())
        return sum(others, first) / len(best)


@dataclass(frozen=True)
class SparseRewards(Algorithm):
    """A device gets more of the global step, the more its updates agree with it.

    It is after Xu et al. (2021). docs/reference/algorithms.md has the formulas.
    """

    length: float = 0.5
    beta: float = 1.0
    memory: float = 0.95

    def __post_init__(self) -> None:
        require(self.length > 0, "length must be above 0")
        require(self.beta > 0, "beta must be above 0")
        require(0 <= self.memory < 1, "memory must be at least 0, and below 1")

    def first_memory(self, size: int) -> Mapping[str, Any]:
        """A reputation is kept as a multiple of the mean one, which compares across cohorts."""
        return {"reputation": 0.0}

    def aggregate(self, exchange: "Exchange") -> "Tensor":
        kept, share = exchange.memory["reputation"], exchange.share
        is_known, lengths = kept > 0, _lengths(exchange.updates)
        past = kept / max(kept.sum(), _TINY) * share[is_known].sum()
        scale = np.divide(self.length, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        step = exchange.weighted(np.where(is_known, past, share) * scale)
        products = (exchange.updates @ step).cpu().numpy()
        cosine = products / np.maximum(lengths * _lengths(step[None]), _TINY)
        reputation = np.fmax(self.memory * past + (1 - self.memory) * cosine, _LEAST_REPUTATION)
        exchange.memory["reputation"] = reputation / reputation.mean()
        return step

    def hand_out(self, exchange: "Exchange", step: "Tensor") -> "Tensor":
        kept = exchange.memory["reputation"]
        levels = np.tanh(self.beta * kept / kept.sum())
        entries = np.floor(levels / levels.max() * len(step)).astype(np.int64)
        sizes = step.abs()
        falling = np.append(np.inf, -np.sort(-sizes.cpu().numpy()))
        return step.where(sizes >= sizes.new_tensor(falling[entries])[:, None], 0)


def _lengths(updates: "Tensor") -> np.ndarray:
    return updates.norm(dim=1).cpu().numpy().astype(np.float64)


ALGORITHMS: dict[str, type[Algorithm]] = {
    "fedavg": FedAvg,
    "fedprox": FedProx,
    "fednova": FedNova,
    "median": Median,
    "trimmed_mean": TrimmedMean,
    "krum": Krum,
    "sparse_rewards": SparseRewards,
}
