"""A model as one SELECT statement."""

from collections.abc import Sequence
from dataclasses import dataclass

from prognos.errors import PrognosError, check_choice, listed
from prognos.expressions.operators import OPERATORS
from prognos.expressions.tree import Node, check_limit, names, number_text
from prognos.models.link_expressions import INCIDENCE
from prognos.options.models import USUAL_DIALECT, USUAL_TABLE
from prognos.presentation.exports.program import Output, Program
from prognos.presentation.exports.steps import written
from prognos.presentation.exports.translation import LOOK_ALIKE, OTHER, Reading
from prognos.presentation.wording import result_label, title

_MOST_COLUMNS = 1_600  # PostgreSQL's limit


@dataclass(frozen=True)
class _Dialect:
    number: str  # a literal of double precision
    is_number: str  # whether a cell of any type holds a finite number
    as_number: str
    barrier: str  # stops the planner from pasting a step into each of its uses


DIALECTS = {
    "sqlite": _Dialect(
        "{0}",
        "CAST({0} AS NUMERIC) = {0} AND ABS(CAST({0} AS REAL)) < 1e308",
        "CAST({0} AS REAL)",
        "\n  LIMIT -1 OFFSET 0",
    ),
    "duckdb": _Dialect("{0}", "ISFINITE(TRY_CAST({0} AS DOUBLE))", "TRY_CAST({0} AS DOUBLE)", ""),
    "postgresql": _Dialect(
        "{0}::float8",
        "CAST({0} AS TEXT) ~ '^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)? *$'",
        "CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION)",
        "\n  OFFSET 0",
    ),
}
# The product of the chances of passing each earlier time is taken as a running sum of logarithms.
_INCIDENCE = """(SELECT SUM(share * EXP(CASE WHEN passed < -300 THEN -300 ELSE passed END)) FROM (
      SELECT event / CASE WHEN total > 1 THEN total ELSE 1 END AS share,
        COALESCE(SUM(CASE WHEN total < 1 THEN LN(1 - total) ELSE -300 END)
          OVER (ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS passed
      FROM (SELECT place, {0} * event AS event, {0} * event + {1} * competing AS total
        FROM prognos_baseline WHERE stratum = {2}) AS hazards) AS times)"""


def to_sql(
    program: Program,
    dialect: str = USUAL_DIALECT,
    table: str = USUAL_TABLE,
    keep: Sequence[str] = (),
) -> str:
    """The columns to `keep`, the inputs and the outputs, for each row of `table`."""
    check_choice("dialect", dialect, DIALECTS)
    form, steps = DIALECTS[dialect], program.steps()
    kept = _kept(program, [keep] if isinstance(keep, str) else keep)
    remedy = "Simplify the model, or export a calculator."
    count = len(kept) + len(program.readings) + len(steps)
    check_limit(count, _MOST_COLUMNS, "The query", "working columns", remedy)
    read = [f"source.{_quoted(name)} AS kept_{number}" for number, name in enumerate(kept, 1)]
    read += [f"{_read(reading, form)} AS {reading.name}" for reading in program.readings]
    source = ".".join(map(_quoted, str(table).split(".")))
    queries = [_baseline(program, form)] if program.hazards else []
    queries.append(_query("prognos_0", read or ["1 AS kept"], f"{source} AS source", form))
    layers = _layers(steps)
    for number, layer in enumerate(layers, 1):
        columns = ["*", *(f"{_formula(steps[name], form)} AS {name}" for name in layer)]
        queries.append(_query(f"prognos_{number}", columns, f"prognos_{number - 1}", form))
    results = [f"kept_{number} AS {_quoted(name)}" for number, name in enumerate(kept, 1)]
    results += [
        f"{_result(output, form)} AS {_heading(name)}" for name, output in program.outputs.items()
    ]
    model = program.model
    remarks = [
        f"{title(model)}: {result_label(model).lower()}. Written by prognos for {dialect}.",
        model.provenance.predicts and f"Predicts {model.provenance.predicts}.",
        "A row that cannot be scored has no result, and the column problem says why.",
    ]
    heading = "".join(f"-- {_comment(remark)}\n" for remark in remarks if remark)
    working, selected = ",\n".join(queries), ",\n  ".join(results)
    return f"{heading}WITH {working}\nSELECT\n  {selected}\nFROM prognos_{len(layers)};\n"


def _kept(program: Program, keep: Sequence[str]) -> list[str]:
    kept = list(dict.fromkeys([*map(str, keep), *program.fields]))
    if taken := [name for name in kept if name.lower() in map(str.lower, program.outputs)]:
        raise PrognosError(
            f"The query adds its own column {listed(taken)}.",
            remedy="Rename the table's, and point the model at it with the option columns.",
        )
    if len({name.lower() for name in kept}) < len(kept):
        raise PrognosError(
            f"Among {listed(kept)} are names that differ only in letter case, which a database "
            "may not tell apart.",
            remedy="Rename one, and point the model at it with the option columns.",
        )
    return kept


def _heading(name: str) -> str:
    """A class's name keeps its capitals."""
    return name if name.islower() else _quoted(name)


def _query(name: str, columns: Sequence[str], source: str, form: _Dialect) -> str:
    selected = ",\n    ".join(columns)
    return f"{name} AS (\n  SELECT {selected}\n  FROM {source}{form.barrier}\n)"


def _baseline(program: Program, form: _Dialect) -> str:
    rows = ",\n  ".join(
        f"({stratum}, {place}, {_number(event, form)}, {_number(competing, form)})"
        for stratum, hazards in enumerate(program.hazards)
        for place, (event, competing) in enumerate(hazards, 1)
    )
    return f"prognos_baseline (stratum, place, event, competing) AS (VALUES\n  {rows}\n)"


def _layers(steps: dict[str, Node]) -> list[list[str]]:
    """The steps in groups, each of which needs only the groups before it."""
    depths: dict[str, int] = {}
    layers: dict[int, list[str]] = {}
    for name, node in steps.items():
        depths[name] = 1 + max((depths.get(used, 0) for used in names(node)), default=0)
        layers.setdefault(depths[name], []).append(name)
    return list(layers.values())


def _read(reading: Reading, form: _Dialect) -> str:
    cell = f"source.{_quoted(reading.field.name)}"
    text = f"TRIM(CAST({cell} AS TEXT))"
    lower = f"LOWER({text})"
    cases = [
        (f"{text} = {_text(level)}", _number(code, form)) for level, code in reading.codes.items()
    ]
    cases.append((f"COALESCE({lower}, '') IN ('', 'nan')", "NULL"))
    look_alikes = ", ".join(map(_text, reading.look_alikes))
    alike = [f"{lower} IN ({look_alikes})"] if look_alikes else []
    alike += [f"SUBSTR({lower}, 1, {len(stem)}) = {_text(stem)}" for stem in reading.stems]
    cases += [(condition, _number(LOOK_ALIKE, form)) for condition in alike]
    cases.append((form.is_number.format(cell), form.as_number.format(cell)))
    for answer in (1, 0) if reading.words else ():
        words = ", ".join(_text(word) for word, number in reading.words.items() if number == answer)
        cases.append((f"{lower} IN ({words})", _number(answer, form)))
    lines = "".join(f"\n      WHEN {condition} THEN {value}" for condition, value in cases)
    return f"CASE{lines}\n      ELSE {_number(OTHER, form)} END"


def _result(output: Output, form: _Dialect) -> str:
    formula = _formula(output.node, form)
    if not output.texts:
        return formula
    cases = (f"\n    WHEN {place} THEN {_text(text)}" for place, text in enumerate(output.texts, 1))
    return f"CASE {formula}{''.join(cases)} END"


def _formula(node: Node, form: _Dialect) -> str:
    def template(operator: str) -> str:
        return _INCIDENCE if operator == INCIDENCE else OPERATORS[operator].sql

    return written(node, template, lambda value: _number(value, form))


def _number(value: float, form: _Dialect) -> str:
    """With an exponent, or else it would be an integer or a decimal."""
    digits = number_text(abs(value))
    literal = form.number.format(digits if "e" in digits else f"{digits}e0")
    return f"(-{literal})" if value < 0 else literal


def _quoted(name: str) -> str:
    return _enclosed(name, '"')


def _text(text: str) -> str:
    return _enclosed(text, "'")


def _enclosed(text: str, quote: str) -> str:
    if "\0" in text:
        raise PrognosError(f"SQL cannot hold the null character in {text!r}.", remedy="Remove it.")
    return quote + text.replace(quote, quote * 2) + quote


def _comment(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
