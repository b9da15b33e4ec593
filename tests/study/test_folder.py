"""An output folder never loses a file by surprise."""

import json

import pytest

from prognos import PrognosError
from prognos.study.folder import RECORD, OutputFolder


def write(path, files, source="one", inputs=(), overwrite=False):
    with OutputFolder(path, source, inputs, overwrite).writing() as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def contents(path):
    files = (file for file in path.rglob("*") if file.is_file() and file.name != RECORD)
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
    assert contents(tmp_path) == {"report.html": "2", "model.json": "1"}


def test_a_file_edited_since_is_neither_replaced_nor_removed(tmp_path):
    write(tmp_path, {"report.docx": "1"})
    (tmp_path / "report.docx").write_text("my edits")
    with pytest.raises(PrognosError, match=r"report\.docx"):
        write(tmp_path, {"report.docx": "2"})
    write(tmp_path, {"report.html": "2"})
    assert contents(tmp_path)["report.docx"] == "my edits"


def test_an_input_is_never_replaced_nor_removed(tmp_path):
    write(tmp_path, {"model.json": "1"})
    (tmp_path / "link.json").symlink_to("model.json")
    inputs = [tmp_path / "link.json"]
    with pytest.raises(PrognosError, match="an input"):
        write(tmp_path, {"model.json": "2"}, inputs=inputs, overwrite=True)
    write(tmp_path, {"report.html": "2"}, inputs=inputs)
    assert contents(tmp_path)["model.json"] == "1"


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
