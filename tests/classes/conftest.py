import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def graded():
    """Invented patients whose grade follows proportional odds, in 60 clusters and with weights."""
    random = np.random.default_rng(1)
    data = pd.DataFrame({"x": random.normal(size=360), "noise": random.normal(size=360)})
    data["g"] = random.choice(["a", "b", "c"], 360)
    latent = data["x"] + 0.8 * (data["g"] == "b") + random.logistic(size=360)
    data["y"] = np.array(["none", "mild", "bad", "worst"])[np.digitize(latent, [-1, 0.3, 1.6])]
    return data.assign(w=random.integers(1, 4, 360), site=np.arange(360) // 6)
