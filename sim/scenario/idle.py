"""Keys that were changed from their default, but would do nothing in this market."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...agents.base import Settings
from ...agents.beliefs import Auto, Pooled
from ...agents.devices.mode_table import Mode
from ...agents.game.spot_check import SpotCheck
from ...agents.mechanisms import MECHANISMS
from ...agents.mechanisms.contract import Contract
from ...agents.mechanisms.pricing import PostedPrice
from ...agents.mechanisms.realfm import RealFM
from ...agents.payoffs import NoPayoff
from ...agents.strategies import STRATEGIES, Bandit, Faker, Fixed, Logit, Misreporter, Reciprocator
from .distributions import Distribution
from .families import ALGORITHM, PARTITION, VALUATION
from .groups import Group
from .idle_competition import idle_among_rivals, overridden_by_all
from .idle_time import idle_time_keys
from .principals import has_several_names
from .scenario import Scenario
from .servers import OneServer
from .shares import rounded_shares

Reasons = Iterator[tuple[str, str]]
"""Dotted keys, each with why it has no effect."""


def idle_keys(scenario: Scenario) -> list[str]:
    """One warning for each such key, at the start or after any event."""
    stages = [stage.settings for stage in scenario.stages]
    found: list[tuple[str, str]] = []
    built_in = not _has_plug_ins(scenario)
    for stage in stages:
        for name, own in stage.by_server.items():
            reasons = *_of_mechanism(own), *_of_server(own, built_in), *_of_training(own)
            found += _at_server(name, [*reasons, *idle_time_keys(own)])
    for name in scenario.server_names or [""]:
        found += _at_server(name, _picked_anyway(scenario, name))
    found += _of_detector(scenario, built_in)
    found += overridden_by_all(scenario)
    for stage in scenario.stages:
        for name, group in stage.changed_groups.items():
            servers = stage.settings.by_server.values()
            first, *rest = (list(_of_group(group, each, built_in)) for each in servers)
            reasons = [it for it in first if all(it in each for each in rest)]
            reasons += idle_among_rivals(group, stage.settings, scenario, built_in)
            found += [(f"devices.{name}.{key}", why) for key, why in reasons]
    found += _of_copies(stages)
    if any(stage.imitation for stage in stages) and len(scenario.members("strategy")) == 1:
        found.append(("imitation", "all devices have the same strategy"))
    return [f"{key} has no effect: {why}" for key, why in dict.fromkeys(found)]


def rounding_warnings(scenario: Scenario) -> list[str]:
    """One for each share that takes effect only roughly, at the start or after any event."""
    stages = (stage.settings for stage in scenario.stages)
    return [it for each in stages for it in rounded_shares(each.devices, each.population)]


def _at_server(server: str, reasons: Iterable[tuple[str, str]]) -> Reasons:
    """Reasons about one server, under the keys of its own table where it has one."""
    for key, why in reasons:
        own = key.removeprefix("server.")
        is_own = server and own.partition(".")[0] in OneServer.model_fields
        yield f"servers.{server}.{own}" if is_own else key, why


def _of_copies(stages: list[Scenario]) -> Reasons:
    """A group's names may be a single device's to copy to, or the other way round."""
    singles = [it for each in stages for it in (each.device or {}).items()]
    groups = [it for each in stages for it in each.devices.items()]
    for prefix, own, others in ("devices", groups, singles), ("device", singles, groups):
        if not any(has_several_names(it) for _, it in others):
            named = {key for key, it in own if has_several_names(it)}
            for key in (key for key, it in own if np.any(it.copies) and key not in named):
                yield f"{prefix}.{key}.copies", "it is for devices with several names"


def _of_group(group: Group, settings: Scenario, built_in: bool) -> Reasons:
    """`built_in` says that no plug-in could be reading the group's keys."""
    for_samples, strategies = settings.mechanism.buys == "samples", group.members("strategy")
    idle = {}
    if not settings.training:
        needing = ("right_labels", "local_steps", "samples", "tests_on")
        idle |= dict.fromkeys(needing, "it needs [training]")
    if for_samples:
        idle["samples"] = "where samples are bought, capacity is the size of a device's data"
    else:
        idle["local_steps"] = "where updates are bought, they are the steps"
        idle["falls_back"] = "where updates are bought, no device has a model of its own"
    if not for_samples and built_in and settings.training:
        idle["tests_on"] = "this mechanism pays in money alone"
    if not (for_samples or settings.training):
        idle["keeps_model"] = "without [training] this market makes no model"
    if for_samples and built_in and not settings.training:
        idle["quality"] = "it needs [training], or a market for updates"
    elif for_samples and built_in and _is_stated(group, "right_labels"):
        idle["quality"] = "right_labels overrides it"
    if built_in and not settings.all_modes and np.any(group.value("privacy_cost")):
        idle["privacy_cost"] = "it needs modes with a rho"
    if set(map(type, group.members("payoff"))) == {NoPayoff}:
        idle["payoff_scale"] = "the payoff is none"
    if set(map(type, strategies)) == {Misreporter} and not settings.imitation:
        idle["reported_cost_factor"] = "a misreporter picks its own"
    yield from ((key, why) for key, why in idle.items() if _is_stated(group, key))
    if group.file and "count" in group.file.attributes:
        why = "a row is one device; repeat it, or give a group that count"
        yield "file's column count", why if built_in else f"only a plug-in can read it, since {why}"
    for strategy in strategies:
        yield from _of_strategy(strategy, settings)
    for name, mode in group.offered_modes.items():
        yield from ((f"modes.{name}.{key}", why) for key, why in _of_mode(mode, settings, built_in))
    if group.offered_modes and built_in:
        for name in difflib.get_close_matches("privacy_cost", group.all_attributes(), cutoff=0.7):
            yield f"attributes.{name}", "only plug-ins read it; did you mean privacy_cost?"
    never_choose = set(map(type, strategies)) <= {Faker, Fixed, Reciprocator}
    if len(group.offered_modes) > 1 and never_choose and not settings.imitation:
        yield "modes, beyond the first,", "the group's strategy does not choose among them"


def _of_mode(mode: Mode, settings: Scenario, built_in: bool) -> Reasons:
    idle = {}
    if built_in and not settings.training:
        idle |= dict.fromkeys(("clip", "local_steps"), "it needs [training]")
        if mode.rho is None and mode.worth is not None:
            idle["care"] = "without [training], worth overrides it"
    if not settings.curve:
        idle["worth"] = "without a [curve], calibration measures it"
    if mode.forgery:
        idle |= dict.fromkeys(("care", "cost_factor", "worth"), "a forger collects nothing")
    yield from ((key, idle[key]) for key in _changed(mode, *idle))
    if mode.rho and mode.worth is None and settings.curve and not mode.forgery:
        yield "rho", "not on the [curve], which knows nothing of noise; state the mode's worth"


def _of_detector(scenario: Scenario, built_in: bool) -> Reasons:
    forges = any(mode.forgery for mode in scenario.all_modes)
    forges |= not built_in or any(each.forges() for each in scenario.members("strategy"))
    for settings in scenario.every_server:
        if settings.fine is None and settings.detector and settings.detector.fine:
            yield "detector.fine", "it is for foreseen flags, and foreseen is false"
        if isinstance(settings.detector, SpotCheck) and not forges:
            yield "spot_check", "no mode or strategy forges"


def _of_strategy(strategy: Settings, settings: Scenario) -> Reasons:
    keys, why = [], ""
    if type(strategy) is Faker and not settings.training:
        keys, why = _changed(strategy, "forgery"), "it needs [training]"
    elif type(strategy) in (Logit, Bandit) and settings.mechanism.fixed_menu:
        keys, why = _changed(strategy, "maximum", "points"), "the mechanism offers set items"
    yield from ((f"strategy.{key}", why) for key in keys)


def _of_mechanism(settings: Scenario) -> Reasons:
    mechanism, idle, why = settings.mechanism, [], ""
    picked = settings.stackelberg.parameter if settings.stackelberg else None
    if type(mechanism) is PostedPrice and (mechanism.price != "learn" or picked == "price"):
        idle, why = ["start_price", "hold"], 'it is for price = "learn"'
    elif type(mechanism) is RealFM and mechanism.profit_margin == 1 and picked != "profit_margin":
        idle, why = ["payment", "rate_forecast"], "a profit_margin of 1 pays nothing"
    elif type(mechanism) is Contract and mechanism.information == "complete":
        idle, why = ["tie_break"], "each type is offered only its own item"
    yield from ((f"mechanism.{key}", why) for key in _changed(mechanism, *idle))
    if picked in idle:
        yield "stackelberg", f"it picks {picked}, and {why}"


def _picked_anyway(scenario: Scenario, server: str) -> Reasons:
    """A value that `[stackelberg]` replaces in every round in which it would hold."""
    stages = [
        (it.round, own) for it in scenario.stages if (own := it.settings.by_server.get(server))
    ]
    plans, first = (own.stackelberg for _, own in stages), stages[0][1].mechanism
    ever_picked = dict.fromkeys(plan.parameter for plan in plans if plan)
    by_round = {max(number, 1): own for number, own in stages}
    uses: dict[tuple[str, str], list[bool]] = {}
    for settings in by_round.values():
        mechanism, plan = settings.mechanism, settings.stackelberg
        for key in _changed(mechanism, *ever_picked):
            # A parameter with no default had to be given at the start, whatever becomes of it.
            value = getattr(mechanism, key)
            is_required = type(mechanism).model_fields[key].is_required()
            if not (is_required and value == getattr(first, key, value)):
                uses.setdefault((key, repr(value)), []).append(bool(plan and plan.parameter == key))
    for (key, _), picked in uses.items():
        if all(picked):
            yield f"mechanism.{key}", "[stackelberg] picks it"


def _of_server(settings: Scenario, built_in: bool) -> Reasons:
    server = settings.server
    if built_in and settings.mechanism.buys == "updates" and not settings.training:
        for key in _changed(server, "payoff", "payoff_scale"):
            yield f"server.{key}", "without [training] this market makes no model"
    elif type(server.payoff) is NoPayoff and _changed(server, "payoff_scale"):
        yield "server.payoff_scale", "the payoff is none"


_BY_CLASS = ("dirichlet", "shards")


def _of_training(settings: Scenario) -> Reasons:
    training, for_samples = settings.training, settings.mechanism.buys == "samples"
    if not training:
        if settings.valuation and settings.valuation != VALUATION.built_in()["shapley"]():
            yield "the kind of valuation", "without [training], a value is a(M)·m / M"
        return
    if not training.continues:
        for key in _changed(training, "plateau_rounds"):
            yield f"training.{key}", "it is for continues = true"
    elif for_samples:
        for key in _changed(training, "epochs"):
            yield f"training.{key}", "a model that continues runs exactly communication_rounds"
    of_beliefs = _changed(training, "individual_curves", "calibration_federations")
    if training.continues:
        of_beliefs += _changed(training, "plateau_rounds")
    if type(training.beliefs) not in (Auto, Pooled):
        of_beliefs.append("beliefs")
    if not for_samples:
        for key in _changed(training, "local_steps", "epochs") + of_beliefs:
            yield f"training.{key}", "where updates are bought, they decide the training"
    elif settings.curve:
        yield from ((f"training.{key}", "devices believe the [curve]") for key in of_beliefs)
    if settings.has_owners and PARTITION.name(training.partition) != "iid":
        yield "training.partition", "each device holds the rows that it owns"
    elif not training.recipe().task.has_classes and PARTITION.name(training.partition) in _BY_CLASS:
        yield "training.partition", "passages have no classes; give each owner its own text"
    name = ALGORITHM.name(training.algorithm)
    if settings.server.unbiased_weights and training.has_own_step and name in ALGORITHM.built_in():
        yield "server.unbiased_weights", f"{name} weighs the updates in its own way"
    if training.keep_optimizer_state and type(training.optimizer).__name__ == "SGD":
        yield "training.keep_optimizer_state", "sgd has no state"


def _changed(table: Settings, *keys: str) -> list[str]:
    """A saved scenario spells out its defaults, so only another value counts as set."""
    fields = type(table).model_fields
    return [key for key in keys if key in fields and getattr(table, key) != fields[key].default]


def _is_stated(group: Group, key: str) -> bool:
    value: Any = group.value(key)
    default = Group.model_fields[key].default
    return isinstance(value, Distribution) or bool(np.any(np.asarray(value) != default))


def _has_plug_ins(scenario: Scenario) -> bool:
    members = [
        *(each.mechanism for each in scenario.every_server),
        *scenario.members("strategy"),
    ]
    return not set(map(type, members)) <= {*MECHANISMS.values(), *STRATEGIES.values()}
