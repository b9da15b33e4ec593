"""What the evaluation of an outcome of several classes has beside its overall estimates."""

from itertools import combinations

import numpy as np
import pandas as pd

from prognos.measures.catalogue import MEASURES
from prognos.measures.class_predictions import ClassPredictions
from prognos.measures.classes import class_pdi_influence
from prognos.measures.intervals import FROM_INFLUENCE, influence_interval
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.results.estimate import Estimate
from prognos.results.result import Result

_FIGURES = ("value", "se", "lower", "upper")


def add_class_details(result: Result, scored: Scored, with_tables: bool) -> None:
    """The methods and, if wanted, the C of each pair of classes and each class's own index."""
    named = (f"{MEASURES[name].label} ({MEASURES[name].source})" for name in result)
    result.methods.append(
        f"Performance was measured over all the classes by: {'; '.join(named)}. Their intervals "
        "came from the infinitesimal jackknife."
    )
    if with_tables and not scored.obstacle():
        result.tables["pairwise_c"] = _pairwise_c(scored)
        result.tables["pdi_by_class"] = _pdi_by_class(scored)
        how = "expected class" if scored.observed.kind == "ordinal" else "ratio of their two risks"
        result.methods.append(
            f"Discrimination between two classes was measured by the C of the {how}."
        )
    chance = {"ordinal_c": 0.5, "pdi": 1 / len(scored.observed.levels)}
    if any((result[name].upper or 1) < chance[name] for name in chance if name in result):
        result.notes.append(
            "The predictions do worse than chance. Check that each risk is of the class that it "
            "was taken for, and that any order runs from the lowest class to the highest."
        )


def _pairwise_c(scored: Scored) -> pd.DataFrame:
    observed, predictions, rows = scored.observed, scored.predictions, []
    assert isinstance(predictions, ClassPredictions)
    for first, second in combinations(range(len(observed.levels)), 2):
        patients = np.flatnonzero(np.isin(observed.codes, (first, second)))
        risk = predictions.risk[:, patients]
        if observed.kind == "nominal":
            both = predictions.class_risks[[first, second]][..., patients]
            total = both.sum(axis=0)
            risk = np.divide(both[1], total, out=np.full_like(total, 0.5), where=total > 0)
        pair = observed.as_binary(observed.codes == second).take(patients)
        estimate = MEASURES["auc"].estimate(Scored(pair, Predictions(kind="binary", risk=risk)))
        names = {"first": observed.levels[first], "second": observed.levels[second]}
        rows.append(names | _figures(estimate))
    return pd.DataFrame(rows)


def _pdi_by_class(scored: Scored) -> pd.DataFrame:
    observed, rows = scored.observed, []
    for place, level in enumerate(observed.levels):
        value, influence = class_pdi_influence(scored, place)
        estimate = influence_interval(value, influence, observed, "logit", FROM_INFLUENCE)
        rows.append({"outcome_class": level} | _figures(estimate))
    return pd.DataFrame(rows)


def _figures(estimate: Estimate) -> dict[str, float]:
    numbers = np.array([getattr(estimate, name) for name in _FIGURES], dtype=float)
    return dict(zip(_FIGURES, numbers.tolist(), strict=True))
