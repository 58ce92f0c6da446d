"""Groups that are read from a table."""

import shutil

import openpyxl
import pandas as pd
import pytest
from fedmarket.analysis import FolderError
from fedmarket.sim import Market, MarketWarning, ScenarioError, load_scenario, run
from fedmarket.sim.scenario.tables.delimited import Delimited
from fedmarket.sim.scenario.tables.grid import Header, columns_under
from hypothesis import given
from hypothesis import strategies as st
from markets import assert_same_tables, four, last, stop_after

SCENARIO = """\
# Zürich
rounds = 2
mechanism = "realfm"
curve = {form = "sqrt", a_opt = 0.95, k = 1}
devices.all.file = "d.csv"
"""
CLEAN = """\
name,cost,capacity,payoff,keeps_model,beds
São João,0.0001,1500,linear,false,12.5
Hôpital Süd,0.012,900,power,true,7
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def scenario(folder, table, encoding="utf-8", scenario_encoding="utf-8"):
    (folder / "d.csv").write_bytes(table if isinstance(table, bytes) else table.encode(encoding))
    (folder / "s.toml").write_bytes(SCENARIO.replace("\n", "\r\n").encode(scenario_encoding))
    return folder / "s.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "table",
    [
        CLEAN.replace("\n", "\r\n"),
        EUROPEAN,
        EUROPEAN.replace("1500", "1.500"),
        CLEAN.replace("1500", '"1,500"').replace("0.0001", "1E-04"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("name,cost", " Name , COST")
        .replace("keeps_model", "Keeps Model")
        .replace("true", "TRUE")
        .replace("power", "Power"),
        "Hospitals, with their cost\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
        "sep=;\n" + EUROPEAN.replace("\n", ";;\n"),
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    ],
    ids=range(9),
)
def test_files_as_people_save_them_give_the_same_run(tmp_path, table, encoding):
    clean = run(scenario(tmp_path, CLEAN))
    assert last(clean, "name").tolist() == ["São João", "Hôpital Süd"]
    assert last(clean, "capacity").tolist() == [1500, 900]
    assert_same_tables(run(scenario(tmp_path, table, encoding, encoding)), clean)
    assert Market(tmp_path / "s.toml").agents.get("beds", handle_missing="default") == [
        None,
        12.5,
        7,
    ]


def test_parquet_gives_the_same_run(tmp_path):
    clean = run(scenario(tmp_path, CLEAN))
    assert_same_tables(run(scenario(tmp_path, pd.read_csv(tmp_path / "d.csv").to_parquet())), clean)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Title\n\ncost\n0.1\ncheap\n", "row 5, column cost: 'cheap' is not a number"),
        ("cost,capacity\n0.1,\n", "row 2, column capacity: an empty cell"),
        ("cost,capacity\n-1,5\n", "row 2, column cost: '-1' is not a number from 0"),
        (
            "cost;capacity\n1;1.500\n",
            "row 2, column capacity: '1.500' is ambiguous; write 1500 or 1.5000",
        ),
        ("cost;capacity\n0,5;5\n0.25;5\n", "row 3, column cost: '0.25' .*decimal comma"),
        ("name,cost\nA,0,5\n", "row 2 has a value under no header"),
        ("cost,Cost\n1,2\n", "two columns called cost"),
        ("name,cost\nA,1\nTotal,1\n", r"row 3 \(Total\) sums up"),
        ("cost,strategy\n1,fixd\n", "row 2, column strategy: .*did you mean 'fixed'"),
        ("1,2\n3,4\n", "no header row"),
        ("", "no header row"),
        ("cost\n", "no rows"),
        (b"PK\x03\x04", "cannot be read as a workbook"),
    ],
)
def test_a_bad_or_ambiguous_cell_is_pointed_at(tmp_path, table, message):
    with pytest.raises(ScenarioError, match=f"s.toml: devices.all.file: d.csv.*{message}"):
        load_scenario(scenario(tmp_path, table))


def test_a_misspelt_column_gets_a_warning(tmp_path):
    with pytest.warns(MarketWarning, match="'capcity'.*did you mean 'capacity'"):
        load_scenario(scenario(tmp_path, "cost,capcity\n1,5\n"))


def test_the_folder_carries_its_table_and_a_key_overrides_a_column(tmp_path):
    (home := tmp_path / "home").mkdir()
    changes = {
        "devices.all.capacity": 700,
        "events": [{"round": 2, "devices": {"all": {"cost": 0.001}}}],
    }
    whole = run(load_scenario(scenario(home, CLEAN), changes))
    assert whole.agents[["capacity", "cost"]].to_numpy().tolist() == [
        [700, 0.0001],
        [700, 0.012],
        [700, 0.001],
        [700, 0.001],
    ]
    stop_after(load_scenario(home / "s.toml", changes), tmp_path / "run", 1)
    with pytest.raises(FolderError, match=r"d.csv: differs from the file that the run began with"):
        run(
            load_scenario(scenario(home, CLEAN.replace("900", "901")), changes),
            tmp_path / "run",
            resume=True,
        )
    shutil.rmtree(home)
    assert_same_tables(run(tmp_path / "run", tmp_path / "run", resume=True), whole)


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.read_bytes()


def test_a_workbook_gives_the_same_run_and_its_rows_keep_their_numbers(tmp_path):
    clean = run(scenario(tmp_path, CLEAN))
    frame = pd.read_csv(tmp_path / "d.csv")
    rows = [["Our hospitals"], [], list(frame), *frame.to_numpy().tolist()]
    content = workbook(tmp_path / "d.xlsx", notes=[["Ask Ana"]], empty=[], hospitals=rows)
    assert_same_tables(run(scenario(tmp_path, content)), clean)
    with pytest.warns(MarketWarning, match="only the sheet 'a' is read, and not 'b'"):
        load_scenario(scenario(tmp_path, workbook(tmp_path / "d.xlsx", a=rows, b=rows[2:])))
    rows[4][1] = "cheap"
    with pytest.raises(ScenarioError, match="row 5, column cost: 'cheap'"):
        load_scenario(scenario(tmp_path, workbook(tmp_path / "d.xlsx", a=rows)))


@pytest.mark.parametrize(
    "table",
    ["ward,beds\nA,1.5\nB,7\n", "Wards, 2020\n\nward;beds\nA;1,5\nB;7\n", "beds\n1.5\n7\n"],
)
def test_a_table_may_have_only_the_users_own_columns(tmp_path, table):
    with pytest.warns(MarketWarning, match="is the header"):
        settings = load_scenario(scenario(tmp_path, table), {"devices.all.cost": 0.001})
    assert settings.devices["all"].all_attributes()["beds"].tolist() == [1.5, 7]


@given(st.lists(st.text(' ",\n\rab1é', max_size=4), max_size=12), st.sampled_from([",", "\n"]))
def test_the_fast_reader_of_text_equals_the_plain_one(tmp_path_factory, cells, last):
    file = tmp_path_factory.getbasetemp() / "twin.csv"
    body = "".join(cell + ",\n"[place % 2] for place, cell in enumerate(cells))
    file.write_bytes(f"title\na,b\n{body}x,y{last}".encode())
    text, header = Delimited(file), Header(2, True, -1)

    def read(columns):
        try:
            cells, lines = columns()
        except ValueError as error:
            return str(error)
        return {key: each.to_pylist() for key, each in cells.items()}, lines.tolist()

    plain = read(lambda: columns_under(text.rows(","), header))
    assert read(lambda: text.columns(",", header)) == plain


def test_any_key_tells_the_decimal_mark_and_a_stray_one_gets_a_warning(tmp_path):
    timed = scenario(tmp_path, "cost;latency\n1;0,5\n2;1,25\n")
    assert Market(timed).device(1).latency == 1.25
    with pytest.warns(MarketWarning, match="'beds' is kept as text"):
        load_scenario(scenario(tmp_path, "cost;beds\n1;0,5\n2;1,25\n"))


@pytest.mark.parametrize("name", ["β", "€5", "Zürich", "東京"])
def test_names_keep_their_letters(tmp_path, name):
    encodings = ["utf-8", "utf-8-sig", "utf-16", *(["cp1252"] if name in ("€5", "Zürich") else [])]
    results = []
    for encoding in encodings:
        (tmp_path / "d.csv").write_text(f"name,cost\n{name},0.001\n", encoding=encoding)
        results.append(run(four(devices={"all": {"file": tmp_path / "d.csv"}}, rounds=1)))
        assert_same_tables(results[0], results[-1])
    assert results[0].agents["name"].tolist() == [name]
