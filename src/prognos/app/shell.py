"""What surrounds every screen of a study: the bar at the top, and the list of steps."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from nicegui import events, html, ui

from prognos.app.document import analyses_in, data_sets_in, names_in, title_of
from prognos.app.page import Page, Screen, screen_of
from prognos.app.panes import output_pane, steps
from prognos.app.screens import analysis, data, outcome, report, study
from prognos.app.session import Session
from prognos.app.study_file import StudyFile
from prognos.app.widgets import button, empty, icon_button, logo
from prognos.app.words import analysis_label
from prognos.progress import Status

SECONDS_BETWEEN_LOOKS = 1.5  # for what other programs have saved
_SCREENS: dict[str, Callable[[Page, str], None]] = {
    "data": data.draw_file,
    "prepare": data.draw_preparation,
    "outcome": outcome.draw,
    "analysis": analysis.draw,
    "report": report.draw,
    "study": study.draw,
}


class Step(NamedTuple):
    """An entry in the list."""

    screen: Screen
    icon: str
    title: str
    detail: str = ""


def draw(session: Session, screen: str, item: str, starts_run: bool) -> None:
    """The whole page."""
    session.check_again()
    page = Page(session, Screen(screen, item))
    with html.div().classes("shell"):
        with html.header().classes("bar"):
            _bar(page)
        with html.nav().classes("rail").props("aria-label=Steps"):
            page.live(partial(_groups, page), partial(_rail, page), "steps")
        page.live(partial(_subject, page), lambda _: _screen(page), "panes")
    ui.keyboard(partial(_shortcut, page), repeating=False, ignore=["input", "textarea"])
    ui.timer(SECONDS_BETWEEN_LOOKS, session.look_for_changes)
    if starts_run:
        page.go(page.screen)  # so that a reload does not run it again
        page.run()


def _subject(page: Page) -> tuple[Any, ...]:
    """A screen is drawn anew only if this changes. Undoing can take away what it showed."""
    if fault := page.session.file.fault:
        return (fault,)
    document, order = page.document, steps(page)
    if page.screen not in (*order, Screen("data"), Screen("study")):
        page.screen = next((own for own in order if own.name == page.screen.name), order[0])
    kinds = [keys.get("kind") for keys in analyses_in(document)]
    around = kinds if page.screen.name == "analysis" else []
    return page.screen, around, data_sets_in(document)


def _screen(page: Page) -> None:
    if fault := page.session.file.fault:
        with (
            output_pane().classes("whole"),
            empty(
                "error_outline",
                "The study file cannot be read",
                f"{fault} Mend it in a text editor, and this page will follow.",
            ),
        ):
            if page.session.file.earlier:
                button("Go back to the version before", partial(page.edit, StudyFile.undo), "undo")
    else:
        _SCREENS[page.screen.name](page, page.screen.item)


def _bar(page: Page) -> None:
    session, file = page.session, page.session.file
    logo()
    title = ui.label().classes("title")
    ui.label(f"Saved in {session.folder.name_of(session.path)}").classes("saved")
    page.watch(lambda: title_of(page.document), title.set_text)
    with html.div(role="status").classes("progress") as progress:
        doing, bar = (
            ui.label(),
            ui.linear_progress(show_value=False).props("animation-speed=200 aria-label=Progress"),
        )
    undo = icon_button("Undo", "undo", partial(page.edit, StudyFile.undo))
    redo = icon_button("Redo", "redo", partial(page.edit, StudyFile.redo))
    page.watch(lambda: bool(file.earlier), undo.set_enabled)
    page.watch(lambda: bool(file.later), redo.set_enabled)
    run = button("Run", lambda: session.cancel() if session.status else page.run(), look="main run")

    def follow(status: Status | None) -> None:
        progress.set_visibility(status is not None)
        run.set_text("Cancel" if status else "Run")
        run.set_icon("stop" if status else "play_arrow")
        if status:
            doing.set_text(status.label if status.share is None else str(status))
            bar.set_value(status.share or 0)
            bar.props.set_bool("indeterminate", status.share is None)

    page.watch(lambda: session.status, follow)


def _shortcut(page: Page, event: events.KeyEventArguments) -> None:
    if event.action.keydown and (event.modifiers.ctrl or event.modifiers.meta):
        key = event.key.name.lower()
        if key == "enter":
            page.run()
        elif key in ("z", "y"):
            page.edit(StudyFile.redo if key == "y" or event.modifiers.shift else StudyFile.undo)


def _groups(page: Page) -> dict[str, list[Step]]:
    document, tables = page.document, data_sets_in(page.document)
    patients = [] if tables else [Step(Screen("data"), "table_chart", "Data")]
    for name in tables:
        titles = [f"Data: {name}", f"Prepare {name}"] if tables[1:] else ["Data", "Prepare"]
        patients.append(Step(Screen("data", name), "table_chart", titles[0]))
        patients.append(Step(Screen("prepare", name), "filter_alt", titles[1]))
    analyses = []
    for place, (name, keys) in enumerate(
        zip(names_in(document), analyses_in(document), strict=True)
    ):
        kind = str(keys.get("kind", ""))
        detail = "" if name == kind else name
        analyses.append(
            Step(Screen("analysis", str(place)), "insights", analysis_label(kind), detail)
        )
    return {
        "Patients": [*patients, Step(Screen("outcome"), "flag", "Outcome")],
        "Analyses": analyses,
        "Output": [
            Step(Screen("report"), "download", "Report and downloads"),
            Step(Screen("study"), "code", "Study file and Python"),
        ],
    }


def _rail(page: Page, groups: dict[str, list[Step]]) -> None:
    for title, members in groups.items():
        with html.div().classes("line spread group"):
            html.h2(title)
            if title == "Patients" and data_sets_in(page.document):
                icon_button("Add a table", "add", partial(page.go, Screen("data")))
            elif title == "Analyses":
                icon_button("Add an analysis", "add", partial(analysis.choose_analysis, page))
        for step in members:
            _step(page, step)


def _step(page: Page, step: Step) -> None:
    def mark() -> str:
        own = [own.is_wrong for own in page.session.problems if screen_of(own.path) == step.screen]
        return "" if not own else "needs attention" if any(own) else "incomplete"

    def show_mark(text: str) -> None:
        dot.set_visibility(bool(text))
        dot.props.update({"aria-label": text, "title": text.capitalize(), "data-mark": text})

    with (
        html.button(type="button")
        .classes("step")
        .on("click", lambda: page.go(step.screen), []) as entry
    ):
        ui.icon(step.icon)
        with html.div():
            html.div(step.title)
            if step.detail:
                html.small(step.detail)
        dot = html.span(role="img").classes("dot")
        page.watch(mark, show_mark)
        page.watch(
            lambda: page.screen == step.screen,
            lambda on: entry.props(f"aria-current={str(on).lower()}"),
        )
