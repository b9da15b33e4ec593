"""The verbs that design and analyse impact studies."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date
from typing import Annotated, Any

from prognos.options.declaration import Option
from prognos.options.plan import LOWEST, Number, share
from prognos.options.shared import (
    DataOption,
    MissingOption,
    ModelOrRiskOption,
    OutcomeOption,
    PercentOption,
    Repeated,
    SeedOption,
)

MOST_ALLOCATED = 100_000


def _column(text: str) -> Option:
    return Option(text, points_at="column")


def _cost(text: str) -> Option:
    return Option(f"The cost of {text}.", least=0, most=1e15)


AlphaOption = Annotated[float, Option("The two-sided level of the test.", above=0, below=0.5)]
HarmonicsOption = Annotated[int, Option("Sine waves that describe the season.", least=1, most=12)]
SeasonOption = Annotated[
    Number,
    Option(
        "Time points in a seasonal cycle, such as 12; 0 for none. Two years of dates imply one.",
        least=2,
        most=1000,
        choices=(0,),
    ),
]


@dataclass(frozen=True)
class OnPatients(Repeated):
    """The options of the analyses of a trial or a series."""

    data: DataOption
    outcome: OutcomeOption
    _: KW_ONLY
    missing: MissingOption = "refuse"


@dataclass(frozen=True, kw_only=True)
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

    arm: Annotated[str, _column("The column that says who had the intervention.")]
    cluster: Annotated[str, _column("The column of the units randomised, such as hospitals.")]
    covariates: Annotated[
        Any, Option("What to adjust for: a formula, or columns.", points_at="formula", key_type=str)
    ] = None
    treated: Annotated[
        Any,
        Option(
            "The intervention's value of arm, unless it is 1, yes or the one not called control.",
            key_type=Any,
        ),
    ] = None
    correlation: Annotated[
        str, Option("The working correlation.", choices=("exchangeable", "independence"))
    ] = "exchangeable"
    errors: Annotated[
        str,
        Option(
            "The standard errors; bias_reduced is right with few clusters.",
            choices=("bias_reduced", "mancl_derouen", "sandwich"),
        ),
    ] = "bias_reduced"


@dataclass(frozen=True, kw_only=True)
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

    period: Annotated[str, _column("The column of the periods between steps.")]


@dataclass(frozen=True, kw_only=True)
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

    time: Annotated[str, _column("The column of numbers, dates, months (2024-03) or quarters.")]
    start: Annotated[
        Any, Option("The first time under the intervention.", key_type=int | float | date | str)
    ]
    denominator: Annotated[
        str | None, _column("If the outcome counts events: the column of patients or time at risk.")
    ] = None
    every: Annotated[
        str | None,
        Option(
            "Group patients' dates into time points of this length.",
            choices=("day", "week", "month", "quarter", "year"),
        ),
    ] = None
    season: SeasonOption = None
    harmonics: HarmonicsOption = 2
    before_after: Annotated[bool, Option("Also give the plain before_after_difference.")] = False


@dataclass(frozen=True)
class DecisionRule(Repeated):
    """Set a decision rule against what clinicians did: treated, missed, spared and cost.

    `result[measure]` is rule minus clinicians per 1,000 patients, and `result[measure, "rule"]` and
    `result[measure, "clinicians"]` each alone. `missed` had the event untreated, and `spared` had
    neither. Outcomes are taken as observed, whatever the treatment.

    Example:
        >>> table = pg.datasets.gbsg().eval("risk = nodes / 60")
        >>> rule = {"cuts": 0.1, "decision": "hormone_therapy"}
        >>> result = pg.impact.decision_rule(table, pg.Binary("status"), "risk", **rule)
        >>> print(f"{result['missed'].value:.0f}")
        -51
    """

    data: DataOption
    outcome: OutcomeOption
    model: ModelOrRiskOption
    _: KW_ONLY
    decision: Annotated[str, _column("The column of what the clinicians did.")]
    treated: Annotated[
        Any,
        Option(
            "The values of decision that count as treated, unless that is 1 or yes.",
            key_type=list[Any],
        ),
    ] = None
    cuts: Annotated[
        Any,
        Option(
            "The risks at which each higher class begins; by default the model's own.",
            key_type=list[float],
        ),
    ] = None
    actions: Annotated[Sequence[str] | None, Option("Each class's action, lowest first.")] = None
    treat: Annotated[
        Any,
        Option(
            "The actions or classes that count as treated; by default the highest.",
            key_type=list[str],
        ),
    ] = None
    treatment_cost: Annotated[Number, _cost("treating one patient")] = None
    missed_cost: Annotated[Number, _cost("one event in a patient who was not treated")] = None
    percent: PercentOption = False
    missing: MissingOption = "refuse"


@dataclass(frozen=True, kw_only=True)
class ClusterPower:
    """The options of every planned cluster trial."""

    cluster_size: Annotated[
        Any,
        Option(
            "Patients per cluster (in a wedge, per period): the mean, or one for each cluster.",
            least=1,
            most=1e7,
            key_type=float | list[float],
        ),
    ]
    icc: Annotated[float, Option("The intracluster correlation.", least=0, most=0.99)]
    power: Annotated[
        Number,
        share("The power to reach, if the number of clusters is not given; 0.8 unless you say."),
    ] = None
    control_risk: Annotated[Number, share("For a binary outcome: the risk in controls.")] = None
    treated_risk: Annotated[Number, share("The risk under the intervention.")] = None
    difference: Annotated[
        Number, Option("For a continuous outcome: the difference in means.", above=LOWEST)
    ] = None
    sd: Annotated[Number, Option("That outcome's total SD.", above=0)] = None
    size_cv: Annotated[
        float, Option("The SD of the clusters' sizes, divided by their mean.", least=0, most=2)
    ] = 0
    alpha: AlphaOption = 0.05
    seed: SeedOption = 0


@dataclass(frozen=True, kw_only=True)
class ClusterTrialPower(ClusterPower):
    """Find the power, or the number of clusters, of a parallel cluster trial.

    It is that of the test that `cluster_trial` will run: for risks, that of the odds ratio.

    Example:
        >>> result = pg.impact.cluster_trial_power(difference=1, sd=4, cluster_size=80, icc=0.03)
        >>> print(result["clusters_per_arm"].value)
        12.0
    """

    clusters_per_arm: Annotated[
        int | None, Option("Find the power with this many clusters in each arm.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class SteppedWedgePower(ClusterPower):
    """Find the power, or the number of clusters, of a stepped wedge.

    Each period has new patients. Those of a cluster correlate by `icc` within a period, and by
    `icc * cluster_autocorrelation` between periods.

    Example:
        >>> design = {"steps": 4, "cluster_size": 20, "icc": 0.05}
        >>> print(pg.impact.stepped_wedge_power(difference=1, sd=4, **design)["clusters"].value)
        20.0
    """

    steps: Annotated[
        int, Option("How many times clusters switch. There is one period more.", least=2, most=30)
    ]
    cluster_autocorrelation: Annotated[
        float, Option("The correlation of a cluster's level between periods.", least=0, most=1)
    ] = 1
    clusters_per_step: Annotated[
        int | None, Option("Find the power with this many clusters at each step.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class TimeSeriesPower:
    """Find the power of an interrupted time series by simulation.

    `result["power"]` is that of the change in level or, if none is expected, in trend.

    Example:
        >>> series = {"before": 24, "after": 24, "sd": 1, "autocorrelation": 0.4, "repeats": 500}
        >>> print(f"{pg.impact.time_series_power(level_change=2, **series)['power'].value:.1f}")
        0.7
    """

    before: Annotated[int, Option("Time points before the intervention.", least=0, most=1000)]
    after: Annotated[int, Option("Time points from its start.", least=0, most=1000)]
    sd: Annotated[float, Option("The SD of the points around their trend and season.", above=0)]
    autocorrelation: Annotated[
        float, Option("The correlation of neighbouring time points.", above=-1, below=1)
    ]
    level_change: Annotated[float, Option("The change in level to detect.", above=LOWEST)] = 0
    trend_change: Annotated[float, Option("The change in trend, per time point.", above=LOWEST)] = 0
    season: SeasonOption = None
    harmonics: HarmonicsOption = 2
    alpha: AlphaOption = 0.05
    repeats: Annotated[int, Option("How many series to simulate.", least=100, most=50_000)] = 10_000
    seed: SeedOption = 0


@dataclass(frozen=True)
class Allocate:
    """Allocate clusters at random to arms, or to the steps of a wedge.

    Numbers differ by one at most, overall and within each stratum. The allocation depends on the
    names and the seed, not on the order of the rows.

    Example:
        >>> pg.impact.allocate(3, steps=3, seed=7).table("allocation")["step"].tolist()
        [3, 2, 1]
    """

    clusters: Annotated[
        Any, Option("The number of clusters, their names, or a table of them.", python_only=True)
    ]
    _: KW_ONLY
    arms: Annotated[
        Sequence[str] | None, Option("The arms' names; by default control and intervention.")
    ] = None
    steps: Annotated[
        int | None,
        Option("For a stepped wedge: the number of steps.", least=2, most=MOST_ALLOCATED),
    ] = None
    cluster: Annotated[str | None, _column("In a table: the column of the clusters' names.")] = None
    strata: Annotated[
        Any,
        Option(
            "In a table: columns within which to balance.", points_at="column", key_type=list[str]
        ),
    ] = ()
    seed: Annotated[int, Option("The seed. Choose your own, and record it.", least=0)] = 0
