"""`python -m simulations`: run the studies, and print a Markdown table for each."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from prognos.parallel.workers import run_tasks
from simulations import fitted_models, fixed_models
from simulations.findings import Finding, table
from simulations.populations import KINDS, POPULATIONS, Population

Study = Callable[[Population, pd.DataFrame, int], Iterator[Finding]]

SCENARIOS = {"100": ("common", 100), "1000": ("common", 1000), "rare": ("rare", 100)}


def studies(resamples: int) -> dict[str, Study]:
    return {
        "validate": fixed_models.validation,
        "curve": partial(fixed_models.smooth_curve, resamples=resamples),
        "compare": fixed_models.comparison,
        "fit": fitted_models.fit,
        "corrected": partial(fitted_models.correction, resamples=resamples, select=False),
        "selected": partial(fitted_models.correction, resamples=resamples, select=True),
        "recipes": partial(fitted_models.recipes, resamples=resamples),
        "nested": fitted_models.nested_recipes,
    }


def repeat(shared: tuple[Study, Population, int, int], number: int) -> list[Finding]:
    """A repeat's patients depend only on the seed and its number, however the work is divided."""
    study, population, events, seed = shared
    random = np.random.default_rng([seed, number, events, KINDS.index(population.kind)])
    return list(study(population, population.sample(events, random), number))


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m simulations", description=__doc__)
    parser.add_argument("--studies", nargs="+", choices=list(studies(0)), default=list(studies(0)))
    parser.add_argument("--outcomes", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--scenarios", nargs="+", choices=list(SCENARIOS), default=list(SCENARIOS))
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--resamples", type=int, default=500, help="of each bootstrap")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default, one per core")
    asked = parser.parse_args(words)
    for name in asked.studies:
        columns = {}
        for scenario in asked.scenarios:
            population, events = SCENARIOS[scenario]
            for kind in asked.outcomes:
                shared = (
                    studies(asked.resamples)[name],
                    POPULATIONS[population][kind],
                    events,
                    asked.seed,
                )
                label = f"{kind} {scenario}"
                repeats = run_tasks(
                    repeat,
                    shared,
                    range(asked.repeats),
                    label=f"{name}, {label}",
                    jobs=asked.jobs,
                    prefer="processes",
                )
                columns[label] = [finding for findings in repeats for finding in findings]
        print(f"## {name}\n\n{table(columns)}\n", flush=True)


if __name__ == "__main__":
    main()
