"""An output folder never loses a file by surprise."""

import errno
import json
import ntpath
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from prognos import PrognosError
from prognos.study.folder import RECORD, OutputFolder, source_of
from prognos.study.swap import DRAFT, LOCK


def write(path, files, source="one", inputs=(), overwrite=False):
    folder = OutputFolder(path, source, inputs, overwrite)
    with folder.held(), folder.writing() as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def contents(path):
    files = (file for file in path.rglob("*") if file.is_file() and file.name not in (RECORD, LOCK))
    return {file.relative_to(path).as_posix(): file.read_text() for file in files}


def test_a_rerun_replaces_its_own_files_and_leaves_the_users(tmp_path):
    write(tmp_path, {"report.html": "1", "figures/old.svg": "1"})
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, {"report.html": "2", "figures/new.svg": "2"})
    assert contents(tmp_path) == {"report.html": "2", "figures/new.svg": "2", "notes.txt": "mine"}


def test_another_analysis_needs_overwrite_and_changes_nothing_without_it(tmp_path):
    write(tmp_path, {"report.html": "1", "model.json": "1"})
    with pytest.raises(PrognosError, match=r"report\.html.*overwrite=True"):
        write(tmp_path, {"a.csv": "2", "report.html": "2"}, source="two")
    assert contents(tmp_path) == {"report.html": "1", "model.json": "1"}
    write(tmp_path, {"report.html": "2"}, source="two", overwrite=True)
    assert contents(tmp_path) == {"report.html": "2"}


def test_a_file_edited_since_is_neither_replaced_nor_removed(tmp_path):
    write(tmp_path, {"report.docx": "1"})
    (tmp_path / "report.docx").write_text("my edits")
    with pytest.raises(PrognosError, match=r"report\.docx"):
        write(tmp_path, {"report.docx": "2"})
    with pytest.raises(PrognosError, match=r"report\.docx"):
        write(tmp_path, {"report.html": "2"})
    assert contents(tmp_path) == {"report.docx": "my edits"}
    write(tmp_path, {"report.html": "2"}, overwrite=True)
    write(tmp_path, {"report.html": "3"})
    assert contents(tmp_path) == {"report.html": "3", "edited-earlier/report.docx": "my edits"}


def test_an_input_is_never_replaced_nor_removed(tmp_path):
    write(tmp_path, {"model.json": "1"})
    (tmp_path / "link.json").symlink_to("model.json")
    inputs = [tmp_path / "link.json"]
    with pytest.raises(PrognosError, match="an input"):
        write(tmp_path, {"model.json": "2"}, inputs=inputs, overwrite=True)
    write(tmp_path, {"report.html": "2"}, inputs=inputs)
    assert contents(tmp_path)["model.json"] == "1"
    write(tmp_path, {"report.html": "3"})
    assert contents(tmp_path) == {"report.html": "3"}


def test_the_record_cannot_reach_outside_its_folder(tmp_path):
    out = tmp_path / "out"
    write(out, {"a.txt": "same"})
    (tmp_path / "a.txt").write_text("same")
    ((source, sums),) = json.loads((out / RECORD).read_text()).items()
    (out / RECORD).write_text(json.dumps({source: {"../a.txt": sums["a.txt"]}}))
    write(out, {"b.txt": "2"})
    assert (tmp_path / "a.txt").exists()


@pytest.mark.parametrize("name", ["file", "file/below"])
def test_a_file_in_the_folders_place_is_refused(tmp_path, name):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(PrognosError, match=r"folder with out|another out"):
        write(tmp_path / name, {"report.html": "1"})


OLD = {"report.html": "1", "report.docx": "1", "model.json": "1", "figures/old.svg": "1"}
NEW = {"report.html": "2", "report.docx": "2", "tables/new.csv": "2"}


def test_a_file_open_in_word_is_refused_before_the_work(tmp_path, monkeypatch):
    write(tmp_path, OLD)
    replace = Path.replace

    def as_windows(file, target):
        if tmp_path / "report.docx" in (file, target):
            raise PermissionError(errno.EACCES, "Access is denied", str(file))
        return replace(file, target)

    monkeypatch.setattr(Path, "replace", as_windows)
    folder = OutputFolder(tmp_path, "one", (), overwrite=False)
    with folder.held(), pytest.raises(PrognosError, match=r"report\.docx: Access .* Close"):
        folder.check(["report.html"])
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("stop", [PermissionError(errno.EACCES, "Denied"), KeyboardInterrupt()])
def test_a_failure_at_any_move_leaves_the_old_run_whole(tmp_path, monkeypatch, stop):
    write(tmp_path, OLD)
    replace, moves = Path.replace, []

    def failing(file, target):
        if file != target:
            moves.append(file)
            shown = {text for name, text in contents(tmp_path).items() if DRAFT not in name}
            assert len(shown) <= 1
            if len(moves) == failing_move:
                raise stop
        return replace(file, target)

    monkeypatch.setattr(Path, "replace", failing)
    for failing_move in range(1, 11):  # the journal, five files out and four in
        moves.clear()
        with pytest.raises((PrognosError, KeyboardInterrupt)):
            write(tmp_path, NEW)
        assert contents(tmp_path) == OLD, failing_move
    write(tmp_path, NEW)
    assert contents(tmp_path) == NEW
    assert not (tmp_path / "figures").exists()


DYING = """
import os, pathlib, subprocess, sys
from prognos.study.folder import OutputFolder

replace = pathlib.Path.replace
def dying(file, target):
    replace(file, target)
    if file.parent.name == "new" and file.name == "report.docx":
        os._exit(9)
pathlib.Path.replace = dying
if sys.argv[2] == "power cut":
    subprocess.Popen = lambda *arguments, **options: None
folder = OutputFolder(pathlib.Path(sys.argv[1]), "one", (), False)
with folder.held(), folder.writing() as draft:
    for name in ("report.html", "report.docx"):
        (draft / name).write_text("2")
"""


@pytest.mark.parametrize("death", ["kill", "power cut"])
def test_the_old_run_returns_if_the_process_dies_while_swapping(tmp_path, death):
    write(tmp_path, OLD)
    assert (
        subprocess.run([sys.executable, "-c", DYING, tmp_path, death], check=False).returncode == 9
    )
    if death == "power cut":
        assert [file.read_text() for file in tmp_path.glob("[!.]*.*")] == ["2"]
        with OutputFolder(tmp_path, "one", (), overwrite=False).held():
            pass
    patience = time.monotonic() + 60
    while (tmp_path / DRAFT).exists() and time.monotonic() < patience:
        time.sleep(0.05)
    assert contents(tmp_path) == OLD


def test_a_second_run_at_once_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr("prognos.study.swap.SECONDS_TO_WAIT", 0)
    with OutputFolder(tmp_path, "one", (), overwrite=False).held():
        with pytest.raises(PrognosError, match="Another run is writing"):
            write(tmp_path, NEW, overwrite=True)
        assert (tmp_path / LOCK).exists()
    write(tmp_path, NEW)


def test_the_draft_has_a_folders_usual_permissions(tmp_path):
    (tmp_path / "usual").mkdir()
    folder = OutputFolder(tmp_path, "one", (), overwrite=False)
    with folder.held(), folder.writing() as draft:
        assert len({path.stat().st_mode for path in (draft, draft.parent, tmp_path / "usual")}) == 1


def test_a_study_may_be_on_another_drive_than_its_folder(monkeypatch):
    monkeypatch.setattr(os.path, "relpath", ntpath.relpath)
    assert source_of(r"C:\work\s.toml", r"C:\work\out") == r"..\s.toml"
    assert source_of(r"C:\work\s.toml", r"H:\out") != source_of(r"C:\work\t.toml", r"H:\out")


def test_a_read_only_or_full_place_is_refused_before_the_work(tmp_path, monkeypatch):
    folder = OutputFolder(tmp_path / "out", "one", (), overwrite=False)
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(PrognosError, match="Make room"), folder.held():
        folder.check(["report.html"])
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write anywhere
    with pytest.raises(PrognosError, match="read-only"), folder.held():
        pass
    assert not list(tmp_path.iterdir())
