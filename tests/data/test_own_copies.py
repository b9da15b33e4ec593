"""A frame that prognos returns shares nothing with the user's, under pandas 2 as under 3."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg


@pytest.mark.parametrize(
    "returned",
    [
        lambda patients: pg.declare(patients, labels={"x": "Dose"}),
        lambda patients: pg.prepare(patients, columns={"twice": "2 * x"}),
        lambda patients: pg.impute(patients, m=2, iterations=1)[0],
    ],
)
def test_editing_it_leaves_the_users_frame_alone(returned, ten_binary):
    ten_binary.loc[4, "p"] = np.nan
    before = ten_binary.copy()
    frame = returned(ten_binary)
    frame.loc[0, ["x", "p"]] = 7
    pd.testing.assert_frame_equal(ten_binary, before)
    assert ten_binary.attrs == {}
