"""Interrupted time series: the change in level and trend when an intervention began."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.outcomes import Continuous, Outcome
from prognos.errors import PrognosError
from prognos.impact import segments
from prognos.impact.checks import check_not_followed, check_roles
from prognos.impact.completed import over_completions
from prognos.impact.marginal_effects import t_estimate
from prognos.impact.time_axis import TimeAxis, read_time
from prognos.missing.rules import Impute, Missing
from prognos.numerics.arrays import Floats
from prognos.numerics.autoregression import SerialFit, fit_serial
from prognos.parallel.workers import Progress
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

ADVISED_EACH_SIDE = 12
MOST_BAND_POINTS = 30


@dataclass(frozen=True)
class _Request:
    time: str
    start: object
    denominator: str | None
    every: str | None
    season: float | None
    harmonics: int
    before_after: bool


def interrupted_time_series(
    data: Any,
    outcome: Outcome,
    *,
    time: str,
    start: object,
    denominator: str | None = None,
    every: str | None = None,
    season: float | None = None,
    harmonics: int = 2,
    before_after: bool = False,
    missing: Missing = "refuse",
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """How a series changed from `start`, the first `time` under the intervention.

    Rows are time points or patients, whose outcomes are averaged at each time (dates: `every`
    month, week...). Counts of events become rates with a `denominator` column. `season` is the
    length of a cycle in time points: by default a year where dates cover two, and 0 for none.

    Gives `level_change` at the start, `trend_change`, and the distance from the continued trend on
    average (`mean_effect`) and at the last point (`final_effect`), all in the outcome's unit.
    `before_after=True` adds the plain `before_after_difference`.
    """
    check_not_followed(outcome, "An interrupted time series")
    roles = {"time": time} | ({} if denominator is None else {"denominator": denominator})
    check_roles(outcome, **roles)
    if isinstance(missing, Impute | Result):
        raise PrognosError(
            "A time series has nothing to impute its outcome from that would keep the "
            "interruption.",
            remedy="Use missing='complete_cases': empty time points are then allowed for.",
        )
    request = _Request(time, start, denominator, every, season, harmonics, before_after)
    shared = missing, seed, jobs, progress
    return over_completions(
        lambda one: _analyse(one, request), data, outcome, [], [*roles.values()], *shared
    )


def _analyse(cohort: Cohort, request: _Request) -> Result:
    axis = read_time(cohort.columns[request.time], request.time, request.start, request.every)
    season = _yearly_season(axis) if request.season is None else request.season
    source = f"'{request.time}'"
    design = segments.segmented_design(axis.positions, season, request.harmonics, source)
    counts, means, variance = _points(cohort, axis, request.denominator)
    left = means - design @ np.linalg.lstsq(design, means)[0]
    if left.std() <= 1e-10 * np.abs(means).max():
        raise PrognosError(
            f"'{cohort.outcome.columns[0]}' lies exactly on its trends, so there is no variation "
            "to judge a change against.",
            remedy="Give the observed values, not fitted ones.",
        )
    weights = _weights(left @ left / (len(left) - design.shape[1]), variance / counts)
    fit = fit_serial(design * weights[:, None], (means * weights)[:, None], axis.positions)
    after = axis.positions >= 0
    estimates, table = _estimates(fit, axis), _series(fit, design, axis, counts, means)
    methods = [segments.METHOD, *segments.season_sentence(season, request.harmonics)]
    if counts.max() > 1:
        methods.insert(0, "Outcomes were averaged at each time, and weighted by their precision.")
    notes = [*cohort.notes, *_cautions(axis, request, season)]
    if cohort.observed.kind == "binary" and not table["counterfactual"].between(0, 1).all():
        notes.append("The continued trend leaves the range of a risk: do not rely on late effects.")
    if request.before_after:
        estimates["before_after_difference"] = _welch(means[~after], means[after])
        table["plain_mean"] = np.where(after, means[after].mean(), means[~after].mean())
        methods.append("The plain before-and-after comparison is Welch's t test on time points.")
        notes.append(
            "The plain before-and-after difference takes any trend or season for an effect. "
            "Compare it with the mean effect, which allows for them."
        )
    facts: dict[str, Any] = {
        "time": request.time,
        "trend_unit": axis.unit,
        "season": season or None,
    }
    facts |= {"start": axis.labels[after.argmax()], "before": int((~after).sum())}
    facts |= {"after": int(after.sum()), "denominator": request.denominator}
    facts = cohort.facts() | facts
    if request.denominator or counts.max() == 1:
        del facts["patients"], facts["supplied"]  # the rows are time points
    if request.denominator:
        facts["outcome"] += f" / {request.denominator}"
    return Result(
        "impact_time_series",
        f"Interrupted time series of {facts['outcome']}, from {facts['start']}",
        estimates,
        tables={"series": table},
        notes=notes,
        methods=methods,
        facts=facts,
    )


def _yearly_season(axis: TimeAxis) -> float:
    if axis.per_year and axis.per_year >= 2 and np.ptp(axis.positions) + 1 >= 2 * axis.per_year:
        return axis.per_year
    return 0


def _points(
    cohort: Cohort, axis: TimeAxis, denominator: str | None
) -> tuple[Floats, Floats, float]:
    """Each time point's patients and mean, and the variance of one patient's outcome."""
    values, points = cohort.observed.value, axis.point_of_row
    if denominator is None:
        counts = np.bincount(points).astype(float)
        means = np.bincount(points, values) / counts
        within = values - means[points]
        return counts, means, float(within @ within / max((counts - 1).sum(), 1))
    sizes = Continuous(denominator).measurements(cohort.columns)
    if (wrong := (sizes <= 0) | (values < 0)).any():
        at = wrong.argmax()
        raise PrognosError(
            f"Row {cohort.rows[at] + 1} has {values[at]:g} events in a '{denominator}' of "
            f"{sizes[at]:g}.",
            remedy="Give counts of at least 0 over a positive denominator.",
            row=cohort.rows[at] + 1,
        )
    counts = np.bincount(points, sizes).astype(float)
    return counts, np.bincount(points, values) / counts, float(values.sum() / sizes.sum())


def _weights(total_variance: float, sampling: Floats) -> Floats:
    """One over each point's SD: sampling error, plus what varies however many patients it has."""
    variances = sampling + max(total_variance - sampling.mean(), 0)
    return np.sqrt(variances.mean() / variances)


def _estimates(fit: SerialFit, axis: TimeAxis) -> Estimates:
    units, later = np.eye(fit.roots.shape[1]), axis.positions[axis.positions >= 0]
    level, trend = units[segments.LEVEL_CHANGE], units[segments.TREND_CHANGE]
    contrasts = {
        "level_change": level + later[0] * trend,
        "trend_change": trend / axis.step,
        "trend_before": units[segments.TREND] / axis.step,
        "mean_effect": level + later.mean() * trend,
        "final_effect": level + later[-1] * trend,
    }
    rows = np.array(list(contrasts.values()))
    values, found = rows @ fit.mean_coefficients(), fit.contrasts(rows)
    columns = values, found.se(), found.quantile(0.025), found.quantile(0.975), found.p()
    method = "segmented regression, AR(1) errors"
    estimates = Estimates(
        (name, Estimate(*numbers, method=method))  # type: ignore[misc]
        for name, *numbers in zip(contrasts, *columns, strict=True)
    )
    median, lower, upper = fit.autocorrelation([0.5, 0.025, 0.975])
    estimates["autocorrelation"] = Estimate(
        median, lower=lower, upper=upper, method="median of the restricted likelihood"
    )
    return estimates


def _series(
    fit: SerialFit, design: Floats, axis: TimeAxis, counts: Floats, means: Floats
) -> pd.DataFrame:
    """The observed and fitted series, and the counterfactual: the earlier trend and the season."""
    unchanged = design.copy()
    unchanged[:, [segments.LEVEL_CHANGE, segments.TREND_CHANGE]] = 0
    coefficients = fit.mean_coefficients()
    counterfactual = unchanged @ coefficients
    # The band's width changes slowly, so in a long series it is interpolated.
    known = np.unique(np.linspace(0, len(means) - 1, MOST_BAND_POINTS).round().astype(int))
    found, positions = fit.contrasts(unchanged[known]), axis.positions
    lower, upper = (
        counterfactual + np.interp(positions, positions[known], limit - counterfactual[known])
        for limit in (found.quantile(0.025), found.quantile(0.975))
    )
    return pd.DataFrame(
        {
            "time": axis.labels,
            "position": positions,
            "patients": counts,
            "observed": means,
            "fitted": design @ coefficients,
            "counterfactual": counterfactual,
            "counterfactual_lower": lower,
            "counterfactual_upper": upper,
        }
    )


def _welch(before: Floats, after: Floats) -> Estimate:
    sizes = np.array([len(before), len(after)])
    variances = np.array([before.var(ddof=1), after.var(ddof=1)]) / sizes
    df = variances.sum() ** 2 / np.sum(variances**2 / (sizes - 1))
    return t_estimate(
        after.mean() - before.mean(), np.sqrt(variances.sum()), df, "Welch's t test", before.std()
    )


def _cautions(axis: TimeAxis, request: _Request, season: float) -> list[str]:
    notes = []
    fewest = min((axis.positions < 0).sum(), (axis.positions >= 0).sum())
    if fewest < ADVISED_EACH_SIDE:
        notes.append(f"One side has only {fewest} time points, so its trend is poorly known.")
    if empty := np.ptp(axis.positions) + 1 - len(axis.positions):
        notes.append(f"Time points without data: {empty:,}. The autocorrelation allows for them.")
    if request.season is None and not season and axis.per_year != 1:
        notes.append(
            "No season was allowed for. If there is one, and the series covers two cycles, give "
            "its length as season (12 for months)."
        )
    return notes
