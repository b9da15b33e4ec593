"""Use from R: its missing values, and its whole numbers, which are floats."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import prognos as pg

PAGE = Path(__file__).parent.parent / "docs/r.md"
BEFORE_PROGNOS = """
others <- list(
  iris, mtcars, airquality, iris[0, ], data.frame(), data.frame(whole = c(1L, NA), yes = TRUE),
  data.frame(day = as.Date("2020-01-01"), nested = I(list(1, NA)), row.names = c("a", "b")),
  data.frame(a = 1, a = 2, check.names = FALSE), data.frame(matrix = I(matrix(c(TRUE, NA), 2, 2)))
)
in_python <- function(table) {
  frame <- try(reticulate::r_to_py(table), silent = TRUE)
  if (inherits(frame, "try-error")) "fails" else c(format(frame$dtypes), format(frame$to_csv()))
}
unpatched <- lapply(others, in_python)
"""
EVERY_TYPE = """
stopifnot(identical(lapply(others, in_python), unpatched))

day <- as.Date("2020-01-01")
mixed <- data.frame(
  integer = c(1L, NA, 3L), double = c(1, NA, 3), logical = c(TRUE, NA, FALSE),
  text = c("a", NA, "b"), factor = factor(c("a", NA, "b")), added = addNA(factor(c("a", NA, "b"))),
  date = day + c(0, NA, 2), time = as.POSIXct(day + c(0, NA, 2))
)
for (name in names(mixed)) {
  model <- pg$Equation$linear(sprintf("1 * missing(%s)", name))
  stopifnot(model$predict(mixed) == c(0, 1, 0), model$predict(mixed[2, ]) == 1)
}
stopifnot(pg$Equation$linear("date")$predict(mixed[-2, ]) == as.numeric(day) + c(0, 2))

refusal <- try(pg$Equation$linear("smokes")$predict(list(smokes = NA)), silent = TRUE)
stopifnot(grepl("data.frame", refusal))

labelled <- pg$declare(mixed, labels = list(double = "Dose"))
stopifnot(identical(labelled$text, mixed$text), identical(labelled$factor, mixed$factor))
stopifnot(reticulate::py_eval("r.labelled.attrs['labels']['double']") == "Dose")
saveRDS(labelled, "labelled.rds")
stopifnot(grepl("Declare", tryCatch(reticulate::r_to_py(readRDS("labelled.rds")), warning = paste)))

complete <- survival::Surv(pmin(patients$years, 5), patients$died & patients$years <= 5)
cox <- survival::coxph(complete ~ age + sex + log(bili) + albumin + platelet, patients)
stopifnot(is.character(coefficients$term), length(risks) == 3)
stopifnot(abs(coefficients$estimate - coef(cox)) < 1e-6)
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with reticulate and survival")
def test_the_manual_and_every_type_of_missing_value_in_real_r(tmp_path):
    example = re.search(r"```r\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "example.R").write_text(BEFORE_PROGNOS + example + EVERY_TYPE, "utf-8")
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    subprocess.run(["Rscript", "example.R"], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "calibration.png").exists() and (tmp_path / "report.html").exists()


def test_the_missing_integer_of_r_is_missing_and_stays_in_the_users_frame(ten_binary):
    patients = ten_binary.astype({"x": "int32"})
    patients.loc[3, "x"] = np.iinfo("int32").min
    with pytest.raises(pg.PrognosError, match=r"missing values: 'x' in 1 \(first in row 4"):
        pg.develop(patients, pg.Binary("y"), pg.Logistic("x"))
    assert patients["x"].dtype == "int32"


@pytest.mark.parametrize(
    "call",
    [
        lambda whole: pg.Bootstrap(whole(200)),
        lambda whole: pg.CrossValidation(whole(5), whole(2)),
        lambda whole: pg.Impute(m=whole(5), iterations=whole(2)),
        lambda whole: pg.Tree("x", min_leaf=whole(5), max_depth=whole(2)),
        lambda whole: pg.datasets.synthetic_pneumonia(whole(1)),
        lambda whole: pg.read_table(pg.datasets.path("gbsg"), header_row=whole(1)),
        lambda whole: pg.impact.allocate(whole(8), seed=whole(1)),
        lambda whole: pg.plan.development_size(parameters=whole(10), event_rate=0.2, auc=0.8),
        lambda whole: pg.plan.Population.from_odds_ratios([2], event_rate=0.2).sample(whole(9)),
        lambda whole: pg.develop(
            pg.datasets.gbsg(),
            pg.Binary("status"),
            pg.Logistic("age"),
            validation=pg.Bootstrap(whole(20)),
            risk_groups=whole(4),
            seed=whole(3),
            jobs=whole(1),
        ).shared(whole(10)),
    ],
)
def test_a_whole_number_may_be_a_float(call):
    assert str(call(float)) == str(call(int))


def test_a_fraction_is_no_whole_number():
    with pytest.raises(pg.PrognosError, match="whole number"):
        pg.Bootstrap(200.5)
