"""How much each patient's prediction varies over the bootstrap models (Riley and Collins 2023)."""

import numpy as np
import pandas as pd

from prognos.measures.predictions import CUT_TOLERANCE
from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.quantiles import at_places
from prognos.results.estimate import Estimate
from prognos.results.merging import part
from prognos.results.result import Result

_RISKS_KEPT = 4_000_000  # bounds the memory, whatever the number of resamples
_FEWEST_KEPT = 40
_PATIENTS_SHOWN = 500


class Instability:
    """Running sums over all models, and the first models' risks for each patient's 95% range."""

    def __init__(self, risk: Floats, threshold: float | None, resamples: int) -> None:
        self.risk, self.threshold = risk, threshold
        self.models = 0
        self.errors, self.high = np.zeros(len(risk)), np.zeros(len(risk))
        kept = min(resamples, max(_RISKS_KEPT // len(risk), _FEWEST_KEPT))
        self.kept = np.empty((kept, len(risk)), dtype=np.float32)

    def add(self, risks: Floats) -> None:
        """Count a batch of models. Overwrites `risks`."""
        if not np.isfinite(risks.sum()):  # a fit that broke down is no model
            risks = risks[np.isfinite(risks).all(axis=1)]
        room = self.kept[self.models : self.models + len(risks)]
        room[:] = risks[: len(room)]
        self.models += len(risks)
        if self.threshold is not None:
            self.high += (risks >= self.threshold).sum(axis=0)
        risks -= self.risk.astype(risks.dtype)
        self.errors += np.abs(risks, out=risks).sum(axis=0)

    def report(self, rows: Ints) -> Result:
        """The tables `patient_instability` (everyone) and `instability` (evenly spaced by risk)."""
        result = part()
        if not self.models:
            return result
        kept = np.ascontiguousarray(self.kept[: self.models].T)
        kept.sort(axis=1)
        # At (n + 1) * share, which keeps a range honest with few models.
        places = (kept.shape[1] + 1) * np.array([0.025, 0.975]) - 1
        lower, upper = at_places(kept, places.clip(0, kept.shape[1] - 1)).T
        table = pd.DataFrame({"risk": self.risk, "lower": lower, "upper": upper})
        table["mape"] = self.errors / self.models
        method = f"mean over patients and {self.models:,} bootstrap models"
        result.estimates["mape"] = Estimate(table["mape"].mean(), method=method)
        if self.threshold is not None:
            was_high, high = (
                self.risk >= self.threshold * (1 - CUT_TOLERANCE),
                self.high / self.models,
            )
            table["reclassified"] = np.where(was_high, 1 - high, high)
            result.estimates["classification_instability"] = Estimate(
                table["reclassified"].mean(),
                method=method,
                note=f"At a threshold of {self.threshold:g}.",
            )
            result.facts["instability_threshold"] = self.threshold
        places = np.linspace(0, len(table) - 1, min(len(table), _PATIENTS_SHOWN)).round()
        shown = np.argsort(self.risk)[places.astype(int)]
        # This table is saved, and a patient's exact risk could be solved for their predictors.
        rounded = table.iloc[shown].map(lambda value: float(f"{value:.4g}"))
        result.tables["instability"] = rounded.reset_index(drop=True)
        table.insert(0, "row", rows + 1)
        result.patient_tables["patient_instability"] = table.sort_values("row", ignore_index=True)
        result.methods.append(
            "The instability of each patient's prediction was measured over the bootstrap models "
            f"(Riley and Collins 2023); its 95% range is from the first {kept.shape[1]:,}."
        )
        return result
