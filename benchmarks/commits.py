"""Run Python with the code of this checkout, or with that of an earlier commit."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = "agents", "analysis", "federated", "sim"
COMMAND = "-m", "fedmarket.sim"


@contextmanager
def python_at(commit: str | None) -> Iterator[Callable[..., tuple[float, str]]]:
    """A function from Python's arguments to its seconds and its output, in a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        if commit:
            archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(Path(folder, "fedmarket"), filter="data")
            Path(folder, "fedmarket", "__init__.py").touch()

        def python(*arguments: str) -> tuple[float, str]:
            environment, start = os.environ | {"PYTHONPATH": folder}, time.perf_counter()
            command = [sys.executable, *arguments]
            output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
            return time.perf_counter() - start, output

        yield python
