"""What each kind of analysis shows: one module for each subject.

A section is two functions of a result. One gives its findings: a few plain sentences that open
the report. The other gives its blocks: text, tables and charts. `plot` draws a `Chart` by its
name, so a section lists one only where the result can support it.

A module may also have `offer`, which says what the paper should have of it (see offer.py).
Without that, the paper gets its findings, its first table and its first chart.

The report adds the rest: the participants and their missing values, the numbering, any table that
no block names, the notes, and the methods with the works that they cite as "Author Year".
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from prognos.errors import PrognosError
from prognos.presentation.blocks import Block, Chart, Table
from prognos.presentation.offer import Offer, Passage, Rank
from prognos.presentation.tables import estimates_table
from prognos.presentation.wording import estimate_text, measure_label
from prognos.results.result import Result

# By `Result.analysis`: the module and its two functions. Named, so that a command loads just one.
SECTIONS = {
    "development": ("development", "findings", "blocks"),
    "validation": ("validation", "findings", "blocks"),
    "comparison": ("comparison", "findings", "blocks"),
    "cohorts": ("cohorts", "findings", "blocks"),
    "points": ("points", "findings", "blocks"),
    "inspection": ("inspection", "findings", "blocks"),
    "reduction": ("predictors", "reduction_findings", "reduction_blocks"),
    "reliability": ("predictors", "reliability_findings", "reliability_blocks"),
    "reproduction": ("reproduction", "findings", "blocks"),
    "imputation": ("missing_data", "findings", "blocks"),
    "missing_strategies": ("missing_data", "strategy_findings", "strategy_blocks"),
    "sample_size": ("sample_size", "findings", "blocks"),
    "learning_curve": ("sample_size", "learning_curve_findings", "learning_curve_blocks"),
    "added_predictors": ("added_predictors", "findings", "blocks"),
    "required_odds_ratio": ("added_predictors", "required_findings", "required_blocks"),
    "population": ("populations", "population_findings", "population_blocks"),
    "transport": ("populations", "transport_findings", "transport_blocks"),
    "correlation_sweep": ("populations", "sweep_findings", "sweep_blocks"),
    "impact_trial": ("impact", "trial_findings", "trial_blocks"),
    "impact_time_series": ("impact", "time_series_findings", "time_series_blocks"),
    "impact_rule": ("impact", "rule_findings", "rule_blocks"),
    "impact_power": ("impact", "power_findings", "power_blocks"),
    "impact_allocation": ("impact", "allocation_findings", "allocation_blocks"),
}
# These prepare or plan a study. Alone they make no paper; beside others they are in the supplement.
_SUPPORTING = frozenset(
    """
    inspection reduction imputation reproduction sample_size learning_curve added_predictors
    required_odds_ratio population transport correlation_sweep impact_power impact_allocation
    """.split()  # noqa: SIM905
)
_TIME_TO_EVENT = ("survival", "competing")


class ReportSection(NamedTuple):
    """How one kind of result is shown."""

    findings: Callable[[Result], list[str]]
    blocks: Callable[[Result], list[Block]]


def section_of(result: Result) -> ReportSection:
    """The section of this result. One that a user built by hand shows its estimates."""
    if not isinstance(result, Result):
        raise PrognosError(
            "Figures and reports are made from the result of an analysis, not from a "
            f"{type(result).__name__}.",
            remedy="Give what develop(...) or validate(...) returns, or the like.",
        )
    if result.analysis not in SECTIONS:
        return ReportSection(_first_estimates, _all_estimates)
    module, findings, blocks = _module_of(result)
    own = ReportSection(getattr(module, findings), getattr(module, blocks))
    return _with_time(own) if result.facts.get("outcome_kind") in _TIME_TO_EVENT else own


def offer_of(result: Result, blocks: Sequence[Block]) -> Offer:
    """What the paper may have of this result, whose part of the report has these blocks."""
    if result.analysis in SECTIONS:
        module, findings, _ = _module_of(result)
        if offer := getattr(module, findings.replace("findings", "offer"), None):
            own: Offer = offer(result)
            return own
    if result.analysis in _SUPPORTING:
        return Offer()
    said = section_of(result).findings(result)
    firsts = (next((b for b in blocks if isinstance(b, kind)), None) for kind in (Table, Chart))
    displays = {block: Rank.EXPECTED for block in firsts if isinstance(block, Table | Chart)}
    return Offer(abstract=said[:2], passages=[Passage(result.title, said, displays)])


def _module_of(result: Result) -> tuple[ModuleType, str, str]:
    subject, findings, blocks = SECTIONS[result.analysis]
    subject = "classes" if "outcome_classes" in result.tables else subject
    return import_module(f"{__name__}.{subject}"), findings, blocks


def _with_time(own: ReportSection) -> ReportSection:
    """Any analysis of time to event may have horizons, landmarks and curves by risk group."""
    from prognos.presentation.sections import over_time

    return ReportSection(
        lambda result: [*own.findings(result), *over_time.findings(result)],
        lambda result: [*own.blocks(result), *over_time.blocks(result)],
    )


def _first_estimates(result: Result) -> list[str]:
    first = list(result.estimates.items())[:3]
    said = [f"{measure_label(measure)}: {estimate_text(estimate)}." for measure, estimate in first]
    return said or result.notes[:1]


def _all_estimates(result: Result) -> list[Block]:
    columns = {"Estimate (95% CI)": result.estimates} if result.estimates else {}
    return [estimates_table("estimates", "Estimates", columns | result.groups)]
