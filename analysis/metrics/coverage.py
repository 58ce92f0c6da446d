"""How much of a market its table of agents covers, and whom it names."""

from collections.abc import Iterable

from pandas.api.types import is_numeric_dtype

from ..store.runs import Run
from ..store.sweeps import Sweep

_COMES_WITH = {
    "flagged": "score",
    "value": "expected_value",
    "epsilon": "rho",
    "alias_of": "principal",
    "upload_time": "dropped_uploads",
    "dropped_uploads": "upload_time",
}
_MOST_ROWS = 10_000_000
_MOST_RECENT_ROWS = 2_000_000


def sample_in_words(results: Run | Sweep) -> str:
    """Words such as "a sample of 200 of the 100,000 devices", or "" if the log has them all."""
    if isinstance(results, Sweep):
        return _of_any_run(sample_in_words(run) for _, run in results.runs())
    kept, present = results.scenario.get("log", {}).get("devices"), results.rounds["devices"].max()
    return f"a sample of {kept:,} of the {present:,} devices" if kept and kept < present else ""


def thinning_in_words(results: Run | Sweep) -> str:
    """Words such as "one round in 5", or "" if the log has every round."""
    if isinstance(results, Sweep):
        return _of_any_run(thinning_in_words(run) for _, run in results.runs())
    every = results.scenario.get("log", {}).get("every", 1)
    return f"one round in {every}" if every > 1 else ""


def coverage_in_words(results: Run | Sweep) -> str:
    """Both together."""
    return ", and ".join(filter(None, (sample_in_words(results), thinning_in_words(results))))


def is_large(run: Run) -> bool:
    """Whether `agents` has too many rows to read unasked."""
    log = run.scenario.get("log", {})
    rows = run.rounds["devices"].clip(upper=log.get("devices")).sum() / log.get("every", 1)
    return bool(rows > _MOST_ROWS)


def shows_devices(run: Run) -> bool:
    """Whether `agents` can be plotted: it is not large, and has some of the last rounds."""
    return not is_large(run) and len(run.read_agents([], run.window)) > 0


def recent_rounds(run: Run) -> list[int]:
    """The window, or in a large market as much of its end as is quick to read."""
    return run.window[-max(_MOST_RECENT_ROWS // int(run.rounds["devices"].max()), 1) :]


def logs(run: Run, column: str) -> bool:
    """Whether `agents` has one of the market's optional columns, and not a user's namesake."""
    if column == "server":
        return "servers" in run.scenario
    blank = run.read_agents(rounds=())
    if not {column, _COMES_WITH.get(column, column)} <= set(blank):
        return False
    if column == "mode":
        return _has_modes(run)
    return column == "name" or is_numeric_dtype(blank[column])


def device_names(run: Run, rounds: Iterable[int] | None = None) -> dict[int, str]:
    """By number, those of the logged devices that have one."""
    if not logs(run, "name"):
        return {}
    last = run.read_agents(["name"], rounds).dropna().drop_duplicates("device", keep="last")
    pairs = zip(last["device"].tolist(), last["name"].tolist(), strict=True)
    return {number: name for number, name in pairs if isinstance(name, str) and name}


def _of_any_run(texts: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(filter(None, texts)))


def _has_modes(run: Run) -> bool:
    tables = [run.scenario, *run.scenario.get("events", ())]
    groups = (group for table in tables for group in table.get("devices", {}).values())
    stated = (group["modes"] for group in groups if isinstance(group.get("modes"), dict))
    return any(isinstance(mode, dict) for modes in stated for mode in modes.values())
