"""A development's bootstrap: corrected measures, corrected curves and instability."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from prognos.internal_validation.corrections import corrected, mean_if_defined
from prognos.internal_validation.instability import Instability
from prognos.internal_validation.refits import Repeater, add_choices, joined, report_fit_problems
from prognos.internal_validation.schemes import Bootstrap
from prognos.measures import decision, smooth
from prognos.measures.catalogue import MEASURES, RANK_MEASURES
from prognos.measures.intervals import Z, risk_limits
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.performance.options import Options
from prognos.results.estimate import Estimate
from prognos.results.result import Result

_OF_THE_SLOPE = {"calibration_slope", "joint_intercept"}
_PATIENTS_FOR_DISTANCES = 2000
# A correction is itself estimated: it goes as 1/χ² of the model, whose relative error is about
# 2/√χ². That is up to a half in the weak models whose curves need much correcting.
_ERROR_OF_CORRECTION = 0.5


@dataclass(frozen=True)
class MeasureValues:
    """The named measures of the first recipe, and its curves at any `grid` and `thresholds`."""

    names: Sequence[str]
    grid: Floats | None = None
    thresholds: Floats | None = None

    def __call__(self, scored: Sequence[Scored]) -> dict[str, Floats]:
        values = {name: MEASURES[name].value(scored[0]) for name in self.names}
        if "joint_intercept" in values and "calibration_slope" not in values:
            values["calibration_slope"] = MEASURES["calibration_slope"].value(scored[0])
        with np.errstate(all="ignore"):
            if self.grid is not None:
                values["calibration_curve"] = smooth.calibration_curve(scored[0], self.grid)
            if self.thresholds is not None:
                values["decision_curve"] = decision.net_benefit(scored[0], self.thresholds)
        return values


def correct_by_bootstrap(
    result: Result, repeater: Repeater, scheme: Bootstrap, final: Predictions, options: Options
) -> None:
    """Fill `result.estimates` from its apparent ones, and add the bootstrap's tables."""
    names = [name for name in result.apparent if not MEASURES[name].is_test]
    curve, benefit = result.tables.get("calibration_curve"), result.tables.get("net_benefit")
    statistics = MeasureValues(
        [name for name in names if name not in smooth.DISTANCES],
        None if curve is None or curve.empty else curve["predicted"].to_numpy(),
        None if benefit is None else benefit["threshold"].to_numpy(),
    )
    watched = options.measures is None
    instability = Instability(
        final.risk[0], repeater.settings.threshold, scheme.resamples * watched
    )
    batches = []
    for batch in repeater.bootstrap(
        scheme.resamples,
        MeasureValues(statistics.names),
        options.progress,
        keep_risks=watched,
        first=statistics,
    ):
        if watched:
            instability.add(batch.predictions.pop())
        batches.append(batch)
    done = joined(batches)
    optimism = {name: done.training[name] - done.test[name] for name in done.training}
    for name in optimism.keys() & _OF_THE_SLOPE:
        optimism[name] *= _relative_shrinkage(done.training, repeater, final)

    distances = {}
    if curve is not None and statistics.grid is not None:
        table = _corrected_curve(
            curve["predicted"], curve["observed"], optimism["calibration_curve"]
        )
        if final.kind != "continuous":
            table["lower"], table["upper"] = _as_limits_of_risks(table)
        result.tables["corrected_calibration"] = table.rename(columns={"at": "risk"})
        distances = _distances(table, optimism["calibration_curve"], final)
    if benefit is not None:
        table = _corrected_curve(
            benefit["threshold"], benefit["net_benefit"], optimism["decision_curve"]
        )
        result.tables["corrected_net_benefit"] = table.rename(columns={"at": "threshold"})
    for name in names:
        apparent = result.apparent[name]
        if name in smooth.DISTANCES:
            result.estimates[name] = apparent if apparent.value is None else distances[name]
        elif name in (*RANK_MEASURES, "discrimination_slope") and np.ptp(final.risk) == 0:
            note = "Every patient has the same risk, so this holds in any data."
            result.estimates[name] = replace(apparent, note=note)
        else:
            result.estimates[name] = corrected(apparent, optimism[name], MEASURES[name].scale)
    result.tables["optimism"] = _optimism_table(result, statistics.names, done.training, done.test)
    result.methods.append(
        f"Performance was corrected for optimism with {scheme.resamples:,} bootstrap resamples, "
        "repeating every modelling step in each (Harrell 2015). Intervals of corrected figures "
        "use the standard deviation of the optimism over the resamples or, if it is larger, the "
        "standard error of the apparent figure."
    )
    add_choices(result, done.frequencies)
    report_fit_problems(result, done.frequencies)
    instability.add_to(result, result.cohort.rows)


def _relative_shrinkage(
    training: dict[str, Floats], repeater: Repeater, final: Predictions
) -> Floats:
    """How much more the final model was shrunk than each resample's; 1 if neither was.

    Shrinking by a factor divides a model's slopes, and so their optimism, by that factor. Unless
    that is undone, the few resamples with a factor near 0 decide the mean.
    """
    apparent = MEASURES["calibration_slope"].value(Scored(repeater.observed, final))
    return np.fmax(apparent, 1) / np.fmax(training["calibration_slope"], 1)


def _optimism_table(
    result: Result, names: Sequence[str], training: dict[str, Floats], test: dict[str, Floats]
) -> pd.DataFrame:
    rows = []
    for name in names:
        apparent, value = result.apparent[name].value, result.estimates[name].value
        if apparent is not None and value is not None:
            used = int(np.isfinite(training[name] - test[name]).sum())
            rows.append((name, apparent, apparent - value, value, used))
    return pd.DataFrame(rows, columns=["measure", "apparent", "optimism", "corrected", "resamples"])


def _corrected_curve(at: pd.Series, apparent: pd.Series, optimism: Floats) -> pd.DataFrame:
    mean, sd = mean_if_defined(optimism)
    value, se = apparent.to_numpy() - mean, np.hypot(sd, _ERROR_OF_CORRECTION * mean)
    table = pd.DataFrame({"at": at, "apparent": apparent, "corrected": value})
    table["lower"], table["upper"] = value - Z * se, value + Z * se
    table["note"] = np.where(
        np.isnan(value), "Undefined in these data, or in too many resamples.", ""
    )
    return table


def _as_limits_of_risks(curve: pd.DataFrame) -> tuple[Floats, Floats]:
    """Symmetric limits made Wilson's: a curve's error looks least where it strays to 0 or 1."""
    value, upper = curve["corrected"].to_numpy(), curve["upper"].to_numpy()
    se = np.clip((upper - value) / Z, 1e-7, 0.5)
    inside = value.clip(se, 1 - se)
    low, high = risk_limits(inside, se**2, np.full_like(se, np.inf))
    low, high = low - np.maximum(inside - value, 0), high + np.maximum(value - inside, 0)
    return np.minimum(low.clip(0), value), np.maximum(high.clip(max=1), value)


def _distances(curve: pd.DataFrame, optimism: Floats, final: Predictions) -> dict[str, Estimate]:
    """ICI and its kin for the corrected curve.

    No distance can be further from the true one than the curve's own error is, which gives limits.
    """
    grid, value = curve["at"].to_numpy(), curve["corrected"].to_numpy()
    if np.isnan(value).any():
        reason = "Withheld: the calibration curve is undefined in too many resamples."
        return dict.fromkeys(smooth.DISTANCES, Estimate.undefined(reason))
    risk = final.sorted_risk
    found = smooth.summarise_errors(np.abs(np.interp(risk, grid, value) - risk))
    some = final.quantile(np.linspace(0, 1, min(len(risk), _PATIENTS_FOR_DISTANCES)))
    optimism = optimism[np.isfinite(optimism).all(axis=1)][:500]
    errors = np.array([np.interp(some, grid, one) for one in optimism - optimism.mean(axis=0)])
    margins = np.quantile(smooth.summarise_errors(np.abs(errors)), 0.95, axis=0)
    note = "A distance cannot fall below 0, so its interval is a bound that may cover over 95%."
    method = "of the optimism-corrected calibration curve"
    return {
        name: Estimate(
            one, lower=max(one - margin, 0), upper=one + margin, method=method, note=note
        )
        for name, one, margin in zip(smooth.DISTANCES, found, margins, strict=True)
    }
