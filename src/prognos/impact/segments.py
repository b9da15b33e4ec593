"""The segmented regression that the analysis of a time series and its power share."""

import numpy as np

from prognos.errors import PrognosError, check_count
from prognos.impact.checks import check_range
from prognos.numerics.arrays import Floats, Ints

LEAST_EACH_SIDE, LEAST_POINTS, LEAST_RESIDUAL_DF = 4, 12, 6
TREND, LEVEL_CHANGE, TREND_CHANGE = 1, 2, 3
METHOD = (
    "Segmented regression with first-order autoregressive errors was fitted by generalised least "
    "squares; intervals and P values average over the autocorrelation, weighted by its restricted "
    "likelihood (Harville 1974) and a coverage-matching prior (Tibshirani 1989)."
)


def segmented_design(positions: Ints, season: float | None, harmonics: int, source: str) -> Floats:
    """Level, trend, their changes from position 0 on, and sine waves for the season."""
    after = positions >= 0
    columns = [np.ones(len(positions)), positions, after, after * positions]
    check_count("harmonics", harmonics, 1, 12)
    if season:
        check_range("season", season, 2, 1000)
        for harmonic in range(1, min(harmonics, int(season // 2)) + 1):
            angle = 2 * np.pi * harmonic * positions / season
            columns += [np.cos(angle)] if 2 * harmonic == season else [np.cos(angle), np.sin(angle)]
    needed = max(LEAST_POINTS, len(columns) + LEAST_RESIDUAL_DF)
    if min(after.sum(), (~after).sum()) < LEAST_EACH_SIDE or len(positions) < needed:
        raise PrognosError(
            f"There are too few time points in {source}: {(~after).sum()} before the intervention "
            f"and {after.sum()} from its start. At least {LEAST_EACH_SIDE} on each side and "
            f"{needed} in all are needed.",
            remedy="Check the start, or use a longer or finer series.",
        )
    design = np.column_stack(columns).astype(float)
    if season and np.ptp(positions) + 1 < 2 * np.floor(season):
        raise PrognosError(
            f"There are too few time points in {source} to tell a season of {season:g} points "
            "from the intervention: two full cycles are needed.",
            remedy="Use a longer series, or season=0.",
        )
    if np.linalg.matrix_rank(design) < len(columns):
        raise PrognosError(
            f"The time points in {source} cover too little of each cycle to estimate the season.",
            remedy="Use fewer harmonics, or season=0.",
        )
    return design


def season_sentence(season: float | None, harmonics: int) -> list[str]:
    """What was done about the season, if anything."""
    if not season:
        return []
    waves = min(harmonics, int(season // 2))
    return [f"A seasonal cycle of {season:.4g} time points was fitted with {waves} harmonics."]
