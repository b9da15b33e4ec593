"""The tables of each class of an outcome, which a result holds stacked as "class_roc" and so on."""

from collections.abc import Mapping

import pandas as pd

from prognos.results.tables import stacked

CLASS, PREFIX = "outcome_class", "class_"
CLASS_GROUP = "class "  # and then its name, for a group of the table of characteristics
Tables = Mapping[str, pd.DataFrame]


def stacked_by_class(each: Mapping[str, Tables]) -> dict[str, pd.DataFrame]:
    """From the tables of each class."""
    names = dict.fromkeys(name for tables in each.values() for name in tables)
    return {
        PREFIX + name: stacked(
            {level: own[name] for level, own in each.items() if name in own}, [CLASS]
        )
        for name in names
    }


def tables_of_class(tables: Tables, level: str) -> dict[str, pd.DataFrame]:
    """One class's, under the names that they have for a binary outcome."""
    found = {}
    for name, table in tables.items():
        if name.startswith(PREFIX) and len(rows := table[table[CLASS] == level]):
            found[name.removeprefix(PREFIX)] = rows.drop(columns=CLASS).reset_index(drop=True)
    return found
