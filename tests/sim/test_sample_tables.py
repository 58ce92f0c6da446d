"""Training on a table with a row for each sample."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from fedmarket.analysis import FolderError
from fedmarket.sim import Market, MarketWarning, ScenarioError, delivered_model, load_scenario, run
from fedmarket.sim.scenario.datasets import samples_of
from fedmarket.sim.scenario.tables.sample_table import SampleTable
from markets import SQRT, assert_same_tables, hospitals, patients, stepped, stop_after, trained
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import LabelEncoder

FRAME = patients()


def read(file, **keys):
    usual = {"file": file, "label": "outcome", "owner": "hospital", "ignore": "id"}
    return samples_of(SampleTable(**usual | keys), 0)


def test_each_column_is_encoded_and_accounted_for():
    samples = read(FRAME)
    assert samples.labels == ("ill", "well")
    assert sorted(samples.columns.names) == [
        "age", "dose", "dose = (missing)", "ward = heart", "ward = lung", "ward = skin",
    ]  # fmt: skip
    x = pd.DataFrame(
        np.concatenate([samples.x_train, samples.x_test]), columns=samples.columns.names
    )
    x["ill"] = np.concatenate([samples.y_train, samples.y_test]) == 0
    ill_hearts = FRAME.query("ward == 'heart' and outcome == 'ill'")
    assert x["age"][x["ill"] & (x["ward = heart"] == 1)].sum() == pytest.approx(
        ill_hearts["age"].sum()
    )
    assert x["dose"].isna().equals(x["dose = (missing)"] == 1)
    assert [note.split(":")[0] for note in samples.notes[1:]] == [f"column {key}" for key in FRAME]
    assert "34 missing ones get the mean" in str(samples.notes)
    assert not samples.warnings


SAVERS = {
    "european": lambda f: FRAME.to_csv(f, sep=";", decimal=",", encoding="cp1252", na_rep="NA"),
    "unicode text": lambda f: FRAME.to_csv(f, sep="\t", index=False, encoding="utf-16"),
    "titled": lambda f: f.write_bytes(
        b"Outcome\r\n\r\n"
        + FRAME.rename(columns=str.title).to_csv(index=False).replace("\n", "\n\n").encode()
    ),
    "spaced": lambda f: f.write_bytes(
        FRAME.to_csv(index=False, quoting=1).replace(",", ", ").encode()
    ),
    "parquet": lambda f: FRAME.astype({"ward": "category"}).to_parquet(f),
    "workbook": lambda f: FRAME.to_excel(f, startrow=3, startcol=2, index=False),
}


@pytest.mark.parametrize("saver", SAVERS)
def test_a_file_as_people_save_it_gives_the_same_samples(tmp_path, saver):
    SAVERS[saver](tmp_path / "p.xlsx")
    assert read(tmp_path / "p.xlsx").fingerprint == read(FRAME).fingerprint


def with_cell(column, value, row=5):
    frame = FRAME.astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "keys", "warning"),
    [
        (FRAME, {"ignore": []}, "column id looks like a row number"),
        (
            FRAME.assign(ticket=np.random.default_rng(0).permutation(300)),
            {},
            "ticket looks like a row",
        ),
        (FRAME.assign(who=[f"P-{n}" for n in range(300)]), {}, "who is left out, as it is text"),
        (
            FRAME.assign(day=[f"{n % 30 + 1} days" for n in range(300)]),
            {},
            "day has text such as",
        ),
        (FRAME.assign(grade=["1", "2", "K"] * 100), {}, "grade has text such as 'K'"),
        (with_cell("outcome", None), {}, "row 6, column outcome: an empty cell is no label"),
        (with_cell("outcome", "WELL", 299), {}, "'well' and 'WELL', which are taken as one"),
        (with_cell("hospital", "Süd 0."), {}, "'Süd 0' and 'Süd 0.', which are taken as two"),
        (with_cell("hospital", "NA"), {}, "'NA' is taken for an owner's name"),
    ],
)
def test_a_doubtful_column_gets_a_warning(frame, keys, warning):
    (said,) = read(frame, **keys).warnings
    assert warning in said


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (FRAME, {"label": "outcom"}, "label: .*did you mean 'outcome'"),
        (FRAME, {"ignore": ["Outcome"]}, "both as label and as ignore"),
        (FRAME, {"label": "age"}, "the label is a quantity"),
        (FRAME, {"ignore": ["id", "age", "ward", "dose"]}, "no column left"),
        (with_cell("age", ">90"), {}, "row 6, column age: '>90' is not a number"),
        (with_cell("hospital", ""), {}, "row 6, column hospital: an empty cell names no owner"),
        (
            FRAME.assign(age=FRAME["age"].replace(FRAME["age"][0], np.inf)),
            {},
            "'inf' is not a number",
        ),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(frame, keys, message):
    with pytest.raises(ValueError, match=message):
        read(frame, **keys)


def test_codes_can_be_declared_as_categories_and_rare_ones_share_an_input():
    samples = read(FRAME.assign(zip=np.arange(300) % 150), categorical="ZIP")
    made = [name for name in samples.columns.names if name.startswith("zip")]
    assert (len(made), made[-1]) == (100, "zip = (rare)")


@pytest.mark.parametrize(
    "limit", ["grid.MOST_TABLE_CELLS", "samples.MOST_TABLE_INPUTS", "reader.MOST_TABLE_BYTES"]
)
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    FRAME.to_csv(tmp_path / "p.csv")
    monkeypatch.setattr(f"fedmarket.sim.scenario.tables.{limit}", 1000)
    with pytest.raises(ValueError, match="over|limit"):
        read(tmp_path / "p.csv")


def test_a_bare_table_is_told_to_name_its_label():
    for dataset in ("patients.csv", FRAME):
        with pytest.raises(ScenarioError, match="needs its label named"):
            trained({"training.dataset": dataset})


def test_the_command_says_what_was_done_and_the_folder_knows_its_data(cli, tmp_path):
    FRAME.to_csv("p.csv", index=False)
    scenario = hospitals("p.csv", rounds=2)
    (tmp_path / "s.toml").write_text(scenario.to_toml(), encoding="utf-8")
    assert "column ward: 3 categories" in cli("run", "s.toml").output
    whole = run(scenario)
    assert "column id: left out, as ignore says" in whole.manifest["data"]

    stop_after(scenario, "stopped", 1)
    with_cell("age", 1).to_csv("p.csv", index=False)
    with pytest.raises(FolderError, match="training.dataset: is not the one"):
        run(scenario, "stopped", resume=True)
    FRAME.to_parquet("moved.parquet")
    moved = load_scenario("stopped", {"training.dataset.file": "moved.parquet"})
    assert_same_tables(run(moved, "stopped", resume=True), whole)


def test_a_dataframe_can_be_pickled_and_resumed(tmp_path):
    scenario = hospitals(FRAME, rounds=2)
    stop_after(scenario, tmp_path, 1)
    copied = pickle.loads(pickle.dumps(scenario))
    assert_same_tables(run(copied, tmp_path, resume=True), run(scenario))
    with pytest.raises(ScenarioError, match="pass it again from Python"):
        load_scenario(tmp_path)


def test_balanced_accuracy_is_scikit_learns_on_the_delivered_model():
    changes = {
        "training.metric": "balanced_accuracy",
        "mechanism": {"name": "realfm", "deliver": True},
    }
    frame = FRAME.drop(FRAME.query("outcome == 'ill'").index[::2])
    market = stepped(hospitals(frame, changes, curve=SQRT | {"k": 9, "a_opt": 0.6}), 1)
    model, samples = delivered_model(market, 0), read(frame)
    predicted = model(torch.from_numpy(samples.x_test)).argmax(1)
    logged = next(it for it in market.agents if it is not market.server).delivered_accuracy
    assert logged == pytest.approx(balanced_accuracy_score(samples.y_test, predicted))
    assert logged != pytest.approx(np.mean(samples.y_test == predicted.numpy()))
    everything = torch.from_numpy(np.concatenate([samples.x_train, samples.x_test]))
    encoded = model.encode(frame.drop(columns="outcome"))
    torch.testing.assert_close(*(model(x).sort(0).values for x in (encoded, everything)))


def test_encoding_keeps_every_row_and_names_a_new_category():
    samples = read(FRAME.assign(day=["2020-01-01", "2020-06-01"] * 150))
    rows = FRAME.head(4).assign(day=pd.to_datetime(["2020-06-01"] * 4))
    known = samples.columns.encode(rows)
    assert known[:, -1].tolist() == [18_414] * 4
    rows.loc[1], rows.loc[3, "ward"] = np.nan, "average"
    with pytest.warns(MarketWarning, match=r"column ward has categories that were not"):
        encoded = samples.columns.encode(rows.drop(columns="id"))
    np.testing.assert_array_equal(encoded[::2], known[::2])
    assert np.isnan(encoded[3, 1:4]).all()


def test_what_only_looks_different_gives_the_same_samples():
    clean = read(FRAME).fingerprint
    assert read(with_cell("hospital", "Su\u0308d\xa0 0")).fingerprint == clean
    assert read(FRAME.set_index("hospital")).fingerprint == clean
    footer = pd.DataFrame({"id": ["Source: invented"], "age": ["years"]})
    assert read(pd.concat([FRAME, footer], ignore_index=True)).fingerprint == clean


def test_classes_are_in_scikit_learns_order():
    frame = FRAME.replace({"ill": "COVID", "well": "cold"})
    assert list(read(frame).labels) == LabelEncoder().fit(frame["outcome"]).classes_.tolist()


def test_codes_in_a_table_reach_an_embedding_for_a_device_alone():
    frame = FRAME.assign(code=FRAME["outcome"].eq("ill") + 3)[["id", "hospital", "code", "outcome"]]
    changes = {"training.model": lambda: torch.nn.EmbeddingBag(5, 2), "training.learning_rate": 3}
    changes |= {"devices.all.count": 1}
    assert run(hospitals(frame, changes)).rounds["accuracy"][0] > 0.99


def lopsided(signal, share):
    random = np.random.default_rng(0)
    y = random.random(2000) < share
    return random.normal(signal * y[:, None], 1, (2000, 3)), y


def test_chance_is_always_guessing_the_largest_class():
    with pytest.warns(MarketWarning, match="near chance: always guessing .* 0.9"):
        Market(trained({"training.dataset": lopsided(0, 0.95)}))
    fair = stepped(trained({"training.dataset": lopsided(0.65, 0.5), "devices.all.cost": 1e-5}), 1)
    assert 0.65 < fair.history[0]["accuracy"] < 0.75
    assert "chance" not in str(fair.warnings)


def test_training_alone_uses_nothing_of_the_others():
    def accuracy(*given):
        strategies = [{"name": "fixed", "contribution": each} for each in (*given, *[0] * 6)][:6]
        changes = {"training.dataset": lopsided(3, 0.5), "devices.all.strategy": strategies}
        changes |= {"detector": "shapley", "detector.threshold": -1, "mechanism.deliver": True}
        return run(trained(changes, rounds=1, curve=SQRT)).rounds["accuracy"][0]

    assert accuracy(1) == pytest.approx(0.5, abs=0.05)
    assert min(accuracy(30), accuracy(15, 15)) > 0.95

    trainer = Market(hospitals(FRAME)).core.state.source.trainer
    own = trainer.shares[0]
    mine = trainer.learner_for(own).data
    others = np.setdiff1d(np.arange(len(trainer.samples.y_train)), own)
    trainer.samples.x_train[others, 0] *= 7
    assert torch.equal(trainer.learner_for(own).data.x_test, mine.x_test)
    assert mine.x_train[own].mean(0).abs().max() < 1e-5
