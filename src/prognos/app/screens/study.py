"""The settings of the whole study, its file as it is saved, and the same study in Python."""

from functools import partial

from nicegui import html, ui

from prognos.app import controls
from prognos.app.controls import held_in, whole_study
from prognos.app.form import Form, schema_of
from prognos.app.page import Page
from prognos.app.panes import card, form_pane, output_pane
from prognos.app.python_script import python_script
from prognos.app.widgets import button, empty, hint
from prognos.study.missing import MissingKeys
from prognos.study.study import StudyKeys

_MIN_CELL = (
    "Smaller counts are hidden in every file. Groups under five always are, unless this is 1."
)


def draw(page: Page, _: str) -> None:
    """The screen "Study file and Python"."""
    form, view = Form(page, whole_study(page), schema_of(StudyKeys)), held_in(page, ["file"])
    form.placed |= {"version", "data", "analysis", "outcome", "report"}
    about = "These hold for every analysis that does not say otherwise."
    with form_pane(page, "The whole study", about, leads_on=False):
        form.problems()
        form.show("missing", help="")
        form.show("seed", help="The same seed gives the same results.", example="0")
        form.show("min_cell", help=_MIN_CELL)
        with html.div():
            form.rest("Imputation", MissingKeys.model_fields)
            form.rest()
    with output_pane():
        controls.segments(page, view, "View", {"file": "Study file", "python": "Python"})
        page.live(view.get, partial(_view, page))


def _view(page: Page, shown: str) -> None:
    session = page.session

    def script(_: str) -> str | None:
        return python_script(study) if (study := session.checked.study) else None

    if shown == "python":
        page.computed(lambda: session.checked.text, script, _script)
    else:
        command = f"prognos run {session.folder.name_of(session.path)}"
        about = f"The command “{command}” gives the same numbers."
        page.live(lambda: session.file.text, lambda text: _code(text, about))


def _script(text: str | None) -> None:
    if text is None:
        about = "The Python appears once nothing is marked in the list on the left."
        empty("code", "The study is not complete yet", about)
    else:
        _code(text, "Run it in the study's folder. It gives the same numbers.")


def _code(text: str, about: str) -> None:
    with card():
        with html.div().classes("line spread nowrap"):
            hint(about)
            button("Copy", lambda: ui.clipboard.write(text), "content_copy")
        html.pre(text)
