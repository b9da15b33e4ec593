"""A study file that is edited as plain tables, and keeps its comments and its history."""

import json
import re
import time
from collections import Counter
from collections.abc import MutableMapping
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomli_w
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable

from prognos.app.document import Document
from prognos.errors import PrognosError
from prognos.files import write_text
from prognos.reading.toml import KEY_PART, parse_toml
from prognos.study.file import parse_study, read_text

MOST_UNDONE = 100
SECONDS_OF_ONE_EDIT = 3  # typing in one field, with shorter pauses, is undone at once
_CHANGED_MEANWHILE = "Another program has just changed the study. Make your change again."
_IN_ORDER = ("data", "outcome", "analysis", "report")
_TEXT_OR_COMMENT = re.compile(
    rf'''"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{{3,5}}|\'{{3}}[\s\S]*?\'{{3,5}}|{KEY_PART}|(#.*)'''
)


class StudyFile:
    """`document` is replaced by each edit, never changed. `fault` says why there is none."""

    def __init__(self, path: Path, history: Path) -> None:
        self.path, self._history = path, history
        self.text, self.fault = "", ""
        self.document: Document = {}
        self.earlier: list[str] = []
        self.later: list[str] = []
        self._typing: tuple[object, float] = (None, 0)
        with suppress(OSError, ValueError):
            self.earlier, self.text, self.later = json.loads(history.read_bytes())
        self._take(self.text)
        self.reread()

    def reread(self) -> bool:
        """Take in what another program saved, as one more edit. Say whether there was any."""
        before = self.text, self.fault
        try:
            text = read_text(self.path)
        except (OSError, PrognosError) as error:
            self.fault = f"{self.path.name} cannot be read: {getattr(error, 'strerror', error)}"
        else:
            if text != self.text:
                self.earlier, self.later = [*self.earlier, *filter(None, [self.text])], []
            if text != self.text or self.fault:
                self._take(text)
        return before != (self.text, self.fault)

    def save(self, document: Document, typed_in: object = None) -> None:
        """Write the changed keys. `typed_in` tells the field, if the change was typed."""
        if self.reread() or self.fault:
            raise PrognosError(self.fault or _CHANGED_MEANWHILE)
        (field, when), now = self._typing, time.monotonic()
        goes_on = typed_in is not None and typed_in == field and now - when < SECONDS_OF_ONE_EDIT
        text = (
            self.text if repr(document) == repr(self.document) else rewritten(self.text, document)
        )
        if text != self.text:
            self._write(self.earlier if goes_on else [*self.earlier, self.text], text, [])
            self._typing = typed_in, now

    def undo(self) -> None:
        """Go back by one edit."""
        self.reread()
        if self.earlier:
            self._write(self.earlier[:-1], self.earlier[-1], [*self.later, self.text])

    def redo(self) -> None:
        """Make the last edit that was undone again."""
        self.reread()
        if self.later:
            self._write([*self.earlier, self.text], self.later[-1], self.later[:-1])

    def _write(self, earlier: list[str], text: str, later: list[str]) -> None:
        write_text(self.path, text)
        self.earlier, self.later, self._typing = earlier[-MOST_UNDONE:], later, (None, 0)
        self._take(text)
        write_text(self._history, json.dumps([self.earlier, text, self.later]))

    def _take(self, text: str) -> None:
        self.text, self.fault = text, ""
        try:
            self.document = parse_study(text, self.path.name)
        except PrognosError as error:
            self.document, self.fault = {}, str(error)


def rewritten(text: str, document: Document) -> str:
    """The text, changed as little as will make it hold the document. No comment is lost."""
    try:
        tables = tomlkit.parse(text)
        old = parse_toml(text)
        _update(tables, old, document, depth=0)
        # A comment above a table would stay behind if that table moved.
        if document.keys() - old.keys() and max(_comments(text), default=0) == 0:
            for key in filter(document.__contains__, _IN_ORDER):
                tables[key] = tables.pop(key)
        changed = tomlkit.dumps(tables)
        if changed.count("\n[") > text.count("\n["):
            changed = re.sub(r"(?m)^([^#\n].*\n)(?=\[)", "\\1\n", changed)  # a line between tables
        is_right = parse_toml(changed) == document
    except (TOMLKitError, ValueError):
        is_right = False
    # tomlkit can misplace a key among dotted keys and tables that are written out of order.
    changed = changed if is_right else tomli_w.dumps(document)
    return _with_comments_of(text, changed)


def _update(table: MutableMapping[str, Any], old: Document, new: Document, depth: int) -> None:
    """Derived columns and exclusions apply in order, so keys after a renamed one are moved too."""
    kept = [key for key in old if key in new]
    if depth > 2:
        kept = [
            key for place, key in enumerate(kept) if list(new)[: place + 1] == kept[: place + 1]
        ]
    for key in old.keys() - kept:
        del table[key]
    for key, value in new.items():
        before = old[key] if key in kept else None
        if isinstance(value, dict) and isinstance(before, dict):
            _update(table[key], before, value, depth + 1)
        elif _is_tables(value) and before and isinstance(table[key], AoT):
            _update_each(table[key], before, value, depth + 2)
        elif repr(value) != repr(before):
            table[key] = _item(value, depth, isinstance(table, InlineTable))


def _update_each(tables: AoT, old: list[Document], new: list[Document], depth: int) -> None:
    if len(new) == len(old) - 1:
        place = next((at for at, keys in enumerate(new) if keys != old[at]), len(new))
        old = [*old[:place], *old[place + 1 :]]
        del tables[place]
    while len(tables) > len(new):
        del tables[-1]
    for table, before, keys in zip(tables, old, new, strict=False):
        _update(table, before, keys, depth)
    for keys in new[len(old) :]:
        tables.append(_item(keys, 0))


def _item(value: Any, depth: int, is_inline: bool = False) -> Any:
    """Tables near the top have headings, and deeper ones braces."""
    if isinstance(value, dict):
        is_inline = is_inline or depth > 1
        table = tomlkit.inline_table() if is_inline else tomlkit.table()
        for key, inner in value.items():
            table[key] = _item(inner, depth + 1 if isinstance(inner, dict) else 2, is_inline)
        return table
    if _is_tables(value) and depth == 0:
        return AoT([_item(keys, 1) for keys in value])
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(_item(inner, depth, is_inline=True) for inner in value)
        return array
    is_quoting = (
        isinstance(value, str) and '"' in value and "'" not in value and value.isprintable()
    )
    return tomlkit.string(value, literal=True) if is_quoting else value


def _is_tables(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(own, dict) for own in value)


def _with_comments_of(old: str, new: str) -> str:
    """A comment that went with its key or table comes back on a line of its own, in its place."""
    lost = Counter(_comments(old).values()) - Counter(_comments(new).values())
    if not lost:
        return new
    comments, before, after = _comments(old), old.split("\n"), new.split("\n")
    lines = []
    for change, start, end, new_start, new_end in SequenceMatcher(
        None, before, after
    ).get_opcodes():
        for number in range(start, end) if change != "equal" else ():
            if lost[comment := comments.get(number, "")] > 0:
                lost[comment] -= 1
                lines.append(comment)
        lines += after[new_start:new_end]
    return "\n".join([*lines, *lost.elements()]).rstrip("\n") + "\n"


def _comments(text: str) -> dict[int, str]:
    """By the number of their line."""
    found = (token for token in _TEXT_OR_COMMENT.finditer(text) if token[1])
    return {text.count("\n", 0, token.start()): token[1] for token in found}
