"""A threshold to move. Each position shows one row of the result's own tables."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from nicegui import html, ui

from prognos.app import controls
from prognos.app.controls import Binding, as_list, held_in
from prognos.app.page import Page
from prognos.app.panes import card
from prognos.app.widgets import button, hint, markup
from prognos.app.words import as_text
from prognos.presentation.wording import chosen_percent, number, with_interval
from prognos.results.result import Result

Row = Mapping[Any, Any]

_CELLS = ("true_positives", "false_positives", "false_negatives", "true_negatives")
_SHARES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_APPARENT = "Classification is not corrected for optimism."
_WEIGHTED = "Counts are weighted for censoring."
_SKIPPED = "Thresholds that would single out a few patients are skipped."


def threshold_card(page: Page, result: Result, thresholds: Binding) -> None:
    """For a result that classifies patients. `thresholds` is that key of its analysis."""
    table = result.tables.get("classification")
    if table is None or table.empty:
        return
    # The columns before the threshold say whose rows these are: which model, or which horizon.
    owners = {
        str(name): {own: as_text(own) for own in table[name].drop_duplicates()}
        for name in table.columns[: list(table.columns).index("threshold")]
    }
    chosen = {name: held_in(page, [list(offered)[-1]]) for name, offered in owners.items()}
    with card("At a threshold"):
        for name, offered in owners.items():
            controls.segments(page, chosen[name], name.capitalize(), offered)
        page.live(
            lambda: {name: own.get() for name, own in chosen.items()},
            lambda owner: _explore(page, result, owner, thresholds),
        )


def _rows(result: Result, name: str, **values: Any) -> list[Row]:
    table = result.tables.get(name, pd.DataFrame())
    for column in table.columns.intersection(list(values)):
        table = table[table[column] == values[column]]
    return list(table.to_dict("records"))


def _explore(page: Page, result: Result, owner: dict[str, Any], thresholds: Binding) -> None:
    facts, rows = (
        result.facts,
        {own["threshold"]: own for own in _rows(result, "classification", **owner)},
    )
    is_score = bool(facts.get("is_score")) or owner.get("model") in facts.get("scores", ())
    risk = facts.get("observed_risk") or (facts.get("events") or 0) / facts.get("patients", 1)
    if is_score:
        middle = list(rows)[len(rows) // 2]
        at = _slider(page, "Positive at a score of", list(rows), middle, "{:g} or more".format)
    else:
        at = _slider(
            page,
            "Positive at a risk of",
            list(rows),
            risk,
            lambda own: f"{chosen_percent(own)} or more",
        )
    page.live(at, lambda threshold: _classification(rows[threshold]), "threshold-figures")
    if is_score:
        _benefit_of_cutoff(page, result, owner, at, risk)
    else:
        curve = _rows(result, "net_benefit", **owner)
        corrected = {
            own["threshold"]: own for own in _rows(result, "corrected_net_benefit", **owner)
        }
        curve = [
            {**own, **known, "net_benefit": known["corrected"]}
            if (known := corrected.get(own["threshold"]))
            else own
            for own in curve
        ]
        label = "Net benefit, corrected" if corrected else "Net benefit"
        page.live(at, lambda threshold: _benefit(curve, threshold, label), "threshold-figures")

    def offer(is_set: bool) -> None:
        notes = [_APPARENT] if result.analysis == "development" else []
        notes += [_WEIGHTED] if facts.get("horizon") else []
        hint(
            " ".join(
                [
                    *notes,
                    "To move it freely, empty “Thresholds” and run again." if is_set else _SKIPPED,
                ]
            )
        )
        if not is_set:
            button("Report this threshold", lambda: thresholds.set([at()]))

    page.live(lambda: bool(as_list(thresholds.get())), offer, "line spread nowrap")


def _benefit_of_cutoff(
    page: Page, result: Result, owner: dict[str, Any], cutoff: Callable[[], float], usual: float
) -> None:
    """A score is no risk, so its net benefit also needs the risk at which one would treat."""
    everyone = _rows(result, "cutoff_net_benefit", **owner)
    if risks := sorted({own["threshold"] for own in everyone}):
        risk = _slider(page, "Treating is worthwhile from a risk of", risks, usual, chosen_percent)

        def draw(state: tuple[float, float]) -> None:
            _benefit(
                [own for own in everyone if own["cutoff"] == state[0]], state[1], "Net benefit"
            )

        page.live(lambda: (cutoff(), risk()), draw, "threshold-figures")


def _slider(
    page: Page, label: str, values: list[float], near: float, spell: Callable[[float], str]
) -> Callable[[], float]:
    """Returns what gives the value at which it stands."""
    first = min(range(len(values)), key=lambda place: abs(values[place] - near))

    def follow(value: float) -> None:
        shown.set_text(spell(value))
        slider.props["label-value"] = spell(value)

    with html.div().classes("slider"):
        with html.div().classes("line"):
            html.span(label)
            shown = ui.label().classes("chosen")
        slider = ui.slider(
            min=0, max=max(len(values) - 1, 1), value=first, on_change=lambda: page.refresh()
        )
        slider.set_visibility(len(values) > 1)
        slider.props["aria-label"] = label
        page.watch(lambda: values[int(slider.value)], follow)
    return lambda: values[int(slider.value)]


def _classification(row: Row) -> None:
    markup("two_by_two", [number(row.get(cell), 0) for cell in _CELLS])
    markup(
        "figures",
        {
            label: _with_limits(row, name, f"{name}_", as_percent=True)
            for name, label in _SHARES.items()
        },
    )


def _with_limits(row: Row, name: str, prefix: str = "", **form: Any) -> str:
    return with_interval(
        row.get(name), row.get(f"{prefix}lower"), row.get(f"{prefix}upper"), **form
    )


def _benefit(curve: list[Row], threshold: float, label: str) -> None:
    known = [own for own in curve if pd.notna(own["net_benefit"]) and pd.notna(own["treat_all"])]
    for row in (own for own in known if own["threshold"] == threshold):
        markup("decision_curve", known, row)
        markup(
            "figures",
            {
                label: _with_limits(row, "net_benefit", decimals=3),
                "Treating everyone": number(row["treat_all"], 3),
            },
        )
