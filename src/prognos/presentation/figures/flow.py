"""The flow diagram: patients down the left, and those who were left out on the right."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from prognos.presentation.figures import style
from prognos.presentation.figures.style import Axes, Figure

# In inches, as are the axes.
_WIDTH, _LINE, _PADDING, _GAP = 5.8, 0.16, 0.08, 0.14
_MAIN, _SIDE = (0.05, 2.55), (2.85, 5.75)
_CHARACTERS = 42  # in a line of a reason


class Stage(NamedTuple):
    """One box, and the lines of the box of those who left on the way to it."""

    heading: str
    details: tuple[str, ...] = ()
    leaving: tuple[str, ...] = ()


def flow_diagram(stages: Sequence[Stage]) -> Figure:
    """The stages from top to bottom. Each box is as high as its text needs."""
    boxes = [(_wrapped(stage.leaving), [stage.heading, *stage.details]) for stage in stages]
    height = sum(_height(side) + _height(main) + 2 * _GAP for side, main in boxes) - _GAP
    width = _WIDTH if any(side for side, _ in boxes) else sum(_MAIN) + 2 * _GAP
    figure, (axes,) = style.canvas(size=(width, height), left=0, right=0, bottom=0, top=0)
    axes.set_axis_off()
    axes.set(xlim=(0, width), ylim=(height, 0))
    middle, top = sum(_MAIN) / 2, _GAP / 2
    for number, (side, main) in enumerate(boxes):
        if number:
            bottom_above, top = top, top + _height(side) + 2 * _GAP
            _arrow(axes, (middle, bottom_above), (middle, top))
            if side:
                level = (bottom_above + top) / 2
                _arrow(axes, (middle, level), (_SIDE[0], level))
                _box(axes, _SIDE, bottom_above + _GAP, side)
        _box(axes, _MAIN, top, main)
        top += _height(main)
    return figure


def _wrapped(texts: Sequence[str]) -> list[str]:
    """Nothing is cut short, as a reason ends with its count."""
    wrapped = (textwrap.wrap(text, _CHARACTERS, subsequent_indent="   ") for text in texts)
    return [line for lines in wrapped for line in lines]


def _height(lines: Sequence[str]) -> float:
    return len(lines) * _LINE + 2 * _PADDING if lines else 0


def _box(axes: Axes, sides: tuple[float, float], top: float, lines: Sequence[str]) -> None:
    (left, right), bottom = sides, top + _height(lines)
    axes.fill(
        [left, right, right, left], [top, top, bottom, bottom], fc="white", ec=style.INK, lw=0.8
    )
    for number, line in enumerate(lines):
        weight = "normal" if number else "bold"
        level = top + _PADDING + (number + 0.55) * _LINE
        axes.text(left + 0.12, level, line, va="center", fontsize=style.SMALL, fontweight=weight)


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    line = {"arrowstyle": "-|>", "color": style.INK, "lw": 0.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=line)
