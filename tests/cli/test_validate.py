"""`prognos validate`, and through it the flags and output that all analyses share."""

import json

import pytest

import prognos as pg


def values(run):
    return {row["measure"]: row["value"] for row in json.loads(run.out) if not row["group"]}


def test_json_is_the_python_results_long_table(prognos, ten_binary):
    run = prognos(
        "validate ten.csv --outcome y --risk p --json --min-cell 1 --seed 3 --resamples 50"
    )
    table = pg.validate(ten_binary, pg.Binary("y"), "p", seed=3, resamples=50).table()
    assert json.loads(run.out) == table.astype(object).where(table.notna(), None).to_dict("records")
    assert values(run)["brier"] == pytest.approx(0.172)


def test_time_to_event_with_a_declared_event(prognos, ten_followed):
    ten_followed.assign(event=ten_followed.event + 1).to_csv("followed.csv", index=False)
    line = "validate followed.csv --time time --status event --horizon 5 --risk r --json"
    assert "--event-value" in prognos(line, status=2).err
    assert values(prognos(line, "--event-value", "2"))["auc"] == pytest.approx(0.9051, abs=5e-5)


@pytest.mark.parametrize("words", [["0.3", "0.5"], ["0.3,0.5"], ["0.3,", "0.5"]])
def test_several_numbers_take_spaces_or_commas(prognos, words):
    line = "validate ten.csv --outcome y --risk p --json --min-cell 1 --measures net_benefit"
    run = prognos(line, "--thresholds", *words)
    assert values(run)["net_benefit"] == pytest.approx(3 / 10 - 1 / 10)  # at 0.5


def test_a_score_is_validated_compared_and_pointed_to(prognos):
    line = "ten.csv --outcome y --json --min-cell 1"
    assert "--score x" in prognos(f"validate {line} --risk x", status=2).err
    of_score = values(prognos(f"validate {line} --score x --thresholds 5"))
    assert of_score["sensitivity"] == pytest.approx(4 / 5)
    compared = prognos(f"compare {line} --risk p --score x --cutoffs 0 5")
    assert values(compared)["delta_sensitivity"] == pytest.approx(4 / 5 - 1)


def test_reader_flags_reach_the_reader(prognos, folder, ten_binary):
    table = ten_binary.assign(p=ten_binary.p.mask(ten_binary.x == 3, 999))
    (folder / "odd.csv").write_text("My cohort\n" + table.to_csv(sep=";", decimal=",", index=False))
    line = "validate odd.csv --outcome y --risk p --json --measures auc"
    assert "--missing-codes p=999" in prognos(line, status=2).err
    run = prognos(f"{line} --missing-codes p=999 --missing complete_cases")
    assert values(run) == {"auc": pytest.approx(0.9)}
    assert "odd.csv" in run.err


def test_a_linear_model_makes_the_outcome_continuous(prognos):
    pg.Equation.linear("0.1*x").save("linear.json")
    assert "rmse" in values(prognos("validate ten.csv --outcome p --model linear.json --json"))


def test_the_summary_gives_reasons_and_keeps_the_users_text(prognos, ten_binary):
    ten_binary.assign(**{"[/b]": 0.3}).to_csv("flat.csv", index=False)
    text = prognos("validate flat.csv --outcome y --risk [/b]").out
    reason = pg.validate(ten_binary.assign(p=0.3), pg.Binary("y"), "p")["calibration_slope"].note
    assert "[/b]" in text
    assert reason in " ".join(text.split())


def test_out_holds_everything_and_only_the_same_command_replaces_it(prognos, folder):
    line = "validate ten.csv --outcome y --risk p --out out --word --figures svg --title Mine"
    prognos(line)
    assert "Mine" in (folder / "out/report.html").read_text()
    assert pg.load_results("out/results.json")[0]["auc"].value == pytest.approx(0.8)
    endings = {file.suffix for file in (folder / "out").rglob("*.*")}
    assert endings == {".html", ".docx", ".json", ".svg", ".csv"}
    assert "--overwrite" in prognos(f"{line} --seed 1", status=2).err
    prognos(line)
