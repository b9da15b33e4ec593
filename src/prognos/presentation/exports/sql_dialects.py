"""How each database spells a query.

The operators are written in SQL that SQLite, DuckDB and PostgreSQL share, and sqlglot translates
that for the others. What is left here is how to read a cell whose type is not known, which no
translator can say.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from prognos.errors import PrognosError
from prognos.expressions.tree import number_text


@dataclass(frozen=True)
class Dialect:
    """Its templates may use `{cell}` and `{text}`, and `is_number` also `{number}`."""

    as_text: str
    as_number: str
    as_days: str  # since 1970, from a text that starts as 2020-12-31 does
    is_number: str = "ABS({number}) < 1e308"
    double: str = "{0}"  # a literal of double precision, given its digits and exponent
    barrier: str = ""  # stops the planner from pasting a step into each of its uses
    select: str = "SELECT"
    fold: Callable[[str], str] = str  # what becomes of a name that is written without quotes
    most_columns: int = 1_600
    sqlglot: str = ""  # its name there, if it needs translating

    def number(self, value: float) -> str:
        """With an exponent, or else it would be an integer or a decimal."""
        digits = number_text(abs(value))
        literal = self.double.format(digits if "e" in digits else f"{digits}e0")
        return f"(-{literal})" if value < 0 else literal

    def name(self, name: str) -> str:
        """Exactly this name of a table or column."""
        return self._enclosed(name, '"')

    def text(self, text: str) -> str:
        """A literal. SQL Server keeps letters outside its code page only after an N."""
        return ("N" if self.sqlglot == "tsql" else "") + self._enclosed(text, "'")

    def table(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[float]]) -> str:
        """A table of numbers, as a part of WITH."""
        headings = ", ".join(columns)
        if self.sqlglot == "oracle":  # it has VALUES only from version 23
            selects = (f"SELECT {', '.join(map(self.number, row))} FROM dual" for row in rows)
            return f"{name} ({headings}) AS (\n  " + " UNION ALL\n  ".join(selects) + "\n)"
        number = number_text if self.sqlglot else self.number
        values = "VALUES\n  " + ",\n  ".join(f"({', '.join(map(number, row))})" for row in rows)
        if not self.sqlglot:
            return f"{name} ({headings}) AS ({values}\n)"
        selected = self.translated(f"SELECT * FROM ({values}) AS numbers ({headings})")
        return f"{name} AS (\n  {selected}\n)"

    def translated(self, template: str) -> str:
        """Shared SQL in this dialect, with any `{0}`, `{1}` and so on left in place."""
        return _translated(template, self) if self.sqlglot else template

    def _enclosed(self, text: str, quote: str) -> str:
        if "\0" in text:
            problem = f"SQL cannot hold the null character in {text!r}."
            raise PrognosError(problem, remedy="Remove it.")
        shared = quote + text.replace(quote, quote * 2) + quote
        if not self.sqlglot:
            return shared
        import sqlglot

        return sqlglot.transpile(shared, write=self.sqlglot)[0]


_TEXT = "TRIM(CAST({cell} AS TEXT))"
_STRING = "TRIM(CAST({cell} AS STRING))"
_NUMBER = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$'"
DIALECTS = {
    "sqlite": Dialect(
        as_text=_TEXT,
        as_number="CAST({cell} AS REAL)",
        as_days="ROUND((JULIANDAY({text}) - 2440587.5) * 86400e3) / 86400e3",
        is_number="CAST({cell} AS NUMERIC) = {cell} AND ABS({number}) < 1e308",
        barrier="LIMIT -1 OFFSET 0",
    ),
    "duckdb": Dialect(
        as_text=_TEXT,
        as_number="TRY_CAST({cell} AS DOUBLE)",
        as_days="CASE WHEN {text} SIMILAR TO '.*:.*[+Z-].*' "
        "THEN EPOCH(TRY_CAST({text} AS TIMESTAMPTZ)) "
        "ELSE EPOCH(TRY_CAST({text} AS TIMESTAMP)) END / 86400",
    ),
    "postgresql": Dialect(
        as_text=_TEXT,
        as_number="CAST({text} AS DOUBLE PRECISION)",
        as_days="CAST(CASE WHEN {text} ~ ':.*[+Z-]' "
        "THEN EXTRACT(EPOCH FROM CAST({text} AS TIMESTAMPTZ)) "
        "ELSE EXTRACT(EPOCH FROM CAST({text} AS TIMESTAMP)) END AS DOUBLE PRECISION) / 86400",
        is_number=f"{{text}} ~ {_NUMBER}",
        double="{0}::float8",
        barrier="OFFSET 0",
        fold=lambda name: name.encode().lower().decode(),  # only A to Z
    ),
    "sqlserver": Dialect(
        # A plain cast keeps six digits of a float, and the usual collation ignores letter case.
        as_text="TRIM(CONVERT(NVARCHAR(4000), {cell}, 126)) COLLATE Latin1_General_BIN2",
        as_number="TRY_CAST({text} AS FLOAT)",
        as_days="DATEDIFF_BIG(MILLISECOND, CAST('1970-01-01' AS DATETIMEOFFSET), "
        "TRY_CAST({text} AS DATETIMEOFFSET)) / 86400e3",
        select="SELECT TOP 9223372036854775807",  # its barrier
        sqlglot="tsql",
    ),
    "oracle": Dialect(
        # JSON spells numbers and dates in one way, whatever the session's language.
        as_text="TRIM(JSON_VALUE(JSON_ARRAY({cell}), '$[0]'))",
        as_number="TO_BINARY_DOUBLE(JSON_VALUE(JSON_ARRAY({cell}), '$[0]' RETURNING NUMBER))",
        as_days="TO_BINARY_DOUBLE(CAST(REPLACE(SUBSTR({text}, 1, 19), 'T', ' ') AS DATE "
        "DEFAULT NULL ON CONVERSION ERROR, 'YYYY-MM-DD HH24:MI:SS') - DATE '1970-01-01')",
        is_number="{number} IS NOT NULL",
        double="CAST({0} AS BINARY_DOUBLE)",  # NUMBER ends at 1e126, short of EXP(300)
        barrier="WHERE ROWNUM > 0",
        fold=str.upper,
        most_columns=1_000,
        sqlglot="oracle",
    ),
    "bigquery": Dialect(
        as_text=_STRING,
        as_number="SAFE_CAST({text} AS FLOAT64)",
        as_days="UNIX_MILLIS(SAFE_CAST({text} AS TIMESTAMP)) / 86400e3",
        sqlglot="bigquery",
    ),
    "snowflake": Dialect(
        as_text=_STRING,
        # The text of a float has too few digits.
        as_number="COALESCE(AS_DOUBLE(TO_VARIANT({cell})), TRY_TO_DOUBLE({text}))",
        as_days="DATE_PART(EPOCH_MILLISECOND, TRY_TO_TIMESTAMP_NTZ({text})) / 86400e3::DOUBLE",
        double="{0}::DOUBLE",
        fold=lambda name: name.upper() if name.isascii() else name,
        sqlglot="snowflake",
    ),
    "spark": Dialect(
        as_text=_STRING,
        as_number="TRY_CAST({text} AS DOUBLE)",
        as_days="TIMESTAMPDIFF(MILLISECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ), "
        "TRY_CAST({text} AS TIMESTAMP_NTZ)) / 86400e3",
        is_number=f"{{text}} RLIKE {_NUMBER}",  # its cast would read 5d as 5
        sqlglot="spark",
    ),
}
_ARGUMENTS = [f"argument_{place}" for place in range(4)]


@cache
def _translated(template: str, dialect: Dialect) -> str:
    from sqlglot import exp, parse_one

    tree = parse_one(template.format(*_ARGUMENTS))
    for node in reversed(list(tree.walk())):
        if (portable := _without_truth_value(node)) is not None:
            node.replace(portable)
            tree = portable if node is tree else tree
    # SQL Server gives POWER the type of its base, and others compute with decimals.
    for literal in list(tree.find_all(exp.Literal)):
        if literal.is_number and not literal.find_ancestor(exp.WindowSpec):
            literal.replace(exp.var(dialect.number(float(literal.name))))
    text = tree.sql(dialect.sqlglot)
    for place, argument in enumerate(_ARGUMENTS):
        text = text.replace(argument, f"{{{place}}}")
    return text


def _without_truth_value(node: Any) -> Any:
    """SQL Server and Oracle have conditions, but no values true and false to cast or compare."""
    from sqlglot import exp

    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Cast):
        condition, sides = node.this.this, ("1", "0")
    elif isinstance(node, exp.Case) and isinstance(node.this, exp.Paren):
        condition, sides = node.this, tuple(side.args["true"] for side in node.args["ifs"])
    else:
        return None
    return exp.case().when(condition.unnest(), sides[0]).when(exp.not_(condition), sides[1])
