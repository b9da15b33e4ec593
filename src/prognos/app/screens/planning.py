"""The two sample sizes. They are quick, so the answer follows each edit."""

from prognos.app import controls
from prognos.app.controls import unsaved
from prognos.app.form import Form
from prognos.app.page import Page
from prognos.app.result_view import findings
from prognos.app.widgets import empty
from prognos.app.words import OUTCOME_KINDS, said
from prognos.results.result import Result
from prognos.study.study import Study

# By the kind of analysis and of outcome, the keys that are needed.
NEEDS = {
    "plan.development_size": {
        "binary": ["parameters", "event_rate", "auc"],
        "time_to_event": ["parameters", "risk", "horizon", "mean_follow_up", "auc"],
        "continuous": ["parameters", "r2", "mean", "sd"],
    },
    "plan.validation_size": {
        "binary": ["event_rate", "auc"],
        "time_to_event": ["event_rate", "auc", "censored"],
    },
}
_FIELDS = {
    "parameters": ("", "One for each straight line or yes/no; more for curves and categories."),
    "event_rate": ("", "Such as 0.17, or 17%."),
    "risk": ("Risk by the horizon", "Such as 0.17, or 17%."),
    "auc": ("", "From a similar model, such as 0.75."),
    "horizon": ("", "The time by which risk is predicted."),
    "r2": ("Expected R²", "From a similar model, such as 0.3."),
}


def fields(form: Form) -> None:
    """Those that the kind of outcome needs."""
    needs = NEEDS[form["kind"]]

    def current() -> str:
        kind = str(form["outcome_kind"] or "binary")
        return kind if kind in needs else "time_to_event"

    def choose(kind: str) -> None:
        idle = set(needs[current()]) - set(needs[kind])
        form.binding.update(dict.fromkeys(idle) | {"outcome_kind": kind})

    def draw(kind: str) -> None:
        own = form.anew()
        for key in needs[kind]:
            label, help = _FIELDS.get(key, ("", None))
            own.show(key, label, help)
        own.rest()

    offered = {kind: OUTCOME_KINDS[kind] for kind in needs}
    controls.segments(form.page, unsaved(current, choose), "Kind of outcome", offered)
    form.placed.add("outcome_kind")
    form.page.live(current, draw)


def answer(page: Page, place: int) -> None:
    """The findings. A run adds the figures and the report."""

    def compute(study: Study | None) -> Result | None:
        for section in list(study.sections.values())[place : place + 1] if study else ():
            return section.run(page.session.checked.workspace).result
        return None

    def wait(reason: str) -> None:
        empty("groups", "The sample size appears here", reason)

    def draw(result: Result | None) -> None:
        if result is None:
            wait("Fill in the form, and whatever else is marked on the left.")
        else:
            findings(result, "Sample size")

    page.computed(
        lambda: page.session.checked.text,
        lambda _: compute(page.session.checked.study),
        draw,
        lambda error: wait(said(error)),
    )
