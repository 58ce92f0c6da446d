import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

# Seeded and quick by default. EXAMPLES=5000 searches harder, with fresh randomness.
settings.register_profile(
    "suite",
    max_examples=int(os.environ.get("EXAMPLES", 100)),
    derandomize="EXAMPLES" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("suite")


def pytest_collection_modifyitems(items):
    """Whatever needs a browser or larger data is in the slow tier."""
    for item in items:
        if {"page", "mnist", "cifar_sample"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def large_data(entry):
    folder = os.environ.get("FEDMARKET_DATA")
    if not folder or not (Path(folder) / entry).exists():
        pytest.skip(f"needs {entry} in FEDMARKET_DATA")
    return Path(folder) / entry


@pytest.fixture
def heart_disease():
    return large_data("heart-disease.csv")


@pytest.fixture
def mnist():
    large_data("MNIST/raw/train-images-idx3-ubyte")


@pytest.fixture
def cifar_sample():
    return large_data("cifar10-sample")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Calls the command line in an empty folder."""
    from fedmarket.sim.cli import app
    from typer.testing import CliRunner

    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def short_parts(monkeypatch):
    """Two rounds to a file, so that a short run has several."""
    monkeypatch.setattr("fedmarket.analysis.store.tables.MOST_ROUNDS_PER_PART", 2)


@pytest.fixture
def japanese_font():
    """The families that have Japanese letters."""
    program = shutil.which("fc-list") or pytest.skip("needs fontconfig")
    listed = subprocess.check_output([program, ":lang=ja", "family"], text=True)
    return set(listed.replace(",", "\n").splitlines()) or pytest.skip("needs a Japanese font")


@pytest.fixture
def page():
    """A browser tab. A request that would leave this machine is stopped, and fails the test."""
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or pytest.skip("needs Chromium")
    )
    outside = []

    def gate(route):
        if route.request.url.startswith(("file:", "http://127.0.0.1:")):
            route.continue_()
        else:
            outside.append(route.request.url)
            route.abort()

    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        window = browser.new_context(viewport={"width": 1366, "height": 900})
        window.set_default_timeout(90_000)
        window.route("**/*", gate)
        yield window.new_page()
    assert not outside
