"""One model of censoring for a whole analysis, and what its result says of it."""

from prognos.data.observed import DEPENDENCE_LEVEL, Observed
from prognos.measures.scored import with_censoring_on_risk
from prognos.missing.completed_data import CompletedData
from prognos.performance.predictions import FixedModel, predictions_of
from prognos.results.facts import Facts


def censored_by_risk(completed: CompletedData, model: FixedModel) -> CompletedData:
    """With "auto" decided in the first imputation, for all of them."""
    first = completed.first
    if not first.observed.awaits_censoring_model:
        return completed
    observed = with_censoring_on_risk(first.observed, [predictions_of(model, first)])
    return completed.censored_as(observed)


def censoring_facts(observed: Observed) -> Facts:
    """Which model was used, if the outcome has censoring."""
    return {"censoring": observed.describe_censoring()} if observed.is_time_to_event else {}


def censoring_methods(observed: Observed) -> list[str]:
    """How censoring was allowed for, and why in that way."""
    if not observed.is_time_to_event:
        return []
    curve = "Aalen-Johansen" if observed.kind == "competing" else "Kaplan-Meier"
    how = (
        f"Observed risks are {curve} estimates, and patients were weighted by their inverse chance "
        "of being uncensored, estimated from these data (Graf 1999)."
    )
    if observed.models_censoring:
        how = (
            "In all figures, observed risks included, patients were weighted by their inverse "
            f"chance of being uncensored ({observed.describe_censoring()}; Gerds 2006)."
        )
    if observed.entry is not None:
        how = (
            f"In all figures, patients were weighted to stand for a cohort that was event-free at "
            f"{observed.event_free_at:g}, by the {curve} curve with delayed entry "
            f"({observed.describe_censoring()}; Geskus 2011)."
        )
    when = f"Performance was measured at the horizon, {observed.horizon:g}, without later events."
    return [f"{when} {_test(observed)}{how}"]


def _test(observed: Observed) -> str:
    if (p := observed.censoring.p) is None:
        verb = "Censoring was" if observed.entry is None else "Entry and censoring were"
        return "" if observed.models_censoring else f"{verb} taken as independent. "
    what = "censoring" if observed.entry is None else "entry or censoring"
    found = "showed" if observed.models_censoring else "did not show"
    shown = "P < 0.001" if p < 0.001 else f"P = {p:.2g}"
    return (
        f"A score test at the {DEPENDENCE_LEVEL:.0%} level {found} that {what} differed between "
        f"kinds of patient ({shown}). "
    )
