"""What the sections of impact studies add by hand to their declared options."""

from typing import Any

from pydantic import field_validator

from prognos.errors import PrognosError
from prognos.study.keys import DataName
from prognos.study.section import Section
from prognos.study.workspace import Workspace


class TrialSection(Section):
    """The covariates may be listed."""

    @field_validator("covariates", mode="before", check_fields=False)
    @classmethod
    def _a_list_is_a_sum(cls, value: Any) -> Any:
        return " + ".join(map(str, value)) or None if isinstance(value, list) else value


class TimeSeriesSection(Section):
    """An outcome with a denominator is a count."""

    def outcome_for(self, *models: Any) -> Any:
        return self.outcome.build(continuous=self.denominator is not None)


class AllocateSection(Section):
    """The clusters are a table, a number or names."""

    data: DataName | None = None
    """A table of clusters."""
    clusters: int | list[str] | None = None
    """Without a table: the number of clusters, or their names."""

    def check(self) -> None:
        if not self.specified("data", "clusters") or (self.clusters and self.cluster):
            raise PrognosError("Give either clusters (a number or names), or a table and cluster.")

    def arguments(self, workspace: Workspace) -> dict[str, Any]:
        from_table = self.clusters is None and self.data
        clusters = workspace.table(from_table) if from_table else self.clusters
        return super().arguments(workspace) | {"clusters": clusters}
