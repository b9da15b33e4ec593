"""Edits keep comments and can be undone; paths stay in the folder; refusals find their field."""

import tomllib
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prognos.app.controls import numbers
from prognos.app.folder import Confined, Folder
from prognos.app.predictors import read_formula, shape_of, with_shape
from prognos.app.problems import problems_in
from prognos.app.study_file import StudyFile, rewritten
from prognos.errors import PrognosError
from prognos.study.file import study_from

TEXT = '''\
# Our study
version = 1  # format

[data.ward]
file = "ten.csv"
labels.x = "Dose # not a comment"  # dotted
exclude = { "Low" = "x < 2", "High" = "x > 9" }

# The outcome
[outcome]
column = "y"

[data.ward.columns]  # out of order
a = "x + 1"  # first
b = "a * 2"  # second

# One
[[analysis]]
kind = "validate"
thresholds = [
    0.1,  # low
    0.2,
]

# Two
[[analysis]]
kind = "develop"  # main
formula = """x +
# still text
a"""
'''
COMMENTS = ["Our study", "format", "dotted", "The outcome", "out of order", "first", "second"]
COMMENTS += ["One", "low", "Two", "main"]
NAMES = st.sampled_from(["data", "labels", "outcome", "columns", "a", "a b", 'é"#'])
VALUES = st.recursive(
    st.booleans() | st.integers(-9, 9) | st.text("a\"'\\\n#[", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)


def tables_in(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            yield from tables_in(inner)


@settings(max_examples=60)
@given(st.data())
def test_any_edits_give_the_document_and_keep_every_comment(data):
    text, document = TEXT, tomllib.loads(TEXT)
    for _ in range(3):
        document = deepcopy(document)
        table = data.draw(st.sampled_from(list(tables_in(document))))
        key = data.draw(st.sampled_from([*table, "new", "a b"]))
        if (value := data.draw(st.none() | VALUES)) is None:
            table.pop(key, None)
        else:
            table[key] = value
        text = rewritten(text, document)
        assert tomllib.loads(text) == document
    assert [comment for comment in COMMENTS if f"# {comment}" not in text] == []


def test_an_edit_changes_only_its_own_line():
    document = tomllib.loads(TEXT)
    document["analysis"][1]["kind"] = "update"
    assert rewritten(TEXT, document) == TEXT.replace('"develop"', '"update"')


def test_a_renamed_column_keeps_its_place():
    document = tomllib.loads(TEXT)
    document["data"]["ward"]["columns"] = {"c": "x + 1", "b": "c * 2"}
    assert list(tomllib.loads(rewritten(TEXT, document))["data"]["ward"]["columns"]) == ["c", "b"]


def test_history_outlives_the_process_and_takes_in_other_editors(tmp_path):
    path, history = tmp_path / "study.toml", tmp_path / "history.json"
    path.write_text(TEXT)
    file = StudyFile(path, history)
    for seed in (1, 12, 123):  # typed, so that it is one edit
        file.save(file.document | {"seed": seed}, typed_in="seed")
    path.write_text(path.read_text() + "# by hand\n")
    file = StudyFile(path, history)
    file.undo()
    assert "by hand" not in path.read_text()
    assert file.document["seed"] == 123
    file.undo()
    assert path.read_text() == TEXT
    file.redo()
    file.redo()
    assert "by hand" in path.read_text()


def test_an_edit_never_replaces_what_another_program_just_saved(tmp_path):
    (path := tmp_path / "study.toml").write_text(TEXT)
    file = StudyFile(path, tmp_path / "history.json")
    for saved in (f"seed = 1\n{TEXT}", "seed = "):
        path.write_text(saved)
        with pytest.raises(PrognosError):
            file.save(file.document | {"min_cell": 5})
        assert path.read_text() == saved


def test_a_comma_between_digits_is_never_read_as_two_numbers():
    assert numbers("10% 0.2, 3; −1") == [0.1, 0.2, 3, -1]
    assert numbers("0,1") == ["0,1"]


def test_ticking_keeps_the_rest_of_the_formula():
    parts = read_formula(
        "log(a + 1) + rcs(b, [1, 2, 3]) + a:`c d` + strata(e)", ("a", "b", "c d", "e")
    )
    assert [shape_of(name, parts) for name in "abf"] == ["log({} + 1)", "As in the formula", None]
    assert with_shape("a", "{}", parts) == "a + rcs(b, [1, 2, 3]) + a:`c d` + strata(e)"
    assert with_shape("a", None, parts) == "rcs(b, [1, 2, 3]) + strata(e)"


def problems_of(folder, text):
    with pytest.raises(PrognosError) as refusal:
        study_from(text, "study.toml", Confined(folder, limit=Folder(folder.resolve())))
    return {own.path: own.text for own in problems_in(refusal.value, tomllib.loads(text))}


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ('"y"', '"z"', ("outcome", "column")),
        ('"x < 2"', '"z < 2"', ("data", "ward", "exclude")),
        ('"a * 2"', '"a *"', ("data", "ward", "columns")),
        ("0.2,", '"0,2",', ("analysis", 0, "thresholds")),
        ("# main", "\np = 0.1", ("analysis", 1, "p")),
        (
            '"ten.csv"',
            '"ten.csv"\nid = "x"\njoin = [{file = "other.csv"}]',
            ("data", "ward", "join", 0, "on"),
        ),
    ],
)
def test_a_refusal_is_placed_at_its_field(folder, old, new, path):
    (folder / "other.csv").write_text("record,z\n1,2\n")
    text = TEXT.replace('"validate"', '"validate"\nrisk = "p"').replace("# still text\n", "")
    assert list(problems_of(folder, text.replace(old, new))) == [path]


@pytest.mark.parametrize(
    "keys",
    [
        'model = "../model.json"',
        'model = "link.json"',
        'model = "refers.toml"',
        'model = "refers_at.toml"',
        'model = "bare"',
        'model = "ten.toml"\n[data.other]\nfile = "../ten.csv"',
    ],
)
def test_nothing_outside_the_folder_is_read(folder, keys):
    (inside := folder / "inside").mkdir()
    (folder / "bare").write_bytes((folder / "model.json").read_bytes())
    (inside / "link.json").symlink_to(folder / "model.json")
    (inside / "refers.toml").write_text('model = "../model.json"')
    (inside / "refers_at.toml").write_text('model = "../model.json@5"')
    (inside / "ten.toml").write_text('type = "logistic"\nequation = "x"')
    text = f'[[analysis]]\nkind = "export"\nto = "equation"\n{keys}'
    [said] = problems_of(inside, text).values()
    assert "outside the folder" in said


def test_nothing_is_written_outside_the_folder(folder):
    with pytest.raises(PrognosError, match="outside the folder"):
        Confined(folder, limit=Folder(folder.resolve())).output(folder / "study.toml", "../results")
    (inside := folder / "inside" / "results").mkdir(parents=True)
    (inside / "figures").symlink_to(folder)
    workspace = Confined(inside.parent, limit=Folder(inside.parent.resolve()))
    with pytest.raises(PrognosError, match="outside the folder"):
        workspace.output(inside.parent / "study.toml", "results")
