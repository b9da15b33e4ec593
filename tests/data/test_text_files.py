import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import prognos as pg
from prognos.data.columns import read_columns
from prognos.reading.tables import read_as_written

PLAIN = "id,crp,town\n1,1234.5,Köln\n2,0.25,Århus\n3,7,Köln\n"
EXPECTED = {"id": [1, 2, 3], "crp": [1234.5, 0.25, 7], "town": ["Köln", "Århus", "Köln"]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", reader=pg.read_table, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(tmp_path / name, **options)

    return read


SAME_TABLE = {
    "windows lines": PLAIN.replace("\n", "\r\n"),
    "old mac lines": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace(",", "   "),
    "stray spaces": PLAIN.replace(",", " , "),
    "padded quotes": PLAIN.replace(",Köln", ', "Köln"'),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "thousands points": PLAIN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": PLAIN.replace("1234", "1\u202f234"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "separator stated": "sep=;\n" + PLAIN.replace(",", ";"),
    "title": "Cohort, final version\n\n" + PLAIN,
    "padded title": "Cohort,,\nPatients,,\n,,\n" + PLAIN,
    "export details": "Study,ABC\nRows,3\n\n" + PLAIN,
    "comment": "# made by us, with care, today\n" + PLAIN,
    "empty rows": PLAIN.replace("\n1", "\n\n1").replace("\n2", "\n,,\n  \n2") + ",,\n" * 200,
    "units": PLAIN.replace("town\n", "town\n-,(mg/L),\n"),
    "rule": PLAIN.replace("town\n", "town\n--,---,\n"),
    "footer": PLAIN + "\nSource: the registry\n",
    "totals": PLAIN + "Total,1241.75,\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "windows western": PLAIN.encode("cp1252"),
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_untidy_files_give_the_same_table(read, variant):
    assert read(SAME_TABLE[variant]).to_dict("list") == EXPECTED
    assert read(SAME_TABLE[variant], reader=read_as_written).shape == (3, 3)


def test_gzip_and_own_encoding(read):
    assert read(gzip.compress(PLAIN.encode()), "data.CSV.GZ").to_dict("list") == EXPECTED
    assert read("a,b\n1,Łódź\n".encode("cp1250"), encoding="cp1250")["b"][0] == "Łódź"


def test_skipped_lines_are_reported(read):
    title, footer = read("Cohort\n" + PLAIN + "Total,9,\n").attrs["notes"]
    assert "line 2" in title and "Total 9" in footer


def test_patients_are_not_taken_for_a_footer_or_a_header(read):
    assert len(read("operation,age\nPartial,50\nPartial,60\nTotal,70\n")) == 3
    assert len(read("name,age\nAnn Lee,50\nBo Ek,60\nCy Wu,\n")) == 3
    assert list(read(",a,b\n0,1,2\n1,3,4\n")) == ["column 1", "a", "b"]
    assert list(read(",a,b\nx,u,v\ny,u,u\n")) == ["column 1", "a", "b"]
    assert read("x\n1\n\n3\n")["x"].isna().tolist() == [False, True, False]


def test_more_markers_count_only_among_numbers(read):
    frame = read("a,b\n1,n/a\nn/a,x\nNaN,y\n.,y\n")
    assert frame["a"].isna().sum() == 3 and frame["b"][0] == "n/a"


def test_text_among_numbers_is_refused_when_used(read):
    text = "crp;age\n12,5;1\n<5;2\n7;3\n30;4\n"
    assert read_columns(read(text), ["age"])["age"].sum() == 10
    with pytest.raises(pg.PrognosError, match=r"'crp'.*row 2 has '<5'"):
        read_columns(read(text), ["crp"])
    assert read(text, missing_codes={"crp": "<5"})["crp"].sum() == 49.5


def test_text_far_down_a_long_file_is_found(read):
    frame = read("a,b\n" + "1.5,2\n" * 300_000 + "<5,2\n")
    with pytest.raises(pg.PrognosError, match="row 300001 has '<5'"):
        read_columns(frame, ["a"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("age,sbp,y\n50,120,1\n60,0\n", "Line 3"),
        ("age,sbp,y\n60,0\n50,120,1\n", "Line 2"),
        ("age,sbp,y\n50,120,1,\n60,0,\n70,130,1,\n", "Line 3"),
        ("age,sbp,y\n50,120,1\n60,5,140,0\n", "Line 3"),
        ("age,sbp\n1,50,120\n2,60,140\n", "Line 2"),
        ('a,note\n1,"tall\n2,x\n3,"short\n4,y\n', "Line 2 .* opens a quote"),
        ('a,note,y\n1,"tall,0\n2,"short,1\n3,x,1\n', "Line 2 .* opens a quote"),
        ('a,note,y\n1,x,0\n2,",0\n3,",1\n', "Line 3 .* opens a quote"),
        ('a,note\nx,"tall\ny,b\nz,short"\nw,y\n', "Line 2 .* opens a quote"),
        ("age,sbp\nyears,mmHg\n50,120\n60,5,140\n61,130\n", "Line 4"),
        ('a,note\n1,x\n2,"tall', "unclosed quote"),
        ("1,2\n3,4\n", "like a patient in line 1"),
        ("a,b\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_damaged_tables_are_refused(read, content, message):
    with pytest.raises(pg.PrognosError, match=message):
        read(content)


@pytest.mark.parametrize(
    "note", ["readings\n120,130,140\nfine", "Flat 2\n12, High St, Leeds", 'a\r\n\r\n"b" c,2\n']
)
@pytest.mark.parametrize("order", [["id", "note", "y"], ["id", "y", "note"], ["note", "id"]])
def test_a_quoted_cell_may_have_several_lines(read, note, order):
    table = pd.DataFrame({"id": [1, 2, 3], "note": ["x", note, "z"], "y": [0, 1, 0]})[order]
    assert read(table.to_csv(index=False), reader=read_as_written).equals(table.astype("str"))


def test_a_first_patient_without_numbers_is_not_a_row_of_units(read):
    assert len(read("id,age,crp\nA1,n/a,(unknown)\nA2,50,3\nA3,60,4\n")) == 3


def test_a_gzip_file_that_swells_hugely_is_refused(read):
    with pytest.raises(pg.PrognosError, match="200 times its size"):
        read(gzip.compress(b"0,0\n" * 2_500_000) * 1000, "data.csv.gz")


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_an_ambiguous_mark_is_not_guessed(read, cell):
    text = f"id;cost\n1;{cell}\n2;500\n"
    with pytest.raises(pg.PrognosError, match=f"'{cell}' in row 1.*decimal="):
        read_columns(read(text), ["cost"])
    readings = {read(text, decimal=mark)["cost"][0]: mark for mark in ".,"}
    assert readings[1.234] == cell[1] and 1234 in readings


def test_another_column_settles_the_mark(read):
    assert read("bmi;cost\n21,5;1.234\n30;500\n")["cost"][0] == 1234


@pytest.mark.parametrize(
    "dates",
    ["2020-01-31 2020-02-01", "31/01/2020 01/02/2020", "1/31/2020 2/1/2020", "31jan2020 01feb2020"],
)
def test_dates(read, dates):
    frame = read("id,day\n1,{}\n2,{}\n3,\n".format(*dates.split()))
    assert frame["day"].tolist() == [pd.Timestamp("2020-01-31"), pd.Timestamp("2020-02-01"), pd.NaT]


def test_ambiguous_dates_wait_for_a_format(read):
    text = "id,day\n1,01/02/2020\n2,03/04/2020\n"
    assert read(text)["day"][0] == "01/02/2020"
    assert read(text, date_format="%d/%m/%Y")["day"][0] == pd.Timestamp("2020-02-01")


def test_cells_come_back_as_written(read):
    text = 'id,dose,note\n007,1.50,NA\n12345678901234567890,1e3," a,\nb"\n'
    assert read(text)["id"].tolist() == ["007", "12345678901234567890"]
    assert read(text, reader=read_as_written).to_csv(index=False, lineterminator="\n") == text


def test_names_from_a_file_match_in_any_case(read):
    assert read_columns(read("AGE,y\n50,1\n"), ["age"])["age"] == np.array([50])
    with pytest.raises(pg.PrognosError, match="no column 'age'"):
        read_columns(read("AGE,Age\n50,1\n"), ["age"])


@settings(max_examples=300)
@given(text=st.text(alphabet='ab10.,;\t"\n\n\r -', max_size=40))
def test_any_text_gives_a_table_or_a_refusal(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        frame = pg.read_table(path)
    except pg.PrognosError as error:
        assert "any.csv" in str(error)
    else:
        assert frame.shape == read_as_written(path).shape
