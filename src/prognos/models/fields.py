"""What a form must ask for: one described input for each column that a model reads."""

from dataclasses import replace

from prognos.expressions.tree import Name, compared_levels
from prognos.models.equation import Equation
from prognos.models.inputs import Input
from prognos.models.mapping import passed_on_columns
from prognos.models.units import as_given, converted_column


def fields_of(model: Equation) -> dict[str, Input]:
    """By column. A column that stands in for an input under another name takes on its details."""
    fields = {name: model.input(name) for name in model.predictors}
    for described in model.inputs:
        for name in passed_on_columns(described.source) if described.source else ():
            if described.source == Name(name) or described.levels:
                fields[name] = replace(
                    described, name=name, label=described.label or described.name, source=None
                )
        if described.given_in and (column := converted_column(described)):
            fields[column] = as_given(described, column)
    for name, levels in compared_levels(*model.nodes).items():
        if not fields[name].levels:
            fields[name] = fields[name].mentioning(levels)
    return fields


def caption(field: Input) -> str:
    """'Age (years)', say."""
    has_unit = field.unit and not field.is_date
    return (field.label or field.name) + (f" ({field.unit})" if has_unit else "")


def choices(field: Input) -> tuple[str, ...]:
    """The levels to choose from; none for a measurement."""
    if field.kind == "flag":
        return ("No", "Yes")
    if not field.open_levels:
        return field.levels
    other = "(other)"
    while other in field.levels:
        other += ")"
    return (*field.levels, other)
