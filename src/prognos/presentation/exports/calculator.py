"""A model as one HTML page that needs no network."""

from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from prognos.bedside.items import grouped
from prognos.expressions.operators import OPERATORS
from prognos.expressions.tree import Call, Name, Node, joined, number_text, walk
from prognos.measures.intervals import Z
from prognos.models.class_links import BaselineLogit, CumulativeLogit
from prognos.models.equation import Equation
from prognos.models.fields import choices, typical_text
from prognos.models.link_expressions import INCIDENCE
from prognos.models.printing import describe_model
from prognos.presentation.exports.program import Program
from prognos.presentation.exports.steps import FALSE, StepList, risk_steps, written
from prognos.presentation.exports.translation import LOOK_ALIKE, OTHER, WORDS, Reading
from prognos.presentation.wording import date, printable, result_label, title


def to_calculator(program: Program) -> str:
    """The page. Users' text reaches it only escaped, or as JSON that is shown as text."""
    folder, model = files(__package__), program.model
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.from_string((folder / "calculator.html.jinja").read_text("utf-8")).render(
        title=title(model),
        result_label=result_label(model),
        predicts=model.provenance.predicts,
        disease=model.provenance.disease,
        population=model.provenance.population,
        description=describe_model(model),
        model=_model(program),
        formulas=_formulas(program),
        script=(folder / "calculator.js").read_text("utf-8"),
        style=(folder / "calculator.css").read_text("utf-8"),
    )
    return printable(page)


def _model(program: Program) -> dict[str, Any]:
    model, part = program.model, program.model.parts[0]
    covariance = None if model.link.has_parameters else part.covariance
    return {
        "fields": [_field(reading, model) for reading in program.readings],
        "reading": {"words": WORDS, "other": OTHER, "lookAlike": LOOK_ALIKE},
        "texts": {name: output.texts for name, output in program.outputs.items() if output.texts},
        "earlier": {name: result_label(model.at(time)) for name, time in program.earlier.items()},
        "hazards": program.hazards,
        "covariance": program.class_link.covariance if program.class_link else covariance,
        "levels": list(program.levels.items()),
        "isCumulative": isinstance(model.link, CumulativeLogit),
        "z": Z,
        "gives": next(iter(program.outputs)),
        "fillsIn": program.rule is not None,
        "contributions": _contributions(program),
    }


def _field(reading: Reading, model: Equation) -> dict[str, Any]:
    field = reading.field
    ends = field.range if field.range and not choices(field) else ()
    write = date if field.is_date else partial(number_text, digits=4)
    return {
        "name": field.name,
        "label": field.label or field.name,
        "unit": "" if field.is_date else field.unit,
        "isDate": field.is_date,
        "choices": choices(field),
        "codes": list(reading.codes.items()),
        "lookAlikes": reading.look_alikes,
        "stems": reading.stems,
        "range": ends,
        "rangeText": " to ".join(map(write, ends)),
        "typical": typical_text(field),
        "isOptional": field.name not in model.predictors,
    }


def _contributions(program: Program) -> dict[str, Any] | None:
    """Groups of coefficients, weighted so that more means a higher risk."""
    model, coefficients = program.model, program.model.parts[0].coefficients
    if model.link.is_risk_itself or not coefficients or isinstance(model.link, BaselineLogit):
        return None
    total = joined("+", model.parts[0].nodes)
    are_points = not model.is_score and model.classes is not None and model.classes.points == total
    labels = {name: field.label or name for name, field in program.fields.items()}
    sign, scale = model.link.direction, model.link.scale
    return {
        "scale": "points" if are_points else scale,
        "weights": [1.0 if are_points else sign * own.value for own in coefficients],
        "groups": [
            {"label": ", ".join(labels[name] for name in columns), "places": places}
            for columns, places in grouped(coefficients).items()
            if columns
        ],
    }


def _formulas(program: Program) -> str:
    """The functions `compute` and `riskAt`. They hold none of the user's text."""
    fields = program.fields.values()
    lists = {
        "design": program.design(0),
        "linear": program.linears,
        "applies": [program.applies(field) for field in fields],
        "needed": [program.needs.get(field.name, FALSE) for field in fields],
        "wasFilled": [program.filled.get(field.name, FALSE) for field in fields],
        "values": [program.columns[field.name] for field in fields],
    }
    singles = {name: output.node for name, output in program.outputs.items()}
    results = [*singles.values(), *(node for nodes in lists.values() for node in nodes)]
    steps = program.do.needed_for(results)
    link, do = program.model.link, StepList()
    linears = [Name("linear")] * len(program.linears)
    risk = (
        risk_steps(do, link.risk(linears, program.time))
        if link.gives_risk and not program.levels
        else linears[0]
    )
    link_steps = do.needed_for([risk])
    formulas = (*steps.values(), *results, *link_steps.values(), risk)
    parts = (part for node in formulas for part in walk(node))
    used = {part.operator for part in parts if isinstance(part, Call)} - {INCIDENCE}
    return "\n".join(
        [
            "const op = {",
            *(f'  "{name}": {OPERATORS[name].javascript},' for name in sorted(used)),
            "};",
            f"function compute([{', '.join(reading.name for reading in program.readings)}]) {{",
            *(f"  const {name} = {_formula(node)};" for name, node in steps.items()),
            "  return {",
            *(f"    {name}: {_formula(node)}," for name, node in singles.items()),
            *(f"    {name}: [{', '.join(map(_formula, nodes))}]," for name, nodes in lists.items()),
            "  };\n}",
            "function riskAt(linear) {",
            *(f"  const {name} = {_formula(node)};" for name, node in link_steps.items()),
            f"  return {_formula(risk)};\n}}",
        ]
    )


def _formula(node: Node) -> str:
    def form(operator: str) -> str:
        if operator == INCIDENCE:
            return "incidence({0}, {1}, {2})"
        count = OPERATORS[operator].arguments
        return f'op["{operator}"]({", ".join(["{}"] * (2 if count is None else count))})'

    return written(node, form, number_text)
