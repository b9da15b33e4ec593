"""The tables and figures that sections offer, with those of one kind gathered from all analyses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from prognos.presentation.blocks import Block, Chart, Table, is_reported
from prognos.presentation.offer import Passage, Rank

MOST_PANELS = 4


@dataclass(eq=False)
class Display:
    """One table, or one figure with a titled panel for each of its charts."""

    rank: Rank
    blocks: list[Table | Chart] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)


Cited = dict[Display, list[Table | Chart]]  # and which of its blocks are the passage's own


class Displays:
    """Finds what passages cite. `shared` are the tables that analyses have together."""

    def __init__(self, shared: Iterable[Table]) -> None:
        self._shared = list(shared)
        self._known: dict[object, Display] = {}

    def cited_by(self, passage: Passage, own: Sequence[Block], title: str) -> Cited:
        """A name that matches no block is passed over, so a section need not check what it has."""
        cited: Cited = {}
        for block, rank in self._blocks(passage.displays, own):
            key = block.name if isinstance(block, Chart) else block
            display = self._known.setdefault(key, Display(rank))
            if block not in display.blocks and len(display.blocks) < MOST_PANELS:
                display.blocks.append(block)
                display.titles.append(title)
            cited.setdefault(display, []).append(block)
        return cited

    def _blocks(
        self, offered: Mapping[str | Table | Chart, Rank], own: Sequence[Block]
    ) -> Iterable[tuple[Table | Chart, Rank]]:
        """Of a chart and a table of one name, the one that the section puts first."""
        displays = [block for block in [*self._shared, *own] if isinstance(block, Table | Chart)]
        for wanted, rank in offered.items():
            named = (block for block in displays if block.name == wanted and is_reported(block))
            found = next(named, None) if isinstance(wanted, str) else wanted
            if found is not None and is_reported(found):
                yield found, rank
