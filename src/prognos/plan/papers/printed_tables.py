"""The papers' printed values, and how ours compare with them."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from prognos.results.estimate import Estimate
from prognos.results.result import Estimates

AGREES, DIFFERS = "agrees", "differs"


def printed(name: str) -> pd.DataFrame:
    """A table as its paper prints it. The folder's README gives the citations."""
    with (files(__package__) / "printed" / f"{name}.csv").open("rb") as stream:
        return pd.read_csv(stream)


def judged(table: pd.DataFrame, tolerance: object) -> pd.DataFrame:
    """Add the `difference` of `computed` from `printed`, and a `verdict`: any `erratum` first."""
    difference = table["computed"] - table["printed"]
    verdict: Any = pd.Series(np.where(difference.abs() <= tolerance, AGREES, DIFFERS), table.index)
    if "erratum" in table:
        verdict = ("erratum: " + table["erratum"].astype("str")).fillna(verdict)
    rest = table.drop(columns="erratum", errors="ignore")
    return rest.assign(difference=difference, verdict=verdict)


def agreement(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For each judged table: how many values agree, are errata, or differ."""
    rows = []
    for name, table in tables.items():
        agree, differ = (table["verdict"] == AGREES), (table["verdict"] == DIFFERS)
        rows.append(
            {
                "table": name,
                "values": len(table),
                "agree": int(agree.sum()),
                "errata": int((~agree & ~differ).sum()),
                "differ": int(differ.sum()),
            }
        )
    return pd.DataFrame(rows)


def as_groups(tables: dict[str, pd.DataFrame]) -> dict[str, Estimates]:
    """Every printed and computed value, under its table and the columns that come before it."""
    groups = {}
    for name, table in tables.items():
        keys = table.columns[: list(table.columns).index("printed")]
        for row in table.to_dict("records"):
            label = ", ".join([name, *(f"{key} {row[key]}" for key in keys)])
            groups[label] = Estimates(
                printed=Estimate(row["printed"]),
                computed=Estimate(row["computed"], note=row["verdict"]),
            )
    return groups
