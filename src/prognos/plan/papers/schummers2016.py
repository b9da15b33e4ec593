"""The tables and figures of Schummers 2016, computed beside their printed values.

The paper's cohort is private. Two stand-ins replace it: a normal linear predictor with the printed
AUC and event rate, and patients drawn from the frequencies and odds ratios of Table 1.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from prognos.analyses.develop import develop
from prognos.data.outcomes import Binary
from prognos.internal_validation.schemes import Bootstrap
from prognos.measures.intervals import Z
from prognos.numerics.draws import stream
from prognos.options.plan import CUTS
from prognos.plan.added.added_predictors import added_predictors
from prognos.plan.added.baseline import Baseline
from prognos.plan.added.results import stratum_table
from prognos.plan.papers.reproduction import judged, printed
from prognos.recipes.families.logistic import Logistic
from prognos.results.result import Result

PATIENTS, EVENTS = 75_225, 6_313
PRINTED_BASE = {"auc": 0.68, "nagelkerke_r2": 7.2, "distinct_share": 19.2}
GRID: dict[str, Any] = {
    "count": [1, 3, 5],
    "prevalence": [0.05, 0.1, 0.2, 0.4],
    "odds_ratio": [1, 1.5, 2, 3, 4, 6, 8, 10, 12, 16],
}
# These give the drawn patients the printed event rate and AUC.
_INTERCEPT, _SD_OF_THE_REST = -3.195, 0.314
_SCALES = {"auc": 1, "nagelkerke_r2": 100, "distinct_share": 100, "informative_share": 100}
_TOLERANCES = {"auc": 0.01, "nagelkerke_r2": 0.3, "distinct_share": 7, "informative_share": 0.3}
_ROUNDING = 0.05
ERRATA = [
    "The paper does not say how new predictors were drawn. Its Table 3 fits predictors that are "
    "independent given the outcome, with the stated prevalence overall.",
    "Table 3's informative share does not follow from the paper's own definition, which is used "
    "here. In five rows the print repeats the distinct share.",
    "The distinct share is only roughly reproduced: it is up to about 6 points above the print. "
    "It depends on the shape of the private cohort's linear predictor.",
    "Table 1, BMI of 40 or more: the odds ratio of 1.8 lies outside its interval, 2.5 to 3.1. "
    "Read 2.8.",
    "Table 2: the events add to 6,316, not 6,313, and the counts give likelihood ratios of 0.46 "
    "and 2.59 where 0.4 and 2.7 are printed.",
]


def reproduce(simulation: dict[str, Any]) -> tuple[Result, dict[str, pd.DataFrame]]:
    """The 120 scenarios, and the paper's tables judged against their print."""
    base = Baseline(auc=PRINTED_BASE["auc"], event_rate=EVENTS / PATIENTS)
    exact = added_predictors(base, **GRID)
    table3 = _table3(exact)
    shown = exact
    if simulation:
        shown = added_predictors(base, **GRID, patients=PATIENTS, **simulation)
        table3["simulated"] = _table3(shown)["computed"]
    factors = printed("schummers2016_table1")
    cohort = stand_in_cohort(factors)
    compared = {
        "table1": _table1(factors, cohort),
        "table2": _table2(),
        "table3": judged(table3, table3["measure"].map(_TOLERANCES)),
        "base_model": _base_model(exact, cohort),
    }
    method = (
        f"Table 1 was computed on {PATIENTS:,} patients drawn from its own frequencies and odds "
        "ratios, and Table 2 from its own counts. R² and shares are compared in percent."
    )
    result = replace(
        shown,
        analysis="reproduction",
        title="Schummers 2016: how strong must new predictors be?",
        notes=[*ERRATA, *shown.notes],
        methods=[*shown.methods, method],
    )
    return result, compared


def stand_in_cohort(factors: pd.DataFrame) -> pd.DataFrame:
    """Independent risk factors, one normal predictor for all that they miss, and the outcome."""
    generator = stream(0)
    columns: dict[str, Any] = {"rest": generator.normal(0, _SD_OF_THE_REST, PATIENTS)}
    linear = _INTERCEPT + columns["rest"]
    for name, rows in factors.groupby("predictor", sort=False):
        levels = [*rows["level"], "no"]
        counts = [*rows["n"], PATIENTS - rows["n"].sum()]
        effects = np.log([*rows["corrected"].fillna(rows["printed"]), 1])
        drawn = generator.permutation(np.repeat(np.arange(len(levels)), counts))
        factor = pd.Categorical.from_codes(drawn, pd.Index(levels))
        columns[str(name)] = factor.remove_unused_categories()
        linear = linear + effects[drawn]
    return pd.DataFrame(columns | {"event": generator.random(PATIENTS) < expit(linear)})


def _table1(factors: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    """Crude odds ratios. They agree if they are within the drawn cohort's sampling error."""
    table = factors.dropna(subset="printed_lower").reset_index(drop=True)
    ratios, errors = [], []
    for name, level in table[["predictor", "level"]].to_numpy():
        counts = cohort.groupby(name, observed=True)["event"].agg(["sum", "size"])
        reference = next(key for key in counts.index if key == "no" or "reference" in key)
        events, people = counts.loc[[level, reference]].to_numpy().T
        odds = events / (people - events)
        ratios.append(odds[0] / odds[1])
        errors.append(ratios[-1] * np.sqrt((1 / events + 1 / (people - events)).sum()))
    erratum = table.pop("corrected").map("read {:g}".format, na_action="ignore")
    return judged(table.assign(computed=ratios, erratum=erratum), Z * np.array(errors) + _ROUNDING)


def _table2() -> pd.DataFrame:
    """Likelihood ratios from the printed counts."""
    table = printed("schummers2016_table2")
    cases, people = (table[name].to_numpy()[None] / PATIENTS for name in ("events", "n"))
    strata = stratum_table(np.array(CUTS), cases, people - cases, PATIENTS)
    for ending in ("", "_lower", "_upper"):
        table[f"computed{ending}"] = strata[f"likelihood_ratio{ending}"]
    return judged(table, _ROUNDING)


def _table3(result: Result) -> pd.DataFrame:
    keys = ["odds_ratio", "count", "prevalence"]
    in_print = printed("schummers2016_table3").melt(keys, var_name="measure", value_name="printed")
    found = result.tables["scenarios"].melt(keys, list(_SCALES), "measure", "computed")
    table = in_print.astype({"odds_ratio": float}).merge(found, on=[*keys, "measure"])
    table["computed"] *= table["measure"].map(_SCALES)
    repeated = (table["measure"] == "informative_share") & (table["printed"] > 0)
    return table.assign(erratum=repeated.map({True: "repeats the distinct share"}))


def _base_model(exact: Result, cohort: pd.DataFrame) -> pd.DataFrame:
    """The printed base model, beside the normal stand-in and a model of the drawn patients."""
    names = [f"x{number}" for number in range(cohort.shape[1] - 1)]
    development = develop(
        cohort.set_axis([*names, "event"], axis=1),
        Binary("event"),
        Logistic(" + ".join(names)),
        validation=Bootstrap(200),
        measures=["auc", "nagelkerke_r2"],
    )
    own = added_predictors(development, prevalence=0.5, odds_ratio=1)
    drawn = own.estimates | development.estimates
    rows = [
        {
            "measure": name,
            "printed": value,
            "computed": _SCALES[name] * (exact[name, "base"].value or 0),
            "drawn_patients": _SCALES[name] * (drawn[name].value or 0),
        }
        for name, value in PRINTED_BASE.items()
    ]
    return judged(pd.DataFrame(rows), [_TOLERANCES[name] for name in PRINTED_BASE])
