"""Time the whole league with this checkout and with an earlier commit, each in about 40 minutes.

python benchmarks/league.py COMMIT [options of `fedmarket tournament`]
"""

import sys

from commits import COMMAND, python_at


def seconds(commit: str | None, options: list[str]) -> float:
    with python_at(commit) as python:
        return python(*COMMAND, "tournament", "--out", "league", *options)[0]


if __name__ == "__main__":
    earlier, *given = sys.argv[1:]
    now, before = seconds(None, given), seconds(earlier, given)
    print(f"{now:.0f} s now, and {before:.0f} s at {earlier}: {before / now:.2f}× as fast")
