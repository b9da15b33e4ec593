"""The refusal of a TOML model advises lines that can be pasted into it."""

import pytest

import prognos as pg

COX = 'type = "cox"\nequation = "0.05*age + 0.7*smoker"\n'
SPLINE = 'type = "logistic"\nequation = "-3 + 0.02s(x)"\n'


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (COX + "baseline_survival = { 5 = 0.9 }", 'centre = { "age" = 60, "smoker" = 0.2 }'),
        (COX + "centre = 0\nbaseline_survival = 0.9", "horizon = 5"),
        ('type = "weibull"\nequation = "2 - x"\nshape = 1.5', 'form = "time"'),
        (SPLINE + 'spline_scaling = "none"', 'knots = { "x" = [5, 20, 35] }'),
        (SPLINE + "knots = { x = [5, 20, 35] }", 'spline_scaling = "squared_range"'),
    ],
)
def test_the_advised_line_mends_the_file(tmp_path, text, line):
    path = tmp_path / "model.toml"
    path.write_text(text)
    with pytest.raises(pg.PrognosError) as caught:
        pg.load_model(path)
    assert line in caught.value.remedy
    path.write_text(f"{text}\n{line}")
    assert pg.load_model(path).inputs
