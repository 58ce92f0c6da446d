"""The public surface, as plain data: names with their arguments, commands, and scenario keys."""

import dataclasses
import inspect
from importlib import import_module

import typer
from fedmarket.agents.mechanisms import MECHANISMS
from fedmarket.agents.strategies import STRATEGIES
from fedmarket.sim import load_scenario
from fedmarket.sim.cli import app

PACKAGES = ("sim", "agents", "agents.mechanisms", "agents.strategies", "federated", "analysis")
REQUIRED = "required"


def arguments(function):
    """Each parameter's name, kind and default. A default that is an object counts as "object"."""

    def default(value):
        if value is inspect.Parameter.empty:
            return REQUIRED
        return repr(value) if isinstance(value, str | int | float | tuple | None) else "object"

    parameters = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default(each.default)] for each in parameters]


def members(kind):
    """What a class of ours offers, beside what it inherits from libraries."""
    found = {}
    if dataclasses.is_dataclass(kind):
        found |= {each.name: None for each in dataclasses.fields(kind)}
    found |= dict.fromkeys(getattr(kind, "model_fields", ()))
    for base in reversed(kind.__mro__):
        for name, value in vars(base).items() if base.__module__.startswith("fedmarket") else ():
            is_method = inspect.isfunction(value) or isinstance(value, classmethod)
            found[name] = arguments(getattr(kind, name)) if is_method else None
    return {
        name: value
        for name, value in found.items()
        if name == "__init__" or not name.startswith(("_", "model_"))
    }


def python_names():
    """Dotted names, each with its arguments, or None if it is not called."""
    found = {}
    for package in PACKAGES:
        module = import_module(f"fedmarket.{package}")
        for name in module.__all__:
            thing, path = getattr(module, name), f"{package}.{name}"
            found[path] = arguments(thing) if inspect.isfunction(thing) else None
            if inspect.isclass(thing):
                found |= {f"{path}.{member}": each for member, each in members(thing).items()}
    return found


def command_flags():
    """Each command's arguments and options, with their defaults."""
    return {
        f"{name} {parameter.opts[0]}": repr(parameter.default)
        for name, command in typer.main.get_command(app).commands.items()
        for parameter in command.params
    }


def scenario_keys():
    """Every dotted key that has a default, with that default."""
    named = {
        "mechanism": MECHANISMS,
        "devices.all.strategy": STRATEGIES,
        "devices.all.payoff": ("linear", "power", "none"),
        "imitation.network": ("ring", "small_world", "scale_free"),
        "detector": ("cosine", "shapley"),
        "training.model": ("logistic", "mlp", "cnn", "realfm_cnn", "resnet18"),
        "training.partition": ("iid", "dirichlet", "shards"),
        "training.optimizer": ("sgd", "momentum", "adam"),
        "training.algorithm": ("fedavg", "fedprox", "fednova"),
    }
    base = {"devices": {"all": {"count": 1, "cost": 1}}, "mechanism": "equal_share"}
    base |= {
        "training": {"dataset": "digits"},
        "imitation": {},
        "turnover": {"rate": 0},
        "sweep": {},
    }
    base["devices"]["all"] |= {"capacity": 1, "samples": 1}
    found = dict(_leaves(load_scenario(base).document(), ""))
    for key, names in named.items():
        for name in names:
            required = {"budget": 1} if name in ("auction", "reputation_auction", "uniform") else {}
            required |= {"actions": [{}]} if name == "script" else {}
            table = load_scenario(base, {key: {"name": name} | required}).document()
            for part in key.split("."):
                table = table[part]
            table = table if isinstance(table, dict) else {"name": table}
            found |= dict(_leaves(table, f"{key}({name})."))
    return found


def _leaves(table, prefix):
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def surface():
    return {"names": python_names(), "flags": command_flags(), "keys": scenario_keys()}
