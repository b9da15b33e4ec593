import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="module")
def patients():
    """With a column of each type that reading changes."""
    random, size = np.random.default_rng(0), 400
    data = pd.DataFrame(
        {
            "age": random.normal(size=size),
            "stage": random.choice(["I", "II", "III"], size),
            "grade": random.integers(1, 4, size),
            "smoker": random.random(size) < 0.4,
            "ward": random.choice(["01", "02"], size),
            "blood pressure": random.normal(size=size),
            "centre": np.arange(size) % 3,
        }
    )
    linear = data["age"] + (data["stage"] == "III") + 0.5 * data["smoker"] + (data["ward"] == "02")
    linear -= 1.2
    event, end = random.exponential(np.exp(-linear)), random.uniform(0.2, 4, size)
    return data.assign(
        y=(random.random(size) < expit(linear)).astype(int),
        amount=linear + random.normal(size=size),
        time=np.minimum(event, end),
        status=(event < end).astype(int),
    )
