"""Time a market's round with more and more servers, against the round with one.

    python benchmarks/servers.py [--repeats N] [--against COMMIT]

Every server has the same pot, and a round is timed whole. The first column is in seconds, for a
market with `[server]`. The others are ratios to it. `--against` also times that column in an
earlier commit, each in a process of its own.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

from commits import python_at
from fedmarket.sim import Market, MarketWarning

SERVERS = (1, 2, 4, 8, 16)
CURVE = {"curve": {"form": "sqrt", "a_opt": 0.95, "k": 1}}
AT_ONCE = {"dynamics": {"order": "simultaneous", "revision_rate": 0.2}}
TRAINING = {"training": {"dataset": "digits", "calibration_federations": 4}}
MARKETS = {
    "100,000 on a curve, at once": (100_000, {}, CURVE | AT_ONCE),
    "200 on a curve, in turn": (200, {}, CURVE),
    "64 that train an MLP": (64, {}, TRAINING),
    "200 rivals on a curve, in turn": (200, {"rivalry": 0.1}, CURVE),
}


def market_for(name: str, servers: int) -> Market:
    """One that has played two rounds. With no `servers`, it has `[server]`."""
    count, more, keys = MARKETS[name]
    cost = {"distribution": "uniform", "low": 0.001, "high": 0.002}
    document = {
        "rounds": 1000,
        "devices": {"all": {"count": count, "cost": cost, "capacity": 16} | more},
        "mechanism": {"name": "shared_pot", "pot": 10 * count / max(servers, 1)},
    }
    named = {"servers": {f"s{each}": {} for each in range(servers)}} if servers else {}
    market = Market(document | keys | named)
    market.step(), market.step()
    return market


def seconds_of(market: Market) -> float:
    start = time.perf_counter()
    market.step()
    return time.perf_counter() - start


def medians(name: str, counts: tuple[int, ...], repeats: int) -> list[float]:
    markets = [market_for(name, each) for each in counts]
    turns = [list(map(seconds_of, markets)) for _ in range(repeats)]
    return [statistics.median(each) for each in zip(*turns, strict=True)]


def against(commit: str, repeats: int) -> None:
    with python_at(commit) as then, python_at(None) as now:
        for name in (name for name in MARKETS if not MARKETS[name][1]):
            command = str(Path(__file__).resolve()), "--only", name, "--repeats", str(repeats)
            turns = [[float(each(*command)[1]) for each in (then, now)] for _ in range(3)]
            before, after = map(statistics.median, zip(*turns, strict=True))
            print(f"{name}: {after / before:.2f} times as long as in {commit}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--against", metavar="COMMIT")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only:
        print(*medians(arguments.only, (0,), arguments.repeats))
        raise SystemExit
    print("| devices | `[server]` |", " | ".join(map(str, SERVERS)), "|")
    for each in MARKETS:
        plain, *rest = medians(each, (0, *SERVERS), arguments.repeats)
        print(f"| {each} | {plain:.3f} s |", " | ".join(f"{it / plain:.1f}×" for it in rest), "|")
    if arguments.against:
        against(arguments.against, 4 * arguments.repeats)
