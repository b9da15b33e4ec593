"""The verbs that plan a model: sample sizes, new predictors and hypothetical populations."""

from dataclasses import KW_ONLY
from typing import Any

from prognos.options import shared
from prognos.options.declaration import declared, option, optional, required, share
from prognos.options.shared import Repeated, Sampled

HIGHEST_AUC, MOST_PATIENTS, MOST_REPEATS = 0.995, 10_000_000, 1_000_000
DEFAULT_PATIENTS = 10_000
LOWEST = -1e15  # the limit of a number of either sign
CUTS = (0.03, 0.055, 0.12, 0.15)
ADDED_MEASURES = ("auc", "nagelkerke_r2", "distinct_share", "informative_share", "net_benefit")
TRANSPORT_MEASURES = ("auc", "calibration_in_the_large", "calibration_slope", "oe_ratio", "brier")


def _several(default: Any, text: str, above: float | None = None) -> Any:
    return option(default, text, above=above, key_type=list[float])


def _shares(default: Any, text: str) -> Any:
    return share(default, text, key_type=list[float])


def _each(default: Any, text: str) -> Any:
    return option(default, text, key_type=float | list[float])


def _matrix(default: Any, text: str) -> Any:
    return option(default, text, key_type=float | list[float] | list[list[float]])


def _width(default: float, measure: str) -> Any:
    return option(default, f"The width of the 95% interval for {measure}.", above=1e-6)


def _outcome_kind(*others: str) -> Any:
    text = "The kind of outcome; survival is time_to_event."
    kinds = ("binary", "time_to_event", "survival", *others)
    return option("binary", text, choices=kinds, key="outcome_kind")


REPEATS = optional(
    "Simulate this many studies. Without it the figures are exact.", least=1, most=MOST_REPEATS
)
PATIENTS = optional(
    f"The size of each simulated study: any development's own, or else {DEFAULT_PATIENTS:,}.",
    least=20,
    most=MOST_PATIENTS,
)
POPULATIONS = optional("Populations, as {name: Population}.", python_only=True)


@declared
class DevelopmentSize:
    """The fewest patients in which to develop a model.

    `result["n"]` meets the criteria of Riley 2019 on overfitting and on the overall risk or mean.
    Plan for `result["n_recommended"]`, which also reaches the calibration slope that they aim at.
    An event needs `event_rate` (or `risk`), and one of `auc`, `cox_snell_r2` and `nagelkerke_r2`.

    Example:
        >>> print(pg.plan.development_size(parameters=24, event_rate=0.17, auc=0.8)["n"].value)
        1189.0
    """

    outcome: str = _outcome_kind("continuous")
    _: KW_ONLY
    parameters: int = required(
        "The number of candidate coefficients, before any selection.", least=1, most=10**6
    )
    event_rate: float | None = optional(
        "The share with the event; for time to event, events per unit of person-time.", above=0
    )
    risk: float | None = share(None, "Or, for time to event: the risk by the horizon.")
    auc: float | None = optional("The anticipated AUC or C.", above=0.5, below=1, is_share=True)
    cox_snell_r2: float | None = share(None, "Or: the anticipated Cox-Snell R².")
    nagelkerke_r2: float | None = share(None, "Or: the anticipated Nagelkerke R².")
    horizon: float | None = optional(
        "For time to event: the time by which risk is predicted.", above=0
    )
    mean_follow_up: float | None = optional("The mean follow-up, in that unit.", above=0)
    r2: float | None = share(None, "For a continuous outcome: the anticipated adjusted R².")
    mean: float | None = optional("For a continuous outcome: its mean.", above=LOWEST)
    sd: float | None = optional("For a continuous outcome: its SD.", above=0)
    shrinkage: float = option(0.9, "The lowest acceptable shrinkage factor.", above=0, below=1)
    optimism: float = option(0.05, "The most optimism in R².", above=1e-6, below=1)
    margin: float | None = share(
        None, "The margin of error of the overall risk (0.05), or of the mean as a share (0.1)."
    )
    events_per_parameter: float = option(10, "The rule of thumb to show too.", above=0)


@declared
class ValidationSize:
    """The fewest patients in which to validate a model with the precision wanted.

    At `result["n"]` no 95% interval is wider than stated (Riley 2021). The model is taken to be
    calibrated, with a normal linear predictor unless `risks` are given. For time to event the
    standard errors come from a simulated cohort (Riley 2022).

    Example:
        >>> print(pg.plan.validation_size(event_rate=0.17, auc=0.8)["n"].value)
        2993.0
    """

    outcome: str = _outcome_kind()
    _: KW_ONLY
    event_rate: float | None = share(None, "The share with the event (by the horizon).")
    auc: float | None = optional("The anticipated AUC.", above=0.5, below=HIGHEST_AUC)
    linear_predictor_mean: float | None = optional(
        "The mean of the linear predictor, if it is known.", above=-200, below=200
    )
    linear_predictor_sd: float | None = optional(
        "Its SD. Otherwise that follows from the AUC.", above=1e-6, below=20
    )
    risks: Any = optional("Predicted risks like those expected.", python_only=True)
    censored: float | None = optional(
        "For time to event: the chance that follow-up ends before the horizon.", least=0, below=0.99
    )
    threshold: float | None = share(None, "A risk at which net benefit is to be estimated.")
    sensitivity: float | None = share(None, "The sensitivity at that threshold, if known.")
    specificity: float | None = share(None, "The specificity at that threshold, if known.")
    oe_width: float = _width(0.2, "O/E")
    slope_width: float = _width(0.2, "the calibration slope")
    auc_width: float = _width(0.1, "the AUC")
    net_benefit_width: float = _width(0.2, "net benefit divided by the event rate")
    events: int = option(100, "The rule of thumb to show too, in events.", least=1)
    seed: int = shared.SEED


@declared
class LearningCurve(Sampled):
    """Develop a model in subsets of growing size, and score it in the other patients.

    Subsets keep the event rate, and every step of the recipe is repeated in each.
    `result[measure, size]` is the mean over repeats; the table "learning_curve" adds their spread.

    Example:
        >>> outcome, recipe = pg.Binary("status"), pg.Logistic("age + log(nodes)")
        >>> result = pg.plan.learning_curve(pg.datasets.gbsg(), outcome, recipe, sizes=[50, 400])
        >>> print(f"{result['auc', 50].value:.2f} {result['auc', 400].value:.2f}")
        0.61 0.65
    """

    data: Any = required(shared.DATA)
    outcome: Any = required(shared.OUTCOME)
    recipe: Any = required(shared.RECIPE)
    _: KW_ONLY
    sizes: Any = optional(
        "The numbers of patients to develop in; by default six, up to 80% of all.",
        key_type=list[int],
    )
    repeats: int = option(50, "Random subsets of each size.", least=2, most=MOST_REPEATS)
    missing: Any = shared.MISSING_RULE
    measures: Any = optional(
        "The measures; by default auc, calibration_slope and brier, or r2 and rmse.",
        key_type=list[str],
    )


@declared
class Scenarios:
    """A base model and new predictors, apart from their strength. Lists make a grid."""

    base: Any = required("A `Baseline`, or the result of `develop`.", python_only=True)
    _: KW_ONLY
    count: Any = option(1, "How many predictors are added.", least=1, most=100, key_type=list[int])
    prevalence: Any = _shares(None, "The share of all patients who have each new predictor.")
    continuous: bool = option(False, "The new predictors are continuous, with odds ratios per SD.")
    correlation: Any = _several(
        0, "The correlation between new predictors, within cases and within controls."
    )
    distinct: Any = _shares(
        (0.03, 0.15), "Risks below the first or from the second up are clinically distinct."
    )
    cuts: Any = _shares(CUTS, "Risks that divide patients into strata.")
    informative: Any = _several(
        (0.1, 10), "A stratum is informative if its likelihood ratio is outside these two.", 0
    )


@declared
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

    _: KW_ONLY
    odds_ratio: Any = required(
        "The univariable odds ratio of each new predictor.",
        above=1e-6,
        below=1e6,
        key_type=list[float],
    )
    repeats: int | None = REPEATS
    patients: int | None = PATIENTS
    resamples: int | None = optional(
        "Fits scored in new cohorts, to correct for optimism; 0 skips that.", least=0
    )
    thresholds: Any = _shares(None, "Risks at which to give net benefit.")
    measures: Any = optional("Only these measures.", choices=ADDED_MEASURES, key_type=list[str])


@declared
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

    _: KW_ONLY
    auc: float | None = share(None, "The AUC to reach.")
    nagelkerke_r2: float | None = share(None, "Or: the Nagelkerke R² to reach.")
    distinct_share: float | None = share(None, "Or: the share at a clinically distinct risk.")
    informative_share: float | None = share(None, "Or: the share in informative strata.")
    net_benefit: float | None = share(None, "Or: the net benefit to reach.")
    threshold: float | None = share(None, "Its threshold; by default the event rate.")


@declared
class NormalPredictors:
    """The options of either kind of population."""

    _: KW_ONLY
    event_rate: float = required("The share with the event.", above=0, below=1, is_share=True)
    sds: Any = _each(1, "The predictors' SDs: overall with odds ratios, or within both classes.")
    correlation: Any = _matrix(
        0, "Likewise their correlation: one for all pairs, one for each pair, or a matrix."
    )
    names: Any = optional("The predictors' names.", key_type=list[str])


@declared
class FromOddsRatios(NormalPredictors):
    """Predictors that are normal in the whole population, with a true logistic model.

    Example:
        >>> pg.plan.Population.from_odds_ratios([1.5, 2], correlation=0.2, event_rate=0.2)
        Population(x1, x2; event rate 0.2, AUC 0.720)
    """

    odds_ratios: Any = required(
        "Each predictor's adjusted odds ratio per unit.", above=0, key_type=list[float]
    )
    _: KW_ONLY
    means: Any = _each(0, "With odds ratios: the predictors' overall means.")


@declared
class FromClasses(NormalPredictors):
    """Predictors that are normal among cases and among controls.

    Example:
        >>> pg.plan.Population.from_classes([0.5, 1], case_sds=1.5, event_rate=0.2)
        Population(x1, x2; event rate 0.2, AUC 0.732)
    """

    case_means: Any = required(
        "The predictors' means among those with the event.", key_type=list[float]
    )
    control_means: Any = _each(0, "Their means among the others.")
    _: KW_ONLY
    case_sds: Any = _each(None, "Their SDs among cases, if the classes differ.")
    control_sds: Any = _each(None, "Their SDs among controls.")
    case_correlation: Any = _matrix(None, "Their correlation among cases.")
    control_correlation: Any = _matrix(None, "Their correlation among controls.")


@declared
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

    populations: Any = required(POPULATIONS)
    _: KW_ONLY
    repeats: int | None = REPEATS
    patients: int | None = PATIENTS
    measures: Any = optional("Only these measures.", choices=TRANSPORT_MEASURES, key_type=list[str])


@declared
class CorrelationSweep:
    """How the AUC of each population's model changes with the correlation of its predictors.

    All pairs of predictors share each correlation. The table "sweep" has the exact figures.

    Example:
        >>> population = pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2)
        >>> result = pg.plan.correlation_sweep(population, correlations=[-0.5, 0, 0.5])
        >>> result.table("sweep")["auc"].round(2).tolist()
        [0.66, 0.71, 0.74]
    """

    populations: Any = required(POPULATIONS)
    _: KW_ONLY
    correlations: Any = _several(
        None, "The correlations to try; by default steps of 0.05 from -0.9 to 0.9."
    )
    control_correlations: Any = _several(
        None, "Hold the controls' correlation at each of these, and vary only the cases'."
    )


@declared
class Reproduce(Repeated):
    """Compute every table and figure of a paper, and set them beside the printed values.

    The table "table3" and its like have the columns printed, computed and verdict, and the notes
    explain the errata. `repeats` adds a simulation at the paper's own sample size.

    Example:
        >>> int(pg.plan.reproduce("kundu2017").table("agreement")["differ"].sum())
        0
    """

    paper: str = required("The paper.", choices=("schummers2016", "kundu2017"))
    _: KW_ONLY
    repeats: int | None = REPEATS
