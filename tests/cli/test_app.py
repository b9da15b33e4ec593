"""What every command has in common: help, refusals, interruption and pipes."""

import re
import shlex
import subprocess
import sys

import pytest

import prognos as pg
from prognos.cli.app import COMMANDS, build_app
from prognos.cli.options import as_flag
from prognos.errors import Setting
from prognos.study.file import as_key

NAMES = [name for group in COMMANDS.values() for name in group]
HEAVY = {"numpy", "pandas", "scipy", "numba", "matplotlib", "sklearn", "statsmodels", "joblib"}


def imported_by(*lines):
    script = f"""
import contextlib, io, sys
from prognos.cli.app import main
with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
    assert [main(line.split()) for line in {lines}] == [0] * {len(lines)}
print(*sys.modules)"""
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_imports_no_numerical_library():
    assert not imported_by("--help", *(f"{name} --help" for name in NAMES)) & HEAVY


def test_validate_and_predict_import_only_what_they_need(folder):
    lines = "validate ten.csv --outcome y --model model.json", "predict ten.csv --model model.json"
    unneeded = {"matplotlib", "sklearn", "statsmodels", "joblib", "scipy.stats", "jinja2"}
    assert not imported_by(*lines) & unneeded


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_in_each_help_use_real_flags(name):
    app = build_app()
    examples = re.findall(r"^ *prognos (.*)", app[name].help_epilogue.replace("\\\n", ""), re.M)
    assert any(example.startswith(name) for example in examples)
    for example in examples:
        words = shlex.split(example.split(" > ")[0])
        app.parse_args(words, print_error=False, exit_on_error=False)


def test_version(prognos):
    assert prognos("--version").out.strip() == pg.__version__


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("valdate", 'Did you mean "validate"'),
        ("validate", "DATA"),
        ("validate ten.csv --outcome y --risc p", "Did you mean --risk"),
        ("validate ten.csv --risk p", "--outcome, or --time --status --horizon"),
        ("validate ten.csv --time x --status y --risk p", "Still needed: horizon"),
        ("validate ten.csv --outcome y", "either --model"),
        ("validate tne.csv --outcome y --risk p", "Did you mean 'ten.csv'"),
        ("validate ten.csv --outcome y --risk p --jobs 0", "--jobs"),
        ("validate ten.csv --outcome y --risk p --word", "add --out"),
        ("validate ten.csv --outcome y --risk p --imputations 5", "--missing impute"),
        ("validate ten.csv --outcome y --model model.json --columns x", "NAME=VALUE"),
        ("run ten.csv", "not a study file"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(prognos, line, expected):
    message = prognos(line, status=2).err
    assert expected in message
    assert message.count("\n") == 1


def test_all_mistaken_flags_are_named_together(prognos):
    line = "validate ten.csv --outcome yy --risk p --cuts a --setting temporl --seed -1"
    message = prognos(line, status=2).err
    assert "4 mistakes" in message
    assert all(f"- --{flag}" in message for flag in ("outcome", "cuts", "setting", "seed"))


def test_ctrl_c_is_quiet_and_writes_nothing(prognos, folder, monkeypatch):
    def interrupted(study, draft):
        (draft / "report.html").write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr("prognos.study.running.save_study", interrupted)
    before = set(folder.rglob("*"))
    line = "validate ten.csv --outcome y --risk p --measures auc --out a/b --no-cache"
    run = prognos(line, status=130)
    assert run.err == "Interrupted.\n"
    assert set(folder.rglob("*")) == before


def test_a_closed_pipe_is_quiet(folder):
    (folder / "many.csv").write_text("x\n" + "1\n2\n" * 20_000)
    command = [sys.executable, "-m", "prognos", "predict", "many.csv", "--model", "model.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"x,risk\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("setting", "flag", "key"),
    [
        (Setting("missing", "impute", "Impute()"), "--missing impute", 'missing = "impute"'),
        (Setting("percent", True), "--percent", "percent = true"),
        (Setting("risk_groups"), "--risk-groups", "risk_groups"),
        (Setting("cuts", [0.1, 0.2]), "--cuts 0.1 0.2", "cuts = [0.1, 0.2]"),
        (Setting("add", "a + b"), "--add 'a + b'", 'add = "a + b"'),
        (Setting("codes", {"age": [98, 99]}), "--codes age=98,99", 'codes = { "age" = [98, 99] }'),
    ],
)
def test_a_setting_is_spelled_for_the_place_where_it_is_typed(setting, flag, key):
    assert (as_flag(setting, [setting.option]), as_key(setting)) == (flag, key)
    assert as_flag(setting, ["another"]) == str(setting)


def test_init_writes_a_single_missing_code_as_the_list_that_run_reads(prognos):
    prognos("init ten.csv --outcome y --missing-codes x=10")
    assert "no mistakes" in prognos("run study.toml --check").out
