"""Set up a virtual environment in .venv, and work in it. Needs only Python 3.11 or later.

python tasks.py run [ARGUMENTS]    fedmarket run; the quickstart by default
python tasks.py test [ARGUMENTS]   pytest; the quick tier by default
python tasks.py slow               the slow tier of the tests
python tasks.py install            only set up, with the tools for testing
python tasks.py lint               ruff, pyright and import-linter
python tasks.py wheel              build the wheel, and use it outside the checkout
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")


def call(program: str, *arguments: str, folder: Path | None = ROOT) -> None:
    """Run one of the environment's programs, and stop if it fails."""
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"}
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=folder, env=environment):
        sys.exit(status)


def install(target: str) -> None:
    """Install this checkout, unless that was done since pyproject.toml last changed."""
    recipe = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT}{target}".encode()
    done = HOME / f"installed-{hashlib.sha256(recipe).hexdigest()[:16]}"
    if not done.exists():
        print(f"Installing into {HOME}. PyTorch makes this take minutes, once.", file=sys.stderr)
        if not any(PROGRAMS.glob("pip*")):
            venv.create(HOME, with_pip=True)
        call("python", "-m", "pip", "install", "--quiet", "--editable", target)
        done.touch()


def main(task: str = "", *arguments: str) -> None:
    """Do one task."""
    if sys.version_info < (3, 11):  # noqa: UP036  (this script is what finds out)
        sys.exit("fedmarket needs Python 3.11 or later.")
    if task == "run":
        install(".")
        call("fedmarket", "run", *(arguments or ["quickstart"]), folder=None)
    elif task == "install":
        install(".[test]")
    elif task == "test":
        install(".[test]")
        call("pytest", *(arguments or ["-q", "-n", "2", "-m", "not slow"]))
    elif task == "slow":
        main("test", "-q", "-n", "2", "-m", "slow")
    elif task == "lint":
        install(".[test]")
        call("ruff", "check", ".")
        call("ruff", "format", "--check", ".")
        call("pyright")
        call("lint-imports")
    elif task == "wheel":
        install(".[test]")
        call("python", ".ci/check_wheel.py")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
