"""What a consortium is asked: its owners, how they train, and how much work it may take."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from ...analysis.store.seals import digest, digests_of
from ...federated.data.samples import Samples, fingerprint_of
from ...federated.errors import some_of
from ..environments.remarks import cautions_on
from ..errors import ScenarioError, blame
from ..limits import MOST_COALITIONS, MOST_CONSORTIUM_SEEDS, MOST_OWNERS
from ..scenario.datasets import samples_of
from ..scenario.idle import idle_keys
from ..scenario.merging import merge, nest
from ..scenario.scenario import Scenario
from ..sweeps.cells import checkable
from .defaults import Worth, class_counts, metric_for, training_for, worth_of_each
from .training import CoalitionTrainer

_ORIGIN = "consortium"
_FOR_MARKETS = (
    *("partition", "continues", "plateau_rounds", "log_accuracy"),
    *("beliefs", "calibration_federations", "individual_curves"),
)
_FEWEST_ROWS = 10
_FEWEST_SEEDS = 4
_FEWEST_COALITIONS = 7
"""Three owners have nothing to sample."""
_COST_OF_ALL_ROWS = 0.05
"""In the saved scenario, as a part of the mean worth."""


@dataclass(frozen=True)
class Effort:
    """How much is trained."""

    seeds: int
    coalitions: int
    """For each seed. A game with no more than these is played in full, and a larger one sampled."""

    @classmethod
    def checked(cls, seeds: Any, coalitions: Any) -> "Effort":
        """From what a user gave."""
        return cls(
            _within("seeds", seeds, _FEWEST_SEEDS, MOST_CONSORTIUM_SEEDS),
            _within("coalitions", coalitions, _FEWEST_COALITIONS, MOST_COALITIONS),
        )

    def covers(self, owners: int) -> bool:
        """Whether every coalition of so many is trained."""
        return 2**owners - 1 <= self.coalitions


class Question:
    """Checked as far as can be without training."""

    def __init__(
        self, dataset: Any, settings: Mapping[str, Any], worth: Worth, effort: Effort, here: bool
    ) -> None:
        """`settings` are dotted keys. Unless it is trained `here`, a lack of a GPU is no fault."""
        self.effort, given = effort, _given(dataset, settings)
        training = (draft := _scenario(given, {"count": 1, "cost": 1})).training
        assert training
        samples = samples_of(training.dataset, draft.seed, training.task)
        self.names = _owners(samples)
        trained_on, tested_on = class_counts(samples, self.names)
        self.rows = (trained_on + tested_on).sum(axis=1)
        with blame("worth"):
            self.worth = worth_of_each(worth, self.names, self.rows)
        defaults, self.why_metric = training_for(samples, training.task), ""
        if training.task == "classification" and "metric" not in given["training"]:
            counts = trained_on + tested_on
            defaults["metric"], self.why_metric = metric_for(counts, samples.labels, self.names)
        given = given | {"training": defaults | given["training"]}
        self.scenario = _scenario(
            given | {"server": {"payoff_scale": self.worth.mean()}}, self._group()
        )
        """A market of these owners. The consortium itself reads only its seed and `[training]`."""
        self.first = CoalitionTrainer(checkable(self.scenario, here), self.names)
        """That of the first seed."""
        self.held_out = trained_on + tested_on if samples.is_drawn else tested_on
        """[owners, classes]: the rows that some seed may test each on."""
        if self.first.has_common_test:
            self.held_out = tested_on + np.bincount(samples.y_test, minlength=len(samples.labels))
        self.has_rows = self.held_out.sum(axis=1) >= _FEWEST_ROWS
        if not self.has_rows.any():
            raise ScenarioError(f"owner: none has the {_FEWEST_ROWS} rows that a score needs")

    @property
    def seeds(self) -> range:
        """Each draws the held-out rows, the initial weights and the batches."""
        return range(self.scenario.seed, self.scenario.seed + self.effort.seeds)

    @property
    def on_gpu(self) -> bool:
        """Whether training needs one."""
        return self.first.trainer.learner.hardware.type != "cpu"

    @cached_property
    def training(self) -> dict[str, Any]:
        """All that a coalition's scores depend on. The data is known by its content."""
        trainer, keys = self.first.trainer, self.scenario.document()["training"]
        keys = {key: value for key, value in keys.items() if key not in (*_FOR_MARKETS, "dataset")}
        found = {f"training.{key}": value for key, value in keys.items()}
        start = {"initial weights": fingerprint_of(trainer.learner.initial.values.cpu().numpy())}
        found |= {f"the {name}": each[:16] for name, each in (trainer.fingerprints | start).items()}
        found |= {name: each[:16] for name, each in digests_of(self.scenario.inputs()).items()}
        return json.loads(json.dumps(found | {"seed": self.scenario.seed}))

    @cached_property
    def digest(self) -> str:
        """That of `training`."""
        return digest(json.dumps(self.training, sort_keys=True).encode())[:12]

    def cautions(self) -> list[str]:
        """What to know of the data and the settings, before any training."""
        idle = [each for each in idle_keys(self.scenario) if each.startswith("training.")]
        return [
            *cautions_on(self.first.trainer, self.scenario),
            *idle,
            *self._strays(),
            *self._copies(),
        ]

    def _strays(self) -> Iterator[str]:
        owners = self.first.trainer.samples.owners
        if owners and not self.first.has_common_test and (count := (owners.test < 0).sum()):
            yield f"{count:,} test samples are of no owner that trains, and are not used"

    def _copies(self) -> Iterator[str]:
        if (twins := self.first.trainer.samples.twins) is None:
            return
        held = [np.unique(twins[rows]) for rows in self.first.everyone.samples]
        keys, holders = np.unique(np.concatenate(held), return_counts=True)
        shared = (np.isin(own, keys[holders > 1]).mean() > 0.5 for own in held)
        if copies := [name for name, is_copy in zip(self.names, shared, strict=True) if is_copy]:
            yield (
                f"most rows of {some_of(copies)} are another owner's too. Each owner's gain counts "
                "in full, so if two are one party under two names, it is counted twice"
            )

    def _group(self) -> dict[str, Any]:
        cost = float(f"{_COST_OF_ALL_ROWS * self.worth.mean() / self.rows.mean():.1g}")
        worth = self.worth.tolist() if np.ptp(self.worth) else float(self.worth[0])
        return {"owners": list(self.names), "payoff_scale": worth, "cost": cost, "tests_on": "own"}


def _within(key: str, value: Any, least: int, most: int) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise ScenarioError(
            f"{key}: must be a whole number from {least} to {most:,}, not {value!r}"
        )
    return int(value)


def _given(dataset: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The tables of a scenario that the user has set."""
    given = merge({"training": {"dataset": dataset}}, nest(settings))
    others = [key for key in given if key not in ("training", "seed")]
    if not isinstance(given["training"], dict):
        raise ScenarioError("training: must be a table of keys")
    if others := others + [f"training.{key}" for key in _FOR_MARKETS if key in given["training"]]:
        raise ScenarioError(
            f"{others[0]}: is no setting of a consortium, which plays no market. It takes seed, "
            "and the keys that say how a model is trained, such as training.learning_rate"
        )
    return given


def _scenario(tables: dict[str, Any], group: dict[str, Any]) -> Scenario:
    document = {"rounds": 10, "mechanism": "equal_share", "devices": {"owners": group}}
    return Scenario.build(document | tables, _ORIGIN, Path.cwd())


def _owners(samples: Samples) -> tuple[str, ...]:
    """By name, with Ward 2 before Ward 10. So the order of the rows plays no part."""
    names = samples.owners.names if samples.owners else ()
    if not names:
        raise ScenarioError(
            "owner: the data set has none; name the column that says whose each row is, or give "
            "a file for each owner"
        )
    if not 2 <= len(names) <= MOST_OWNERS:
        raise ScenarioError(
            f"owner: a consortium takes from 2 to {MOST_OWNERS} owners, and the data set has "
            f"{len(names):,}: {some_of(names)}"
        )

    def spoken(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold()), name

    return tuple(sorted(names, key=spoken))
