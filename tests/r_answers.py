"""R's stored answers, their data and their tolerances."""

import json
import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

HERE = Path(__file__).parent / "reference"
UNSHIPPED = Path(
    os.environ.get("PROGNOS_REFERENCE_DATA", HERE.parents[2] / "shared/reference/data")
)


@cache
def cases(topic):
    """The topic's cases, and the twins on invented data of those that may skip."""
    paths = [HERE / f"{topic}.json", *HERE.glob(f"invented/{topic}.json")]
    stored = [json.loads(path.read_text())["cases"] for path in paths]
    return {name: case for file in stored for name, case in file.items()}


def with_twins(*names):
    """Cases on data that may not be shipped, each followed by its twin on invented data."""
    return [name + ending for name in names for ending in ("", "_invented")]


def table(name):
    """A reference data set such as 'gbsg'. Skips the test if it is not at hand."""
    for folder in (HERE / "data", UNSHIPPED):
        for path in folder.glob(f"{name}.csv*"):
            return pd.read_csv(path, keep_default_na=False, na_values=[""])
    pytest.skip(f"{name} may not be shipped, and is not at hand")


def rows(case):
    """The rows that a case was computed on."""
    data = table(Path(case["data"]).name.split(".")[0])
    for column, kept in (case.get("subset") or {}).items():
        data = data[data[column].isin(kept)]
    return data.reset_index(drop=True)


def near(case, expected):
    """`expected`, to the tolerance that the case states."""
    return pytest.approx(expected, **case["tolerance"])
