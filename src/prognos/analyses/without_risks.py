"""A case-control sample without its population's event rate, which has no weights and no risks.

Odds ratios, the ROC curve, a score's cut-offs and the calibration slope still hold (Prentice and
Pyke 1979).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError, Setting, inapplicable, listed
from prognos.measures.catalogue import choose_measures
from prognos.measures.scored import Scored
from prognos.missing.completed_data import CompletedData
from prognos.models.equation import Equation
from prognos.models.links import LikelihoodRatio
from prognos.options.shared import Evaluation
from prognos.performance import tables
from prognos.performance.options import Options
from prognos.performance.predictions import FixedModel, predictions_of
from prognos.results.result import Result, merged, part
from prognos.results.tables import LIKELIHOOD_RATIOS

_MEASURES = ("auc", "harrell_c", "calibration_slope")
_RISK_OPTIONS = ("risk_groups", "cuts", "thresholds")
_OF_A_CUTOFF = ("sensitivity", "specificity", *LIKELIHOOD_RATIOS)
_GIVE_RATE = ("Give the population's ", Setting("event_rate"))


def lacks_event_rate(call: Evaluation) -> bool:
    """Whether it is such a sample."""
    return call.sampling == "case_control" and call.event_rate is None


def check_has_event_rate(call: Evaluation, doing: str) -> None:
    """Refuse what cannot be done without absolute risks."""
    if lacks_event_rate(call):
        raise PrognosError(
            f"A case-control sample alone gives no absolute risks, which {doing} needs.",
            remedy=(*_GIVE_RATE, "."),
            option="sampling",
        )


def relative_options(options: Options) -> Options:
    """With only the measures that such a sample can give. Any other that is named is refused."""
    possible = [*_MEASURES, *(_OF_A_CUTOFF if options.is_score else ())]
    for name in _RISK_OPTIONS:
        if getattr(options, name) is not None and not (options.is_score and name == "thresholds"):
            why = " is about absolute risks, which a case-control sample does not give."
            raise PrognosError((Setting(name), why), remedy=(*_GIVE_RATE, ", or leave it out."))
    if options.harm:
        raise inapplicable("harm", "goes with net benefit, which needs the event rate.")
    if options.measures is None:
        usual = [measure.name for measure in options.measures_for("binary")]
        return replace(options, measures=[name for name in usual if name in possible])
    for measure in choose_measures(options.measures, "binary"):
        if measure.name not in possible:
            raise PrognosError(
                f"'{measure.name}' depends on the share of events, which is arbitrary in a "
                "case-control sample.",
                remedy=(*_GIVE_RATE, f". Without it, this sample can give: {listed(possible)}."),
                option="measures",
            )
    return options


def scorable(model: Any, call: Evaluation) -> Any:
    """A model that has no event rate takes the sample's; without one, any gives the same ranks."""
    lacks_rate = isinstance(model, Equation) and isinstance(model.link, LikelihoodRatio)
    if lacks_rate and call.sampling == "case_control":
        return model.with_event_rate(call.event_rate or 0.5)
    return model


def without_risks(
    result: Result, model: FixedModel, completed: CompletedData, *, with_roc: bool
) -> Result:
    """The result less its mean risks, and saying why."""

    def roc(cohort: Cohort) -> Result:
        curve = tables.roc(Scored(cohort.observed, predictions_of(model, cohort)))
        return replace(part(), tables={"roc": curve})

    added = part()
    if with_roc:
        added.tables["roc"] = completed.pooled(roc).tables["roc"].drop(columns="threshold")
    added.facts = {"observed_risk": None, "mean_risk": None}
    added.notes.append(
        "This is a case-control sample, so it gives odds ratios, discrimination and the "
        "calibration slope, but no absolute risk, nor any measure that rests on one. Those need "
        "the event rate of the population that it was drawn from."
    )
    own = {name: table for name, table in result.tables.items() if "net_benefit" not in name}
    if "classification" in own:
        predictive = {str(name): np.nan for name in own["classification"].filter(regex="^[pn]pv")}
        own["classification"] = own["classification"].assign(**predictive)
    methods = [sentence for sentence in result.methods if not sentence.startswith("Net benefit")]
    return merged(replace(result, tables=own, methods=methods), added)
