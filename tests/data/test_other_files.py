import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import prognos as pg
from prognos.data.cohort import make_cohort
from prognos.data.columns import labels_of, read_columns
from prognos.reading.tables import read_as_written

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.astype({"age": "f4"}).to_stata(path, write_index=False),
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "xpt": pyreadstat.write_xport,
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def cohort_of(frame, outcome):
    return make_cohort(read_columns(frame, frame.columns), outcome)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_same_patients(tmp_path, ending):
    frame = pg.datasets.pbc()[["years", "status", "age", "sex", "copper"]]
    WRITERS[ending](frame[::-1].reset_index(drop=True), tmp_path / f"pbc.{ending}")
    read = pg.read_table(tmp_path / f"pbc.{ending}")
    outcome = pg.TimeToEvent("years", "status", horizon=5)
    assert cohort_of(read, outcome).checksum == cohort_of(frame, outcome).checksum
    assert read["age"][::-1].tolist() == pytest.approx(frame["age"].tolist(), rel=1e-14)
    written = read_as_written(tmp_path / f"pbc.{ending}")
    assert written[["status", "sex", "copper"]].iloc[0].tolist() == ["0", "female", ""]


@pytest.mark.parametrize("ending", ["xlsx", "dta", "sav", "xpt", "sas7bdat", "parquet", "csv.gz"])
@pytest.mark.parametrize("content", [b"", b"not a table at all" * 100])
def test_damaged_files_are_refused(tmp_path, ending, content):
    (tmp_path / f"bad.{ending}").write_bytes(content)
    with pytest.raises(pg.PrognosError, match=f"bad.{ending}"):
        pg.read_table(tmp_path / f"bad.{ending}")


def test_spss_missing_codes(tmp_path):
    frame = pd.DataFrame({"age": [54, 61, 999, 47, 70, 58]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", missing_ranges={"age": [999]})
    age = pg.read_table(tmp_path / "a.sav")["age"]
    assert (age.count(), age.mean()) == (5, 58)
    assert read_as_written(tmp_path / "a.sav")["age"][2] == "999"


@pytest.mark.parametrize(
    ("ending", "write"), [("dta", pyreadstat.write_dta), ("sav", pyreadstat.write_sav)]
)
def test_labels(tmp_path, ending, write):
    values = {"stage": [1, 2, 3, 9], "pain": [0, 4, 10, 5], "days": [1, 2, 3, 3]}
    values |= {"dead": [0, 1, 1, 0], "fate": [1, 2, 2, 2], "ill": [1, 2, 2, 2]}
    labels = {
        "stage": {1: "Mild", 2: "Moderate", 3: "Advanced"},
        "pain": {0: "None", 10: "Worst"},
        "days": {1: "1 day", 2: "2 days", 3: "3 days"},
        "dead": {0: "Alive", 1: "Dead"},
        "fate": {1: "Died", 2: "Survived"},
        "ill": {1: "Yes", 2: "No"},
    }
    path = tmp_path / f"a.{ending}"
    write(pd.DataFrame(values), path, column_labels={"pain": "Pain"}, variable_value_labels=labels)
    frame = pg.read_table(path, missing_codes={"stage": [9]})
    columns = read_columns(frame, frame.columns)
    assert columns["stage"].levels == ("Mild", "Moderate", "Advanced")
    assert [columns[name].tolist() for name in ("pain", "days")] == [values["pain"], values["days"]]
    assert labels_of(frame) == {"pain": "Pain"}
    assert cohort_of(frame, pg.Binary("dead")).event_level == "Dead"
    assert cohort_of(frame, pg.Binary("ill")).observed.events == 1
    for event in (1, "1", "died"):
        assert cohort_of(frame, pg.Binary("fate", event)).event_level == "Died"
    with pytest.raises(pg.PrognosError, match=r"Died \(1\), Survived \(2\)"):
        cohort_of(frame, pg.Binary("fate"))


def test_the_sheet_is_asked_for_only_if_several_hold_data(tmp_path):
    table, notes = [["a", "b"], [1, 2]], [["Read me"], ["Collected in 2020"]]
    assert pg.read_table(workbook(tmp_path / "a.xlsx", notes=notes, data=table))["b"][0] == 2
    path = workbook(tmp_path / "b.xlsx", one=table, two=[["a", "b"], [3, 4]])
    with pytest.raises(pg.PrognosError, match="'one', 'two'"):
        pg.read_table(path)
    assert pg.read_table(path, sheet="two")["b"][0] == pg.read_table(path, sheet=3)["b"][0] == 4
    with pytest.raises(pg.PrognosError, match="Did you mean 'two'"):
        pg.read_table(path, sheet="twoo")


def test_an_untidy_sheet(tmp_path):
    rows = [
        [None, "Our cohort"],
        [],
        [None, "id", "true", "typed", "day", "ratio"],
        [None, "007", 1.234, "2,5", date(2020, 1, 31), 1],
        [],
        [None, "008", 2.345, "3,5", None, "#DIV/0!"],
    ]
    frame = pg.read_table(workbook(tmp_path / "a.xlsx", data=rows))
    assert frame.iloc[0].tolist()[:4] == ["007", 1.234, 2.5, pd.Timestamp("2020-01-31")]
    assert np.array_equal(frame["true"], [1.234, 2.345])
    with pytest.raises(pg.PrognosError, match="row 2 has '#DIV/0!'"):
        read_columns(frame, ["ratio"])


def test_a_workbook_that_swells_hugely_is_refused(tmp_path):
    path = workbook(tmp_path / "book.xlsx", data=[["a", "b"], [1, 2]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet9.xml", bytes(101_000_000))
    with pytest.raises(pg.PrognosError, match="200 times its size"):
        pg.read_table(path)
