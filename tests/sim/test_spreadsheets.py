"""Tables with what spreadsheets put in them: sums, merged cells, dates, percentages and more."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from fedmarket.sim import Market, MarketWarning, ScenarioError, audit, load_scenario, run, sweep
from fedmarket.sim.scenario.datasets import samples_of
from fedmarket.sim.scenario.tables.sample_table import SampleTable
from markets import (
    QUICK,
    SQRT,
    assert_same_tables,
    hospitals,
    last,
    patients,
    stop_after,
    timed,
    trained,
)

FRAME = patients()
DAYS = pd.Series(pd.date_range("2019-11-03", periods=300, freq="D"))


def read(file, **keys):
    usual = {"file": file, "label": "outcome", "owner": "hospital", "ignore": "id"}
    return samples_of(SampleTable(**usual | keys), 0)


def assert_alike(first, second):
    assert first.columns.names == second.columns.names
    for name in "x_train", "x_test", "y_train", "y_test":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def column(samples, name):
    both = np.concatenate([samples.x_train, samples.x_test])
    return np.sort(both[:, samples.columns.names.index(name)])


def as_csv(tmp_path, frame, **keys):
    frame.to_csv(file := tmp_path / f"{len(list(tmp_path.iterdir()))}.csv", index=False, **keys)
    return file


def as_workbook(tmp_path, frame, edit=lambda sheet: None, **keys):
    frame.to_excel(file := tmp_path / f"{len(list(tmp_path.iterdir()))}.xlsx", index=False, **keys)
    book = openpyxl.load_workbook(file)
    edit(book.active)
    book.save(file)
    return file


def devices(tmp_path, text):
    (tmp_path / "d.csv").write_text(text, "utf-8")
    document = {"rounds": 1, "mechanism": "realfm", "curve": SQRT}
    return load_scenario(document | {"devices": {"all": {"file": tmp_path / "d.csv"}}})


def with_row(row, at=300):
    return pd.concat([FRAME[:at], pd.DataFrame([row]), FRAME[at:]], ignore_index=True)[list(FRAME)]


@pytest.mark.parametrize(
    ("frame", "line"),
    [
        (with_row({"hospital": "Total", "outcome": 300}), 301),
        (with_row({"ward": "GRAND TOTAL:", "hospital": "all", "outcome": 300}), 301),
        (with_row({"hospital": "Total (n=300)", "outcome": 300}, at=0), 1),
        (with_row({"age": FRAME["age"].sum(), "hospital": "all", "outcome": 300}), 301),
        (with_row({"hospital": "Süd 0 Total", "age": FRAME["age"][:120].sum()}, at=120), 121),
        (with_row({"hospital": "Σ", "age": FRAME["age"].sum(), "outcome": 107, "ward": "x"}), 301),
        (with_row({"hospital": "Summe", "age": FRAME["age"].sum(), "outcome": 3}, at=0), 1),
        (with_row({"id": "Total"}), 301),
        (pd.concat([with_row({"ward": "Mean"}), pd.DataFrame({"id": ["Source: us"]})]), 301),
    ],
)
def test_a_row_of_sums_is_refused_wherever_its_word_stands(frame, line):
    with pytest.raises(ValueError, match=f"row {line}.* sums up the others"):
        read(frame)


@pytest.mark.parametrize(
    "table",
    [
        "name,cost,capacity\nA,0.1,10\nB,0.2,30\nC,0.4,20\n,0.7,60\n",
        "name,cost,capacity\nA,0.1,10\nB,0.2,30\nC,0.4,20\nAll,0.7,60\n",
        "cost,capacity\n0.1,10\n0.2,30\n0.4,20\n0.7,60\n",
        "cost;capacity;name\n0,1;10;A\n0,2;30;B\n0,15;40;\n",
    ],
)
def test_a_row_of_sums_with_no_name_is_no_device(tmp_path, table):
    with pytest.raises(ScenarioError, match="sums up the others"):
        devices(tmp_path, table)


def test_what_only_looks_like_a_total_is_data(tmp_path):
    assert devices(tmp_path, "cost,capacity\n1,10\n2,20\n3,30\n").size == 3
    assert devices(tmp_path, "name,cost\nA,1\nB,1\nC,2\nD,4\n").size == 4
    table = "id,name,cost,capacity,note\n1,Shell,0.01,100,x\n2,BP,0.02,100,y\n3,Eni,0.005,200,"
    assert devices(tmp_path, table).size == 3
    assert devices(tmp_path, "name,cost,capacity\nA,1,9\nB,2,9\nTotal SE,1,18\nC,4,7\n").size == 4
    assert read(FRAME.assign(id=[*range(299), "Sum"])).labels == ("ill", "well")
    for seed in range(30):
        random = np.random.default_rng(seed)
        counts = dict(zip("abcd", random.poisson(1, (4, 300)), strict=True))
        read(FRAME.assign(kind=random.choice(["Total knee", "x", "y"], 300), **counts))
    frame = FRAME.assign(hip=["partial", "total"] * 150, care=["good", "average"] * 150)
    assert read(frame).columns.names[-2:] == ("hip = total", "care = average")


@pytest.mark.parametrize("shift", [0, 2])
def test_a_merged_value_holds_for_its_whole_range(tmp_path, shift):
    frame = FRAME.sort_values(["hospital", "outcome", "ward"], ignore_index=True)

    def merge(sheet):
        for key in "hospital", "ward", "outcome":
            at = list(frame).index(key) + 1 + shift
            for _, rows in frame.groupby(frame[key].ne(frame[key].shift()).cumsum()):
                sheet.merge_cells(
                    None, rows.index[0] + 2 + shift, at, rows.index[-1] + 2 + shift, at
                )
        if shift:
            sheet["C1"] = "Outcome"
            sheet.merge_cells("C1:H2")

    assert_alike(
        read(as_workbook(tmp_path, frame, merge, startrow=shift, startcol=shift)), read(frame)
    )


@pytest.mark.parametrize("lower", [("age", "ward", "dose"), ("x", "ward", "x")])
def test_a_merged_header_of_two_rows_is_read(tmp_path, lower):
    def merge(sheet):
        for letter in "ABF":
            sheet[f"{letter}1"] = sheet[f"{letter}2"].value
            sheet.merge_cells(f"{letter}1:{letter}2")
        sheet["C1"], sheet["E1"], (sheet["C2"], sheet["D2"], sheet["E2"]) = "Before", "After", lower
        sheet.merge_cells("C1:D1")

    names = {"age": "before x", "dose": "after x"} if "x" in lower else {}
    file = as_workbook(tmp_path, FRAME, merge, startrow=1)
    assert_alike(read(file), read(FRAME.rename(columns=names)))


def test_a_header_of_two_rows_in_text_is_named(tmp_path):
    (file := tmp_path / "p.csv").write_text("id,hospital,Vitals,,outcome\n,,age,dose,\n1,a,2,3,b\n")
    with pytest.raises(ValueError, match="column 4 has no name in row 1. The header must be one"):
        read(file)


@pytest.mark.parametrize(
    ("value", "said"),
    [("#REF!", "'#REF!' is a spreadsheet's error"), ("=A7*2", "is a formula with no stored value")],
)
@pytest.mark.parametrize(("cell", "key"), [("C7", "age"), ("D7", "ward"), ("F7", "outcome")])
def test_a_cell_whose_formula_gave_nothing_is_named(tmp_path, value, said, cell, key):
    file = as_workbook(tmp_path, FRAME, lambda sheet: sheet.__setitem__(cell, value))
    with pytest.raises(ValueError, match=f"row 7, column {key}: {said}"):
        read(file)
    assert key == "outcome" or read(file, ignore=["id", key]).labels == ("ill", "well")


def test_a_last_column_of_formulas_with_no_values_is_named(tmp_path):
    file = as_workbook(tmp_path, FRAME.assign(bmi=[f"=C{n + 2}/2" for n in range(300)]))
    with pytest.raises(ValueError, match="row 2, column bmi: is a formula with no stored value"):
        read(file)


@pytest.mark.parametrize("unseen", ["\u200b", "\u200d", "\x00", "\ufeff", " \u200e", "\xad"])
def test_invisible_characters_make_no_difference(tmp_path, unseen):
    frame = FRAME.astype({"age": str}).rename(columns={"outcome": f"out{unseen.strip()}come"})
    for key in frame.columns[[1, 2, 3, 5]]:
        frame.loc[::3, key] += unseen
    for file in frame, as_csv(tmp_path, frame, escapechar="\\"):
        assert_alike(samples := read(file), read(FRAME))
        assert (samples.owners.names, samples.warnings) == (read(FRAME).owners.names, ())
    x, y = np.arange(40), ["a", "b", f"{unseen}a", "b"] * 10
    assert samples_of((x, np.array(y)), 0).labels == ("a", "b")


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("outcome", ["<=9K", ">9K", "<=9K."]),
        ("hospital", ["Hospital 1", "Hospital 2", "Hospital 01"]),
        ("hospital", ["7", "8", "007"]),
        ("ward", ["St Anna", "Bo", "St. Anna"]),
    ],
)
def test_lookalikes_are_named(key, names):
    (said,) = read(FRAME.assign(**{key: names * 100})).warnings
    assert f"{names[0]!r} and {names[2]!r}, which are taken as two" in said


def test_a_joiner_that_shows_stays_in_a_name():
    names = ["\U0001f469\u200d\U0001f52c lab", "\u0645\u06cc\u200c\u0631"]
    assert list(read(FRAME.assign(hospital=names * 150)).owners.names) == names


def test_one_devices_name_twice_is_named(tmp_path):
    with pytest.warns(MarketWarning, match="several rows are called 'A'"):
        devices(tmp_path, "name,cost\nA,1\nB,5\nA\x00,3\n")


@pytest.mark.parametrize("keys", [{}, {"sep": ";"}])
def test_percentages_are_the_numbers_that_a_workbook_holds(tmp_path, keys):
    share = np.random.default_rng(0).integers(1000, size=300) / 1000
    text = pd.Series(share).map("{:.1%}".format)
    text = text.str.replace(".", ",").str.replace("%", "\xa0%") if keys else text
    file = as_csv(tmp_path, FRAME.assign(oxygen=text), decimal="," if keys else ".", **keys)
    assert_alike(read(file), read(as_workbook(tmp_path, FRAME.assign(oxygen=share))))
    with pytest.raises(ValueError, match="row 1, column oxygen: '94' has no % sign"):
        read(FRAME.assign(oxygen=["94", *["95%"] * 299]))
    table = devices(tmp_path, "cost,availability\n1,90%\n5,0.5\n").devices["all"]
    assert table.value("availability").tolist() == [0.9, 0.5]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d %B %Y",
        "%m/%d/%Y 00:00",
        "%Y-%m-%dT01:00:00+01:00",
    ],
)
def test_dates_in_any_spelling_are_points_in_time(tmp_path, spelling):
    clean = read(as_workbook(tmp_path, FRAME.assign(day=DAYS)))
    assert column(clean, "day").tolist() == list(range(18_203, 18_503))
    text = DAYS.dt.strftime(spelling).mask(DAYS.index % 7 == 0, DAYS.dt.strftime("%Y-%m-%d"))
    assert_alike(samples := read(as_csv(tmp_path, FRAME.assign(day=text))), clean)
    assert not samples.warnings
    again = samples.columns.encode(FRAME.assign(day=text).iloc[1:3])
    assert again[:, -1].tolist() == [18_204, 18_205]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["03/04/2020", "05/06/2020", "07/07/2020"], "'03/04/2020' may have its day or its month"),
        (["13/04/2020", "04/13/2020", "05/06/2020"], "'05/06/2020' may have its day or its month"),
        (["2020-02-30", "2020-02-01", "2020-03-01"], "'2020-02-30' is not a date"),
        (["2020-02-03", "9999-12-31", "2020-03-01"], "'9999-12-31' is not a date from 1700"),
        (["20-05-09", "20-06-28", "21-01-13"], "'20-05-09' may have its day or its year first"),
    ],
)
def test_a_doubtful_date_is_pointed_at(cells, said):
    with pytest.raises(ValueError, match=said):
        read(FRAME.assign(day=cells * 100))
    assert len(read(FRAME.assign(day=cells * 100), categorical="day").columns.names) == 9


def test_short_years_gaps_and_versions():
    samples = read(FRAME.assign(day=["31/12/69", "1/2/29", "n/a"] * 100))
    assert np.unique(column(samples, "day"))[:2].tolist() == [-1, 21_581]
    assert "3 categories" in str(read(FRAME.assign(app=["1.2.10", "1.3.0", "2.0.11"] * 100)).notes)


def test_every_way_to_say_yes_is_one_flag():
    clean = read(FRAME.assign(smoker=["yes", "no", "no"] * 100))
    assert clean.columns.names[-1].startswith("smoker")
    for cells in ["yes", "no", "FALSE", "TRUE", "N", "0"], [True, False, False] * 2:
        assert_alike(read(FRAME.assign(smoker=cells * 50)), clean)
    labels = FRAME["outcome"].map({"ill": "yes", "well": "no"})
    mixed = labels.mask(labels.index % 2 == 0, labels.map({"yes": "TRUE", "no": "FALSE"}))
    assert_alike(read(FRAME.assign(outcome=mixed)), read(FRAME.assign(outcome=labels)))


def test_a_measurement_called_index_is_no_row_number():
    values = np.random.default_rng(0).integers(18, 60, (2, 300))
    assert not read(FRAME.assign(body_mass_index=values[0], age_at_index=values[1])).warnings
    assert "row number" in read(FRAME.assign(patient_id=values[0])).warnings[0]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (FRAME["age"].where(FRAME["outcome"] == "ill"), "is filled only where the label is 'ill'"),
        (FRAME["ward"].mask(FRAME["outcome"] == "ill"), "is filled only where the label is 'well'"),
        (FRAME["outcome"].map({"ill": 3}).fillna(FRAME["id"] % 4 + 5), "differs from its usual"),
        (FRAME["age"] * (FRAME["outcome"] == "ill"), "differs from its usual value only where"),
        (
            FRAME["id"] % 3 + 3 * (FRAME["outcome"] == "ill"),
            "has each of its values with one label",
        ),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(cells, said):
    (warning,) = read(FRAME.assign(later=cells)).warnings
    assert f"the column later {said}" in warning
    assert "gives the label away" in warning


def test_a_repeated_column_may_be_ignored_and_a_missing_header_is_named(tmp_path):
    twice = pd.concat([FRAME, FRAME[["id"]]], axis=1)
    for file in twice, as_csv(tmp_path, twice), as_workbook(tmp_path, twice):
        assert_alike(read(file), read(FRAME))
    for frame in FRAME, FRAME[["age", "dose", "id"]], FRAME[["hospital", "ward", "outcome"]]:
        with pytest.raises(ValueError, match="header.* names (its|the) columns"):
            read(as_csv(tmp_path, frame, header=False))


@pytest.fixture
def folder(tmp_path):
    """Each hospital has saved its own rows in its own way."""
    (home := tmp_path / "rows").mkdir()
    parts = [rows.drop(columns="hospital") for _, rows in FRAME.groupby("hospital")]
    parts[0].to_csv(home / "Süd 0.csv", index=False)
    parts[1].drop(columns="id").to_csv(home / "Süd 1.CSV", sep=";", decimal=",", index=False)
    parts[2].iloc[:, ::-1].rename(columns=str.upper).to_excel(home / "Süd 2.xlsx", index=False)
    parts[3].to_parquet(home / "Süd 3.parquet")
    for other in "README.txt", "~$Süd 2.xlsx", ".hidden.csv", "notes.pdf":
        (home / other).write_text("not data")
    return home


def by_file(file, **keys):
    training = QUICK | {"dataset": {"file": file, "label": "outcome", "ignore": ["id"]}}
    return hospitals(None, training=training, **keys)


def test_a_folder_or_a_list_gives_an_owner_for_each_file(folder, tmp_path):
    clean = run(hospitals(FRAME, rounds=2))
    for place, file in enumerate((folder, sorted(folder.glob("Süd*")))):
        stop_after(by_file(file, rounds=2), out := tmp_path / str(place), 1)
        assert_same_tables(run(out, out, resume=True), clean)
        assert audit(out).rounds == 2


def test_a_fault_in_one_owners_file_names_that_file(folder):
    with pytest.raises(ScenarioError, match="needs its label named"):
        trained({"training.dataset": folder})
    (folder / "West.csv").write_text("age,ward,dose,outcome\n50,lung,4,ill\n>90,lung,5,ill\n")
    with pytest.raises(ScenarioError, match="West.csv, row 3, column age: '>90' is not a number"):
        by_file(folder)
    (folder / "West.csv").write_text("age,dose,outcome\n50,4,ill\n")
    with pytest.raises(ScenarioError, match="West.csv lacks the column ward, which Süd 0.csv has"):
        by_file(folder)
    with pytest.raises(ScenarioError, match="would both be the owner 'west'"):
        by_file([folder / "West.csv", folder / "west.xlsx"])


@pytest.mark.parametrize("is_split", [False, True])
def test_arrays_may_have_one_file_for_each_owner(tmp_path, is_split):
    for name, rows in FRAME.groupby("hospital"):
        x, y = rows[["age", "id"]].to_numpy(), rows["outcome"].to_numpy(str)
        split = {"x_train": x[9:], "y_train": y[9:], "x_test": x[:9], "y_test": y[:9]}
        np.savez(tmp_path / f"{name}.npz", **split if is_split else {"x": x, "y": y})
    for dataset in tmp_path, sorted(tmp_path.iterdir()):
        market = Market(hospitals(FRAME, {"training.dataset": dataset}))
        assert last(run(market), "name").tolist() == FRAME["hospital"].unique().tolist()
        assert len(market.core.state.source.trainer.samples.y_test) == (36 if is_split else 60)


def test_the_slowest_speed_gives_no_nan_and_a_slower_one_is_refused():
    result = run(timed({"devices.all.speed": 1e-15, "server.time_cost": 1e15}))
    assert np.isfinite(result.rounds["welfare"]).all()
    with pytest.raises(ScenarioError, match="speed: must be a number from 1e-15"):
        timed({"devices.all.speed": 1e-320})


@pytest.mark.parametrize("in_data", [False, True])
def test_a_column_that_is_merged_to_be_wider_loses_no_row(tmp_path, in_data):
    def widen(sheet):
        sheet.insert_cols(5)
        for row in range(1, 302 if in_data else 2):
            sheet.merge_cells(f"D{row}:E{row}")
        sheet["A303"] = "Source: invented"
        sheet.merge_cells("A303:G303")

    assert_alike(read(as_workbook(tmp_path, FRAME, widen)), read(FRAME))


def test_files_that_were_pasted_together_and_a_true_minus_are_read(tmp_path):
    frame = FRAME.assign(age=FRAME["age"] - 60).rename(columns={"id": "Row ID"})
    text = "".join(each.to_csv(index=False) for each in (frame[:99], frame[99:]))
    (file := tmp_path / "p.csv").write_text(text.replace(",-", ",−"), "utf-8")
    assert_alike(read(file, ignore="row id"), read(frame, ignore="row id"))


def test_letters_are_flags_only_in_pairs():
    assert read(FRAME.assign(outcome=["N", "F", "T"] * 100)).labels == ("F", "N", "T")
    assert "2 categories (F, N)" in str(read(FRAME.assign(kind=["F", "N"] * 150)).notes)
    unsure = FRAME.assign(smoker=["Yes", "No", "TRUE", "unknown"] * 75)
    assert "3 categories (yes, no, unknown)" in str(read(unsure).notes)


def test_each_owners_file_spells_its_own_dates_and_a_skipped_one_is_named(tmp_path):
    frame = FRAME.assign(day=DAYS)
    for place, (name, rows) in enumerate(frame.groupby("hospital")):
        spelling = "%d/%m/%Y" if place % 2 else "%m/%d/%Y"
        rows.to_csv(tmp_path / f"{name}.csv", index=False, date_format=spelling)
    frame.to_csv(tmp_path / "West.csv.gz")
    assert_alike(samples := read(tmp_path), read(frame))
    assert "West.csv.gz is no table" in samples.warnings[0]


def test_files_of_one_name_may_have_a_column_of_owners(tmp_path):
    for name, rows in FRAME.groupby("hospital"):
        (tmp_path / name).mkdir()
        rows.to_csv(tmp_path / name / "data.csv", index=False)
    assert_alike(read(sorted(tmp_path.glob("*/data.csv"))), read(FRAME))


def test_a_row_number_hides_no_repeats():
    samples = read(pd.concat([FRAME] * 4).assign(id=np.arange(1200)), ignore=[])
    known, asked = (set(map(bytes, x[:, 1:].copy())) for x in (samples.x_train, samples.x_test))
    assert known.isdisjoint(asked)


@pytest.mark.slow
def test_owners_files_keep_their_names_on_a_cluster(folder, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    cells = [
        {"name": "folder"},
        {"name": "list", "training.dataset.file": sorted(folder.glob("S*"))},
    ]
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        there = cluster.scheduler_address
        results = sweep(by_file(folder), tmp_path / "out", cells=cells, scheduler=there)
    assert len(results.finished) == 2
    for _, result in results.runs():
        assert_same_tables(result, run(hospitals(FRAME)))


def test_a_formula_that_gives_empty_text_is_a_gap(tmp_path):
    def edit(sheet):
        sheet["E2"] = '=IF(1,"")'
        sheet.merge_cells("F1:J1")

    file, saved = as_workbook(tmp_path, FRAME, edit), tmp_path / "saved.xlsx"
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(saved, "w") as target:
        for name in source.namelist():  # as a spreadsheet program stores it
            target.writestr(name, source.read(name).replace(b'r="E2"', b'r="E2" t="str"'))
    assert_alike(read(saved), read(FRAME))


def test_an_ods_file_is_read_unless_it_has_merged_rows(tmp_path):
    FRAME.to_excel(file := tmp_path / "plain.ods", index=False, engine="odf")
    assert_alike(read(file), read(FRAME))
    FRAME.set_index(["hospital", "id"]).to_excel(file := tmp_path / "merged.ods", engine="odf")
    with pytest.raises(ValueError, match="has merged rows.*save it as .xlsx"):
        read(file)
