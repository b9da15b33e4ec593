"""One result for each model becomes the result of the comparison."""

from collections.abc import Sequence
from dataclasses import replace

from prognos.data.cohort import Cohort
from prognos.errors import listed
from prognos.measures.catalogue import MEASURES
from prognos.measures.paired import NEED_CUTS
from prognos.performance.paired import Comparison
from prognos.performance.subgroups import too_few_events
from prognos.results.result import Estimates, Result
from prognos.results.tables import stacked


def assembled(
    by_model: Sequence[Result], names: Sequence[str], cohort: Cohort, comparison: Comparison
) -> Result:
    """Each model is a group, and a `model` column of each table. A lone rival's differences are
    the result's own estimates."""
    result = Result("comparison", f"Comparison of {listed(names[1:], 4)} with {names[0]}")
    threshold, cuts = comparison.options.threshold, comparison.options.cuts
    for name, model in zip(names, by_model, strict=True):
        estimates = Estimates(model.estimates)
        gain = estimates.get("delta_net_benefit")
        if gain is not None and gain.value is not None:
            note = f"At a threshold of {threshold:g}. {gain.note}".strip()
            estimates["delta_net_benefit"] = replace(gain, note=note)
        if len(names) == 2:
            result.estimates |= {m: estimates.pop(m) for m in list(estimates) if m not in MEASURES}
        if estimates:
            result.groups[name] = estimates
    for table in dict.fromkeys(table for model in by_model for table in model.tables):
        parts = {
            n: model.tables[table]
            for n, model in zip(names, by_model, strict=True)
            if table in model.tables
        }
        result.tables[table] = stacked(parts, ["model"])
    if (pairs := result.tables.get("risk_pairs")) is not None:
        result.tables["risk_pairs"] = pairs[pairs["patients"] > 0].reset_index(drop=True)
    result.facts = cohort.facts() | {
        "reference": names[0],
        "rivals": list(names[1:]),
        "cuts": None if cuts is None else cuts.tolist(),
        "net_benefit_threshold": threshold,
        "resamples": int(comparison.options.resamples),
        "seed": int(comparison.options.seed),
    }
    if comparison.is_whole:
        result.facts["checksum"] = cohort.checksum
    cautions = [too_few_events(cohort.observed), *_cautions(result, cohort, comparison)]
    result.notes = [*cohort.notes, *filter(None, cautions)]
    result.methods = list(dict.fromkeys([*_methods(cohort, comparison), *by_model[0].methods]))
    return result


def _cautions(result: Result, cohort: Cohort, comparison: Comparison) -> list[str]:
    notes, paired = [], comparison.paired
    if any(not name.startswith("delta_") for name in paired):
        slopes = [
            f"{own['calibration_slope'].value:.2f} for {name}"
            for name, own in result.groups.items()
            if "calibration_slope" in own and own["calibration_slope"].value is not None
        ]
        shown = f" The calibration slope (ideally 1) is {listed(slopes)}." if slopes else ""
        notes.append(
            "NRI and IDI reward overconfident risks, so read them beside each model's "
            f"calibration.{shown}"
        )
    if any("chambless" in name for name in paired):
        notes.append(
            "Chambless' IDI never looks at outcomes, so it holds only if both models are "
            "calibrated in these patients. The plain IDI does not assume that."
        )
    if comparison.is_whole and cohort.observed.kind != "continuous" and NEED_CUTS[0] not in paired:
        notes.append(
            "For the NRI and the reclassification table, give cuts: the risks that change care."
        )
    return notes


def _methods(cohort: Cohort, comparison: Comparison) -> list[str]:
    paired, observed = comparison.paired, cohort.observed
    methods = ["The models were compared in the same patients, as rival minus reference."]
    curve = {"survival": "Kaplan-Meier", "competing": "Aalen-Johansen"}.get(observed.kind)
    if any(name.startswith("nri") for name in paired):
        cuts = comparison.options.cuts
        methods.append(
            "The net reclassification improvement (NRI; Pencina 2011) "
            + (f"used {curve} risks in those who moved, and " if curve else "")
            + "was split into its parts for events and non-events"
            + (
                "."
                if cuts is None
                else f"; categories began at {listed(map('{:g}'.format, cuts), 20)}."
            )
        )
    if {"idi", "relative_idi"} & set(paired):
        methods.append(
            "The integrated discrimination improvement (IDI; Pencina 2008) was the gain in "
            f"discrimination slope{', weighted for censoring' if curve else ''}."
        )
    if any("chambless" in name for name in paired):
        methods.append("Its other form was the gain in variation of the risks (Chambless 2011).")
    if "delta_net_benefit" in paired:
        methods.append("Usefulness was compared by net benefit (Vickers 2006).")
    return methods
