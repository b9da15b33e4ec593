"""The options that several verbs have, with their choices and limits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from prognos.options.declaration import Option

MOST_CUTS = 1_000
MOST_JOBS = 1024
MOST_RESAMPLES = 100_000
USUAL_RISK_GROUPS = 10
USUAL_BOOTSTRAP = 500
NAMED_RULES = ("refuse", "complete_cases", "indicator", "mean", "fill_in")
# The value of the key `family` for each regression, with the name of its recipe.
REGRESSIONS = {
    "logistic": "Logistic",
    "linear": "Linear",
    "cox": "Cox",
    "weibull": "Weibull",
    "fine_gray": "FineGray",
    "cause_specific_cox": "CauseSpecificCox",
}

Sampling = Literal["cohort", "case_control"]
TimeTransform = Literal["km", "rank", "identity"]

DataOption = Annotated[Any, Option("The table, with a row for each patient.", points_at="data")]
OutcomeOption = Annotated[
    Any,
    Option("What is predicted: a `Binary`, `TimeToEvent` or `Continuous`.", points_at="outcome"),
]
RecipeOption = Annotated[
    Any,
    Option(
        'Every step that learns from the outcome, such as `Logistic("age + sex").backward()`.',
        points_at="recipe",
    ),
]
ModelOrRiskOption = Annotated[
    Any,
    Option(
        "A model, the name of a column of predicted risks, or a Series of them.",
        points_at="model_or_risk",
    ),
]
PercentOption = Annotated[bool, Option("Columns of predicted risks run from 0 to 100.")]
MissingOption = Annotated[
    Any,
    Option(
        """What to do about missing values: "refuse" says what is missing, "complete_cases" leaves
        those patients out, and `Impute()` is multiple imputation. The simpler rules are "mean",
        "indicator", `AssumeNormal(...)` and a model's own, "fill_in".""",
        points_at="missing",
    ),
]
ValidationOption = Annotated[
    Any,
    Option(
        """The internal validation: `Bootstrap`, `CrossValidation`, `Split`, `LeaveCohortOut`, or
        None for none. Unless you choose, it is the bootstrap, or cross-validation for a recipe
        that can memorise patients.""",
        points_at="validation",
    ),
]
SamplingOption = Annotated[
    Sampling, Option("Say case_control if the patients were chosen by their outcome.")
]
EventRateOption = Annotated[
    float | None,
    Option(
        """For a case-control sample: the risk of the event in the population that it came from.
        Without it there are no figures that rest on absolute risk.""",
        above=0,
        below=1,
        noun="a risk",
    ),
]
MeasuresOption = Annotated[
    Sequence[str] | str | None,
    Option(
        """Compute only these measures, such as auc, brier and calibration_slope. Curves, checks
        and the table of the patients' characteristics are then left out.""",
        key_type=list[str],
    ),
]
ThresholdsOption = Annotated[
    Any,
    Option(
        """Risks from which a patient would be treated, at which to give net benefit. Without
        them the decision curve has every 1%.""",
        least=0,
        below=1,
        noun="risks",
        key_type=list[float],
    ),
]
SeedOption = Annotated[
    int, Option("The seed of every random draw: the same seed gives the same result.", least=0)
]


@dataclass(frozen=True, kw_only=True)
class Repeated:
    """The options of a verb that draws at random and shares its work among cores."""

    seed: SeedOption = 0
    jobs: Annotated[
        int | None,
        Option(
            "How many cores to use: all, where that pays, unless you say. It changes no result.",
            least=1,
            most=MOST_JOBS,
            choices=(-1,),
            python_only=True,
        ),
    ] = None
    progress: Annotated[
        Callable[[str, int, int], None] | bool | None,
        Option(
            "True shows progress bars. A function is called with the label, done and total.",
            python_only=True,
        ),
    ] = None

    @property
    def workers(self) -> dict[str, Any]:
        """`seed`, `jobs` and `progress`, to pass on."""
        return {"seed": self.seed, "jobs": self.jobs, "progress": self.progress}


@dataclass(frozen=True, kw_only=True)
class Evaluation(Repeated):
    """The options of a verb that measures performance."""

    missing: MissingOption = "refuse"
    measures: MeasuresOption = None
    risk_groups: Annotated[
        int | None,
        Option(
            f"""Into how many groups of predicted risk the grouped calibration divides the
            patients: {USUAL_RISK_GROUPS} unless you say.""",
            least=2,
            most=MOST_CUTS,
        ),
    ] = None
    cuts: Annotated[
        Any,
        Option(
            """Risks that divide the patients into strata, such as 0.1 and 0.2 for low,
            intermediate and high risk. In a comparison, the categories of the NRI.""",
            least=0,
            below=1,
            noun="risks",
            key_type=list[float],
        ),
    ] = None
    thresholds: ThresholdsOption = None
    resamples: Annotated[
        int,
        Option(
            """Bootstrap resamples for the band of the apparent calibration curve; 0 skips it. The
            size of the internal validation is set apart from this.""",
            least=0,
            most=MOST_RESAMPLES,
            key="curve_resamples",
        ),
    ] = 200
