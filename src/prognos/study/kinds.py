"""The kinds of analysis that a study file can hold. Each is imported when it is used."""

from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple

from prognos.study.section import Section, section_for


class AnalysisKind(NamedTuple):
    """A declaration in options/, and any subclass of `Section` in study/."""

    declaration: str = ""
    section: str = "section:Section"
    call: str = ""  # the verb after "pg.", if it is not named as the kind


KINDS = {
    "develop": AnalysisKind("models:Develop"),
    "validate": AnalysisKind("models:Validate", "analyses:ValidateSection"),
    "compare": AnalysisKind("models:Compare", "analyses:CompareSection"),
    "update": AnalysisKind("models:Update"),
    "cohorts": AnalysisKind(
        "cohorts:ValidateCohorts", "cohorts:CohortsSection", call="validate_cohorts"
    ),
    "pool": AnalysisKind("cohorts:Pool", "cohorts:PoolSection"),
    "predict": AnalysisKind(section="predict:PredictSection"),
    "inspect": AnalysisKind("predictors:Inspect"),
    "prepare": AnalysisKind(section="prepare:PrepareSection"),
    "export": AnalysisKind(section="export:ExportSection"),
    "impute": AnalysisKind("missing:ImputeTable", "analyses:ImputeSection"),
    "compare_missing": AnalysisKind("missing:CompareMissing", "analyses:CompareMissingSection"),
    "reliability": AnalysisKind("predictors:Reliability"),
    "reduce": AnalysisKind("predictors:ReducePredictors", call="reduce_predictors"),
    "plan.development_size": AnalysisKind("plan:DevelopmentSize"),
    "plan.validation_size": AnalysisKind("plan:ValidationSize", "plan:ValidationSizeSection"),
    "plan.learning_curve": AnalysisKind("plan:LearningCurve"),
    "plan.added_predictors": AnalysisKind("plan:AddedPredictors", "plan:NewPredictorsSection"),
    "plan.required_odds_ratio": AnalysisKind("plan:RequiredOddsRatio", "plan:NewPredictorsSection"),
    "plan.population": AnalysisKind(section="plan:PopulationSection"),
    "plan.transport": AnalysisKind("plan:Transport", "plan:PopulationsSection"),
    "plan.correlation_sweep": AnalysisKind("plan:CorrelationSweep", "plan:PopulationsSection"),
    "reproduce": AnalysisKind("plan:Reproduce", call="plan.reproduce"),
    "impact.cluster_trial": AnalysisKind("impact:ClusterTrial", "analyses:TrialSection"),
    "impact.stepped_wedge": AnalysisKind("impact:SteppedWedge", "analyses:TrialSection"),
    "impact.interrupted_time_series": AnalysisKind(
        "impact:InterruptedTimeSeries", "analyses:TimeSeriesSection"
    ),
    "impact.decision_rule": AnalysisKind("impact:DecisionRule"),
    "impact.cluster_trial_power": AnalysisKind("impact:ClusterTrialPower"),
    "impact.stepped_wedge_power": AnalysisKind("impact:SteppedWedgePower"),
    "impact.time_series_power": AnalysisKind("impact:TimeSeriesPower"),
    "impact.allocate": AnalysisKind("impact:Allocate", "analyses:AllocateSection"),
}


@cache
def section_class(kind: str) -> type[Section]:
    """The keys of that kind of analysis."""
    declaration, section, call = KINDS[kind]
    base = resolve_name(f"prognos.study.{section}")
    if not declaration:
        return section_for("", None, base)
    return section_for(call or kind, resolve_name(f"prognos.options.{declaration}"), base)
