"""The controls of a form. Each shows one value of the study, and saves it when it is changed."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from nicegui import html, ui
from nicegui.element import Element

from prognos.app.document import KeyPath
from prognos.app.page import Page
from prognos.app.widgets import button, icon_button
from prognos.app.words import as_text
from prognos.expressions.tree import Name, to_text
from prognos.options.toml_text import as_toml
from prognos.reading.toml import parse_toml

Options = Callable[[], Mapping[Any, str]]

# Enter then takes the first option that matches what was typed.
_TO_FIRST_MATCH = """text => setTimeout(() => {
    const select = getElement(%d)?.$refs.qRef;
    if (text && select?.getOptionIndex() === -1) select.moveOptionSelection(1, true);
}, 40)"""
_AFTER_ADDING = """() => {
    const select = getElement(%d).$refs.qRef;
    select.updateInputValue("", true);
    select.hidePopup();
}"""


@dataclass(frozen=True)
class Binding:
    """One value. To set None removes it. `put` also takes the field that was typed in, if any."""

    path: KeyPath
    get: Callable[[], Any]
    put: Callable[[Any, object], None]

    def set(self, value: Any, is_typed: bool = False) -> None:
        """Save the value."""
        self.put(value, self.path if is_typed else None)

    def keys(self) -> dict[str, Any]:
        """The value as a table."""
        return found if isinstance(found := self.get(), dict) else {}

    def update(self, changes: Mapping[str, Any], typed_in: object = None) -> None:
        """Set or remove several of its keys, as one edit. A table without keys is removed."""
        keys = {key: own for key, own in {**self.keys(), **changes}.items() if own is not None}
        self.put(keys or None, typed_in)

    def key(self, key: str) -> "Binding":
        """One of its keys."""
        return Binding(
            (*self.path, key),
            lambda: self.keys().get(key),
            lambda value, typed_in: self.update({key: value}, typed_in),
        )

    def item(self, place: int) -> "Binding":
        """One of its items."""

        def put(value: Any, typed_in: object) -> None:
            items = as_list(self.get())
            changed = [*items[:place], *([] if value is None else [value]), *items[place + 1 :]]
            self.put(changed or None, typed_in)

        return Binding((*self.path, place), lambda: [*as_list(self.get())[place:], None][0], put)

    def spelled_out(self, first_key: str) -> "Binding":
        """A table for which one text may stand, as in `outcome = "died"`."""

        def get() -> Any:
            return {first_key: value} if isinstance(value := self.get(), str) else value

        return Binding(self.path, get, self.put)


def whole_study(page: Page) -> Binding:
    """The top of the file."""
    return Binding((), lambda: page.document, lambda keys, typed: page.save(keys or {}, typed))


def held_in(page: Page, cell: list[Any], path: KeyPath = ("",)) -> Binding:
    """A value that is not in the study, such as a dialog's."""

    def put(value: Any, typed_in: object) -> None:
        cell[0] = value
        page.refresh()

    return Binding(path, lambda: cell[0], put)


def unsaved(get: Callable[[], Any], take: Callable[[Any], object]) -> Binding:
    """What a control shows and reports, where that is not one key of the study."""

    def put(value: Any, typed_in: object) -> None:
        take(value)

    return Binding(("",), get, put)


def as_list(value: Any) -> list[Any]:
    """One value is a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def number_or_text(text: str) -> Any:
    """What is no number stays text, for the study's check to refuse if it must. 5% is 0.05."""
    typed = text.replace("−", "-")
    if re.fullmatch(r"[-+]?\d{1,18}", typed):
        return int(typed)
    with suppress(ValueError):
        number = float(f"{typed[:-1].strip()}e-2" if typed.endswith("%") else typed)
        if math.isfinite(number) and "_" not in typed:
            return number
    return text


def numbers(text: str) -> list[Any]:
    """A comma between digits separates nothing, as 0,1 may be meant for 0.1."""
    return [number_or_text(word) for word in re.split(r"[,;]?\s+|;", text.strip(",; ")) if word]


def any_value(text: str) -> Any:
    """As a study file would hold it; anything else is text."""
    with suppress(ValueError):
        return parse_toml(f"value = {text}")["value"]
    return number_or_text(text)


def text_box(
    page: Page,
    binding: Binding,
    label: str,
    parse: Callable[[str], Any] = str,
    example: str = "",
    is_long: bool = False,
) -> ui.input:
    """A line of text, or several. Each keystroke is saved."""
    box = (ui.textarea if is_long else ui.input)(placeholder=example)
    box.props("outlined dense spellcheck=false autocomplete=off")
    box.props("autogrow" if is_long else "").props["aria-label"] = label

    def typed() -> Any:
        return parse(text) if (text := box.value.strip()) else None

    def show(value: Any) -> None:
        if as_list(value) != as_list(typed()):
            is_table = parse is any_value and isinstance(value, list | dict | bool)
            box.set_value(as_toml(value) if is_table else as_text(value))

    def save() -> None:
        if typed() != binding.get():
            binding.set(typed(), is_typed=True)

    page.watch(binding.get, show)
    return box.on_value_change(save)


def menu(
    page: Page,
    binding: Binding,
    label: str,
    options: Options,
    example: str = "",
    several: bool = False,
    parse: Callable[[str], Any] | None = None,
    clearable: bool = True,
) -> Element:
    """A list to choose from, which typing narrows. With `parse`, anything may also be typed."""
    select = ui.select(
        {},
        with_input=True,
        multiple=several,
        clearable=clearable,
        new_value_mode="add-unique" if parse else None,
        key_generator=parse,
    )
    select.props("outlined dense options-dense transition-duration=0 behavior=menu")
    select.props("use-chips" if several else "").props["aria-label"] = label
    if not parse:
        select.on("input-value", js_handler=_TO_FIRST_MATCH % select.id)
    select.on("add", js_handler=_AFTER_ADDING % select.id)

    def show(state: tuple[Any, Mapping[Any, str]]) -> None:
        value, offered = state
        chosen = [as_text(own) if isinstance(own, list | dict) else own for own in as_list(value)]
        unknown = {own: as_text(own) for own in chosen if own not in offered}
        select.props["placeholder"] = "" if chosen else example
        select.set_options({**offered, **unknown}, value=chosen if several else [*chosen, None][0])

    def save() -> None:
        if as_list(select.value) != as_list(binding.get()):
            binding.set(select.value if select.value != [] else None)

    page.watch(lambda: (binding.get(), options()), show)
    return select.on_value_change(save)


def chips(page: Page, binding: Binding, label: str, parse: Callable[[str], Any]) -> Element:
    """A list of texts, each ended by Enter."""
    box = ui.input_chips(new_value_mode="add-unique").props("outlined dense")
    box.props.update({"aria-label": label, "placeholder": "Type, then press Enter"})
    page.watch(binding.get, lambda value: box.set_value(list(map(as_text, as_list(value)))))
    return box.on_value_change(lambda: binding.set(list(map(parse, box.value)) or None))


def tick_box(page: Page, binding: Binding, label: str, default: bool = False) -> Element:
    """The default is not written to the file."""
    box = ui.checkbox(label).props("dense")
    page.watch(binding.get, lambda value: box.set_value(default if value is None else bool(value)))
    return box.on_value_change(lambda: binding.set(None if box.value == default else box.value))


def segments(page: Page, binding: Binding, label: str, options: Mapping[Any, str]) -> Element:
    """A few choices side by side, of which one is always made."""

    def add(value: Any, text: str) -> None:
        segment = button(text, partial(binding.set, value), look="segment")
        page.watch(
            lambda: binding.get() == value,
            lambda on: segment.props(f"aria-pressed={str(on).lower()}"),
        )

    with html.div(role="group").classes("segments") as group:
        for value, text in options.items():
            add(value, text)
    group.props["aria-label"] = label
    return group


@dataclass(eq=False)
class _Row:
    name: Any = None
    value: Any = None


class Rows:
    """A list or, with `name`, a table of names and values. A row is saved once it is complete.

    `value` and `name` draw the controls of one row.
    """

    def __init__(
        self,
        page: Page,
        binding: Binding,
        noun: str,
        value: Callable[[Binding], object],
        name: Callable[[Binding], object] | None = None,
    ) -> None:
        self._binding, self._noun, self._value, self._name = binding, noun, value, name
        self._page = page
        self._rows: list[_Row] = []
        with html.div().classes("stack tight"):
            self._lines = html.div().classes("stack tight")
            article = "an" if noun[0] in "aeiou" else "a"
            button(f"Add {article} {noun}", self._add_blank, "add", "quiet")
            page.watch(binding.get, self._show)

    def _collected(self) -> Any:
        complete = [row for row in self._rows if row.value is not None]
        if self._name is None:
            return [row.value for row in complete] or None
        named: dict[str, Any] = {}
        for row in complete:
            name = str(row.name)
            while name in named:  # a second row of one name must not vanish from the study
                name += " (2)"
            named |= {} if row.name is None else {name: row.value}
        return named or None

    def _cell(self, row: _Row, part: str) -> Binding:
        def put(value: Any, typed_in: object) -> None:
            setattr(row, part, value)
            self._binding.put(self._collected(), typed_in)

        return Binding((*self._binding.path, id(row), part), partial(getattr, row, part), put)

    def _add(self, row: _Row) -> Element:
        def remove() -> None:
            self._rows.remove(row)
            self._binding.set(self._collected())
            line.delete()

        self._rows.append(row)
        with self._lines, html.div().classes("pair" if self._name else "pair single") as line:
            if self._name:
                self._name(self._cell(row, "name"))
            with html.div().classes("stack"):
                self._value(self._cell(row, "value"))
            icon_button(f"Remove this {self._noun}", "close", remove)
            if self._name:
                unused = html.p("Not used until both are filled in.").classes("needed")
                self._page.watch(
                    lambda: (row.name is None) != (row.value is None), unused.set_visibility
                )
        return line

    def _add_blank(self) -> None:
        field = f"document.querySelector('#{self._add(_Row()).html_id} :is(input, textarea)')"
        ui.run_javascript(f"setTimeout(() => {field}?.focus(), 30)")

    def _show(self, saved: Any) -> None:
        if (saved or None) != self._collected():
            self._rows.clear()
            self._lines.clear()
            is_table = self._name and isinstance(saved, dict)
            for pair in saved.items() if is_table else ((None, own) for own in as_list(saved)):
                self._add(_Row(*pair))


def formula_box(
    page: Page,
    binding: Binding,
    label: str,
    columns: Callable[[], list[str]],
) -> Element:
    """A box for an expression. Its menu adds a column's name, with any backticks that it needs."""

    def without_equals_sign(text: str) -> str | None:
        return text.removeprefix("=").strip() or None  # with which a formula starts in Excel

    box = text_box(page, binding, label, without_equals_sign, label, is_long=True)

    def insert(name: str) -> None:
        popup.close()
        box.set_value(f"{box.value.rstrip()} {to_text(Name(name))} ".lstrip())
        box.run_method("focus")

    def offer() -> None:
        popup.clear()
        if popup.value:
            with popup, html.div().classes("popup"):
                chosen, names = unsaved(lambda: None, insert), {own: own for own in columns()}
                menu(page, chosen, "Column to insert", lambda: names, "Find a column").props(
                    "autofocus"
                )

    with box.add_slot("append"), icon_button("Insert a column's name", "view_column", lambda: None):
        popup = ui.menu().props("transition-duration=0").on_value_change(offer)
    return box
