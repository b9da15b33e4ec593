"""The first screen: the task, the example, or an earlier study."""

import time
from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

from nicegui import html, ui

from prognos.app.document import analyses_in, title_of
from prognos.app.folder import Folder, free_name
from prognos.app.widgets import button, hint, logo, warn
from prognos.app.words import analysis_label
from prognos.errors import PrognosError
from prognos.files import write_bytes, write_text
from prognos.study.demos import breast_cancer

MOST_STUDIES = 50
# Each card's icon, title and text, then its buttons with the kind of analysis that they start.
_TASKS = [
    (
        "fact_check",
        "Validate a model or score",
        "How well does a known model, a score or a column of risks predict in your patients?",
        {"Validate": "validate"},
    ),
    (
        "insights",
        "Develop a model",
        "Choose predictors, fit a model, and correct its performance for overfitting.",
        {"Develop": "develop"},
    ),
    (
        "compare_arrows",
        "Compare or update",
        "Does a new model or marker beat the old one? Or adapt a model to your patients.",
        {"Compare": "compare", "Update": "update"},
    ),
    (
        "groups",
        "Plan a sample size",
        "How many patients does the study need? This takes no data.",
        {"To develop": "plan.development_size", "To validate": "plan.validation_size"},
    ),
]
_EXAMPLE = (
    "The example develops a model of recurrence in 2,982 women with breast cancer, and validates "
    "it in another country."
)
_NEW_STUDY = """\
# A prognos study. Open it with: prognos app. Or run it with: prognos run {name}
version = 1

[[analysis]]
kind = "{kind}"

[report]
word = true
"""
_CALCULATOR = """\
[[analysis]]
kind = "export"
name = "calculator"
model = "cox"
to = ["calculator"]

[report]
word = true
"""


def draw(folder: Folder) -> None:
    """The whole page."""
    with html.div().classes("start"):
        with html.header().classes("stack tight"):
            logo()
            html.h1("What would you like to do?")
            hint(f"Your data stay on this machine. Everything is saved as you go, in {folder.root}")
        with html.div().classes("tasks"):
            for icon, title, text, kinds in _TASKS:
                with html.section().classes("card stack"):
                    ui.icon(icon)
                    html.h2(title)
                    html.p(text)
                    with html.div().classes("line"):
                        for label, kind in kinds.items():
                            button(label, partial(_open, partial(_new, folder, kind)), look="main")
        with html.div().classes("lower"):
            with html.section().classes("card stack"):
                html.h2("New here?")
                html.p(_EXAMPLE)
                with html.div().classes("line"):
                    button("Open the example", partial(_open, partial(_example, folder)), "science")
            with html.section().classes("card stack"):
                html.h2("Open an earlier study")
                _earlier_studies(folder)


def _earlier_studies(folder: Folder) -> None:
    if not (studies := folder.studies()):
        html.p("There is none in this folder yet.")
    with html.div().classes("studies"):
        for name, document in list(studies.items())[:MOST_STUDIES]:
            edited = time.localtime((folder.root / name).stat().st_mtime)
            kinds = dict.fromkeys(str(keys.get("kind", "")) for keys in analyses_in(document))
            with html.a(href=f"./?{urlencode({'study': name})}"):
                html.b(title_of(document) or ", ".join(map(analysis_label, kinds)) or name)
                html.span(f"{name}, edited {time.strftime('%d %b %Y, %H:%M', edited)}")


def _open(make: Callable[[], dict[str, str]]) -> None:
    try:
        ui.navigate.to(f"./?{urlencode(make())}")
    except PrognosError as error:
        warn(str(error))


def _new(folder: Folder, kind: str) -> dict[str, str]:
    file = free_name(folder.root / "study.toml")
    write_text(file, _NEW_STUDY.format(name=file.name, kind=kind))
    first = {"screen": "analysis", "item": "0"} if kind.startswith("plan.") else {}
    return {"study": file.name, **first}


def _example(folder: Folder) -> dict[str, str]:
    """The demo, with a calculator, in a folder of its own. It starts to run at once."""
    home, files = free_name(folder.root / "example"), breast_cancer()
    study = files["study.toml"].decode().replace("\r", "").replace('out = "."\n', "")
    files["study.toml"] = study.replace("[report]\n", _CALCULATOR).encode()
    for name, content in files.items():
        write_bytes(home / name, content)
    return {"study": f"{home.name}/study.toml", "screen": "analysis", "item": "0", "run": "1"}
