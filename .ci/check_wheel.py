"""Build the wheel, install it in a new environment outside the checkout, and use it there.

The new environment borrows this one's libraries, which spares a second copy of torch.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PLUG_IN = """
from fedmarket.agents import Mechanism

class Tip(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 1e-5 * contribution
"""

with tempfile.TemporaryDirectory() as name:
    home = Path(name)
    programs = home / "env" / ("Scripts" if os.name == "nt" else "bin")

    def call(*words: str | Path) -> str:
        return subprocess.run(words, cwd=home, check=True, stdout=subprocess.PIPE, text=True).stdout

    call(sys.executable, "-m", "build", "--outdir", home, ROOT)
    venv.create(home / "env", with_pip=True)
    call(programs / "python", "-m", "pip", "install", "--no-deps", next(home.glob("*.whl")))
    packages = Path(
        call(
            programs / "python", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"
        ).strip()
    )
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    found = call(programs / "python", "-c", "import fedmarket.sim; print(fedmarket.sim.__file__)")
    assert Path(found).is_relative_to(packages), found
    assert not (packages / "agents").exists()

    (home / "ideas.py").write_text(PLUG_IN)
    fedmarket = programs / "fedmarket"
    assert "realfm: free-riding stayed at 0%" in call(fedmarket, "run", "quickstart")
    swept = call(fedmarket, "sweep", "penalty", "--vary", "mechanism.name=ideas:Tip,realfm")
    assert "2 of 2 runs finished" in swept
    call(fedmarket, "report", "runs/quickstart", "runs/penalty-sweep")
    assert "ideas:Tip" in (home / "report.html").read_text(encoding="utf-8")
    print("The wheel works outside the checkout.")
