"""Each workload: its data, the public call, and the peer that does the same job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import prognos as pg
from benchmarks import data
from benchmarks.peers import in_r, rust_survival_loop, scikit_learn_loop

Y = pg.Binary("y")
FIVE_YEARS = pg.TimeToEvent("time", "status", horizon=1825)
MODELLED_CENSORING = pg.TimeToEvent("time", "status", horizon=1825, censoring="x1 + x2 + x3")
ONE_CAUSE = pg.TimeToEvent("time", "event", horizon=1825)
TWO_CAUSES = pg.TimeToEvent("time", "status", horizon=1825, event_value=1, competing_values=[2])
BINARY_PANEL = [
    *["auc", "brier", "nagelkerke_r2", "calibration_slope", "joint_intercept", "u_test"],
    *["ici", "e90", "emax", "net_benefit"],
]


@dataclass(frozen=True)
class Workload:
    """`call(frame, **options)` does `units` units of work. `same_measures` matches the peer's."""

    title: str
    make: Callable
    rows: int
    call: Callable
    same_measures: dict
    units: int
    peer_name: str
    peer: Callable
    target: int
    default_target: int | None = None  # for the call as users make it, with every measure


def all_x(frame):
    return " + ".join(name for name in frame if name.startswith("x"))


def bootstrap(title, make, rows, outcome, recipe, measures, peer_name, peer, target, resamples=500):
    def call(frame, **options):
        scheme = pg.Bootstrap(resamples)
        own = outcome(frame) if callable(outcome) else outcome
        return pg.develop(frame, own, recipe(all_x(frame)), validation=scheme, **options)

    same = {"measures": measures}
    return Workload(
        f"{title}, per resample", make, rows, call, same, resamples, peer_name, peer, target
    )


def family(title, outcome, recipe, measure, peer_name, peer, repeats, resamples=500):
    arguments = (outcome, recipe, measure, peer_name, in_r(peer, repeats), 10, resamples)
    return bootstrap(title, data.every_outcome, 3000, *arguments)


def with_fp(formula):
    terms = formula.split(" + ")
    return pg.Logistic(
        " + ".join(f"fp({x})" if x in ("x1", "x2", "x6", "x7") else x for x in terms)
    )


def tuned_once(title, make, rows, recipe, peer):
    def call(frame, **options):
        return pg.develop(frame, Y, recipe, validation=None, **options)

    same, name = {"measures": ["auc"]}, "cv.glmnet, 20 strengths"
    return Workload(f"{title}, one fit", make, rows, call, same, 1, name, in_r(peer, 3), 3)


def simulate(frame, **options):
    base = pg.develop(frame, Y, pg.Logistic(all_x(frame)), validation=None, measures="auc")
    return pg.plan.added_predictors(
        base, count=3, prevalence=0.2, odds_ratio=4, repeats=500, **options
    )


W1 = bootstrap(
    "Logistic bootstrap, 20 predictors",
    partial(data.logistic, p=20, sd=1.2, rate=0.07),
    40_000,
    Y,
    pg.Logistic,
    ["auc", "calibration_slope"],
    "warm scikit-learn loop",
    scikit_learn_loop,
    35,
)
W3 = bootstrap(
    "Cox bootstrap, 15 predictors",
    data.followed,
    10_000,
    lambda frame: pg.TimeToEvent("time", "status", horizon=frame.time.max()),
    pg.Cox,
    ["harrell_c", "hazard_slope"],
    "warm loop over survival (Rust)",
    rust_survival_loop,
    25,
)
WORKLOADS = {
    "w1": replace(W1, default_target=20),
    "w1-small": replace(W1, rows=1000, target=50),
    "w2": bootstrap(
        "Exact backward selection, 25 predictors",
        partial(data.logistic, p=25, sd=1.1, rate=0.1, active=10),
        6560,
        Y,
        lambda formula: pg.Logistic(formula).backward(),
        ["auc", "calibration_slope"],
        "rms, approximate fastbw",
        in_r("fastbw", 30),
        50,
    ),
    "w3": replace(W3, default_target=15),
    "w3-r": replace(W3, peer_name="warm coxph.fit loop", peer=in_r("coxph", 50), target=20),
    "w4": Workload(
        "Chained equations, 15 columns, 10 iterations, per imputation",
        data.incomplete,
        10_000,
        partial(pg.impute, m=20, iterations=10),
        {"methods": dict.fromkeys(["x2", "x3", "x6"], "pmm")},
        20,
        "mice",
        in_r("mice", 2),
        131,
    ),
    "w5": Workload(
        "Binary validation",
        data.binary_risks,
        1_000_000,
        lambda frame, **options: pg.validate(frame, Y, "p", **options),
        {"measures": BINARY_PANEL, "resamples": 0},
        1,
        "val.prob, pROC, net benefit",
        in_r("val_prob", 1),
        100,
    ),
    "w6a": Workload(
        "Survival validation with standard errors",
        data.five_year_risks,
        100_000,
        lambda frame, **options: pg.validate(frame, FIVE_YEARS, "p_new", **options),
        {"measures": ["harrell_c", "uno_c", "auc", "brier"]},
        1,
        "concordance, Score",
        in_r("score", 3),
        59,
    ),
    "w6b": Workload(
        "Censored NRI and IDI, per resample",
        data.five_year_risks,
        4052,
        lambda frame, **options: pg.compare(
            frame, FIVE_YEARS, "p_old", "p_new", cuts=[0.1, 0.2, 0.3], resamples=1000, **options
        ),
        {"measures": ["nri", "idi"]},
        1000,
        "hand-vectorised R",
        in_r("nri", 1000),
        23,
    ),
    "w7": Workload(
        "Simulate 3 predictors, refit and score, per repeat",
        partial(data.logistic, p=15, sd=0.68, rate=0.084),
        75_225,
        simulate,
        {"measures": ["auc", "nagelkerke_r2", "distinct_share"], "resamples": 0},
        500,
        "glm.fit, concordance",
        in_r("simulation", 8),
        140,
    ),
    "w8": tuned_once(
        "Tuned lasso, 5,000 markers",
        data.markers,
        300,
        pg.Logistic("starts_with('x')", penalty=pg.Lasso()),
        "wide_lasso",
    ),
    "w9": Workload(
        "Chained equations, 60 incomplete columns, 10 iterations, per imputation",
        data.all_incomplete,
        5000,
        partial(pg.impute, m=20, iterations=10),
        {"methods": {f"x{number}": "pmm" for number in range(1, 61)}},
        20,
        "mice, all by matching",
        in_r("mice_pmm", 1),
        150,
    ),
    "w10": tuned_once(
        "Tuned ridge, a code of 500 levels",
        data.diagnoses,
        50_000,
        pg.Logistic("starts_with('x') + C(diagnosis)", penalty=pg.Ridge()),
        "coded_ridge",
    ),
    "w11-cox": Workload(
        "Cox bootstrap with weights, delayed entry and strata, per resample",
        data.sampled_late,
        5000,
        lambda frame, **options: pg.develop(
            frame,
            pg.TimeToEvent("time", "status", 1825, entry="entry", follow_up="all"),
            pg.Cox(f"{all_x(frame)} + strata(site)"),
            weights="weight",
            validation=pg.Bootstrap(500),
            **options,
        ),
        {"measures": ["auc"]},
        500,
        "agreg.fit, the fit alone",
        in_r("agreg", 50),
        5,
    ),
    "w11-censoring": Workload(
        "Survival validation with Cox censoring weights and standard errors",
        data.risks_and_predictors,
        5000,
        lambda frame, **options: pg.validate(frame, MODELLED_CENSORING, "p", **options),
        {"measures": ["auc", "brier"]},
        1,
        "Score",
        in_r("score_cox", 1),
        100,
    ),
    "w11-ordinal": bootstrap(
        "Proportional odds bootstrap, 4 classes",
        data.graded,
        5000,
        pg.Ordinal("grade"),
        pg.ProportionalOdds,
        ["ordinal_c"],
        "lrm.fit, the fit alone",
        in_r("lrm", 30),
        20,
    ),
    "w11-multinomial": bootstrap(
        "Multinomial bootstrap, 4 classes",
        data.graded,
        5000,
        pg.Nominal("grade"),
        pg.Multinomial,
        ["pdi"],
        "multinom, the fit alone",
        in_r("multinom", 15),
        30,
    ),
    "w11-royston-parmar": bootstrap(
        "Royston-Parmar bootstrap, 4 degrees of freedom",
        lambda rng, rows: data.followed(rng, rows, 10),
        5000,
        pg.TimeToEvent("time", "status", 1826, follow_up="all"),
        lambda terms: pg.RoystonParmar(terms, df=4),
        ["harrell_c"],
        "flexsurvspline, the fit alone",
        in_r("flexsurv", 4),
        300,
    ),
    "w11-random-intercept": bootstrap(
        "Random-intercept logistic bootstrap, 40 centres",
        data.in_centres,
        5000,
        pg.Binary("y"),
        lambda terms: pg.Logistic(f"{terms} + random(centre)"),
        ["auc"],
        "glmer, the fit alone",
        in_r("glmer", 4),
        100,
    ),
    "linear": family("Linear", pg.Continuous("z"), pg.Linear, "r2", "lm", "lm", 200),
    "weibull": family("Weibull", ONE_CAUSE, pg.Weibull, "harrell_c", "survreg", "survreg", 50),
    "fine-gray": family("Fine-Gray", TWO_CAUSES, pg.FineGray, "harrell_c", "crr", "crr", 2),
    "cause-specific": family(
        "Cause-specific Cox", TWO_CAUSES, pg.CauseSpecificCox, "harrell_c", "CSC", "csc", 5
    ),
    "firth": family(
        "Firth", Y, partial(pg.Logistic, penalty="firth"), "auc", "logistf", "logistf", 20
    ),
    "ridge": family(
        "Tuned ridge",
        Y,
        partial(pg.Logistic, penalty=pg.Ridge()),
        "auc",
        "cv.glmnet",
        "ridge",
        3,
        100,
    ),
    "lasso": family(
        "Tuned lasso",
        Y,
        partial(pg.Logistic, penalty=pg.Lasso()),
        "auc",
        "cv.glmnet",
        "lasso",
        3,
        100,
    ),
    "fp": family("Four fractional polynomials", Y, with_fp, "auc", "glm.fit loop", "fp", 1, 100),
}
