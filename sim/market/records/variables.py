"""The columns of `agents` that `log.variables` asks for."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from ....agents.base import MarketError
from ...engine.columns import NUMBER, TEXT, Columns
from ...engine.population.table import Population
from ...engine.record import ByDevice


def variable(
    name: str, standing: ByDevice, population: Population, own: Mapping[int, Any]
) -> ByDevice:
    """A name's columns in this round. There are none if no device has it.

    `own` holds the Python attributes of that name, by the device's number.
    """
    if name in standing:
        return {name: _as_logged(standing[name])}
    columns = _remembered(name, population)
    if own:
        values = columns[name].to_pylist() if name in columns else [None] * len(population)
        for row, value in zip(
            population["device"].searchsorted(list(own)), own.values(), strict=True
        ):
            values[row] = value
        columns[name] = _from_python(name, values)
    return columns


def types_of(variables: ByDevice, so_far: Columns) -> Columns:
    """Whether each column holds text or numbers, which must not change during a run."""
    types = {name: NUMBER if each.type == NUMBER else TEXT for name, each in variables.items()}
    for name, kind in types.items():
        if so_far.get(name, kind) != kind:
            raise _mixed(name)
    return types


def never_seen(names: Iterable[str], columns: Columns) -> list[str]:
    """The variables that have no column."""
    seen = {*columns, *(re.sub(r"(_0)+$", "", column) for column in columns)}
    return [name for name in names if name not in seen]


def _as_logged(values: Any) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    return pa.array(values, TEXT) if values.dtype.kind == "U" else pa.array(values.astype(float))


def _remembered(name: str, population: Population) -> ByDevice:
    """A strategy's array [2, devices] becomes `name_0` and `name_1`, blank for other devices."""
    columns: dict[str, np.ndarray] = {}
    for place in range(len(population.kinds["strategy"])):
        if (memory := population.remembered(place).get(name)) is None:
            continue
        follows = population["strategy"] == place
        for index in np.ndindex(memory.shape[:-1]):
            column = "_".join([name, *map(str, index)])
            columns[column] = np.where(follows, memory[index], columns.get(column, np.nan))
    return {column: pa.array(values, from_pandas=True) for column, values in columns.items()}


def _from_python(name: str, values: list[Any]) -> pa.Array:
    given = [each for each in values if each is not None]
    for each in given:
        if not isinstance(each, str | Real | np.bool_):
            raise MarketError(
                f"log.variables: {name} must be one number or text for each device, "
                f"not {type(each).__name__}"
            )
    texts = sum(isinstance(each, str) for each in given)
    if texts == len(given):
        return pa.array(values, TEXT)
    if texts:
        raise _mixed(name)
    return pa.array([None if each is None else float(each) for each in values], NUMBER)


def _mixed(name: str) -> MarketError:
    return MarketError(f"log.variables: {name} is sometimes text and sometimes a number")
