"""A result as the page shows it: the report's own blocks, with figures drawn when asked for."""

import threading
from dataclasses import dataclass, field
from functools import cached_property

from prognos.presentation.blocks import Block, Chart, Heading, Paragraph, is_reported
from prognos.presentation.formats.pictures import Picture
from prognos.presentation.manuscript.compose import own_part
from prognos.presentation.manuscript.document import Analysis
from prognos.presentation.manuscript.participants import participant_blocks
from prognos.presentation.wording import sentence
from prognos.results.result import Result

_DRAWING = threading.Lock()  # matplotlib's settings are shared by all threads


@dataclass(eq=False)
class Shown:
    """The blocks and figures are made once. `others` are the same analysis at other thresholds."""

    result: Result
    others: list[Result] = field(default_factory=list)
    _figures: dict[int, bytes] = field(default_factory=dict)

    @cached_property
    def blocks(self) -> list[Block]:
        """Its own part of the report, then its participants and its methods."""
        analysis = Analysis(self.result.analysis, self.result.title, self.result)
        methods = " ".join(map(sentence, dict.fromkeys(self.result.methods)))
        further = {
            "Participants": participant_blocks([analysis]),
            "Methods": methods and [Paragraph(methods)],
        }
        blocks = list(own_part(analysis).blocks)
        if blocks and not isinstance(blocks[0], Heading):
            blocks.insert(0, Heading("Tables and figures"))
        for title, own in further.items():
            blocks += [Heading(title), *own] if own else []
        return list(filter(is_reported, blocks))

    def figure(self, place: int) -> bytes | None:
        """The block at that place as SVG, if it is a chart."""
        with _DRAWING:
            for block in self.blocks[place : place + 1]:
                if isinstance(block, Chart) and place not in self._figures:
                    self._figures[place] = Picture(block).encoded("svg")
        return self._figures.get(place)
