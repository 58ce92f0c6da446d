"""Work that is done once: by the runs of one sweep, and by an audit for a later report."""

import json
import shutil
from dataclasses import replace

import features
import numpy as np
import pytest
from fedmarket.agents.mechanisms import EqualShare
from fedmarket.analysis import load_run
from fedmarket.analysis.store.folder import RunFolder
from fedmarket.sim import audit, load_scenario, report, run, sweep
from fedmarket.sim.auditing import kept_answers, reporting
from fedmarket.sim.environments import shared_results
from fedmarket.sim.environments.round_training import RoundTraining
from fedmarket.sim.environments.shared_results import SharedResults
from fedmarket.sim.market.saving import play_into
from markets import EVERYTHING, assert_same_tables, four, stop_after, trained

pytestmark = pytest.mark.filterwarnings("ignore::fedmarket.sim.MarketWarning")
FIXED = {f"devices.{name}.strategy": EVERYTHING for name in "ab"} | {"rounds": 2}
"""All give their capacity, so that only the setting tells two trainings apart."""
MORE = [
    {"seed": 1},
    {"training.log_accuracy": True},
    {"training.learning_rate": 0.3},
    {"training.validation_size": 50},
    {"devices.a.quality": 0.5},
    {"devices.a.local_steps": 1},
    {"devices.a.capacity": 11},
    {"devices.a.speed": 6, "server.deadline": 2},
    {"devices.a.speed": 6, "server.deadline": 2.5},
    {"server.cohort": 2, "devices.a.availability": 0.5},
    {"server.cohort": 2, "devices.a.availability": 0.5, "server.unbiased_weights": True},
    {"devices.a.modes.x.rho": 2},
    {"devices.a.modes.x.rho": 3},
    {"devices.a.modes.x.forgery": "plain"},
    {"devices.a.modes.x.forgery": "plain", "detector": {"name": "spot_check", "chance": 1}},
    {"detector": "cosine"},
    {"detector": {"name": "cosine", "threshold": 0.9}},
    {"detector": {"name": "cosine", "rounds": 2}},
    {"valuation": "cosine"},
    {"valuation": "shapley"},
]


@pytest.fixture
def trainings(monkeypatch):
    """Gains an entry for each training of a round."""
    calls, measure = [], RoundTraining.measure
    monkeypatch.setattr(RoundTraining, "measure", lambda own: calls.append(1) or measure(own))
    return calls


@pytest.mark.slow
def test_runs_that_differ_in_anything_get_the_tables_that_they_get_alone(tmp_path):
    table = features.table_of_owners(tmp_path)
    changes = [{}, *MORE, *features.FEATURES.values()]
    played = 0
    for number, each in enumerate(changes):
        owners = {"training.dataset": table} if "devices.a.owners" in each else {}
        try:
            scenario = load_scenario(load_scenario(features.TRAINED, FIXED), each | owners)
            alone = run(scenario)
        except ValueError:
            assert each not in MORE
            continue
        play_into(scenario, tmp_path / str(number), False, cache=tmp_path / "shared")
        assert_same_tables(load_run(tmp_path / str(number)), alone)
        played += 1
    assert played > len(changes) - 6


def test_a_training_is_shared_unless_a_plug_in_watches_or_there_is_no_room(
    tmp_path, trainings, monkeypatch
):
    def count(name, changes=None):
        trainings.clear()
        scenario = trained({"devices.all.strategy": EVERYTHING} | (changes or {}))
        vary = {"mechanism": ["equal_share", {"name": "posted_price", "price": 0.1}]}
        sweep(scenario, tmp_path / name, vary=vary, workers=1)
        return len(trainings)

    assert count("plain") == count("built in", {"detector": "cosine"}) == 4
    monkeypatch.chdir(tmp_path)
    own = "from fedmarket.federated.detectors import Cosine\nclass Own(Cosine): pass\n"
    (tmp_path / "watcher.py").write_text(own)
    assert count("plug-in", {"detector": "watcher:Own"}) == 8
    monkeypatch.setattr(shared_results, "MOST_BYTES", 1)
    assert count("full") == 8


def test_unequal_questions_have_unequal_keys():
    pair = np.array([1, 2])
    questions = [pair, pair[None], pair.astype(float), [1, 2], [[1], 2], [12], ["1", "2"], None]
    keys = {SharedResults(None, each).key(it) for it in questions for each in "ab"}
    assert len(keys) == 2 * len(questions)
    with pytest.raises(TypeError):
        SharedResults(None, "").key([print])


@pytest.mark.parametrize("per_part", [2, 100])
def test_rounds_that_wait_to_be_saved_outlast_ctrl_c(tmp_path, monkeypatch, per_part):
    def interrupt(row):
        if row["round"] == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr("fedmarket.analysis.store.tables.MOST_ROUNDS_PER_PART", per_part)
    scenario, batched, plain = four(rounds=9), tmp_path / "batched", tmp_path / "plain"
    with pytest.raises(KeyboardInterrupt):
        play_into(scenario, batched, False, interrupt, pause=1e9)
    assert len(load_run(batched).rounds) == RunFolder(batched).outline()["round"] == 5
    play_into(scenario, batched, True, pause=1e9)
    stop_after(scenario, plain, 5)
    assert_same_tables(load_run(batched), run(scenario, plain, resume=True))
    files = [sorted(it.name for it in (each / "agents").iterdir()) for each in (batched, plain)]
    assert files[0] == files[1]


@pytest.fixture
def audits_for(tmp_path, monkeypatch):
    """Writes a report, and returns how many audits that took."""
    calls = []
    monkeypatch.setattr(reporting, "audit_of", lambda *a, **k: calls.append(1) or audit(*a, **k))
    monkeypatch.setattr(reporting, "render_report", lambda _, audits, aim: repr(audits))

    def count(results):
        calls.clear()
        report(results, tmp_path / "page.html")
        return len(calls)

    return count


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_report_reuses_an_audit_until_training_adds_to_it(tmp_path, audits_for, is_saved):
    result = run(trained(rounds=2), tmp_path / "run" if is_saved else None)
    assert audits_for(result) == 1
    first = (tmp_path / "page.html").read_text()
    assert audits_for(result.path or result) == 0
    assert (tmp_path / "page.html").read_text() == first
    audit(result, train=True, replicates=4)
    assert audits_for(result) == 0
    assert "Does training find regret?" in (tmp_path / "page.html").read_text()


def test_an_audit_is_made_anew_when_anything_has_changed(tmp_path, audits_for, monkeypatch):
    folder = tmp_path / "run"
    audit(run(four(rounds=3), folder))
    shutil.copytree(folder, tmp_path / "moved")
    assert audits_for(tmp_path / "moved") == 0
    run(four(rounds=4), folder, resume=True)
    assert [audits_for(folder), audits_for(folder)] == [1, 0]
    assert audits_for(load_run(folder, rounds=[3, 4])) == audits_for(folder) == 1
    kept = folder / ".audit.json"
    kept.write_text(kept.read_text().replace('"yes"', '"no"'))
    assert audits_for(folder) == 1
    kept.write_text(json.dumps([]))
    assert audits_for(folder) == 1
    monkeypatch.setattr(kept_answers, "_code", lambda: "another commit")
    assert [audits_for(folder), audits_for(folder)] == [1, 0]


@pytest.mark.parametrize("package", ["agents", "analysis", "federated", "sim"])
def test_a_change_in_any_package_counts_as_other_code(tmp_path, monkeypatch, package):
    monkeypatch.setattr(kept_answers, "__file__", tmp_path / "sim" / "auditing" / "kept_answers.py")
    (tmp_path / package).mkdir()
    before = kept_answers._code.__wrapped__()
    (tmp_path / package / "new.py").write_text("changed = True")
    assert kept_answers._code.__wrapped__() != before


def test_a_folder_that_cannot_be_written_is_audited_all_the_same(tmp_path):
    result = run(four(rounds=2), tmp_path / "run")
    (tmp_path / "run" / ".audit.json").mkdir()
    assert audit(result) == audit(replace(result, held={}))


def test_the_audit_of_a_plug_in_is_never_reused(tmp_path, audits_for):
    class Own(EqualShare):
        pass

    audit(result := run(four(Own(), rounds=2)))
    assert [audits_for(result), audits_for(result)] == [1, 1]
