"""The verbs for missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from prognos.options import shared
from prognos.options.declaration import declared, option, optional, required
from prognos.options.shared import Sampled

IMPUTATION_METHODS = ("pmm", "linear", "logistic", "multinomial")
IMPUTATION_SCALES = ("identity", "log", "sqrt")
MOST_IMPUTATIONS = MOST_ITERATIONS = 10_000


@declared
class ImputeTable(Sampled):
    """Describe the missing values in a table, and impute them by chained equations.

    Each column is imputed from all the others, which assumes that values are missing at random
    given those. The result can be given to another verb as `missing=`. A study writes the completed
    data sets to imputations.csv.

    Example:
        >>> patients = pg.datasets.pbc()[["age", "bilirubin", "cholesterol", "copper"]]
        >>> print(pg.impute(patients, m=2, iterations=2).title)
        2 imputations of 418 rows
    """

    TAKES_CLASSES = True
    data: Any = required(shared.DATA)
    m: int = option(
        20,
        "How many completed data sets to make.",
        least=1,
        most=MOST_IMPUTATIONS,
        key="imputations",
    )
    iterations: int = option(
        10,
        "Rounds of chained equations for each completed data set.",
        least=1,
        most=MOST_ITERATIONS,
    )
    _: KW_ONLY
    outcome: Any = shared.OUTCOME
    formula: Any = optional(
        "The formulas that will be fitted, so that their curves and interactions are kept.",
        points_at="formula",
        key_type=list[str],
    )
    model: Any = optional(
        "The models that will be validated, so that their curves and interactions are kept.",
        points_at="model",
        key_type=list[str],
    )
    methods: Mapping[str, str] | str | None = optional(
        """How to impute a column, instead of by the method that suits its type. pmm is predictive
        mean matching, which draws values that other patients have.""",
        choices=IMPUTATION_METHODS,
        points_at="column",
        key="impute_methods",
        key_type=dict[str, str],
    )
    scales: Mapping[str, str] | None = optional(
        "The scale on which a column is imputed, such as log for a skewed one.",
        choices=IMPUTATION_SCALES,
        points_at="column",
        key="impute_scales",
    )
    conditional: Mapping[str, str] | None = optional(
        'When a column applies, such as "parity > 0" for interval. Elsewhere it stays empty.',
        points_at="column",
    )
    exclude: Sequence[str] = option(
        (), "Columns to neither use nor impute, such as IDs.", points_at="column"
    )
    by: str | None = optional(
        "Impute separately within each level of this column.", points_at="column", key="impute_by"
    )
    stacked: str | None = optional(
        "The table holds imputations made elsewhere, numbered by this column.", points_at="column"
    )
    patient: str | None = optional(
        "With stacked: the column that identifies a patient.",
        points_at="column",
        key="stacked_patient",
    )


@declared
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
        0.82 0.78
    """

    GATHERS: ClassVar[str] = "**options"

    data: Any = required(shared.DATA)
    outcome: Any = required(shared.OUTCOME)
    recipe_or_model: Any = required(
        "A recipe to develop, or a model to validate.", python_only=True
    )
    strategies: Any = optional(
        """Values of `missing=`, in a list or under names of your own. Without them: complete cases,
        the mean, indicators (or a model's own rule) and multiple imputation.""",
        python_only=True,
    )
    _: KW_ONLY
    options: dict[str, Any] = required(
        "Further options of `develop` or `validate`.", python_only=True
    )
