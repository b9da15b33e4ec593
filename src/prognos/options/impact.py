"""The verbs that design and analyse impact studies."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from datetime import date
from typing import Any

from prognos.options import shared
from prognos.options.declaration import declared, option, optional, required, share
from prognos.options.plan import LOWEST
from prognos.options.shared import Repeated

MOST_ALLOCATED = 100_000


def _cost(text: str) -> Any:
    return optional(f"The cost of {text}.", least=0, most=1e15)


ALPHA = option(0.05, "The two-sided level of the test.", above=0, below=0.5)
HARMONICS = option(2, "Sine waves that describe the season.", least=1, most=12)
SEASON = optional(
    "Time points in a seasonal cycle, such as 12; 0 for none. Two years of dates imply one.",
    least=2,
    most=1000,
    choices=(0,),
)


@declared
class OnPatients(Repeated):
    """The options of the analyses of a trial or a series."""

    data: Any = required(shared.DATA)
    outcome: Any = required(shared.OUTCOME)
    _: KW_ONLY
    missing: Any = shared.MISSING_RULE


@declared
class ClusterTrial(OnPatients):
    """Analyse a parallel cluster randomised trial.

    Generalised estimating equations give `odds_ratio`, `risk_difference` and `risk_ratio`, or
    `mean_difference`, all averaged over clusters. There are also `icc`, `icc_corrected` for few
    clusters, and `cluster_level_difference`, from the clusters' means alone.

    Example:
        >>> trial = pg.datasets.gbsg().eval("ward = index % 12").eval("arm = ward % 2")
        >>> result = pg.impact.cluster_trial(trial, pg.Binary("status"), arm="arm", cluster="ward")
        >>> print(f"{result['odds_ratio'].value:.2f}")
        1.28
    """

    _: KW_ONLY
    arm: str = required("The column that says who had the intervention.", points_at="column")
    cluster: str = required(
        "The column of the units randomised, such as hospitals.", points_at="column"
    )
    covariates: Any = optional(
        "What to adjust for: a formula, or columns.", points_at="formula", key_type=str
    )
    treated: Any = optional(
        "The intervention's value of arm, unless it is 1, yes or the one not called control.",
        key_type=Any,
    )
    correlation: str = option(
        "exchangeable", "The working correlation.", choices=("exchangeable", "independence")
    )
    errors: str = option(
        "bias_reduced",
        "The standard errors; bias_reduced is right with few clusters.",
        choices=("bias_reduced", "mancl_derouen", "sandwich"),
    )


@declared
class SteppedWedge(ClusterTrial):
    """Analyse a stepped-wedge trial, adjusted for period.

    `arm` says whether the patient's cluster had begun. Each period has its own level, and the
    effect is taken to be immediate and lasting. The estimates are those of `cluster_trial`.

    Example:
        >>> wedge = pg.datasets.gbsg().eval("ward = index % 9").eval("year = index % 4")
        >>> wedge["begun"] = wedge["year"] > wedge["ward"] % 3
        >>> roles = {"arm": "begun", "cluster": "ward", "period": "year"}
        >>> result = pg.impact.stepped_wedge(wedge, pg.Binary("status"), **roles)
        >>> print(f"{result['odds_ratio'].value:.2f}")
        1.05
    """

    _: KW_ONLY
    period: str = required("The column of the periods between steps.", points_at="column")


@declared
class InterruptedTimeSeries(OnPatients):
    """Estimate how the level and trend of a series changed when an intervention began.

    Rows are time points, or patients whose outcomes are averaged at each time. Segmented regression
    with AR(1) errors gives `level_change`, `trend_change`, and the distance from the continued
    trend on average (`mean_effect`) and at the end (`final_effect`), in the outcome's unit.

    Example:
        >>> series = {"month": range(12), "rate": [5, 7, 6, 5, 7, 6, 2, 3, 1, 3, 2, 2]}
        >>> rate = pg.Continuous("rate")
        >>> result = pg.impact.interrupted_time_series(series, rate, time="month", start=6)
        >>> print(f"{result['level_change'].value:.1f}")
        -4.1
    """

    _: KW_ONLY
    time: str = required(
        "The column of numbers, dates, months (2024-03) or quarters.", points_at="column"
    )
    start: Any = required(
        "The first time under the intervention.", key_type=int | float | date | str
    )
    denominator: str | None = optional(
        "If the outcome counts events: the column of patients or time at risk.", points_at="column"
    )
    every: str | None = optional(
        "Group patients' dates into time points of this length.",
        choices=("day", "week", "month", "quarter", "year"),
    )
    season: float | None = SEASON
    harmonics: int = HARMONICS
    before_after: bool = option(False, "Also give the plain before_after_difference.")


@declared
class DecisionRule(Repeated):
    """Set a decision rule against what clinicians did: treated, missed, spared and cost.

    `result[measure]` is rule minus clinicians per 1,000 patients, and `result[measure, "rule"]` and
    `result[measure, "clinicians"]` each alone. `missed` had the event untreated, and `spared` had
    neither. Outcomes are taken as observed, whatever the treatment.

    Example:
        >>> table = pg.datasets.gbsg().assign(risk=lambda women: women.nodes / 60)
        >>> rule = {"cuts": 0.1, "decision": "hormone_therapy"}
        >>> result = pg.impact.decision_rule(table, pg.Binary("status"), "risk", **rule)
        >>> print(f"{result['missed'].value:.0f}")
        -51
    """

    data: Any = required(shared.DATA)
    outcome: Any = required(shared.OUTCOME)
    model: Any = required(shared.MODEL_OR_RISK)
    _: KW_ONLY
    decision: str = required("The column of what the clinicians did.", points_at="column")
    treated: Any = optional(
        "The values of decision that count as treated, unless that is 1 or yes.", key_type=list[Any]
    )
    cuts: Any = optional(
        "The risks, or a score's totals, at which higher classes begin; by default its own.",
        key_type=list[float],
    )
    actions: Sequence[str] | None = optional("Each class's action, lowest first.")
    treat: Any = optional(
        "The actions or classes that count as treated; by default the highest.", key_type=list[str]
    )
    treatment_cost: float | None = _cost("treating one patient")
    missed_cost: float | None = _cost("one event in a patient who was not treated")
    percent: bool = shared.PERCENT
    missing: Any = shared.MISSING_RULE


@declared
class ClusterPower:
    """The options of every planned cluster trial."""

    _: KW_ONLY
    cluster_size: Any = required(
        "Patients per cluster (in a wedge, per period): the mean, or one for each cluster.",
        least=1,
        most=1e7,
        key_type=float | list[float],
    )
    icc: float = required("The intracluster correlation.", least=0, most=0.99)
    power: float | None = share(
        None, "The power to reach, if the number of clusters is not given; 0.8 unless you say."
    )
    control_risk: float | None = share(None, "For a binary outcome: the risk in controls.")
    treated_risk: float | None = share(None, "The risk under the intervention.")
    difference: float | None = optional(
        "For a continuous outcome: the difference in means.", above=LOWEST
    )
    sd: float | None = optional("That outcome's total SD.", above=0)
    size_cv: float = option(
        0, "The SD of the clusters' sizes, divided by their mean.", least=0, most=2
    )
    alpha: float = ALPHA
    seed: int = shared.SEED


@declared
class ClusterTrialPower(ClusterPower):
    """Find the power, or the number of clusters, of a parallel cluster trial.

    It is that of the test that `cluster_trial` will run: for risks, that of the odds ratio.

    Example:
        >>> result = pg.impact.cluster_trial_power(difference=1, sd=4, cluster_size=80, icc=0.03)
        >>> print(result["clusters_per_arm"].value)
        12.0
    """

    _: KW_ONLY
    clusters_per_arm: int | None = optional("Find the power with this many clusters in each arm.")


@declared
class SteppedWedgePower(ClusterPower):
    """Find the power, or the number of clusters, of a stepped wedge.

    Each period has new patients. Those of a cluster correlate by `icc` within a period, and by
    `icc * cluster_autocorrelation` between periods.

    Example:
        >>> design = {"steps": 4, "cluster_size": 20, "icc": 0.05}
        >>> print(pg.impact.stepped_wedge_power(difference=1, sd=4, **design)["clusters"].value)
        20.0
    """

    _: KW_ONLY
    steps: int = required(
        "How many times clusters switch. There is one period more.", least=2, most=30
    )
    cluster_autocorrelation: float = option(
        1, "The correlation of a cluster's level between periods.", least=0, most=1
    )
    clusters_per_step: int | None = optional("Find the power with this many clusters at each step.")


@declared
class TimeSeriesPower:
    """Find the power of an interrupted time series by simulation.

    `result["power"]` is that of the change in level or, if none is expected, in trend.

    Example:
        >>> series = {"before": 24, "after": 24, "sd": 1, "autocorrelation": 0.4, "repeats": 500}
        >>> print(f"{pg.impact.time_series_power(level_change=2, **series)['power'].value:.1f}")
        0.7
    """

    _: KW_ONLY
    before: int = required("Time points before the intervention.", least=0, most=1000)
    after: int = required("Time points from its start.", least=0, most=1000)
    sd: float = required("The SD of the points around their trend and season.", above=0)
    autocorrelation: float = required(
        "The correlation of neighbouring time points.", above=-1, below=1
    )
    level_change: float = option(0, "The change in level to detect.", above=LOWEST)
    trend_change: float = option(0, "The change in trend, per time point.", above=LOWEST)
    season: float | None = SEASON
    harmonics: int = HARMONICS
    alpha: float = ALPHA
    repeats: int = option(10_000, "How many series to simulate.", least=100, most=50_000)
    seed: int = shared.SEED


@declared
class Allocate:
    """Allocate clusters at random to arms, or to the steps of a wedge.

    Numbers differ by one at most, overall and within each stratum. The allocation depends on the
    names and the seed, not on the order of the rows.

    Example:
        >>> pg.impact.allocate(3, steps=3, seed=7).table("allocation")["step"].tolist()
        [3, 2, 1]
    """

    clusters: Any = required(
        "The number of clusters, their names, or a table of them.", python_only=True
    )
    _: KW_ONLY
    arms: Sequence[str] | None = optional("The arms' names; by default control and intervention.")
    steps: int | None = optional(
        "For a stepped wedge: the number of steps.", least=2, most=MOST_ALLOCATED
    )
    cluster: str | None = optional(
        "In a table: the column of the clusters' names.", points_at="column"
    )
    strata: Any = option(
        (), "In a table: columns within which to balance.", points_at="column", key_type=list[str]
    )
    seed: int = option(0, "The seed. Choose your own, and record it.", least=0)
