"""A hypothetical population of normal predictors and a binary outcome (Kundu 2017)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from prognos.errors import PrognosError, bad_option, check_between, check_count, listed
from prognos.numerics.arrays import Floats
from prognos.numerics.draws import stream
from prognos.options.declaration import verb
from prognos.options.plan import MOST_PATIENTS, FromClasses, FromOddsRatios, NormalPredictors
from prognos.plan.populations import forms
from prognos.plan.requests import MOST_ELEMENTS, as_list, check_event_rate, check_events, numbers
from prognos.plan.weighted import Weighted
from prognos.results.result import Result

MOST_PREDICTORS = 500
WIDEST_LINEAR_PREDICTOR = 50  # SD, on the log odds scale
OUTCOME = "y"


NEARLY_SINGULAR = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """A hypothetical population of normal predictors and a binary outcome (Kundu 2017).

    Make one with `from_odds_ratios` or `from_classes`. Its model is the logistic regression on all
    predictors, fitted to the whole population, and all its figures are exact. `overall`, `cases`
    and `controls` each have `means`, `sds` and `correlation`.

    Example:
        >>> population = pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2)
        >>> population.cases.means.round(2).tolist()
        [0.29, 0.5]
    """

    form: forms.NormalOverall | forms.NormalByClass
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.sd_linear_predictor > WIDEST_LINEAR_PREDICTOR:
            raise PrognosError(
                "These predictors all but determine the outcome: the linear predictor has an SD "
                f"of {self.sd_linear_predictor:.3g}, and at most {WIDEST_LINEAR_PREDICTOR} is "
                "supported.",
                remedy="Check that effects and SDs are in the same units.",
            )

    @staticmethod
    @verb(FromOddsRatios)
    def from_odds_ratios(call: FromOddsRatios) -> "Population":
        check_event_rate(call.event_rate)
        coefficients = np.log(numbers("odds_ratios", call.odds_ratios, 0))
        names = _names(call.names, len(coefficients))
        overall = _moments(call, "", len(names))
        return Population(forms.NormalOverall(overall, coefficients, float(call.event_rate)), names)

    @staticmethod
    @verb(FromClasses)
    def from_classes(call: FromClasses) -> "Population":
        check_event_rate(call.event_rate)
        names = _names(call.names, len(as_list("case_means", call.case_means)))
        cases, controls = (_moments(call, prefix, len(names)) for prefix in ("case_", "control_"))
        return Population(forms.NormalByClass(cases, controls, float(call.event_rate)), names)

    @property
    def event_rate(self) -> float:
        """The share with the event."""
        return self.form.event_rate

    @property
    def overall(self) -> forms.Moments:
        """The predictors' moments in everyone."""
        return self.form.overall

    @property
    def cases(self) -> forms.Moments:
        """The predictors' moments in those with the event."""
        return self.form.cases

    @property
    def controls(self) -> forms.Moments:
        """The predictors' moments in those without the event."""
        return self.form.controls

    @property
    def intercept(self) -> float:
        """The model's intercept."""
        return self.form.intercept

    @property
    def adjusted_odds_ratios(self) -> Floats:
        """The model's odds ratios, per unit."""
        return np.exp(self.form.coefficients)

    @cached_property
    def crude_odds_ratios(self) -> Floats:
        """Odds ratios per unit from the logistic regression on each predictor alone."""
        return forms.crude_odds_ratios(self.form)

    @property
    def sd_linear_predictor(self) -> float:
        """The SD of the model's linear predictor in everyone."""
        return self.overall.sd_of(self.form.coefficients)

    @cached_property
    def auc(self) -> float:
        """The model's AUC in this population.

        Example:
            >>> round(pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2).auc, 2)
            0.71
        """
        return forms.own_figures(self.form)["auc"]

    def scored_by(self, source: "Population") -> Weighted:
        """The distribution here of the linear predictor of the model developed in `source`."""
        return self.form.scored_by(source.intercept, source.form.coefficients)

    def with_correlation(self, correlation: Any, control_correlation: Any = None) -> "Population":
        """The same population with another correlation: overall, or within classes, as it was made.

        Args:
            correlation: One for all pairs, a matrix, or its upper triangle row by row.
            control_correlation: For a population from classes: the controls' own.

        Example:
            >>> population = pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2)
            >>> population.with_correlation(0.5)
            Population(x1, x2; event rate 0.2, AUC 0.738)
        """

        def changed(moments: forms.Moments, option: str, value: Any) -> forms.Moments:
            matrix = correlation_matrix(option, value, len(self.names))
            return replace(moments, covariance=matrix * np.outer(moments.sds, moments.sds))

        if isinstance(self.form, forms.NormalOverall):
            if control_correlation is not None:
                raise PrognosError(
                    "A population made from odds ratios has one correlation for everyone.",
                    remedy="To set the controls' apart, make it with Population.from_classes.",
                )
            overall = changed(self.overall, "correlation", correlation)
            return replace(self, form=replace(self.form, overall=overall))
        cases = changed(self.cases, "correlation", correlation)
        own = correlation if control_correlation is None else control_correlation
        controls = changed(self.controls, "control_correlation", own)
        return replace(self, form=replace(self.form, cases=cases, controls=controls))

    def sample(self, patients: int, *, seed: int = 0) -> pd.DataFrame:
        """Drawn people: a column for each predictor, and the 0/1 outcome `y`.

        Args:
            patients: How many to draw.
            seed: The same seed draws the same people.

        Example:
            >>> pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2).sample(100).shape
            (100, 3)
        """
        drawn = self._drawn(patients, seed)
        frame = pd.DataFrame(drawn.predictors, columns=list(self.names))
        return frame.assign(**{OUTCOME: drawn.outcome.astype(int)})

    def describe(self, *, patients: int | None = None, seed: int = 0) -> Result:
        """AUC, SD of the linear predictor, and tables `predictors`, `correlations`, `densities`.

        Args:
            patients: Describe a sample of this size. Without it the figures are exact.
            seed: The seed of that sample, as in `sample`.

        Example:
            >>> population = pg.plan.Population.from_odds_ratios([1.5, 2], event_rate=0.2)
            >>> print(f"{population.describe()['crude_odds_ratio', 'x1'].value:.2f}")
            1.46
        """
        if patients is None:
            return forms.summary(self.form, self.names, [self.method])
        drawn = self._drawn(patients, seed)
        check_events(patients, self.event_rate, len(self.names))
        if min(drawn.outcome.sum(), (1 - drawn.outcome).sum()) < 2 or np.isnan(drawn.intercept):
            raise PrognosError(
                f"No model can be fitted to these {patients:,} people: the predictors separate "
                "the outcome, or it hardly varies.",
                remedy="Draw more patients.",
            )
        method = f"Figures are those of one sample of {patients:,.0f} people (seed {int(seed)})."
        return forms.summary(drawn, self.names, [self.method, method])

    def _drawn(self, patients: int, seed: int) -> forms.Sample:
        most = min(MOST_PATIENTS, MOST_ELEMENTS // len(self.names))
        patients, seed = check_count("patients", patients, 1, most), check_count("seed", seed)
        return forms.Sample(*self.form.draw(patients, stream(seed)))

    @property
    def method(self) -> str:
        """How the population is defined, as a sentence for a report."""
        if isinstance(self.form, forms.NormalOverall):
            return (
                "Predictors were jointly normal in the whole population, and the outcome followed "
                "a logistic model with the stated odds ratios and event rate (Kundu 2017)."
            )
        return (
            "Predictors were jointly normal among cases and among controls, and the logistic "
            "model was the one that maximises the expected likelihood (Kundu 2017)."
        )

    def __repr__(self) -> str:
        return (
            f"Population({listed(self.names)}; event rate {self.event_rate:g}, AUC {self.auc:.3f})"
        )


def _names(names: Any, count: int) -> tuple[str, ...]:
    check_count("The number of predictors", count, 1, MOST_PREDICTORS)
    if names is None:
        return tuple(f"x{number}" for number in range(1, count + 1))
    given = tuple(str(name) for name in as_list("names", names))
    if not len(given) == len(set(given) - {OUTCOME}) == count:
        raise bad_option(
            "names", f"must be {count} different names other than '{OUTCOME}', not {listed(given)}."
        )
    return given


def _moments(call: NormalPredictors, prefix: str, count: int) -> forms.Moments:
    """Checked moments, from the options that begin with `prefix`, or else from the shared ones."""

    def stated(name: str) -> tuple[str, Any]:
        own = getattr(call, prefix + name)
        return (name, getattr(call, name, None)) if own is None else (prefix + name, own)

    spread = _one_each(*stated("sds"), count, low=1e-12)
    matrix = correlation_matrix(*stated("correlation"), count)
    means = _one_each(*stated("means"), count, low=-1e12)
    return forms.Moments(means, matrix * np.outer(spread, spread))


def _one_each(option: str, values: Any, count: int, low: float) -> Floats:
    given = numbers(option, values, low)
    if len(given) != count and np.iterable(values):
        raise bad_option(
            option,
            f"has {len(given)} values for {count} predictors.",
            remedy="Give one for each, or a single number for all.",
        )
    return np.broadcast_to(given, count).copy()


def lowest_common_correlation(count: int) -> float:
    """The limit below which `count` variables cannot all share one correlation."""
    return -1 / max(count - 1, 1)


def correlation_matrix(option: str, correlation: Any, count: int) -> Floats:
    """A checked matrix, from one correlation for all pairs, its rows, or its upper triangle."""
    if not np.iterable(correlation) or isinstance(correlation, str):
        low = lowest_common_correlation(count)
        check_between(f"With {count} predictors, {option}", correlation, low, 1)
        matrix = np.where(np.eye(count, dtype=bool), 1.0, float(correlation))
    else:
        rows = correlation.to_numpy() if hasattr(correlation, "to_numpy") else correlation
        matrix = _square(option, [numbers(option, row) for row in as_list(option, rows)], count)
    if np.linalg.eigvalsh(matrix)[0] < NEARLY_SINGULAR:
        raise bad_option(
            option,
            "is not positive definite, so no population has it.",
            remedy=_first_conflict(matrix),
        )
    return matrix


def _square(option: str, rows: list[Floats], count: int) -> Floats:
    if all(len(row) == 1 for row in rows) and len(rows) == count * (count - 1) // 2:
        upper = np.zeros((count, count))
        upper[np.triu_indices(count, 1)] = np.concatenate(rows)
        return upper + upper.T + np.eye(count)
    if len(rows) != count or any(len(row) != count for row in rows):
        raise bad_option(
            option,
            f"must be one number for all pairs, a {count} by {count} matrix, or the "
            f"{count * (count - 1) // 2} numbers above its diagonal, row by row.",
        )
    matrix = np.array(rows)
    if not (np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
        raise bad_option(option, "must be symmetric, with ones on its diagonal.")
    return matrix


def _first_conflict(matrix: Floats) -> str:
    """Build the Cholesky factor until an entry leaves the range that the earlier ones allow."""
    factor = np.zeros_like(matrix)
    for row in range(len(matrix)):
        left = 1.0
        for column in range(row):
            centre = factor[row, :column] @ factor[column, :column]
            factor[row, column] = (matrix[row, column] - centre) / factor[column, column]
            reach = np.sqrt(left) * factor[column, column]
            left -= factor[row, column] ** 2
            if left <= NEARLY_SINGULAR:
                return (
                    f"Given those before it, the correlation of predictors {column + 1} and "
                    f"{row + 1} must be above {centre - reach:.4g} and below "
                    f"{centre + reach:.4g}, not {matrix[row, column]:g}."
                )
        factor[row, row] = np.sqrt(left)
    return "One predictor is all but determined by the others: move the correlations towards 0."
