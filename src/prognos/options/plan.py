"""The verbs that plan a model: sample sizes, new predictors and hypothetical populations."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from prognos.options.declaration import Option
from prognos.options.shared import (
    DataOption,
    MissingOption,
    OutcomeOption,
    RecipeOption,
    Repeated,
    SeedOption,
)

HIGHEST_AUC, MOST_PATIENTS, MOST_REPEATS = 0.995, 10_000_000, 1_000_000
DEFAULT_PATIENTS = 10_000
LOWEST = -1e15  # the limit of a number of either sign
CUTS = (0.03, 0.055, 0.12, 0.15)
ADDED_MEASURES = ("auc", "nagelkerke_r2", "distinct_share", "informative_share", "net_benefit")
TRANSPORT_MEASURES = ("auc", "calibration_in_the_large", "calibration_slope", "oe_ratio", "brier")


def share(text: str) -> Option:
    """A number strictly between 0 and 1."""
    return Option(text, above=0, below=1)


def _several(text: str, above: float | None = None, below: float | None = None) -> Option:
    return Option(text, above=above, below=below, key_type=list[float])


def _each(text: str) -> Option:
    return Option(text, key_type=float | list[float])


def _matrix(text: str) -> Option:
    return Option(text, key_type=float | list[float] | list[list[float]])


def _width(measure: str) -> Option:
    return Option(f"The width of the 95% interval for {measure}.", above=1e-6)


def _outcome_kind(*others: str) -> Option:
    kinds = ("binary", "time_to_event", "survival", *others)
    return Option(
        "The kind of outcome; survival is time_to_event.", choices=kinds, key="outcome_kind"
    )


Number = float | None
RepeatsOption = Annotated[
    int | None,
    Option(
        "Simulate this many studies. Without it the figures are exact.", least=1, most=MOST_REPEATS
    ),
]
PatientsOption = Annotated[
    int | None,
    Option(
        f"The size of each simulated study: any development's own, or else {DEFAULT_PATIENTS:,}.",
        least=20,
        most=MOST_PATIENTS,
    ),
]
PopulationsOption = Annotated[Any, Option("Populations, as {name: Population}.", python_only=True)]


@dataclass(frozen=True)
class DevelopmentSize:
    """The fewest patients in which to develop a model, by Riley's criteria.

    `result["n"]` limits overfitting and estimates the overall risk or mean precisely (Riley 2019).
    An event needs `event_rate`, and one of `auc`, `cox_snell_r2` and `nagelkerke_r2`.

    Example:
        >>> print(pg.plan.development_size(parameters=24, event_rate=0.17, auc=0.8)["n"].value)
        1189.0
    """

    outcome: Annotated[str, _outcome_kind("continuous")] = "binary"
    _: KW_ONLY
    parameters: Annotated[
        int,
        Option("The number of candidate coefficients, before any selection.", least=1, most=10**6),
    ]
    event_rate: Annotated[
        Number,
        Option(
            "The share with the event; for time to event, events per unit of person-time.", above=0
        ),
    ] = None
    auc: Annotated[Number, Option("The anticipated AUC or C.", above=0.5, below=1)] = None
    cox_snell_r2: Annotated[Number, share("Or: the anticipated Cox-Snell R².")] = None
    nagelkerke_r2: Annotated[Number, share("Or: the anticipated Nagelkerke R².")] = None
    horizon: Annotated[
        Number, Option("For time to event: the time by which risk is predicted.", above=0)
    ] = None
    mean_follow_up: Annotated[Number, Option("The mean follow-up, in that unit.", above=0)] = None
    r2: Annotated[Number, share("For a continuous outcome: the anticipated adjusted R².")] = None
    mean: Annotated[Number, Option("For a continuous outcome: its mean.", above=LOWEST)] = None
    sd: Annotated[Number, Option("For a continuous outcome: its SD.", above=0)] = None
    shrinkage: Annotated[float, share("The lowest acceptable shrinkage factor.")] = 0.9
    optimism: Annotated[float, Option("The most optimism in R².", above=1e-6, below=1)] = 0.05
    margin: Annotated[
        Number,
        share("The margin of error of the overall risk (0.05), or of the mean as a share (0.1)."),
    ] = None
    events_per_parameter: Annotated[float, Option("The rule of thumb to show too.", above=0)] = 10


@dataclass(frozen=True)
class ValidationSize:
    """The fewest patients in which to validate a model with the precision wanted.

    At `result["n"]` no 95% interval is wider than stated (Riley 2021). The model is taken to be
    calibrated, with a normal linear predictor unless `risks` are given. For time to event the
    standard errors come from a simulated cohort (Riley 2022).

    Example:
        >>> print(pg.plan.validation_size(event_rate=0.17, auc=0.8)["n"].value)
        2993.0
    """

    outcome: Annotated[str, _outcome_kind()] = "binary"
    _: KW_ONLY
    event_rate: Annotated[Number, share("The share with the event (by the horizon).")] = None
    auc: Annotated[Number, Option("The anticipated AUC.", above=0.5, below=HIGHEST_AUC)] = None
    linear_predictor_mean: Annotated[
        Number, Option("The mean of the linear predictor, if it is known.", above=-200, below=200)
    ] = None
    linear_predictor_sd: Annotated[
        Number, Option("Its SD. Otherwise that follows from the AUC.", above=1e-6, below=20)
    ] = None
    risks: Annotated[Any, Option("Predicted risks like those expected.", python_only=True)] = None
    censored: Annotated[
        Number,
        Option(
            "For time to event: the chance that follow-up ends before the horizon.",
            least=0,
            below=0.99,
        ),
    ] = None
    threshold: Annotated[Number, share("A risk at which net benefit is to be estimated.")] = None
    sensitivity: Annotated[Number, share("The sensitivity at that threshold, if known.")] = None
    specificity: Annotated[Number, share("The specificity at that threshold, if known.")] = None
    oe_width: Annotated[float, _width("O/E")] = 0.2
    slope_width: Annotated[float, _width("the calibration slope")] = 0.2
    auc_width: Annotated[float, _width("the AUC")] = 0.1
    net_benefit_width: Annotated[float, _width("net benefit divided by the event rate")] = 0.2
    events: Annotated[int, Option("The rule of thumb to show too, in events.", least=1)] = 100
    seed: SeedOption = 0


@dataclass(frozen=True)
class LearningCurve(Repeated):
    """Develop a model in subsets of growing size, and score it in the other patients.

    Subsets keep the event rate, and every step of the recipe is repeated in each.
    `result[measure, size]` is the mean over repeats; the table "learning_curve" adds their spread.

    Example:
        >>> outcome, recipe = pg.Binary("status"), pg.Logistic("age + log(nodes)")
        >>> result = pg.plan.learning_curve(pg.datasets.gbsg(), outcome, recipe, sizes=[50, 400])
        >>> print(f"{result['auc', 50].value:.2f} {result['auc', 400].value:.2f}")
        0.61 0.65
    """

    data: DataOption
    outcome: OutcomeOption
    recipe: RecipeOption
    _: KW_ONLY
    sizes: Annotated[
        Any,
        Option(
            "The numbers of patients to develop in; by default six, up to 80% of all.",
            key_type=list[int],
        ),
    ] = None
    repeats: Annotated[int, Option("Random subsets of each size.", least=2, most=MOST_REPEATS)] = 50
    missing: MissingOption = "refuse"
    measures: Annotated[
        Any,
        Option(
            "The measures; by default auc, calibration_slope and brier, or r2 and rmse.",
            key_type=list[str],
        ),
    ] = None


@dataclass(frozen=True)
class Scenarios:
    """A base model and new predictors, apart from their strength. Lists make a grid."""

    base: Annotated[Any, Option("A `Baseline`, or the result of `develop`.", python_only=True)]
    _: KW_ONLY
    count: Annotated[
        Any, Option("How many predictors are added.", least=1, most=100, key_type=list[int])
    ] = 1
    prevalence: Annotated[
        Any, _several("The share of all patients who have each new predictor.", 0, 1)
    ] = None
    continuous: Annotated[
        bool, Option("The new predictors are continuous, with odds ratios per SD.")
    ] = False
    correlation: Annotated[
        Any, _several("The correlation between new predictors, within cases and within controls.")
    ] = 0
    distinct: Annotated[
        Any, _several("Risks below the first or from the second up are clinically distinct.", 0, 1)
    ] = (0.03, 0.15)
    cuts: Annotated[Any, _several("Risks that divide patients into strata.", 0, 1)] = CUTS
    informative: Annotated[
        Any, _several("A stratum is informative if its likelihood ratio is outside these two.", 0)
    ] = (0.1, 10)


@dataclass(frozen=True, kw_only=True)
class AddedPredictors(Scenarios, Repeated):
    """What new predictors of a given prevalence and odds ratio would add to a model.

    Given the outcome, they are independent of the logistic base model (Schummers 2016). One
    scenario gives `result[measure]`; lists of values make a grid, in the table "scenarios".
    Simulated studies are refitted, in a development's own patients unless `patients` is given.

    Example:
        >>> base = pg.plan.Baseline(auc=0.68, event_rate=0.08)
        >>> result = pg.plan.added_predictors(base, count=3, prevalence=0.2, odds_ratio=4)
        >>> print(f"{result['auc'].value:.2f}")
        0.82
    """

    odds_ratio: Annotated[
        Any, _several("The univariable odds ratio of each new predictor.", 1e-6, 1e6)
    ]
    repeats: RepeatsOption = None
    patients: PatientsOption = None
    resamples: Annotated[
        int | None,
        Option("Fits scored in new cohorts, to correct for optimism; 0 skips that.", least=0),
    ] = None
    thresholds: Annotated[Any, _several("Risks at which to give net benefit.", 0, 1)] = None
    measures: Annotated[
        Any, Option("Only these measures.", choices=ADDED_MEASURES, key_type=list[str])
    ] = None


@dataclass(frozen=True, kw_only=True)
class RequiredOddsRatio(Scenarios):
    """The odds ratio that new predictors need for a model to reach one target.

    It is the smallest above 1, in a very large cohort, under the assumptions of `added_predictors`.
    A target that no scenario can reach is refused, with the range that is within reach.

    Example:
        >>> base = pg.plan.Baseline(auc=0.68, event_rate=0.08)
        >>> result = pg.plan.required_odds_ratio(base, count=3, prevalence=0.2, auc=0.8)
        >>> print(f"{result['odds_ratio'].value:.1f}")
        3.5
    """

    auc: Annotated[Number, share("The AUC to reach.")] = None
    nagelkerke_r2: Annotated[Number, share("Or: the Nagelkerke R² to reach.")] = None
    distinct_share: Annotated[Number, share("Or: the share at a clinically distinct risk.")] = None
    informative_share: Annotated[Number, share("Or: the share in informative strata.")] = None
    net_benefit: Annotated[Number, share("Or: the net benefit to reach.")] = None
    threshold: Annotated[Number, share("Its threshold; by default the event rate.")] = None


@dataclass(frozen=True, kw_only=True)
class NormalPredictors:
    """The options of either kind of population."""

    event_rate: Annotated[float, share("The share with the event.")]
    sds: Annotated[
        Any, _each("The predictors' SDs: overall with odds ratios, or within both classes.")
    ] = 1
    correlation: Annotated[
        Any,
        _matrix("Likewise their correlation: one for all pairs, one for each pair, or a matrix."),
    ] = 0
    names: Annotated[Any, Option("The predictors' names.", key_type=list[str])] = None


@dataclass(frozen=True)
class FromOddsRatios(NormalPredictors):
    """Predictors that are normal in the whole population, with a true logistic model.

    Example:
        >>> pg.plan.Population.from_odds_ratios([1.5, 2], correlation=0.2, event_rate=0.2)
        Population(x1, x2; event rate 0.2, AUC 0.720)
    """

    odds_ratios: Annotated[Any, _several("Each predictor's adjusted odds ratio per unit.", 0)]
    _: KW_ONLY
    means: Annotated[Any, _each("With odds ratios: the predictors' overall means.")] = 0


@dataclass(frozen=True)
class FromClasses(NormalPredictors):
    """Predictors that are normal among cases and among controls.

    Example:
        >>> pg.plan.Population.from_classes([0.5, 1], case_sds=1.5, event_rate=0.2)
        Population(x1, x2; event rate 0.2, AUC 0.732)
    """

    case_means: Annotated[Any, _several("The predictors' means among those with the event.")]
    control_means: Annotated[Any, _each("Their means among the others.")] = 0
    _: KW_ONLY
    case_sds: Annotated[Any, _each("Their SDs among cases, if the classes differ.")] = None
    control_sds: Annotated[Any, _each("Their SDs among controls.")] = None
    case_correlation: Annotated[Any, _matrix("Their correlation among cases.")] = None
    control_correlation: Annotated[Any, _matrix("Their correlation among controls.")] = None


@dataclass(frozen=True)
class Transport(Repeated):
    """Each population's model in every other: AUC and calibration.

    `result.table()` has a row for each pair. An AUC below 0.5 is reported as it is. In a
    simulation, each model is fitted to one sample and validated in new ones (Kundu 2017).

    Example:
        >>> first = pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2)
        >>> result = pg.plan.transport({"A": first, "B": first.with_correlation(0.5)})
        >>> print(f"{result['auc', 'A in A'].value:.2f} {result['auc', 'A in B'].value:.2f}")
        0.71 0.74
    """

    populations: PopulationsOption
    _: KW_ONLY
    repeats: RepeatsOption = None
    patients: PatientsOption = None
    measures: Annotated[
        Any, Option("Only these measures.", choices=TRANSPORT_MEASURES, key_type=list[str])
    ] = None


@dataclass(frozen=True)
class CorrelationSweep:
    """How the AUC of each population's model changes with the correlation of its predictors.

    All pairs of predictors share each correlation. The table "sweep" has the exact figures.

    Example:
        >>> population = pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2)
        >>> result = pg.plan.correlation_sweep(population, correlations=[-0.5, 0, 0.5])
        >>> result.table("sweep")["auc"].round(2).tolist()
        [0.66, 0.71, 0.74]
    """

    populations: PopulationsOption
    _: KW_ONLY
    correlations: Annotated[
        Any,
        _several("The correlations to try; by default steps of 0.05 from -0.9 to 0.9."),
    ] = None
    control_correlations: Annotated[
        Any, _several("Hold the controls' correlation at each of these, and vary only the cases'.")
    ] = None


@dataclass(frozen=True)
class Reproduce(Repeated):
    """Compute every table and figure of a paper, and set them beside the printed values.

    The table "table3" and its like have the columns printed, computed and verdict, and the notes
    explain the errata. `repeats` adds a simulation at the paper's own sample size.

    Example:
        >>> int(pg.plan.reproduce("kundu2017").table("agreement")["differ"].sum())
        0
    """

    paper: Annotated[str, Option("The paper.", choices=("schummers2016", "kundu2017"))]
    _: KW_ONLY
    repeats: RepeatsOption = None
