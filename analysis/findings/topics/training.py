"""Real training: the task's own figures, each device's model, beliefs, and measured regret."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from ...metrics import coverage
from ...metrics.devices import measured_regret
from ...metrics.fairness import fairness_in
from ...metrics.measures import has_beliefs, score_name
from ...metrics.words import amount, counted, decimals, device_in_words, percent, some_rounds
from ...plots import devices
from ...store.files import FolderError
from .base import Drawing, Topic
from .market import of_rounds


class Task(Topic):
    """The figures of regression and of next tokens, in their usual units."""

    columns: ClassVar[tuple[str, ...]] = ("rmse",)

    def applies(self) -> bool:
        return "training" in self.run.scenario and bool(self._figure)

    def sentences(self) -> Iterator[str]:
        if np.isnan(value := self.result[self._figure]):
            return
        if self._figure == "rmse":
            yield f"At the end, the test set's RMSE was {amount(value)}, in the target's units."
        else:
            perplexity = f"which is a perplexity of {amount(np.exp(min(value, 700)))}"
            yield f"At the end, the test loss was {amount(value)} a token, {perplexity}."

    def drawings(self) -> Iterator[Drawing]:
        words = "RMSE, in the target's units" if self._figure == "rmse" else "loss for each token"
        yield of_rounds(f"The test set's {words}.", self._figure)

    @cached_property
    def _figure(self) -> str:
        task = self.run.scenario["training"].get("task")
        return {"regression": "rmse", "next_token": "loss"}.get(task, "")


class OwnModels(Topic):
    """Where devices have models or tests of their own: what each gains by joining."""

    def applies(self) -> bool:
        training = self.run.scenario.get("training")
        has_both = self.logs("model_accuracy") and self.logs("received_accuracy")
        return training is not None and has_both and not training.get("continues")

    def sentences(self) -> Iterator[str]:
        if not len(table := self._table):
            return
        gain, score = 100 * table["gain"].mean(), score_name(self.run)
        beats = percent(table["beats_alone_share"].mean())
        yield (
            f"{self.at_the_end(table)}, {beats} of the devices that joined got a better model than "
            "they would train alone."
        ) + (
            f" Over all that got any model, the mean gain was {gain:.3g} points of {score}, each "
            "on its test."
        ) * bool(np.isfinite(gain))

    def drawings(self) -> Iterator[Drawing]:
        if len(self._table):
            when = some_rounds(self._table["round"])
            caption = f"The model that each device got, against its own alone, over {when}."
            yield Drawing(caption, devices.plot_fairness)

    def figures(self) -> dict[str, float]:
        titles = {"beats_alone_share": "better than alone, share", "gain": "gain over alone"}
        return {title: self._table[name].mean() for name, title in titles.items()}

    @cached_property
    def _table(self) -> pd.DataFrame:
        return fairness_in(self.run, coverage.recent_rounds(self.run))


class Promises(Topic):
    """With `deliver`: whether the models were as good as was owed."""

    def applies(self) -> bool:
        return self.logs("delivered_accuracy")

    def sentences(self) -> Iterator[str]:
        columns = ["entitled_accuracy", "delivered_accuracy"]
        rows = self.run.read_agents(columns, self.readable_rounds())
        owed = rows[rows["entitled_accuracy"] > 0]
        short = 100 * (owed["entitled_accuracy"] - owed["delivered_accuracy"])
        points = decimals(owed["entitled_accuracy"], 1)
        if len(broken := short[short > 1e-7]):
            logged = "logged " * bool(coverage.coverage_in_words(self.run))
            yield (
                f"Of {counted(len(owed), f'{logged}delivered model')}, {len(broken):,} broke the "
                f"promise on the test set, by up to {broken.max():{points}} points. On balance "
                f"they were {abs(short.mean()):{points}} too "
                f"{'poor' if short.mean() > 0 else 'good'}."
            )


class Beliefs(Topic):
    """How well the devices predicted training, in the rounds in which anything was trained."""

    def applies(self) -> bool:
        return has_beliefs(self.run)

    def sentences(self) -> Iterator[str]:
        trained, score = self.run.rounds[self.run.rounds["total_claimed"] > 0], score_name(self.run)
        if trained.empty:
            return
        too_high = 100 * (trained["expected_accuracy"] - trained["accuracy"])
        points = decimals(trained["accuracy"], 1)
        names = trained["beliefs"].dropna().unique() if "beliefs" in trained else ()
        named = f" ({', then '.join(names)})" if len(names) else ""
        yield (
            f"The devices' beliefs{named} missed the {score} by "
            f"{too_high.abs().mean():{points}} points a round, and on balance were "
            f"{abs(too_high.mean()):{points}} too {'high' if too_high.mean() > 0 else 'low'}."
        )
        if "own_belief_error" in trained and trained["own_belief_error"].notna().any():
            yield (
                f"They missed the {score} of a device's model, on its test, by "
                f"{100 * trained['own_belief_error'].mean():{points}} points."
            )


class MeasuredRegret(Topic):
    """What `audit --train` found. An outdated measurement is none here: the audit warns of it."""

    def applies(self) -> bool:
        return not self._gains.empty

    def sentences(self) -> Iterator[str]:
        gains, surest = self._gains, self._gains.sort_values("low").iloc[-1]
        tried = f"Real training tried other choices for {counted(len(gains), 'device')}"
        if surest["low"] <= 0:
            most = amount(max(gains["high"].max(), 0))
            yield f"{tried}. It shows no gain, and none above {most}."
            return
        names = {surest["device"]: surest["name"]} if surest["name"] else {}
        yield (
            f"{tried}, and {device_in_words(surest['device'], names)} would gain "
            f"{amount(surest['gain'])} ({amount(surest['low'])} to {amount(surest['high'])})."
        )

    def drawings(self) -> Iterator[Drawing]:
        caption = "Regret, measured by real training. All intervals hold at once, at 95%."
        yield Drawing(caption, devices.plot_measured_regret, of_devices=False)

    def figures(self) -> dict[str, float]:
        return {"measured_regret": max(self._gains["gain"].max(), 0)}

    @cached_property
    def _gains(self) -> pd.DataFrame:
        try:
            return measured_regret(self.run)
        except FolderError:
            return pd.DataFrame()
