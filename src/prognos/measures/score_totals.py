"""A score's totals in the place of predictions. They rank patients, and are no risks."""

import numpy as np

from prognos.data.observed import Kind
from prognos.measures.catalogue import RANK_MEASURES
from prognos.measures.predictions import CUT_TOLERANCE, Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.ranking import bands
from prognos.results.tables import AT_THRESHOLD

# What the totals alone can give. Any other measure needs the score's table of risks.
SCORE_MEASURES = (*RANK_MEASURES, "stratified_c", "royston_d", "average_precision", *AT_THRESHOLD)


class ScoreTotals(Predictions):
    """Both scales hold the totals. `risks` are those of the score's table, if it has one."""

    def __init__(
        self, totals: Floats, kind: Kind, rows: Ints | None, risks: Predictions | None = None
    ) -> None:
        super().__init__(kind=kind, linear=totals, risk=totals, rows=rows)
        self.risks = risks

    def take(self, patients: Ints) -> "ScoreTotals":
        rows = None if self.rows is None else self.rows[patients]
        risks = None if self.risks is None else self.risks.take(patients)
        return ScoreTotals(self.linear[:, patients], self.kind, rows, risks)

    def categories(self, cuts: Floats) -> Ints:
        """As for risks, but a cut may be below 0."""
        return bands(self.linear, self.ranking, cuts - CUT_TOLERANCE * np.abs(cuts))


def as_risks(scored: Scored) -> Scored | None:
    """The same patients with their predicted risks; None for a score without a table of them."""
    if not isinstance(totals := scored.predictions, ScoreTotals):
        return scored
    return None if totals.risks is None else scored.with_predictions(totals.risks)
