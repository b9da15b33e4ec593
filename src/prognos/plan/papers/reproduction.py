"""The two papers behind the planning tools, computed again."""

from importlib import import_module

from prognos.errors import check_choice
from prognos.parallel.workers import Progress
from prognos.plan.papers.printed_tables import agreement, as_groups
from prognos.plan.requests import check_simulation
from prognos.results.result import Result

PAPERS = ("schummers2016", "kundu2017")


def reproduce(
    paper: str,
    *,
    repeats: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """Every table and figure of "schummers2016" or "kundu2017", beside the printed values.

    `result.table("table3")` and its like have the columns `printed`, `computed` and `verdict`, and
    the notes explain the errata. `repeats` adds a simulation at the paper's sample size.
    """
    check_choice("paper", paper, PAPERS)
    check_simulation(repeats, None, seed)
    simulation = {"repeats": repeats, "seed": seed, "jobs": jobs, "progress": progress}
    module = import_module(f"{__package__}.{paper}")
    result, compared = module.reproduce(simulation if repeats else {})
    result.tables = {"agreement": agreement(compared)} | compared | result.tables
    result.groups |= as_groups(compared)
    result.facts |= {"paper": paper, "compared": list(compared), "summary_table": "agreement"}
    return result
