"""The two papers behind the planning tools, computed again."""

from importlib import import_module
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import as_text
from prognos.options.declaration import verb
from prognos.options.plan import Reproduce
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

AGREES, DIFFERS = "agrees", "differs"


@verb(Reproduce)
def reproduce(call: Reproduce) -> Result:
    paper, simulation = call.paper, {"repeats": call.repeats, **call.workers}
    module = import_module(f"{__package__}.{paper}")
    result, compared = module.reproduce(simulation if call.repeats else {})
    result.tables = {"agreement": agreement(compared)} | compared | result.tables
    result.groups |= as_groups(compared)
    result.facts |= {"paper": paper, "compared": list(compared), "summary_table": "agreement"}
    return result


def printed(name: str) -> pd.DataFrame:
    """A table as its paper prints it. The folder's README gives the citations."""
    with (files(__package__) / "printed" / f"{name}.csv").open("rb") as stream:
        return pd.read_csv(stream)


def judged(table: pd.DataFrame, tolerance: object) -> pd.DataFrame:
    """Add the `difference` of `computed` from `printed`, and a `verdict`: any `erratum` first."""
    difference = table["computed"] - table["printed"]
    verdict: Any = pd.Series(np.where(difference.abs() <= tolerance, AGREES, DIFFERS), table.index)
    if "erratum" in table:
        verdict = ("erratum: " + as_text(table["erratum"])).fillna(verdict)
    rest = table.drop(columns="erratum", errors="ignore")
    return rest.assign(difference=difference, verdict=verdict)


def agreement(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For each judged table: how many values agree, are errata, or differ."""
    rows = []
    for name, table in tables.items():
        agree, differ = (int(table["verdict"].eq(verdict).sum()) for verdict in (AGREES, DIFFERS))
        rows.append([name, len(table), agree, len(table) - agree - differ, differ])
    return pd.DataFrame(rows, columns=["table", "values", "agree", "errata", "differ"])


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
