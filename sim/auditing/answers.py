"""An audit's answers, in words."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from ...agents.base import unknown
from ...agents.solvers.misreports import FACTORS
from ...analysis.metrics.words import amount, device_in_words, in_words, listing, percent
from .breakaway import FIGURE, breakaway_in_words
from .exploits.exploit import KINDS, Exploit
from .exploits.scripts import in_turn
from .exploits.words import ExploitAnswers, sentence
from .fields import AuditFields

_EXPLOITS = ("kind", "devices", "plan", "gain", "low", "high", "believed_gain", "trained")


@dataclass(frozen=True)
class Audit(AuditFields):
    """What `audit` found, as docs/reference/audit.md defines it. None means "does not apply".

    >>> sim.audit(sim.run("three_devices")).answers()[0][:2]
    ('Did play settle?', 'yes')
    """

    @property
    def exploits(self) -> pd.DataFrame:
        """A row for each kind of exploit that was found."""
        rows = [
            vars(it) | {"sentence": sentence(it, self.device_names)} for it in self.found_exploits
        ]
        return pd.DataFrame(rows, columns=[*_EXPLOITS, "sentence"])

    def exploit(self, kind: str) -> Exploit:
        """The exploit of a kind. Raises `ValueError` if none was found."""
        if found := [each for each in self.found_exploits if each.kind == kind]:
            return found[0]
        known = f"no {kind} exploit was found" if kind in KINDS else unknown("kind", kind, KINDS)
        raise ValueError(known)

    def to_json(self) -> str:
        """Every figure, as one JSON object. JSON has no infinity, so that is "Infinity"."""
        figures: dict[str, Any] = asdict(self) | {"conditions": self.conditions()}
        figures["exploits"] = [
            each | {"sentence": sentence(found, self.device_names)}
            for each, found in zip(figures.pop("found_exploits"), self.found_exploits, strict=True)
        ]
        if self.discount_needed == math.inf:
            figures["discount_needed"] = "Infinity"
        return json.dumps(figures, indent=2, allow_nan=False)

    def answers(self) -> list[tuple[str, str, str]]:
        """Each question, its short answer, and the figures behind it with their conditions."""
        conditions = self.conditions()
        return [
            (question, short, f"{figures} ({', '.join(conditions[question])})")
            for question, (short, figures), _ in self._questions()
        ]

    def conditions(self) -> dict[str, list[str]]:
        """For each question, the conditions under which its answer holds."""
        return {question: conditions for question, _, conditions in self._questions()}

    def _questions(self) -> list[tuple[str, tuple[str, str], list[str]]]:
        believed = ["under the devices' beliefs"] if self.beliefs else []
        held = ["for one round", "with the others' choices held"]
        logged = ["as this seed played"]
        of_devices = ["among the devices, under the servers' terms as posted"] * bool(self.servers)

        def asked(name: str, answer: Callable[[], tuple[str, str]]) -> tuple[str, str]:
            return ("not tested", self.untested[name]) if name in self.untested else answer()

        questions = [
            ("Did play settle?", asked("settled_at", self._settling), logged),
            (
                "Is it an equilibrium?",
                asked("is_equilibrium", self._regret),
                believed + held + of_devices,
            ),
            (
                "Is it the only one?",
                asked("unique", self._uniqueness),
                [*believed, "under the last round's terms"],
            ),
            ("Is it individually rational?", asked("below_alone_share", self._rationality), logged),
            (
                "Is it truthful?",
                asked("max_misreport_gain", self._truthfulness),
                [
                    *believed,
                    *held,
                    f"about {in_turn([in_words(it) for it in self.misreport_gains])}",
                ],
            ),
            ("Can the server pay?", self._budget(), logged),
            ("What does selfishness cost?", self._efficiency(), [*believed, "for one round"]),
        ]
        if self.discount_needed is not None:
            threat = "if one deviation brings the equilibrium for good"
            questions.insert(2, ("Can patience sustain it?", self._patience(), [*believed, threat]))
        if self.measured_regret is not None:
            tried = [*held, "among the choices tried"]
            questions.append(("Does training find regret?", self._measured(), tried))
        own = [*believed, *held, "if it can agree on what each gives"]
        questions.append(("Would a group break away?", asked(FIGURE, self._breakaway), own))
        of_exploits = self.found_exploits, self.tried, self.untested, self.exploitability
        return questions + ExploitAnswers(*of_exploits, self.device_names, believed).questions()

    def _yes(self, figures: str) -> tuple[str, str]:
        """The answer of a check of one round that found nothing."""
        if self.carries_over:
            return "for one round", f"{figures}; but {self.carries_over}, so a longer plan may gain"
        return "yes", figures

    def __str__(self) -> str:
        width = max(len(short) for _, short, _ in self.answers())
        conditions, indent = self.conditions(), " " * (width + 32)
        rows = [
            f"{question:<29} {short:<{width}}  {figures}\n"
            f"{indent}({', '.join(conditions[question])})"
            for question, (short, figures), _ in self._questions()
        ]
        title = f"Audit of {self.mechanism} after {self.rounds} rounds"
        return "\n".join([title, "", *rows, "", *self.notes]).rstrip()

    def _settling(self) -> tuple[str, str]:
        if self.settled_at is not None:
            return "yes", f"from round {self.settled_at}"
        if self.cycle_period is not None:
            return "cycles", f"with period {self.cycle_period}"
        return "no", "neither at rest nor in a cycle"

    def _regret(self) -> tuple[str, str]:
        if self.max_regret == 0:
            return self._yes("no device has any regret")
        largest = f"the largest regret is {amount(self.max_regret)}"
        tolerance = (
            f"{amount(self.tolerance)}, one test row's worth" if self.tolerance else "rounding"
        )
        if self.is_equilibrium:
            return self._yes(f"{largest}, within the tolerance of {tolerance}")
        figures = f"regrets sum to {amount(self.total_regret)}, and {largest}"
        if self.tolerance:
            figures += f"; in some rounds one is beyond the tolerance of {tolerance}"
        why = f": {self.why_regret}" if self.why_regret else ""
        return "no", figures + self._naming("most for", self.most_regretful_device) + why

    def _patience(self) -> tuple[str, str]:
        device = self._called(self.device_needing_most_patience)
        if self.discount_needed == math.inf:
            return "no", f"{device} has regret, and is no better off than in the equilibrium"
        return (
            "yes",
            f"from a discount factor of {self.discount_needed:.4g}, which {device} needs",
        )

    def _breakaway(self) -> tuple[str, str]:
        gain, tried = self.breakaway_gain or 0.0, self.tried.get("breakaway", "")
        return breakaway_in_words(self.breakaway, gain, tried, self.device_names)

    def _measured(self) -> tuple[str, str]:
        if not self.measured_gains:
            return "not tested", "no device had another choice"
        low, high = self.measured_regret_low or 0.0, self.measured_regret_high or 0.0
        figures = (
            f"largest gain {amount(self.measured_regret or 0.0)}, 95% interval {amount(low)} to "
            f"{amount(high)}"
        )
        if not low:
            return "none shown", figures
        surest = max(self.measured_gains, key=lambda each: each["low"])
        played = _doing(
            surest["choice"], surest.get("mode"), surest.get("server"), surest["forged"]
        )
        how = surest.get("deviation_mode"), surest.get("deviation_server")
        other = _doing(surest["deviation"], *how)
        return "yes", (
            f"{figures}; the surest is that {self._called(surest['device'])} gains "
            f"{amount(surest['gain'])} by {other} in place of {played}"
        )

    def _uniqueness(self) -> tuple[str, str]:
        differ = self.unique is False and len(set(self.givers.values())) > 1

        def end(start: str, total: float | None) -> str:
            givers = self.givers.get(start, ()) if differ else ()
            by = f", given by {self._several(givers)}" if givers else ""
            if at := [f"{count} at {name}" for name, count in self.members.get(start, {}).items()]:
                by += f", with {in_turn(at)}"
            rest = "never" if total is None else f"at {amount(total)}{by}"
            return f"from {start.replace('_', ' ')}, {rest}"

        ends = "; ".join(end(*each) for each in self.equilibria.items())
        short = {True: "no other found", False: "no", None: "unknown"}[self.unique]
        how = "different devices give" if differ else "the same devices give in other ways"
        how = "devices go elsewhere, or give otherwise" if self.servers[1:] else how
        if self.only_swapped:
            short, how = "but for swaps", "each server gets the same amounts, from other devices"
        among = self._among("equilibria", "in a market of only {}, ")
        why = f"{how}; " * (self.unique is False)
        return short, f"{among}{why}the total comes to rest: {ends}"

    def _rationality(self) -> tuple[str, str]:
        settled, expected = self.below_alone_share, self.expected_below_alone_share
        short = "no" if expected else "only as expected" if settled else "yes"
        figures = (
            f"{percent(settled)} of the joined ended worse off than alone, "
            f"and {percent(expected)} expected to"
        )
        if self.worst_loss:
            figures += f"; the largest loss is {amount(self.worst_loss)}"
        if self.worst_loss and self.loss_tolerance:
            figures += f", and one within {amount(self.loss_tolerance)} is the test set's noise"
        figures += self._naming("worst off is", self.worst_off_device)
        if expected and self.why_regret:
            most = self._called(self.most_regretful_device)
            figures += f"; an expected loss is a regret, and {most} has most: {self.why_regret}"
        return short, figures

    def _truthfulness(self) -> tuple[str, str]:
        if self.misreport_factor is None:
            tried = f"{min(FACTORS):g} to {max(FACTORS):g}"
            among = self._among("lies", ", in {}")
            return self._yes(f"no gain found from reporting {tried} times the truth{among}")
        gain, about = amount(self.max_misreport_gain or 0), in_words(self.misreported or "cost")
        return "no", (
            f"{self._called(self.most_tempted_device)} gains {gain} "
            f"by reporting {self.misreport_factor:.4g} times its {about}"
            + self._among("lies", ", which is the most in {}")
            + "; no lie about cost was found to pay" * (not self.misreport_gains["cost"])
        )

    def _budget(self) -> tuple[str, str]:
        charged = (
            f"{amount(self.devices_charged)} devices are" if self.devices_charged else "nobody is"
        )
        who, weighs = ("the servers pay", "weigh") if self.servers else ("it pays", "weighs")
        paid = f"{who} {amount(round(self.payments, 12))}"
        if self.cost_of_time:
            paid += f" and bears {amount(self.cost_of_time)} in time"
        if self.buys != "samples":
            return (
                "not defined",
                f"{paid}, and {weighs} that against model error; {charged} charged",
            )
        affordable = self.payments + self.cost_of_time <= self.server_value + 1e-9
        model = "models" if self.servers else "a model"
        worth = amount(self.server_value) + "".join(
            f"; {name} is short by {amount(it)}" for name, it in self.servers_in_debt.items()
        )
        return (
            "yes" if affordable and not self.servers_in_debt else "no",
            f"{paid} for {model} worth {worth}; {charged} charged",
        )

    def _efficiency(self) -> tuple[str, str]:
        sides = f"server {amount(self.server_utility)}, devices {amount(self.device_utility)}"
        welfare = f"welfare {amount(self.welfare)} ({sides})"
        if self.buys != "samples":
            return "not defined", "the planner does not cover a market for updates"
        if self.best_welfare is None:
            return "not defined", f"{welfare}; the planner does not cover this market"
        played = self.welfare if self.expected_welfare is None else self.expected_welfare
        lost = 1 - played / self.best_welfare if self.best_welfare > 0 else math.nan
        # The planner's search can miss, and it counts no device's own model.
        short = (
            "not defined"
            if math.isnan(lost)
            else "none shown"
            if lost < -5e-4
            else percent(max(lost, 0) * (lost > 1e-6), 1)
        )
        planners = f"against the planner's {amount(self.best_welfare)}"
        if self.withholds_model:
            planners += ", an upper bound, since it gives all the model and this rule does not"
        figures = f"{welfare}, {planners}"
        if self.expected_welfare is not None:
            figures = f"expected welfare {amount(played)}, {planners}; measured {welfare}"
        if unused := [device for device, given in (self.best_plan or {}).items() if not given]:
            figures += f"; the planner takes nothing from {self._several(unused)}"
        return short, figures

    def _several(self, devices: Sequence[int]) -> str:
        if any(device in self.device_names for device in devices):
            return listing(map(self._called, devices))
        return f"device{'s' if devices[1:] else ''} {listing(devices)}"

    def _called(self, device: Any) -> str:
        return device_in_words(device, self.device_names)

    def _naming(self, words: str, device: int | None) -> str:
        among = self._among("log", "in {}, ")
        return "" if device is None else f"; {among}{words} {self._called(device)}"

    def _among(self, sample: str, words: str) -> str:
        return words.format(self.samples[sample]) if sample in self.samples else ""


def _doing(choice: float, mode: str | None, server: str | None, forged: bool = False) -> str:
    if choice < 0:
        return "staying out"
    where = f" at {server}" if server else ""
    if mode:
        return f"claiming {amount(choice)} in the mode {mode}{where}"
    return f"{'forging' if forged else 'giving'} {amount(choice)}{where}"
