"""Finished analyses are kept, exactly, and used again only while nothing behind them changes."""

import errno
import json
import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos import PrognosError
from prognos.cli.app import main
from prognos.study.cache import SPARE_ENTRIES, Cache
from prognos.study.file import load_study
from prognos.study.running import run_study
from prognos.study.section import Products
from prognos.study.stored import restore, store

STUDY = """
outcome = "y"
data.ten = "ten.csv"
data.other = "other.csv"
report.figures = []
analysis = [
  {kind = "develop", data = "ten", formula = "x", measures = "auc", resamples = 20},
  {kind = "validate", name = "own", data = "other", model = "develop", measures = "auc"},
  {kind = "validate", name = "filed", data = "ten", model = "model.json", measures = "auc"},
  {kind = "predict", data = "other", model = "develop"},
]
"""


@pytest.fixture
def study(folder, ten_binary):
    ten_binary[::-1].to_csv("other.csv", index=False)
    Path("s.toml").write_text(STUDY)
    return Path("s.toml")


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


def computed():
    """Run the study, and name the analyses that were not reused."""
    fates = {}
    run_study(load_study("s.toml"), jobs=1, cache=Cache(Path("kept")), listener=fates.__setitem__)
    assert "finished" not in fates.values()
    return [name for name, fate in fates.items() if fate == "kept"]


def files_in(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("file", "old", "new", "repeated"),
    [
        ("s.toml", "report.figures = []", "report.title = 'New'", []),
        ("s.toml", 'name = "own"', 'name = "renamed"', []),
        ("s.toml", "resamples = 20", "resamples = 21", ["develop", "own", "predict"]),
        ("s.toml", '"develop", measures = "auc"', '"develop", measures = "brier"', ["own"]),
        ("s.toml", "report.figures = []", "seed = 1", ["develop", "own", "filed", "predict"]),
        ("other.csv", "0.9", "0.95", ["own", "predict"]),
        ("other.csv", "0.9", "0.90", ["own", "predict"]),
        ("model.json", "0.5", "0.6", ["filed"]),
    ],
)
def test_an_edit_repeats_what_it_affects(study, file, old, new, repeated):
    assert len(computed()) == 4
    edit(file, old, new)
    assert computed() == repeated


def test_another_version_repeats_everything(study, monkeypatch):
    computed()
    monkeypatch.setattr("prognos.study.cache._software", lambda: "later")
    assert len(computed()) == 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: raw[: len(raw) // 2],
        lambda raw: raw.replace(b"auc", b"auk"),
        lambda raw: b"",
    ],
)
def test_a_damaged_entry_is_computed_again(study, damage):
    computed()
    entry = max(Path("kept").rglob("*.npz"), key=lambda file: file.stat().st_size)
    entry.write_bytes(damage(entry.read_bytes()))
    assert computed() == ["develop"]
    assert computed() == []


@pytest.mark.parametrize(
    ("module", "name"),
    [("os", "system"), ("prognos.__main__", "main"), ("prognos.results.file", "Path")],
)
def test_an_entry_can_name_nothing_but_prognoss_own_classes(tmp_path, module, name):
    text = json.dumps(["own", module, name, None, ["dict"]])
    np.savez(tmp_path / "entry.npz", json=np.frombuffer(text.encode(), np.uint8))
    with pytest.raises(TypeError, match="cannot be stored"):
        restore(tmp_path / "entry.npz")


def test_an_entry_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "entry.npz", json=np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        restore(tmp_path / "entry.npz")


def test_a_table_returns_with_every_type_and_digit(tmp_path):
    table = pd.DataFrame(
        {
            "number": [0.1 + 0.2, np.nan, -np.inf],
            "count": pd.array([1, None, 2**60], dtype="Int64"),
            "text": ["a", None, "é"],
            "mixed": pd.Series([1, "1", (np.float32(1), None)], dtype=object),
            "level": pd.Categorical(["b", None, "a"], ["b", "a"], ordered=True),
            "date": pd.to_datetime(["2020-01-31", None, "2021-01-01"]),
            "zoned": pd.to_datetime(["2020-01-31", None, "2021-01-01"], utc=True),
        }
    ).set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["x", "y"]))
    table.attrs["labels"] = {"number": "A number"}
    store(table, tmp_path / "entry.npz")
    again = restore(tmp_path / "entry.npz")
    pd.testing.assert_frame_equal(again, table, check_exact=True)
    assert again.attrs == table.attrs


def test_a_learner_is_fitted_once_more_only_for_an_analysis_that_changed(study):
    edit(study, 'formula = "x"', 'formula = "x", family = "random_forest", n_estimators = 3')
    edit(study, "resamples = 20", "folds = 2, repeats = 1")
    computed()
    assert computed() == []
    edit(study, '{kind = "predict",', '{kind = "predict", details = true,')
    assert computed() == ["predict"]
    fresh, resumed = load_study(study), load_study(study)
    run_study(fresh)
    run_study(resumed, cache=Cache(Path("kept")))
    for name, finished in {"fresh.csv": fresh, "resumed.csv": resumed}.items():
        finished.products["predict"].files["predictions.csv"](Path(name))
    assert Path("fresh.csv").read_text() == Path("resumed.csv").read_text()


def test_old_entries_are_pruned(tmp_path):
    own, other = Cache(tmp_path, "own.toml"), Cache(tmp_path, "other.toml")
    keys = [f"{number:064x}" for number in range(SPARE_ENTRIES + 5)]
    for key in keys:
        own.keep(key, Products())
    other.keep("a" * 64, Products())
    other.keep("b" * 64, Products())
    for name in ("a" * 64, keys[0]):
        os.utime(next(tmp_path.rglob(f"{name}.npz")), (0, 0))
    own.prune(in_use=keys[:1])
    assert sum(own.load(key) is not None for key in keys[1:]) == SPARE_ENTRIES
    assert own.load(keys[0]) and other.load("b" * 64) and not other.load("a" * 64)


def test_the_cache_is_private_and_outside_the_output_folder(study, prognos):
    prognos("run s.toml")
    (entries,) = Path(".prognos-cache").iterdir()
    for path in [entries.parent, entries, *entries.glob("*.npz")]:
        assert os.name == "nt" or not stat.S_IMODE(path.stat().st_mode) & 0o077
    assert (entries / ".gitignore").read_text().endswith("\n*\n")
    assert Cache.chosen(None, Path("a/b"), Path("a")).folder == Path(".prognos-cache").resolve()
    with pytest.raises(PrognosError, match="cannot be in the output folder"):
        Cache.chosen(Path("out/kept"), Path(), Path("out"))


def test_the_cache_can_be_turned_off(study, prognos):
    prognos("run s.toml --no-cache")
    study.write_text("cache = false" + STUDY)
    prognos("run s.toml")
    assert not Path(".prognos-cache").exists()


def test_a_full_disk_at_the_end_prints_and_keeps_the_results(study, prognos, capsys, monkeypatch):
    def full(study, draft):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("prognos.study.running.save_study", full)
        assert main(["run", "s.toml"]) == 2
    out, err = capsys.readouterr()
    assert "Make room" in err and "Kept in .prognos-cache" in err
    again = prognos("run s.toml")
    assert again.out.startswith(out) and "AUC" in out
    assert "not computed again: develop, own, filed, predict" in again.err


def test_a_cache_that_cannot_be_written_does_not_stop_the_study(study, prognos):
    assert "not all could be kept" in prognos("run s.toml --cache ten.csv/below").err
    assert Path("s-results/report.html").exists()


def test_a_refusal_that_needs_a_fit_loses_nothing_before_it(study, prognos, monkeypatch):
    def refused(*arguments, **options):
        raise PrognosError("There is separation.")

    with monkeypatch.context() as patch:
        patch.setattr("prognos.study.running.rehearse", lambda study: {})
        patch.setattr(pg, "validate", refused, raising=False)
        assert "for the next run: develop." in prognos("run s.toml", status=2).err
    assert "not computed again: develop." in prognos("run s.toml").err


EVERY_SORT = """
data.pbc = "pbc.csv"
outcome = {time = "years", status = "status", horizon = 5, event_value = 1, competing_values = [2]}
missing = "complete_cases"
report.figures = []
analysis = [
  {kind = "develop", name = "causes", formula = "rcs(age, 3) + sex + log(copper)", family = "cause_specific_cox", missing = "impute", imputations = 2, resamples = 10},
  {kind = "develop", name = "gray", formula = "age + albumin", resamples = 10},
  {kind = "develop", name = "forest", formula = "age + protime", missing = "impute", imputations = 2, family = "random_forest", n_estimators = 5, folds = 2, repeats = 1},
  {kind = "develop", name = "tree", formula = "age + albumin", family = "tree", folds = 2, repeats = 1},
  {kind = "develop", name = "binary", outcome = "dead", formula = "age + albumin", penalty = "lasso", validation = "none"},
  {kind = "validate", model = "causes", by = "sex"},
  {kind = "compare", model = ["gray", "forest"]},
  {kind = "update", model = "gray", resamples = 10},
  {kind = "cohorts", model = "binary", outcome = "dead", cohort = "site"},
  {kind = "predict", model = "forest", missing = "complete_cases"},
  {kind = "export", model = "binary", to = ["points", "sql", "calculator"]},
  {kind = "impute", imputations = 2, exclude = ["id", "dead"]},
  {kind = "compare_missing", outcome = "dead", formula = "age + copper", imputations = 2, validation = "none"},
  {kind = "reliability", raters = ["spiders", "ascites"], missing = "complete_cases"},
  {kind = "inspect"},
  {kind = "reduce", predictors = ["age", "albumin", "bilirubin"]},
  {kind = "plan.required_odds_ratio", base = "binary", continuous = true, auc = 0.85},
  {kind = "plan.development_size", parameters = 5, event_rate = 0.2, auc = 0.8},
  {kind = "plan.population", odds_ratios = [2], event_rate = 0.2, patients = 100},
  {kind = "impact.allocate", data = "pbc", cluster = "site"},
]
"""  # noqa: E501


@pytest.mark.slow
def test_a_rerun_and_a_resumed_run_write_the_same_bytes(prognos):
    pbc = pg.datasets.pbc()
    pbc["dead"], pbc["site"] = pbc.status, pbc.id % 4
    pbc.assign(status=pbc.status.mask(pbc.id % 7 == 0, 2)).to_csv("pbc.csv", index=False)
    Path("s.toml").write_text(EVERY_SORT)
    first, written = prognos("run s.toml --jobs 1"), files_in("s-results")
    assert "kept" not in first.err
    entries = files_in(".prognos-cache")
    assert prognos("run s.toml --jobs 1").out == first.out
    assert files_in("s-results") == written
    assert files_in(".prognos-cache") == entries
    for entry in entries:
        if entry.suffix == ".npz" and getattr(restore(entry)[1], "cohort", None) is None:
            entry.unlink()  # all but the developments, whose models and cohorts are then reused
    prognos("run s.toml --jobs 1")
    assert files_in("s-results") == written
