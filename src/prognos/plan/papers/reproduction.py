"""The two papers behind the planning tools, computed again."""

from importlib import import_module

from prognos.options.declaration import verb
from prognos.options.plan import Reproduce
from prognos.plan.papers.printed_tables import agreement, as_groups
from prognos.results.result import Result


@verb(Reproduce)
def reproduce(call: Reproduce) -> Result:
    paper, simulation = call.paper, {"repeats": call.repeats, **call.workers}
    module = import_module(f"{__package__}.{paper}")
    result, compared = module.reproduce(simulation if call.repeats else {})
    result.tables = {"agreement": agreement(compared)} | compared | result.tables
    result.groups |= as_groups(compared)
    result.facts |= {"paper": paper, "compared": list(compared), "summary_table": "agreement"}
    return result
