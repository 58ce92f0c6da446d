"""Time the whole league with this checkout and with an earlier commit. It takes about 15 minutes.

python benchmarks/league.py COMMIT [options of `fedmarket tournament`]
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = "agents", "analysis", "federated", "sim"


def seconds(commit: str | None, options: list[str]) -> float:
    """How long the command takes with a commit's code, or with None the installed one."""
    with tempfile.TemporaryDirectory() as folder:
        if commit:
            archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(Path(folder, "fedmarket"), filter="data")
            Path(folder, "fedmarket", "__init__.py").touch()
        command = [sys.executable, "-m", "fedmarket.sim", "tournament", "--out", "league", *options]
        environment, start = os.environ | {"PYTHONPATH": folder}, time.perf_counter()
        subprocess.run(command, check=True, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


if __name__ == "__main__":
    earlier, *given = sys.argv[1:]
    now, before = seconds(None, given), seconds(earlier, given)
    print(f"{now:.0f} s now, and {before:.0f} s at {earlier}: {before / now:.2f}× as fast")
