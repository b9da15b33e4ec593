"""Long work says how far it has come. The clock is set by hand."""

import sys
import threading
from types import SimpleNamespace

import pytest

import prognos as pg
from prognos import progress
from prognos.parallel.workers import run_tasks
from prognos.progress import Status, Step, begun, reported, stage


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_the_time_left_counts_nested_work_and_the_size_of_batches(clock):
    whole, seen = Step(), []

    def inner(shared, task):
        seen.append(whole.status())
        clock.now += len(task)

    def outer(shared, task):
        list(run_tasks(inner, None, [range(2), range(2, 10)], label="Bootstrap"))

    with whole.entered(), stage("cox"):
        list(run_tasks(outer, None, [range(3)] * 4, label="Imputations", jobs=1))
    assert str(seen[0]) == "cox, Imputations, Bootstrap: 1 s so far, time left not yet known"
    assert str(seen[1]) == "cox, Imputations, Bootstrap: 5%, about 38 s left"
    assert [status.seconds + status.seconds_left for status in seen[1:]] == pytest.approx([40] * 7)


def test_the_estimate_runs_down_during_a_task_and_never_below_nothing(clock):
    whole, left = Step(), []
    with whole.entered(), begun("Loop", 2) as loop:
        clock.now = 10
        loop.advance()
        for clock.now in (10, 16, 30):
            left.append(whole.status().seconds_left)
    assert left == [10, 4, 30]


def test_a_log_gets_occasional_lines_and_the_first_estimate_at_once(capsys):
    log = progress._LogLines()
    for second in range(60):
        log.show(Status("Fit", second, *((None, None) if second < 6 else (0.5, 600 - second * 6))))
    assert capsys.readouterr().err.splitlines() == [
        "Fit: 4 s so far, time left not yet known",
        "Fit: 50%, about 9 min left",
        "Fit: 50%, about 6 min left",
    ]


def test_a_notebook_gets_one_line_during_a_long_task_which_is_then_erased(clock, monkeypatch):
    written, shown = [], threading.Event()
    monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    monkeypatch.setattr(progress, "_write", lambda text: (written.append(text), shown.set()))
    with reported(None, "develop"):
        clock.now = 3
        assert shown.wait(60)
    assert written[0] == "\rdevelop: 3 s so far, time left not yet known"
    assert written[-1] == f"\r{' ' * (len(written[0]) - 1)}\r"


@pytest.mark.parametrize(("option", "watchers"), [(None, 1), (True, 1), (False, 0), (print, 0)])
def test_a_verb_shows_its_progress_unless_told_otherwise(ten_binary, monkeypatch, option, watchers):
    calls, watched = [], progress.watched
    monkeypatch.setattr(progress, "watched", lambda show: calls.append(show) or watched(show))
    pg.validate(ten_binary, pg.Binary("y"), "p", measures="auc", progress=option)
    assert len(calls) == watchers
