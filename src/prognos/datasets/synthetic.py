"""Invented pregnancies in six cohorts, for the example of validation across cohorts.

No row is a real woman. The cohorts differ on purpose in names, units, levels and missing values.
"""

from datetime import datetime
from io import BytesIO

import numpy as np
import pandas as pd

from prognos.data.columns import read_columns
from prognos.errors import check_count
from prognos.models.file import load_model

# Women, and by how many weeks pre-eclampsia comes later than the model of Wright 2015 expects.
_COHORTS = {
    "alder": (6000, -1.5),
    "birch": (4000, -0.5),
    "cedar": (3000, -2.5),
    "elm": (2500, -1.0),
    "hazel": (1500, 0.5),
    "rowan": (400, 0.0),
}
_ETHNICITIES = {
    "white": 0.66,
    "black": 0.14,
    "south_asian": 0.12,
    "east_asian": 0.04,
    "mixed": 0.04,
}
_FLAGS = {
    "mother_pe": 0.05,
    "chronic_hypertension": 0.03,
    "diabetes": 0.02,
    "lupus_aps": 0.005,
    "ivf": 0.03,
}
_ORIGINS = {"white": "White", "black": "Afro-Caribbean", "east_asian": "Chinese", "mixed": "Mixed"}
_NOT_RECORDED = {
    "cedar": ["parous", "previous_pe", "previous_gestation", "interval"],  # all are nulliparous
    "elm": ["papp_a_mom"],
    "hazel": ["mother_pe"],
}


def invented_cohorts(seed: int) -> dict[str, pd.DataFrame]:
    """The cohorts by name, each as it would have been recorded."""
    seed = check_count("seed", seed)
    random, cohorts = np.random.default_rng(seed), {}
    for name, (size, delay) in _COHORTS.items():
        women = _invented_women(random, size, delay, nulliparous=name == "cedar")
        for column, share in {"mother_pe": 0.1, "map": 0.15, "papp_a_mom": 0.2}.items():
            women[column] = women[column].mask(random.random(size) < share)
        cohorts[name] = _as_recorded(name, women, random)
    return cohorts


def invented_files() -> dict[str, bytes]:
    """The cohorts as files in three formats, the same bytes each time."""
    made = {}
    for name, women in invented_cohorts(0).items():
        ending, content = {"birch": "dta", "cedar": "tsv"}.get(name, "csv"), BytesIO()
        if ending == "dta":
            women.to_stata(content, write_index=False, time_stamp=datetime(2020, 1, 1))
        else:
            women.to_csv(content, index=False, sep="\t" if ending == "tsv" else ",")
        made[f"synthetic_{name}.{ending}"] = content.getvalue()
    return made


def _invented_women(
    random: np.random.Generator, size: int, delay: float, *, nulliparous: bool = False
) -> pd.DataFrame:
    """One synthetic cohort with no missing values, under the names of the catalogue's models."""
    parous = (random.random(size) < 0.55) & (not nulliparous)
    height, bmi = random.normal(164, 6.5, size), np.exp(random.normal(3.22, 0.18, size))
    women = pd.DataFrame(
        {
            "fetuses": 1 + (random.random(size) < 0.015),
            "age": random.normal(30.5, 5.5, size).clip(16, 48).round(),
            "height": height.round(),
            "weight": (bmi * (height / 100) ** 2).round(1),
            "bmi": bmi.round(1),
            "ethnicity": random.choice(list(_ETHNICITIES), size, p=list(_ETHNICITIES.values())),
            "parous": parous.astype(int),
            "previous_pe": np.where(parous, random.random(size) < 0.07, np.nan),
            "previous_gestation": np.where(parous, random.integers(36, 42, size), np.nan),
            "interval": np.where(parous, (1 + random.gamma(2, 1.2, size)).round(1), np.nan),
            **{name: (random.random(size) < share).astype(int) for name, share in _FLAGS.items()},
        }
    )
    model = load_model("wright2015b")
    [expected] = model.linear_predictors(read_columns(women, model.predictors))
    frailty = random.normal(size=size)
    onset = np.maximum(expected + delay - 6.9 * frailty, 24)
    otherwise = random.normal(39.8, 1.4, size).clip(30, 42.5)
    pressure = 85 + 2 * frailty + 0.4 * (bmi - 25) + 10 * women["chronic_hypertension"]
    return women.assign(
        map=(pressure + random.normal(0, 7, size)).round(),
        papp_a_mom=np.exp(random.normal(-0.08 * frailty, 0.5)).round(2),
        pe=(onset < otherwise).astype(int),
        delivery=np.minimum(onset, otherwise).round(1),
    )


def _as_recorded(cohort: str, women: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    if cohort == "birch":  # other names, units and levels
        asian = random.choice(["Indian", "Pakistani"], len(women))
        origin = women["ethnicity"].map(_ORIGINS).fillna(pd.Series(asian))
        women = women.assign(height=women["height"] / 100, ethnicity=origin)
        women = women.rename(columns={"age": "maternal_age", "height": "height_m"})
    if cohort == "elm":  # some women were first weighed in the second trimester
        late = random.random(len(women)) < 0.25
        second = (women["bmi"] + random.normal(0.8, 0.4, len(women))).round(1)
        women = women.assign(bmi=women["bmi"].mask(late), bmi_second_trimester=second)
    return women.drop(columns=_NOT_RECORDED.get(cohort, []))
