"""The commands that are one analysis each. Their flags come from the study file's keys."""

import inspect
from dataclasses import replace
from typing import Any

from cyclopts import App, Group

from prognos.cli.flags import Flag, FlagValues, flags_of, with_flags
from prognos.cli.options import RunOptions, new_command
from prognos.cli.output import run_and_print
from prognos.study.data_set import DataSet
from prognos.study.keys import keys_pointing_at
from prognos.study.kinds import section_class
from prognos.study.missing import MissingKeys
from prognos.study.outcome import OutcomeKeys
from prognos.study.study import ReportKeys, Study, check_study
from prognos.study.workspace import Workspace

_DIED = "patients.csv --outcome died"
_FOLLOWED = "patients.dta --time years --status status --horizon 5"
_BASE = "--base-auc 0.68 --event-rate 0.08"
# For each kind of analysis, examples of what follows the name of its command.
EXAMPLES = {
    "develop": [
        f'{_DIED} --formula "age + sex" --out first',
        f'{_DIED} --formula "age + sex + log(crp)"\n'
        "--selection backward --shrink heuristic --missing impute",
        f'{_FOLLOWED}\n--formula "rcs(age, 3) + stage" --validation cross_validation',
    ],
    "validate": [
        f"{_DIED} --risk predicted",
        f"{_DIED} --model model.json --by sex",
        f"{_FOLLOWED}\n--model model.json --cuts 0.1 0.3 --out results",
    ],
    "compare": [
        f"{_DIED} --risk old new --cuts 0.1 0.2",
        f"{_FOLLOWED}\n--model old.json new.json --recalibrate --out results",
        f'{_DIED} --formula "age" "age + log(crp)"',
    ],
    "update": [
        f"{_DIED} --model model.json --out updated",
        f'{_DIED} --risk predicted --add "log(crp)"',
        f"{_FOLLOWED}\n--model model.json --method closed_test",
    ],
    "cohorts": [
        "patients.csv --cohort centre --outcome died --model model.json",
        "north.csv south.dta west.xlsx --outcome pe\n"
        "--model poon2008 plasencia2007a --missing impute --out results",
    ],
    "pool": [
        "north/summary.json south/summary.json west/summary.json --out pooled",
        "published.csv",
    ],
    "reproduce": ["kundu2017 --out kundu", "schummers2016 --repeats 100 --out schummers"],
    "reliability": [
        "readings.csv --raters first second",
        "grades.xlsx --raters ann bo cy --levels mild moderate severe --out results",
    ],
    "reduce": ['patients.csv --predictors age sbp dbp bmi waist "log(crp)" --out results'],
    "impute": [
        f"{_DIED} --exclude id --out imputed",
        "patients.csv --imputations 50 --impute-by hospital --out imputed",
    ],
    "compare_missing": [
        f'{_DIED} --formula "age + urea"\n--normal-values urea=5',
        f"{_DIED} --model model.json --out results",
    ],
    "plan.development_size": ["--parameters 24 --event-rate 0.17 --auc 0.8"],
    "plan.validation_size": ["--event-rate 0.17 --auc 0.8 --threshold 0.2"],
    "plan.learning_curve": [f'{_DIED} --formula "age + sex + stage"'],
    "plan.added_predictors": [f"{_BASE} --count 1 3 --prevalence 0.2 --odds-ratio 2 4 8"],
    "plan.required_odds_ratio": [f"{_BASE} --count 3 --prevalence 0.2 --auc 0.8"],
    "plan.population": ["--odds-ratios 1.5 0.8 --correlation 0.2 --event-rate 0.2"],
    "plan.transport": ["populations.toml --out transport"],
    "plan.correlation_sweep": ["populations.toml --out sweep"],
    "impact.cluster_trial": ["trial.csv --outcome admitted --arm arm --cluster hospital"],
    "impact.stepped_wedge": [
        "wedge.csv --outcome admitted --arm arm --cluster hospital --period quarter"
    ],
    "impact.interrupted_time_series": [
        "monthly.csv --outcome rate --continuous --time month --start 25"
    ],
    "impact.decision_rule": [f"{_DIED} --risk predicted --cuts 0.2 --decision admitted"],
    "impact.cluster_trial_power": [
        "--control-risk 0.3 --treated-risk 0.2 --cluster-size 80 --icc 0.03"
    ],
    "impact.stepped_wedge_power": ["--steps 4 --difference 1 --sd 4 --cluster-size 20 --icc 0.05"],
    "impact.time_series_power": [
        "--before 24 --after 24 --level-change 2 --sd 1 --autocorrelation 0.4"
    ],
    "impact.allocate": ["hospitals.csv --cluster name --strata region --seed 2718"],
}
# The commands that have subcommands, with those whose examples their own help repeats.
_GROUPS = {
    "plan": ("plan.development_size", "plan.added_predictors"),
    "impact": ("impact.cluster_trial", "impact.cluster_trial_power"),
}


READING = flags_of(DataSet, "data", Group("Reading the table", sort_key=4), {"file": "data"})
OUTCOME = flags_of(OutcomeKeys, "outcome", Group("Outcome", sort_key=1), {"column": "outcome"})
_MISSING = flags_of(MissingKeys, "analysis", Group("Missing values", sort_key=3))
_MISSING.sort(key=lambda flag: (flag.key != "missing", flag.key != "imputations"))
_REPORT = flags_of(ReportKeys, "report", Group("Report", sort_key=5))


def __getattr__(name: str) -> App:
    """The command of that name, which is built only when it is asked for."""
    if name in EXAMPLES:
        return analysis_command(name, _examples(name))
    if name not in _GROUPS:
        raise AttributeError(name)
    group = new_command(name, "\n".join(map(_examples, _GROUPS[name])))
    for kind in EXAMPLES:
        if kind.startswith(f"{name}."):
            group.command(analysis_command(kind, _examples(kind)))
    return group


def _examples(kind: str) -> str:
    command = kind.replace(".", " ").replace("_", "-")
    lines = (example.replace("\n", " \\\n    ") for example in EXAMPLES[kind])
    return "\n".join(f"prognos {command} {line}" for line in lines)


def analysis_command(kind: str, examples: str) -> App:
    """The command for a kind of analysis."""
    schema = section_class(kind)
    report = [flag for flag in _REPORT if flag.key not in ("author", *schema.model_fields)]
    command = new_command(kind.split(".")[-1].replace("_", "-"), examples)
    command.help = inspect.getdoc(schema) or ""

    @command.default
    @with_flags([*analysis_flags(kind), *report], positional=("data", "file", "files", "paper"))
    def run(values: FlagValues, *, options: RunOptions | None = None) -> None:
        run_and_print(study_of(kind, values), options or RunOptions(), f"{kind} {values.source}")

    return command


def analysis_flags(kind: str) -> list[Flag]:
    """The flags for an analysis's own keys, its outcome and its table."""
    schema = section_class(kind)
    keys = schema.model_fields
    shared = _MISSING if MissingKeys in schema.PARTS else []
    taken = ["data", *(flag.key for flag in shared)]
    own = [
        flag
        for flag in flags_of(schema, "analysis", Group("Analysis", sort_key=2))
        if flag.key not in taken
    ]
    own.sort(key=lambda flag: (not flag.field.is_required(), flag.key in ("measures", "seed")))
    if "outcome" in keys and all(flag.key != "outcome" for flag in own):
        shared = [*shared, *OUTCOME]
    if "data" in keys:
        shared = [*shared, replace(READING[0], field=keys["data"]), *READING[1:]]
    own_names = {flag.name for flag in own}
    return own + [flag for flag in shared if flag.name not in own_names]


def study_of(kind: str, values: FlagValues) -> Study:
    """The checked study that these flags stand for."""
    analysis: dict[str, Any] = {"kind": kind, **values["analysis"]}
    data_sets: dict[str, Any] = {}
    document: dict[str, Any] = {
        "data": data_sets,
        "analysis": [analysis],
        "report": values["report"],
    }
    if "min_cell" in analysis:  # an export's own flag holds for its report too
        document["min_cell"] = analysis["min_cell"]
    if "file" in values["data"]:
        files = analysis["data"] = values["data"]["file"]
        for file in [files] if isinstance(files, str) else files:
            data_sets[file] = values["data"] | {"file": file}
    for key in values["analysis"].keys() - {"data"}:  # further tables are read as they are
        if key in keys_pointing_at(section_class(kind), "data"):
            for file in [analysis[key]] if isinstance(analysis[key], str) else analysis[key]:
                data_sets.setdefault(file, {"file": file})
    if "landmarks" in values["data"] and values["outcome"]:  # stacking the table needs it too
        document["outcome"] = values["outcome"]
    elif values["outcome"]:
        analysis["outcome"] = values["outcome"]
    return check_study(document, Workspace(), values.mistakes)
