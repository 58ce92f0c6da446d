"""An algorithm that reads all the updates at once, at work on one federation."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .algorithms import Algorithm, defines
from .assignment import Assignment
from .device_states import HANDED, MEMORY, DeviceStates, require_room
from .engines.batches import mix
from .engines.learner import Learner
from .engines.threads import spread
from .errors import TrainingError, require, users_code
from .exchange import Exchange
from .global_model import GlobalModel
from .weights import Weights

_LOSS_OF_NOBODY = 1.0
_LAST_STEP = "last step"


def first_memory(learner: Learner) -> dict[str, Tensor]:
    """What the recipe's algorithm keeps of a newcomer, checked."""
    algorithm = learner.recipe.algorithm
    with users_code(f"the algorithm {type(algorithm).__name__} failed"):
        given = algorithm.first_memory(learner.layout.trainable)
    try:
        return {MEMORY + name: _as_memory(each) for name, each in given.items()}
    except (AttributeError, TypeError, ValueError):
        raise TrainingError(
            f"{type(algorithm).__name__}.first_memory must return a dictionary of numbers or arrays"
        ) from None


def require_room_to_serve(learner: Learner, devices: int) -> None:
    """Refuse more updates, models or memory than the limit allows."""
    what = "a model" if defines(learner.recipe.algorithm, "hand_out") else "an update"
    require_room(devices, len(learner.initial.values), what, learner.budget)
    if memory := sum(each.numel() for each in first_memory(learner).values()):
        require_room(devices, memory, "a memory", learner.budget)


class Serving:
    """Runs the algorithm's hooks, and holds its memory and the models that it has handed out."""

    def __init__(
        self,
        learner: Learner,
        assignment: Assignment,
        start: GlobalModel,
        seed: int,
        validation: np.ndarray,
    ) -> None:
        self._learner, self._assignment, self._seed = learner, assignment, seed
        self._algorithm: Algorithm = learner.recipe.algorithm
        self._validation, devices = validation, assignment.device
        require_room_to_serve(learner, len(devices))
        firsts = first_memory(learner)
        self._remembered = list(firsts)
        if defines(self._algorithm, "hand_out"):
            firsts[HANDED] = learner.initial.values[: learner.layout.trainable]
        self.states: Mapping[str, DeviceStates] = {
            name: start.of_devices.get(name, DeviceStates.none(first)).extended(devices)
            for name, first in firsts.items()
        }
        """This federation's own copies, which it changes in place."""
        self._last_steps: DeviceStates | None = None
        if HANDED in self.states and (forgers := devices[assignment.forgers()]).size:
            nothing = torch.zeros_like(firsts[HANDED])
            self._last_steps = start.of_devices.get(_LAST_STEP, DeviceStates.none(nothing))
            self._last_steps = self._last_steps.extended(forgers).among(forgers)
            self.states = {**self.states, _LAST_STEP: self._last_steps}

    def seen_by(self, row: int, model: GlobalModel) -> GlobalModel:
        """What a forger sees. Where each has its own model, that hides the global one."""
        if self._last_steps is None:
            return model
        device = self._assignment.device[[row]]
        own = model.handed_to(device)
        weights = Weights(own.values[0], own.counters)
        last_step = torch.zeros_like(model.last_step)
        last_step[: self._learner.layout.trainable] = self._last_steps.of(device)[0]
        return replace(model, weights=weights, last_step=last_step)

    def exchange(
        self,
        model: GlobalModel,
        rows: np.ndarray,
        updates: Tensor,
        share: np.ndarray,
        factors: np.ndarray,
    ) -> Exchange:
        """The round in which these rows uploaded these whole updates."""
        devices, size = self._assignment.device[rows], self._learner.layout.trainable
        counters = model.weights.counters

        def starts() -> Tensor:
            return model.handed_to(devices).values.expand_as(updates)

        memory = {it[len(MEMORY) :]: self.states[it].of(devices).numpy() for it in self._remembered}
        return Exchange(
            device=devices,
            share=share[rows],
            factors=factors[rows],
            updates=updates[:, :size],
            weights=model.weights.values[:size].clone(),
            memory=memory,
            round=model.rounds,
            random=np.random.default_rng(int(mix(self._seed, model.rounds)[0])),
            read_starts=lambda: starts()[:, :size].clone(),
            read_losses=cache(lambda: self._losses(rows, starts(), counters)),
            read_predictions=cache(lambda: self._predictions(starts() + updates, counters)),
        )

    def steps_of_some(
        self, exchange: Exchange, rows: np.ndarray
    ) -> Callable[[np.ndarray], Tensor] | None:
        """`Uploads.aggregate`, for an exchange of these rows."""
        if not defines(self._algorithm, "aggregate"):
            return None
        return lambda some: _global_step(self._algorithm, exchange.among(rows.searchsorted(some)))

    def serve(self, exchange: Exchange) -> Tensor:
        """The global step of the parameters. The devices' models and the memory move with it."""
        devices, algorithm = exchange.device.copy(), self._algorithm
        step = _global_step(algorithm, exchange)
        if HANDED in self.states:
            self.states[HANDED].add(devices, steps := _own_steps(algorithm, exchange, step))
            if last := self._last_steps:
                forges = np.flatnonzero(np.isin(devices, last.device))
                last.put(devices[forges], steps[self._learner.send(forges)])
        self._remember(devices, exchange.memory)
        return step

    def _remember(self, devices: np.ndarray, memory: Mapping[str, np.ndarray]) -> None:
        kind = type(self._algorithm).__name__
        for name, given in memory.items():
            require(
                MEMORY + str(name) in self._remembered,
                f"{kind} remembers {name!r}, which its first_memory does not name",
            )
            states = self.states[MEMORY + name]
            shape = [len(devices), *states.rows.shape[1:]]
            with users_code(f"{kind}'s memory of {name!r} must be numbers of shape {shape}"):
                states.put(devices, _as_memory(given).expand(shape))

    def _losses(self, rows: np.ndarray, starts: Tensor, counters: Tensor) -> np.ndarray:
        assignment, learner = self._assignment, self._learner
        tells = ~(assignment.forgers() | assignment.private())[rows]

        def loss(place: int) -> float:
            return learner.loss(Weights(starts[place], counters), assignment.samples[rows[place]])

        told = list(spread(loss, np.flatnonzero(tells).tolist(), learner.parallel))
        losses = np.full(len(rows), np.median(told) if told else _LOSS_OF_NOBODY)
        losses[tells] = told
        return losses

    def _predictions(self, models: Tensor, counters: Tensor) -> np.ndarray:
        require(
            len(self._validation),
            "training.validation_size: an algorithm that reads predictions needs at least 1",
        )
        learner, indices = self._learner, self._learner.send(self._validation)
        x, y = learner.data.x_train[indices], learner.data.y_train[indices]

        def outputs(values: Tensor) -> np.ndarray:
            return learner.answers(Weights(values, counters), x, y).outputs

        return np.stack(list(spread(outputs, list(models), learner.parallel)))


def _as_memory(given: object) -> Tensor:
    given = given.detach().cpu().numpy() if isinstance(given, Tensor) else given
    return torch.from_numpy(np.array(given, dtype=np.float64))


def _global_step(algorithm: Algorithm, exchange: Exchange) -> Tensor:
    """What the algorithm's `aggregate` gives, checked."""
    with users_code(f"the algorithm {type(algorithm).__name__} failed"):
        step = algorithm.aggregate(exchange)
    return _checked(step, exchange.weights.shape, algorithm, "aggregate", exchange)


def _own_steps(algorithm: Algorithm, exchange: Exchange, step: Tensor) -> Tensor:
    """What the algorithm's `hand_out` gives, checked."""
    with users_code(f"the algorithm {type(algorithm).__name__} failed"):
        steps = algorithm.hand_out(exchange, step.clone())
    return _checked(steps, exchange.updates.shape, algorithm, "hand_out", exchange)


def _checked(
    given: Any, shape: torch.Size, algorithm: Algorithm, hook: str, exchange: Exchange
) -> Tensor:
    name = f"{type(algorithm).__name__}.{hook}"
    given = torch.from_numpy(given.copy()) if isinstance(given, np.ndarray) else given
    found = list(given.shape) if isinstance(given, Tensor) else type(given).__name__
    require(
        found == list(shape), f"{name} must return a tensor of shape {list(shape)}, not {found}"
    )
    given = given.detach().to(exchange.weights)
    if not given.sum().isfinite():  # which is no fault of the algorithm's if training has diverged
        size = exchange.updates.square().sum() + exchange.starts.square().sum()
        require(not size.isfinite(), f"{name} gave NaN or infinity; does it divide by 0?")
    return given
