"""The commands that are one analysis each. Their flags come from the study file's keys."""

from cyclopts import App

from prognos.cli.analysis import analysis_command
from prognos.cli.options import new_command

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
