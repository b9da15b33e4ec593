"""Lines that are counted many at once must be judged as those that are read one by one."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.reading.regular_lines import skip_regular_lines
from prognos.study.predict import as_csv

BLOCK = "prognos.reading.regular_lines._BYTES_AT_ONCE"
ODD_LINES = [
    *["", ",,", " , ,", '"","",""', "1,2", "1,2,a,b", "1,2,a,", "1,2\n1,2,a,b", "1,2,a\r3,4,b"],
    *['1,2,"a,b"', '1,"2,a"', '1,2,"a\nb"', '1,2,"a""b,c"', '1,2,a"b,c"', '1,2,"a', '1,2,"a"b'],
    *['1,2,"a\n3,4,b"', "1,2,a" + "," * 256, ",,é", "\xa0,,", ",2,", '"1,2,3"', "1,2,a\r\r"],
]


def outcome_of(path):
    try:
        frame = pg.read_table(path)
    except pg.PrognosError as error:
        return str(error)
    return frame.to_csv(), frame.attrs


@pytest.mark.parametrize("odd", ODD_LINES)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_odd_line_far_down_is_treated_as_in_a_short_file(odd, ending, tmp_path, monkeypatch):
    lines = ["age,nodes,site", *(f'{40 + row % 50},{row % 7},"a, {row % 3}"' for row in range(200))]
    lines.insert(130, odd)
    (path := tmp_path / "data.csv").write_bytes(ending.join([*lines, "", "Source: a"]).encode())
    one_by_one = outcome_of(path)
    monkeypatch.setattr(BLOCK, 100)
    assert outcome_of(path) == one_by_one


def test_regular_lines_are_passed_over(monkeypatch):
    monkeypatch.setattr(BLOCK, 1)
    line = b',"a,""b""",,\r\n'
    assert skip_regular_lines(b"x\n" + line * 9 + b"1,2\n" + line, 2, ",", 4, leave=3) == (
        6,
        2 + 6 * len(line),
    )


def test_tables_are_written_as_pandas_writes_them():
    table = pd.DataFrame(
        {
            "risk, %": [0.1 + 0.2, np.nan, 1e-7, 1e16],
            "none": np.nan,
            "single": np.float32([0.7, 1, np.nan, 2]),
            "text": ['a "b"', None, "c,d\ne", "é"],
            "count": pd.array([1, None, 3, 4], dtype="Int64"),
            "flag": [True, False, True, True],
            "level": pd.Categorical([1, 2, None, 1]),
            "day": pd.to_datetime(["2020-01-02", None, "2021-03-04", "2021-03-05"]),
            "stay": pd.to_timedelta([1, 2.5, None, 3], unit="D"),
            "mixed": [1, "a", 2.5, None],
        }
    )
    for part in (table, table[["text"]], table[:0], table[2:]):
        assert as_csv(part) == part.to_csv(index=False, lineterminator="\n")
