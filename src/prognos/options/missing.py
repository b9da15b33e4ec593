"""The verbs for missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from prognos.options.declaration import Option
from prognos.options.shared import DataOption, OutcomeOption, Repeated

IMPUTATION_METHODS = ("pmm", "linear", "logistic", "multinomial")
IMPUTATION_SCALES = ("identity", "log", "sqrt")
MOST_IMPUTATIONS = MOST_ITERATIONS = 10_000


@dataclass(frozen=True)
class ImputeTable(Repeated):
    """Describe the missing values in a table, and impute them by chained equations.

    Each column is imputed from all the others, which assumes that values are missing at random
    given those. The result can be given to another verb as `missing=`. A study writes the completed
    data sets to imputations.csv.

    Example:
        >>> patients = pg.datasets.pbc()[["age", "bilirubin", "cholesterol", "copper"]]
        >>> print(pg.impute(patients, m=2, iterations=2).title)
        2 imputations of 418 rows
    """

    data: DataOption
    m: Annotated[
        int,
        Option(
            "How many completed data sets to make.",
            least=1,
            most=MOST_IMPUTATIONS,
            key="imputations",
        ),
    ] = 20
    iterations: Annotated[
        int,
        Option(
            "Rounds of chained equations for each completed data set.",
            least=1,
            most=MOST_ITERATIONS,
        ),
    ] = 10
    _: KW_ONLY
    outcome: OutcomeOption = None
    methods: Annotated[
        Mapping[str, str] | str | None,
        Option(
            """How to impute a column, instead of by the method that suits its type. pmm is
            predictive mean matching, which draws values that other patients have.""",
            choices=IMPUTATION_METHODS,
            points_at="column",
            key="impute_methods",
            key_type=dict[str, str],
        ),
    ] = None
    scales: Annotated[
        Mapping[str, str] | None,
        Option(
            "The scale on which a column is imputed, such as log for a skewed one.",
            choices=IMPUTATION_SCALES,
            points_at="column",
            key="impute_scales",
        ),
    ] = None
    conditional: Annotated[
        Mapping[str, str] | None,
        Option(
            'When a column applies, such as "parity > 0" for interval. Elsewhere it stays empty.',
            points_at="column",
        ),
    ] = None
    exclude: Annotated[
        Sequence[str], Option("Columns to neither use nor impute, such as IDs.", points_at="column")
    ] = ()
    by: Annotated[
        str | None,
        Option(
            "Impute separately within each level of this column.",
            points_at="column",
            key="impute_by",
        ),
    ] = None
    stacked: Annotated[
        str | None,
        Option(
            "The table holds imputations made elsewhere, numbered by this column.",
            points_at="column",
        ),
    ] = None
    patient: Annotated[
        str | None,
        Option(
            "With stacked: the column that identifies a patient.",
            points_at="column",
            key="stacked_patient",
        ),
    ] = None


@dataclass(frozen=True)
class CompareMissing:
    """Develop a model, or validate one, under each rule for missing values.

    `result[measure, strategy]` shows how far a conclusion depends on the rule.

    Example:
        >>> outcome = pg.TimeToEvent("years", "status", horizon=5)
        >>> result = pg.compare_missing(
        ...     pg.datasets.pbc(), outcome, pg.Cox("age + log(copper)"), ["complete_cases", "mean"],
        ...     validation=None, measures=["auc"],
        ... )
        >>> print(f"{result['auc', 'complete_cases'].value:.2f} {result['auc', 'mean'].value:.2f}")
        0.84 0.80
    """

    GATHERS: ClassVar[str] = "**options"

    data: DataOption
    outcome: OutcomeOption
    recipe_or_model: Annotated[
        Any, Option("A recipe to develop, or a model to validate.", python_only=True)
    ]
    strategies: Annotated[
        Any,
        Option(
            """Values of `missing=`, in a list or under names of your own. Without them: complete
            cases, the mean, indicators (or a model's own rule) and multiple imputation.""",
            python_only=True,
        ),
    ] = None
    _: KW_ONLY
    options: Annotated[
        dict[str, Any], Option("Further options of `develop` or `validate`.", python_only=True)
    ]
