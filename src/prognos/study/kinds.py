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
    "reliability": AnalysisKind(section="reliability:Reliability"),
    "reduce": AnalysisKind(section="reduce:Reduce"),
    "plan.development_size": AnalysisKind(section="plan:DevelopmentSize"),
    "plan.validation_size": AnalysisKind(section="plan:ValidationSize"),
    "plan.learning_curve": AnalysisKind(section="learning_curve:LearningCurve"),
    "plan.added_predictors": AnalysisKind(section="plan:AddedPredictors"),
    "plan.required_odds_ratio": AnalysisKind(section="plan:RequiredOddsRatio"),
    "plan.population": AnalysisKind(section="populations:Population"),
    "plan.transport": AnalysisKind(section="populations:Transport"),
    "plan.correlation_sweep": AnalysisKind(section="populations:CorrelationSweep"),
    "reproduce": AnalysisKind(section="reproduce:Reproduce"),
    "impact.cluster_trial": AnalysisKind(section="impact:ClusterTrial"),
    "impact.stepped_wedge": AnalysisKind(section="impact:SteppedWedge"),
    "impact.interrupted_time_series": AnalysisKind(section="impact:InterruptedTimeSeries"),
    "impact.decision_rule": AnalysisKind(section="impact:DecisionRule"),
    "impact.cluster_trial_power": AnalysisKind(section="impact:ClusterTrialPower"),
    "impact.stepped_wedge_power": AnalysisKind(section="impact:SteppedWedgePower"),
    "impact.time_series_power": AnalysisKind(section="impact:TimeSeriesPower"),
    "impact.allocate": AnalysisKind(section="impact:Allocate"),
}


@cache
def section_class(kind: str) -> type[Section]:
    """The keys of that kind of analysis."""
    call, declaration, section = KINDS[kind]
    declared = resolve_name(f"prognos.options.{declaration}") if declaration else None
    return section_for(call, declared, resolve_name(f"prognos.study.{section}"))
