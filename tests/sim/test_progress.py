"""Long work says how far it is, and stops on Ctrl-C."""

import signal
import subprocess
import sys
import threading
from functools import partial

import pytest
from fedmarket.agents.progress import listening, tell
from fedmarket.sim import audit, report, run
from fedmarket.sim.cli import console
from markets import four, trained, wait_for


def told_by(work):
    heard = []
    with listening(heard.append):
        work()
    return "\n".join(heard)


def test_each_long_step_tells_of_itself(tmp_path):
    training = told_by(lambda: run(trained(rounds=1)))
    for words in "reading the data", "side by side", "communication round 5 of 5":
        assert words in training
    assert "looking ahead, after" in told_by(lambda: run(four("shared_pot", rounds=1)))
    crowd = {"all": {"count": 3000, "cost": 1e-3, "capacity": 10}}
    assert "of 3,000" in told_by(lambda: run(four("equal_share", rounds=1, devices=crowd)))
    result = run(four(rounds=1, overrides={"devices.all.modes.lean.worth": 0.5}))
    assert "seeking an equilibrium from zero" in told_by(lambda: audit(result))
    assert told_by(lambda: report(result, tmp_path / "page.html")) == "drawing the page"


def test_a_pipe_gets_lines_while_one_step_lasts(monkeypatch):
    lines, threads = [], set(threading.enumerate())
    monkeypatch.setattr(console, "say", lambda text, error: lines.append(text))
    for name in "_SECONDS_TO_FIRST_LINE", "_SECONDS_BETWEEN_LINES", "_SECONDS_OF_A_LONG_STEP":
        monkeypatch.setattr(console, name, 0.01)
    with console.progress_bar(3, "starting") as show:
        wait_for(lambda: "0 of 3: starting" in lines)
        wait_for(lambda: tell("thinking") or "0 of 3: starting; thinking" in lines)
        show(1, "played")
        wait_for(lambda: lines[-1].startswith("1 of 3") and lines[-1].endswith(": played"))
    wait_for(lambda: set(threading.enumerate()) <= threads)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_round_that_would_take_minutes(tmp_path):
    cost = {"distribution": "lognormal", "median": 1e-3, "sigma": 0.5}
    modes = {str(each): {"worth": 1 - each / 10, "cost_factor": 1 - each / 9} for each in range(8)}
    devices = {"all": {"count": 10_000, "cost": cost, "capacity": 500, "modes": modes}}
    (tmp_path / "s.toml").write_text(four("shared_pot", devices=devices).to_toml())
    command = [sys.executable, "-m", "fedmarket.sim", "run", "s.toml"]
    # A shell's background job ignores SIGINT, and so would its children.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"stderr": subprocess.PIPE, "text": True, "preexec_fn": as_in_a_terminal}
    with subprocess.Popen(command, cwd=tmp_path, **options) as process:
        try:
            assert process.stderr.readline().startswith("0 of 20: starting")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert "Interrupted." in process.stderr.read()
        finally:
            process.kill()
