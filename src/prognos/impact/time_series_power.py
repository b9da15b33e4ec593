"""Power of an interrupted time series, by running its analysis on simulated series."""

import numpy as np
import pandas as pd

from prognos.errors import PrognosError, check_between, check_count
from prognos.impact import segments
from prognos.impact.checks import check_range, simulated_share
from prognos.numerics.autoregression import Mixture, draw_serial, fit_serial
from prognos.numerics.draws import stream
from prognos.results.result import Estimates, Result

MOST_EACH_SIDE = 1000
_MULTIPLES = np.linspace(0, 2, 9)  # of the effect, for the curve; the middle one is the effect


def time_series_power(
    *,
    before: int,
    after: int,
    sd: float,
    autocorrelation: float,
    level_change: float = 0,
    trend_change: float = 0,
    season: float | None = None,
    harmonics: int = 2,
    alpha: float = 0.05,
    repeats: int = 10_000,
    seed: int = 0,
) -> Result:
    """The power of the tests for a change in level and in trend (per time point).

    `sd` is that of the time points around their trend and season, whose own sizes do not matter.
    `result["power"]` is that of the change in level or, if none is expected, in trend.
    """
    check_count("before", before, 0, MOST_EACH_SIDE)
    check_count("after", after, 0, MOST_EACH_SIDE)
    check_between("sd", sd, 0, np.inf)
    check_between("autocorrelation", autocorrelation, -1, 1)
    check_range("level_change", level_change, -np.inf, np.inf)
    check_range("trend_change", trend_change, -np.inf, np.inf)
    check_between("alpha", alpha, 0, 0.5)
    check_count("repeats", repeats, 100, 50_000)
    check_count("seed", seed)
    if not (level_change or trend_change):
        raise PrognosError("State the effect to detect: give level_change, trend_change or both.")
    positions = np.arange(-before, after)
    design = segments.segmented_design(positions, season, harmonics, "this design")
    noise = sd * draw_serial(stream(seed), len(positions), repeats, autocorrelation)
    fit, units = fit_serial(design, noise, positions), np.eye(design.shape[1])
    changes = {
        "level_change": (level_change, segments.LEVEL_CHANGE),
        "trend_change": (trend_change, segments.TREND_CHANGE),
    }
    curves = {
        name: _power_curve(fit.contrasts(units[[column]]), change, alpha)
        for name, (change, column) in changes.items()
        if change
    }
    tested = next(iter(curves))
    powers = {f"power_{name}": simulated_share(curve[4], repeats) for name, curve in curves.items()}
    effect = " and ".join(f"a {name.replace('_', ' ')} of {changes[name][0]:g}" for name in curves)
    curve = pd.DataFrame({tested: _MULTIPLES * changes[tested][0] + 0.0, "power": curves[tested]})
    return Result(
        "impact_power",
        "Power of an interrupted time series",
        Estimates(power=powers[f"power_{tested}"], **(powers if len(powers) > 1 else {})),
        tables={"power_curve": curve},
        methods=[
            f"Power to detect {effect} at a two-sided level of {alpha:g} was estimated from "
            f"{repeats:,} simulated series of {before} points before and {after} after the "
            f"intervention, with SD {sd:g} and autocorrelation {autocorrelation:g}.",
            segments.METHOD,
            *segments.season_sentence(season, harmonics),
        ],
        facts={
            "unit": "series",
            "effect": effect,
            "wanted": None,
            "planned": changes[tested][0],
            "seed": seed,
        },
    )


def _power_curve(under_null: Mixture, change: float, alpha: float) -> list[float]:
    """A true change only shifts the estimates, so one fit to noise serves for every size."""
    below = np.array([under_null.below(-multiple * change) for multiple in _MULTIPLES])
    return np.mean(np.minimum(below, 1 - below) < alpha / 2, axis=1).tolist()
