"""The tables and figures of Kundu 2017, computed beside their printed values."""

from typing import Any

import numpy as np
import pandas as pd

from prognos.plan.papers.reproduction import judged, printed
from prognos.plan.populations.population import Population
from prognos.plan.populations.transport import correlation_sweep, transport
from prognos.results.result import Result

EVENT_RATE, PATIENTS = 0.2, 100_000
# What the paper's single simulation and rounding allow: for AUCs, and for other values.
_TOLERANCES = {"I": (0.005, 0.025), "II": (0.002, 0.01)}
ERRATA = [
    "Table 3 prints the larger of AUC and 1 − AUC. In 27 of its 96 distinct cells the AUC is "
    "below 0.5: model I has odds ratios of 0.8, so it ranks population A backwards (0.333, "
    "printed 0.663).",
    "Three more cells of Table 3 echo column A: model F in populations J and L, and model H in L.",
    "Table 1, row M: the ditto mark implies a correlation of 0.4, which would repeat row P. The "
    "results fit 0.2, which is used here.",
    "Table 1, rows H and M to P: the second predictor's SDs repeat the first's. Row J: the first "
    "mean among cases is 0.33, not 0.37.",
    "Table 2, row G: the second overall mean is 2.2, not 0.2.",
    "The footnotes call σ a variance. It is a standard deviation.",
]


def populations() -> dict[str, dict[str, Population]]:
    """The paper's populations, by approach and letter."""
    first = printed("kundu2017_table1_inputs")
    first["rho"] = first["rho_corrected"].fillna(first["rho_printed"])
    by_odds_ratios = {
        row["population"]: Population.from_odds_ratios(
            _both(row, "or"), sds=_both(row, "sd"), correlation=row["rho"], event_rate=EVENT_RATE
        )
        for row in first.to_dict("records")
    }
    by_classes = {
        row["population"]: Population.from_classes(
            _both(row, "case_mean"),
            _both(row, "control_mean"),
            sds=_both(row, "sd"),
            case_correlation=row["rho_cases"],
            control_correlation=row["rho_controls"],
            event_rate=EVENT_RATE,
        )
        for row in printed("kundu2017_table2_inputs").to_dict("records")
    }
    return {"I": by_odds_ratios, "II": by_classes}


def _both(row: dict[Any, Any], stem: str) -> list[float]:
    return [row[f"{stem}1"], row[f"{stem}2"]]


def reproduce(simulation: dict[str, Any]) -> tuple[Result, dict[str, pd.DataFrame]]:
    """The figures' tables, and the paper's four tables judged against their print."""
    approaches, compared, tables = populations(), {}, {}
    for number, (approach, named) in enumerate(approaches.items(), 1):
        own, moved = printed(f"kundu2017_table{number}"), printed(f"kundu2017_table{number + 2}")
        exact = tables[f"transport_{number}"] = transport(named).tables["transport"]
        own.insert(3, "computed", _described(own, named))
        moved.insert(3, "computed", _aucs(moved, exact))
        if simulation:
            own["simulated"] = _described(own, named, patients=PATIENTS, seed=simulation["seed"])
            drawn = transport(named, patients=PATIENTS, measures="auc", **simulation)
            moved["simulated"] = _aucs(moved, drawn.tables["transport"])
        for_auc, for_others = _TOLERANCES[approach]
        compared[f"table{number}"] = judged(
            own, np.where(own["quantity"] == "auc", for_auc, for_others)
        )
        compared[f"table{number + 2}"] = judged(moved, for_auc)
    methods = [named["A"].method for named in approaches.values()]
    methods.append("Computed values are exact. The paper's come from one simulation each.")
    if simulation:
        methods.append(
            f"Simulated values are from samples of {PATIENTS:,} people: one for Tables 1 and 2, "
            f"and the mean of {simulation['repeats']:,} for Tables 3 and 4."
        )
    result = Result(
        "reproduction",
        "Kundu 2017: correlation between predictors and the AUC",
        tables=tables | _figure_tables(approaches["I"], approaches["II"]),
        notes=list(ERRATA),
        methods=methods,
    )
    return result, dict(sorted(compared.items()))


def _aucs(table: pd.DataFrame, found: pd.DataFrame) -> pd.Series:
    return table.merge(found, on=["validated_in", "developed_in"], how="left")["auc"]


def _described(table: pd.DataFrame, named: dict[str, Population], **sample: Any) -> list[float]:
    found = {name: _quantities(population.describe(**sample)) for name, population in named.items()}
    return [
        found[name][quantity] for name, quantity in table[["population", "quantity"]].to_numpy()
    ]


def _quantities(summary: Result) -> dict[str, Any]:
    """A population's figures under the names of the printed tables."""
    names = {"crude_odds_ratio": "unadjusted_or", "adjusted_odds_ratio": "adjusted_or"}
    found = {"auc": summary["auc"].value, "sd_lp": summary["sd_linear_predictor"].value}
    for column, values in summary.tables["predictors"].rename(columns=names).items():
        found |= {f"{column}{number}": value for number, value in enumerate(values, 1)}
    pair = summary.tables["correlations"].iloc[0]
    return found | {str(key).replace("correlation", "rho"): value for key, value in pair.items()}


def _figure_tables(
    first: dict[str, Population], second: dict[str, Population]
) -> dict[str, pd.DataFrame]:
    by_effects = {
        "{}: odds ratios {:g} and {:g}".format(name, *first[name].adjusted_odds_ratios): first[name]
        for name in "AFHIK"
    }
    by_classes = {name: second[name] for name in "AFHI"}
    apart = correlation_sweep(
        by_classes, correlations=np.arange(-9, 10) / 10, control_correlations=[-0.6, 0, 0.6]
    )
    shown = {f"Approach I, {name}": first[name] for name in "CEH"}
    shown |= {f"Approach II, {name}": second[name] for name in "AFI"}
    densities = [p.scored_by(p).densities().assign(population=name) for name, p in shown.items()]
    return {
        "sweep_1": correlation_sweep(by_effects).tables["sweep"],
        "sweep_2": correlation_sweep(by_classes).tables["sweep"],
        "sweep_2_by_class": apart.tables["sweep"],
        "densities": pd.concat(densities, ignore_index=True),
    }
