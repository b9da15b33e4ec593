"""Invented admissions with pneumonia, for the example of validating a score. No row is real."""

import numpy as np
import pandas as pd
from scipy.special import expit

from prognos.errors import check_count

_PATIENTS = 1500


def invented_admissions(seed: int) -> pd.DataFrame:
    """Signs and urea all follow one unseen severity, and death follows that and age."""
    generator = np.random.default_rng(check_count("seed", seed))
    age = np.clip(generator.normal(66, 17, _PATIENTS), 18, 101).round()
    severity, *noise = generator.normal(size=(5, _PATIENTS))
    old = (age - 66) / 17
    kidneys = 0.45 * severity + 0.35 * old + 0.8 * noise[0]
    systolic = 126 - 12 * severity + 19 * noise[1]
    risk = expit(-3.3 + 1.1 * severity + 0.6 * old + 0.6 * kidneys)
    table = pd.DataFrame(
        {
            "age": age,
            "confusion": generator.random(_PATIENTS) < expit(-2.3 + severity + 0.7 * old),
            "respiratory_rate": np.clip(24 + 4 * severity + 4.5 * noise[2], 10, 55),
            "systolic_bp": np.clip(systolic, 60, 220),
            "diastolic_bp": np.clip(13 + 0.48 * systolic + 7 * noise[3], 30, 130),
            "died": generator.random(_PATIENTS) < risk,
        }
    )
    table = table.round().astype(int)
    table.insert(1, "sex", generator.choice(["female", "male"], _PATIENTS))
    table.insert(3, "urea", (6.3 * np.exp(0.5 * kidneys)).round(1))
    return table
