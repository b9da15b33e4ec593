"""The kinds of analysis that a study file can hold. Each is imported when it is used."""

from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple

from prognos.study.section import Section, section_for


class AnalysisKind(NamedTuple):
    """A verb after "pg.", its declaration in options/, and any subclass of `Section` in study/."""

    call: str = ""
    declaration: str = ""
    section: str = "section:Section"


KINDS = {
    "develop": AnalysisKind("develop", "models:Develop"),
    "validate": AnalysisKind("validate", "models:Validate", "analyses:ValidateSection"),
    "compare": AnalysisKind("compare", "models:Compare", "analyses:CompareSection"),
    "update": AnalysisKind("update", "models:Update"),
    "cohorts": AnalysisKind(
        "validate_cohorts", "cohorts:ValidateCohorts", "cohorts:CohortsSection"
    ),
    "pool": AnalysisKind("pool", "cohorts:Pool", "cohorts:PoolSection"),
    "predict": AnalysisKind(section="predict:PredictSection"),
    "export": AnalysisKind(section="export:ExportSection"),
    "impute": AnalysisKind("impute", "missing:ImputeTable", "analyses:ImputeSection"),
    "compare_missing": AnalysisKind(
        "compare_missing", "missing:CompareMissing", "analyses:CompareMissingSection"
    ),
    "reliability": AnalysisKind("reliability", "predictors:Reliability"),
    "reduce": AnalysisKind("reduce_predictors", "predictors:ReducePredictors"),
    "plan.development_size": AnalysisKind("plan.development_size", "plan:DevelopmentSize"),
    "plan.validation_size": AnalysisKind(
        "plan.validation_size", "plan:ValidationSize", "plan:ValidationSizeSection"
    ),
    "plan.learning_curve": AnalysisKind("plan.learning_curve", "plan:LearningCurve"),
    "plan.added_predictors": AnalysisKind(
        "plan.added_predictors", "plan:AddedPredictors", "plan:NewPredictorsSection"
    ),
    "plan.required_odds_ratio": AnalysisKind(
        "plan.required_odds_ratio", "plan:RequiredOddsRatio", "plan:NewPredictorsSection"
    ),
    "plan.population": AnalysisKind(section="plan:PopulationSection"),
    "plan.transport": AnalysisKind("plan.transport", "plan:Transport", "plan:PopulationsSection"),
    "plan.correlation_sweep": AnalysisKind(
        "plan.correlation_sweep", "plan:CorrelationSweep", "plan:PopulationsSection"
    ),
    "reproduce": AnalysisKind("plan.reproduce", "plan:Reproduce"),
    "impact.cluster_trial": AnalysisKind(
        "impact.cluster_trial", "impact:ClusterTrial", "impact:TrialSection"
    ),
    "impact.stepped_wedge": AnalysisKind(
        "impact.stepped_wedge", "impact:SteppedWedge", "impact:TrialSection"
    ),
    "impact.interrupted_time_series": AnalysisKind(
        "impact.interrupted_time_series", "impact:InterruptedTimeSeries", "impact:TimeSeriesSection"
    ),
    "impact.decision_rule": AnalysisKind("impact.decision_rule", "impact:DecisionRule"),
    "impact.cluster_trial_power": AnalysisKind(
        "impact.cluster_trial_power", "impact:ClusterTrialPower"
    ),
    "impact.stepped_wedge_power": AnalysisKind(
        "impact.stepped_wedge_power", "impact:SteppedWedgePower"
    ),
    "impact.time_series_power": AnalysisKind("impact.time_series_power", "impact:TimeSeriesPower"),
    "impact.allocate": AnalysisKind("impact.allocate", "impact:Allocate", "impact:AllocateSection"),
}


@cache
def section_class(kind: str) -> type[Section]:
    """The keys of that kind of analysis."""
    call, declaration, section = KINDS[kind]
    declared = resolve_name(f"prognos.options.{declaration}") if declaration else None
    return section_for(call, declared, resolve_name(f"prognos.study.{section}"))
