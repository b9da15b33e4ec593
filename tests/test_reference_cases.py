"""No kind of R's stored cases depends on data from outside the repository."""

from pathlib import Path

import pytest
from r_answers import HERE, cases

SHIPPED = {path.name.split(".")[0] for path in (HERE / "data").iterdir()}


def can_run_anywhere(case):
    return not case["data"] or Path(case["data"]).name.split(".")[0] in SHIPPED


@pytest.mark.parametrize("topic", sorted(path.stem for path in HERE.glob("*.json")))
def test_a_case_that_may_skip_has_a_twin_that_cannot(topic):
    for name, case in cases(topic).items():
        twin = case if can_run_anywhere(case) else cases(topic)[f"{name}_invented"]
        assert can_run_anywhere(twin), name
        assert (twin["kind"], twin["inputs"]) == (case["kind"], case["inputs"]), name
