"""The topics that every market has: who gives, who gains, and on what terms."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from ...metrics import coverage
from ...metrics.measures import buys_updates, has_beliefs, measures_of
from ...metrics.terms import terms_of
from ...metrics.words import amount, in_words, listing, percent, some_rounds
from ...plots import devices, runs
from .base import Drawing, Topic, group_means

MOST_TERMS = 4


def of_rounds(caption: str, column: str) -> Drawing:
    """The plot of a column of `rounds`."""
    return Drawing(caption, partial(runs.plot_rounds, column=column), of_devices=False)


class Supply(Topic):
    """Who joins, what they give, and the model that comes of it."""

    columns: ClassVar[tuple[str, ...]] = ("shirker_share",)

    def sentences(self) -> Iterator[str]:
        riders = self.result["free_rider_share"]
        if (shirkers := self.result.get("shirker_share", 0)) > riders:
            gainers = f"only {percent(riders)}" if riders else "none"
            yield (
                f"At the end, {percent(shirkers)} of the devices shirked, but {gainers} gained by "
                "it, which is what counts as free-riding."
            )
        rows = self.late_rows("claimed")
        claims = group_means(rows, "claimed")
        if 0 < len(idle := [name for name in claims if not claims[name]]) < len(claims):
            yield f"{self.at_the_end(rows)}, no device in {listing(idle)} offered anything."
        if (held := self.result["at_capacity"]) > 0:
            yield f"At the end, capacity held back {amount(held)} of the devices."

    def drawings(self) -> Iterator[Drawing]:
        run, measures = self.run, measures_of(self.run)
        yield Drawing("Who joins, and who free-rides.", runs.plot_free_riding, of_devices=False)
        outcome = in_words(measures.outcome, run)
        if has_beliefs(run):
            caption = f"The {outcome}, against what the devices expected."
            yield Drawing(caption, runs.plot_accuracy, of_devices=False)
        elif measures.outcome != "total_contribution":
            yield of_rounds(f"The {outcome}.", measures.outcome)
        if coverage.coverage_in_words(run) or not coverage.shows_devices(run):
            yield of_rounds(f"The {measures.unit} that all devices give.", "total_contribution")
        yield Drawing("What each group gives.", runs.plot_contributions)


class Gains(Topic):
    """What the server and the devices get."""

    def sentences(self) -> Iterator[str]:
        result = self.result
        if result["below_alone_share"] > 0:
            loss = result.get("loss_below_alone", 0)
            lost = f" Between them they lost {amount(loss)} a round." if loss > 0 else ""
            yield (
                f"At the end, {percent(result['below_alone_share'])} of the devices that joined "
                f"were worse off than alone; {percent(result['expected_below_alone_share'])} "
                f"expected to be.{lost}"
            )

    def drawings(self) -> Iterator[Drawing]:
        measures = measures_of(self.run)
        if measures.goal == "server_cost":
            yield of_rounds("The server's cost: model error and payments, weighed.", "server_cost")
        if "server_utility" not in measures.sides:
            yield of_rounds("What the server pays.", "payments")
        elif coverage.shows_devices(self.run):
            yield Drawing("Who gets the welfare.", runs.plot_welfare)
        else:
            yield of_rounds("The welfare.", "welfare")


class Terms(Topic):
    """The price, the pot, or whatever else the one server's mechanism logs."""

    def applies(self) -> bool:
        return "servers" not in self.run.scenario

    def sentences(self) -> Iterator[str]:
        if terms := [it for it in terms_of(self.run) if abs(self.result[it]) > 0]:
            each = (f"{self._called(it)} {amount(self.result[it])}" for it in terms)
            yield f"At the end, the server's terms were: {listing(each)}."

    def drawings(self) -> Iterator[Drawing]:
        terms = [it for it in terms_of(self.run) if self.run.rounds[it].any()]
        for name in terms[:MOST_TERMS]:
            yield of_rounds(f"The server's {self._called(name)}.", name)._replace(of_sweeps=True)

    def _called(self, term: str) -> str:
        scenario = self.run.scenario
        tables = (it.get("stackelberg") for it in (scenario, *scenario.get("events", ())))
        picked = {it["parameter"] for it in tables if isinstance(it, dict) and "parameter" in it}
        is_picked = term == "chosen_value" and len(picked) == 1
        return f"chosen {in_words(picked.pop())}" if is_picked else in_words(term)


class SingleDevices(Topic):
    """How the work and the rewards are spread over the devices."""

    def applies(self) -> bool:
        return coverage.shows_devices(self.run)

    def drawings(self) -> Iterator[Drawing]:
        run = self.run
        caption = "Each device's contribution in each round. Grey is absent."
        yield Drawing(caption, devices.plot_heat_map)
        window = some_rounds(run.read_agents([], run.window)["round"])
        rewards = [] if buys_updates(run) else ["accuracy"]
        rewards += ["payment"] if buys_updates(run) or self.result["payments"] else []
        for reward in rewards:
            gets = f"The {in_words(reward, run)} of the model that each device uses,"
            gets = "The payment that each device gets" if reward == "payment" else gets
            draw = partial(devices.plot_reward, reward=reward)
            yield Drawing(f"{gets} against what it gives, over {window}.", draw)
        if not coverage.sample_in_words(run):
            yield Drawing(f"How evenly the work is shared, over {window}.", runs.plot_lorenz)
        if not coverage.thinning_in_words(run) and run.rounds["free_rider_share"].iloc[:-1].any():
            caption = "How long free-riding lasts, allowing for spells that the log cuts short."
            yield Drawing(caption, runs.plot_spells)
