"""A program as spreadsheet formulas, one column of the sheet Working for each input and step."""

from collections.abc import Sequence

from xlsxwriter.utility import xl_col_to_name

from prognos.expressions.operators import OPERATORS
from prognos.expressions.text import number_text
from prognos.expressions.tree import Call, Name, Node, Number
from prognos.models.fields import choices
from prognos.models.link_expressions import INCIDENCE
from prognos.presentation.exports.program import Program
from prognos.presentation.exports.reading import LOOK_ALIKE, OTHER, WORDS, Reading
from prognos.presentation.exports.steps import written

_TIMES_PER_CELL = 25


class SheetFormulas:
    """`working` holds templates, with {row} for their row and {0}, {1}... for the input cells.

    `texts` is the first column of the sheet Texts: no user's text appears in a formula.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self.texts: list[str] = []
        self.codes: dict[int, float] = {}  # beside the levels, by row
        self.working: dict[str, str] = {}
        self._columns: dict[str, str] = {}
        self._starts: dict[tuple[str, ...], int] = {}
        for place, one in enumerate(program.readings):
            self._add(one.name, self._read(one, f"{{{place}}}"))
            self.place_of(choices(one.field))
        for name, node in program.steps().items():
            if isinstance(node, Call) and node.operator == INCIDENCE:
                self._add(name, self._incidence(name, *map(self._formula, node.arguments)))
            else:
                self._add(name, self._formula(node))
        for output in program.outputs.values():
            self.place_of(output.texts)

    def place_of(self, texts: Sequence[str]) -> str:
        """The range of cells that holds these texts."""
        if (key := tuple(texts)) not in self._starts:
            self._starts[key] = len(self.texts)
            self.texts += texts
        return f"Texts!$A${self._starts[key] + 1}:$A${self._starts[key] + len(key)}"

    def result(self, name: str, row: int) -> str:
        """One output for a row of Working, counted from 0. It is blank where it is missing."""
        output = self._program.outputs[name]
        cell = f"Working!{self._formula(output.node).format(row=row + 1)}"
        shown = f"INDEX({self.place_of(output.texts)},{cell})" if output.texts else cell
        return f'IF(ISNA({cell}),"",{shown})'

    def _add(self, name: str, formula: str) -> None:
        self._columns[name] = xl_col_to_name(len(self.working))
        self.working[name] = formula

    def _formula(self, node: Node) -> str:
        return written(node, lambda operator: OPERATORS[operator].spreadsheet, self._leaf)

    def _leaf(self, node: Node) -> str:
        assert isinstance(node, Name | Number)
        if isinstance(node, Name):
            return f"{self._columns[node.name]}{{row}}"
        return _number(node.value)

    def _read(self, one: Reading, cell: str) -> str:
        """A number stored as text is refused, since its decimal mark depends on the reader."""
        text, formula = f"TRIM({cell})", _number(OTHER)
        for word, number in WORDS.items():
            formula = f'IF(LOWER({text})="{word}",{number},{formula})'
        formula = f"IF(ISLOGICAL({cell}),IF({cell},1,0),IF(ISNUMBER({cell}),{cell},{formula}))"
        if one.look_alikes:
            alike = f"SUMPRODUCT(1*EXACT({self.place_of(one.look_alikes)},LOWER({text})))"
            if one.stems:
                stems = self.place_of(one.stems)
                alike += f"+SUMPRODUCT(1*EXACT({stems},LEFT(LOWER({text}),LEN({stems}))))"
            formula = f"IF({alike}>0,{_number(LOOK_ALIKE)},{formula})"
        if levels := self._levels(one):
            # EXACT, because = ignores letter case and MATCH reads wildcards.
            place = self.place_of(list(levels))
            self.codes |= dict(enumerate(levels.values(), self._starts[tuple(levels)]))
            matches = f"EXACT({place},{text})"
            code = f"SUMPRODUCT({matches}*{place.replace('$A', '$B')})"
            formula = f"IF(SUMPRODUCT(1*{matches})>0,{code},{formula})"
        return f'IF(ISERROR({cell}),{_number(OTHER)},IF({text}="",NA(),{formula}))'

    def _levels(self, one: Reading) -> dict[str, float]:
        """As TRIM leaves them, which closes up inner spaces too."""
        code = self._program.code
        return {" ".join(filter(None, level.split(" "))): code(level) for level in one.field.levels}

    def _incidence(self, name: str, event: str, competing: str) -> str:
        """From the last time backwards: the event now, or else passing this time and the rest."""
        formula = "0"
        for count, (first, second) in enumerate(reversed(self._program.hazards), 1):
            own, other = f"{event}*{_number(first)}", f"{competing}*{_number(second)}"
            if not first:
                formula = f"MAX(0,1-{other})*({formula})"
            elif not second:
                formula = f"MIN(1,{own})+MAX(0,1-{own})*({formula})"
            else:
                formula = f"{own}/MAX(1,{own}+{other})+MAX(0,1-{own}-{other})*({formula})"
            if count % _TIMES_PER_CELL == 0:
                self._add(f"{name}_{count}", formula)
                formula = self._leaf(Name(f"{name}_{count}"))
        return formula


def _number(value: float) -> str:
    text = number_text(value).upper()
    return f"({text})" if value < 0 else text
