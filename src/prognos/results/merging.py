"""The parts of one analysis, as one result."""

from dataclasses import replace

from prognos.results.result import Estimates, Result


def merged(result: Result, *parts: Result) -> Result:
    """A new result that also has each part's estimates, tables, notes, methods and facts."""
    for part in parts:
        result = replace(
            result,
            estimates=Estimates(result.estimates | part.estimates),
            groups=result.groups | part.groups,
            tables=result.tables | part.tables,
            patient_tables=result.patient_tables | part.patient_tables,
            notes=result.notes + part.notes,
            methods=result.methods + part.methods,
            facts=result.facts | part.facts,
        )
    return result


def part() -> Result:
    """An empty part, to be filled and then merged."""
    return Result("part", "")
