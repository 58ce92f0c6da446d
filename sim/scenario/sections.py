"""The smaller tables of a scenario."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PositiveInt, field_validator, model_validator

from ...agents.base import Floats, Numbers, Settings
from ...agents.devices.curves import CURVES, Curve
from ...agents.dynamics.imitation import Imitation
from ...agents.payoffs import Linear
from ...federated.algorithms import defines, require_pull
from ..limits import MOST_COMMUNICATION_ROUNDS, MOST_DEVICES, MOST_SWEEP_RUNS
from .datasets import DEFAULT_TASK, dump_dataset, parse_dataset
from .families import (
    ALGORITHM,
    BELIEFS,
    LOSS,
    METRIC,
    MODEL,
    NETWORK,
    OPTIMIZER,
    PARTITION,
    PAYOFF,
    PERSONALISE,
    validator,
)

if TYPE_CHECKING:
    from ...federated.recipe import Recipe


class ServerSettings(Settings):
    """`[server]`: how it values the model, and how long it waits for whom."""

    payoff: Annotated[Any, *PAYOFF.field()] = Linear()
    payoff_scale: float = Field(default=1.0, ge=0, le=1e15)
    deadline: Annotated[float, Field(gt=0, le=1e15)] | None = None
    cohort: Annotated[int, Field(ge=1, le=MOST_DEVICES)] | None = None
    time_cost: float = Field(default=0.0, ge=0, le=1e15)
    unbiased_weights: bool = False

    @field_validator("deadline", "cohort", mode="before")
    @classmethod
    def _none_removes(cls, value: Any) -> Any:
        return None if isinstance(value, str) and value == "none" else value

    def value(self, accuracy: Numbers) -> Floats:
        """φ_C(A): what a model of this accuracy is worth to the server."""
        return self.payoff_scale * self.payoff.value(accuracy)


class ImitationSettings(Imitation):
    """`[imitation]`. Without a network, any other device can be a peer."""

    network: Annotated[Any, *NETWORK.field()] = None


class Turnover(Settings):
    """`[turnover]`: devices that leave and enter at random, from round 2."""

    rate: float = Field(ge=0, le=1)
    """The chance that a device leaves before a round."""
    entry_rate: float | None = Field(default=None, ge=0, le=1)
    """Newcomers per round, as a share of each group's count. None replaces each leaver."""


class LogSettings(Settings):
    """`[log]`: what the `agents` table keeps. `rounds` is always whole."""

    every: PositiveInt = 1
    """Keep every so many rounds, and the last."""
    devices: PositiveInt | None = None
    """Keep a fixed random sample of so many devices. Newcomers are sampled at the same rate."""
    variables: tuple[Annotated[str, Field(min_length=1)], ...] | None = None
    """More columns: devices' settings and attributes, and what their strategies remember."""

    @field_validator("variables", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class SweepSettings(Settings):
    """`[sweep]`: the runs that `fedmarket sweep` plays."""

    seeds: int = Field(default=1, ge=1, le=MOST_SWEEP_RUNS)
    vary: dict[str, Any] = Field(default={})
    cells: list[dict[str, Any]] = Field(default=[])


class CurveSettings(Settings):
    """`[curve]`: accuracy as a formula."""

    form: Literal["bound", "sqrt", "power_law"]
    a_opt: float = Field(gt=0, lt=1)
    k: float | None = Field(default=None, gt=0, le=1e15)
    b: float | None = Field(default=None, ge=0, le=1e15)
    beta: float | None = Field(default=None, gt=0, le=10)

    @model_validator(mode="after")
    def _fits_the_form(self) -> Self:
        needed = ["b", "beta"] if self.form == "power_law" else ["k"]
        if needed != [key for key in ("k", "b", "beta") if getattr(self, key) is not None]:
            raise ValueError(f"the form {self.form} takes a_opt and {' and '.join(needed)}")
        return self

    def curve(self) -> Curve:
        """The curve itself."""
        return CURVES[self.form](**self.model_dump(exclude={"form"}, exclude_none=True))


class Training(Settings):
    """`[training]`: accuracy from real federated training."""

    model_config = Settings.model_config | {"validate_default": True}

    dataset: Annotated[Any, validator(parse_dataset), PlainSerializer(dump_dataset)] = "digits"
    task: Literal["classification", "regression", "next_token"] = DEFAULT_TASK
    model: Annotated[Any, *MODEL.field()] = "mlp"
    scale: bool | Literal["auto", "features"] = "auto"
    loss: Annotated[Any, *LOSS.field()] = "cross_entropy"
    metric: Annotated[Any, *METRIC.field()] = "accuracy"
    partition: Annotated[Any, *PARTITION.field()] = "iid"
    algorithm: Annotated[Any, *ALGORITHM.field()] = "fedavg"
    personalise: Annotated[Any, validator(PERSONALISE.parse_optional), PERSONALISE.field()[1]] = (
        None
    )
    optimizer: Annotated[Any, *OPTIMIZER.field()] = "sgd"
    keep_optimizer_state: bool = False
    learning_rate: float = Field(default=0.1, gt=0, le=1e30)
    batch_size: int = Field(default=16, ge=1, le=10**9)
    local_steps: Annotated[int, Field(ge=1, le=10**6)] | Literal["epoch"] = 5
    communication_rounds: int = Field(default=20, ge=1, le=MOST_COMMUNICATION_ROUNDS)
    continues: bool = False
    plateau_rounds: int = Field(default=60, ge=1, le=MOST_COMMUNICATION_ROUNDS)
    epochs: float = Field(default=1.0, ge=1, le=10**4)
    validation_size: int | None = Field(default=None, ge=0)
    beliefs: Annotated[Any, *BELIEFS.field()] = "auto"
    calibration_federations: int = Field(default=48, ge=0, le=10_000)
    individual_curves: PositiveInt = 64
    log_accuracy: bool = False
    hardware: Literal["auto", "cpu", "cuda"] = "auto"
    engine: Literal["fast", "reference"] = "fast"

    @model_validator(mode="wrap")
    @classmethod
    def _defaults_of_the_task(cls, keys: Any, validate: Callable[[Any], Self]) -> Self:
        """They do not count as set, so that a change of the task changes them too."""
        from ...federated.tasks import TASKS

        name = keys.get("task") if isinstance(keys, dict) else None
        if not (isinstance(name, str) and name in TASKS):
            return validate(keys)
        defaults = {"metric": TASKS[name].metrics[0], **TASKS[name].defaults}
        made = validate(defaults | keys)
        made.model_fields_set.difference_update(defaults.keys() - keys.keys())
        return made

    @field_validator("algorithm")
    @classmethod
    def _has_a_pull(cls, algorithm: Any) -> Any:
        require_pull(algorithm)
        return algorithm

    @model_validator(mode="after")
    def _suits_the_task(self) -> Self:
        task = self.recipe().task
        for family, suited in (METRIC, task.metrics), (LOSS, [task.defaults["loss"]]):
            name = family.name(getattr(self, family.noun))
            if name in family.built_in() and name not in suited:
                raise ValueError(
                    f"the {family.noun} {name} is not for training.task = '{self.task}', which "
                    f"takes {', '.join(suited)}, or your own"
                )
        return self

    def recipe(self) -> "Recipe":
        """How every device trains, and how the result is scored."""
        from ...federated.recipe import Recipe
        from ...federated.tasks import TASKS

        keys = {key: getattr(self, key) for key in Recipe.__dataclass_fields__ if key != "task"}
        return Recipe(**keys, task=TASKS[self.task])

    @property
    def has_own_step(self) -> bool:
        """Whether the algorithm's global step is something other than a sum by the shares."""
        return defines(self.algorithm, "aggregate")

    @property
    def hands_out(self) -> bool:
        """Whether the algorithm hands each device a model of its own."""
        return defines(self.algorithm, "hand_out")

    @property
    def has_own_models(self) -> bool:
        """Whether devices can end with different models, before any mechanism's rule."""
        return self.hands_out or self.personalise is not None

    @property
    def long_training(self) -> int:
        """The communication rounds after which a model that continues is taken to have levelled."""
        return max(self.plateau_rounds, self.communication_rounds)
