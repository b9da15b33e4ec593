"""The refusals of the hard cases, word for word.

After changing a message on purpose, run this with PROGNOS_REWRITE_MESSAGES=1 and read the diff.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_verb import BY_FIVE, Y, curved, develop, fitted, validate

import prognos as pg

SNAPSHOT = Path(__file__).with_name("messages.txt")


def read(text):
    Path("table.csv").write_text(text)
    return pg.read_table("table.csv")


def refusals(b, s):
    separated = {"x": [0] * 6 + [1] * 4, "y": [1, 1, 0, 0, 0, 0, 1, 1, 1, 1]}
    lettered = develop(s.assign(x=s.x.map({0: "a", 1: "b"})), BY_FIVE, "x").model
    gap = b.assign(p=b.p.mask(b.index == 2))
    knots = {"x": [5, 20, 35]}
    return {
        "1 missing marker": lambda: develop(read("region,y\nNA,0\nEU,1\nEU,0\nNA,1"), Y, "region"),
        "2 text among numbers": lambda: develop(read("crp,y\n12,0\n<5,1\n7,1\n30,0"), Y, "crp"),
        "3 missing code": lambda: develop(b[:6].assign(age=[54, 61, 999, 47, 70, 58]), Y, "age"),
        "4 short row": lambda: read("age,sbp,y\n50,120,1\n60,0"),
        "4 repeated name": lambda: develop(read("sbp,sbp,y\n120,140,1"), Y, "sbp"),
        "6 unclear event": lambda: develop(b.assign(y=b.y + 1), Y, "x"),
        "6 third value": lambda: develop(b.assign(y=[9, *b.y[1:]]), Y, "x"),
        "6 third status": lambda: develop(s.assign(event=[2, *s.event[1:]]), BY_FIVE, "x"),
        "7 code in a formula": lambda: develop(b, Y, "open('mark','w')"),
        "8 index": lambda: validate(b, Y, b.p[::-1]),
        "8 missing risk": lambda: validate(gap, Y, "p"),
        "9 separation": lambda: develop(separated, Y, "x"),
        "9 separation, Cox": lambda: develop(s.assign(z=s.index.isin([4, 8])), BY_FIVE, "x + z"),
        "11 collinear": lambda: develop(b.assign(z=2 * b.x + 1), Y, "x + z"),
        "11 constant": lambda: develop(b.assign(z=1), Y, "x + z"),
        "12 unseen level": lambda: lettered.predict({"x": ["c"]}),
        "12 another case": lambda: lettered.predict({"x": ["B"]}),
        "13 knots": lambda: develop(curved().assign(x=[0] * 36 + [1, 2, 3, 4]), Y, "rcs(x, 4)"),
        "17 nothing to impute from": lambda: pg.impute(b.assign(empty=np.nan)),
        "17 one imputation": lambda: pg.develop(gap, Y, pg.Logistic("p"), missing=pg.Impute(m=1)),
        "18 no events": lambda: validate(b.assign(y=0), Y, "p"),
        "19 percent risks": lambda: validate(b.assign(p=100 * b.p), Y, "p"),
        "19 percent threshold": lambda: pg.validate(b, Y, "p", thresholds=[20]),
        "23 threshold of 1": lambda: pg.validate(b, Y, "p", thresholds=[1]),
        "24 horizon, predicting": lambda: lettered.predict({"x": ["a"]}, horizon=10),
        "24 horizon, validating": lambda: validate(s, replace(BY_FIVE, horizon=10), "r"),
        "25 time zero": lambda: fitted(s.assign(time=[0, *s.time[1:]]), BY_FIVE, pg.Weibull("x")),
        "25 negative time": lambda: validate(s.assign(time=[-1, *s.time[1:]]), BY_FIVE, "r"),
        "28 centring": lambda: pg.Equation.cox("0.05*age", baseline_survival={5: 0.9}),
        "28 spline scaling": lambda: pg.Equation.logistic("-3 + 0.02s(x)", knots=knots),
        "28 Weibull form": lambda: pg.Equation.weibull("2 - x", shape=1.5),
        "28 absent predictor": lambda: lettered.predict(pd.DataFrame({"age": [70]})),
        "29 no error": lambda: pg.meta_analyse([0.9, 0.91], [0.1, 0], measure="calibration_slope"),
        "30 C of 1": lambda: pg.meta_analyse([0.8, 1], [0.04, 0.01], measure="auc"),
    }


def test_messages(folder, ten_binary, ten_followed):
    text = ""
    for name, call in refusals(ten_binary, ten_followed).items():
        with pytest.raises(pg.PrognosError) as caught:
            call()
        text += f"[{name}]\n{caught.value}\n\n"
    if os.environ.get("PROGNOS_REWRITE_MESSAGES"):
        SNAPSHOT.write_text(text, encoding="utf-8")
    assert text == SNAPSHOT.read_text(encoding="utf-8")
