"""`python -m simulations`: run scenarios, and print each one's rows of the table as it ends."""

import argparse
from typing import Any

import numpy as np

from prognos.parallel.workers import run_tasks
from simulations.scenarios import PUBLISHED, SCENARIOS, Study
from simulations.table import HEADING, KINDS, Finding, rows


def repeat(shared: tuple[Study, Any, int, int], number: int) -> list[Finding]:
    """A repeat's patients depend only on the seed and its number, however the work is divided."""
    study, population, size, seed = shared
    random = np.random.default_rng([seed, number, size, KINDS.index(population.kind)])
    return list(study(population, population.sample(size, random), number))


def main() -> None:
    parser = argparse.ArgumentParser("python -m simulations", description=__doc__)
    named = f"by default, those of the manual; any of: {', '.join(SCENARIOS)}"
    parser.add_argument(
        "--scenarios", nargs="+", choices=SCENARIOS, default=PUBLISHED, metavar="NAME", help=named
    )
    parser.add_argument("--outcomes", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--repeats", type=int, help="by default, as many as in the manual")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default, one per core")
    asked = parser.parse_args()
    print(HEADING)
    for name in asked.scenarios:
        scenario, by_kind = SCENARIOS[name], {}
        repeats = asked.repeats or scenario.repeats
        for population in scenario.populations:
            if population.kind in asked.outcomes:
                answers = run_tasks(
                    repeat,
                    (scenario.study, population, scenario.size, asked.seed),
                    range(repeats),
                    label=f"{name}, {population.kind}",
                    jobs=asked.jobs,
                    prefer="processes",
                )
                by_kind[population.kind] = [finding for answer in answers for finding in answer]
        for row in rows(name, repeats, by_kind):
            print(row, flush=True)


if __name__ == "__main__":
    main()
