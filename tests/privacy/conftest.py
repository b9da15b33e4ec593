"""Invented patients, among whom are canaries: values that only one patient has."""

import numpy as np
import pandas as pd
import pytest


def invented(size=400, seed=5):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": random.integers(30, 85, size).astype(float),
            "bmi": random.normal(27, 4, size).round(1),
            "sex": random.choice(["F", "M"], size),
            "dx": random.choice(["asthma", "copd", "diabetes"], size),
            "ward": random.choice(["east", "north", "west"], size),
        }
    )
    linear = 0.04 * (data.age - 60) + 0.05 * (data.bmi - 27) + 0.4 * (data.sex == "M")
    death, leaving = random.exponential(2500 / np.exp(linear)), random.uniform(500, 4000, size)
    return data.assign(
        days=np.ceil(np.minimum(death, leaving)),
        died=(death < leaving).astype(int),
        cause=lambda data: data.died * random.choice([1, 1, 2], size),
        stay=(5 + 2 * linear + random.normal(0, 1, size)).round(1),
        dead=lambda data: ((data.days < 1826) & (data.died == 1)).astype(int),
    )


@pytest.fixture
def ordinary():
    return invented()


@pytest.fixture
def larger():
    return invented(3000)


@pytest.fixture
def planted():
    """Row 0 alone has Kuru, which sorts first and is the reference level, and lies in Zanzibar."""
    data = invented()
    canary = ["age", "bmi", "sex", "dx", "ward", "days", "died", "cause", "stay", "dead"]
    data.loc[0, canary] = [71, 33.7, "F", "Kuru", "Zanzibar", 777.77, 1, 1, 12.345, 1]
    data.loc[1, "age"], data.loc[2, "bmi"] = 103.37, 9.137
    data.loc[3, ["days", "died", "cause", "dead"]] = [4321.7, 0, 0, 0]
    return data
