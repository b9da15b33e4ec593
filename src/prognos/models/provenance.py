"""Where a model came from, with summaries of its development data. No patient rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.columns import Columns, as_categories
from prognos.data.outcomes import with_label
from prognos.errors import PrognosError
from prognos.expressions.evaluate import Rows
from prognos.expressions.tree import Node, Number, Text, call
from prognos.models.inputs import Input, conformed
from prognos.numerics.arrays import Floats

FEWEST_TO_DESCRIBE = 5  # the means of a smaller group come close to a patient's own row
_MOST_CORRELATED = 200
_CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class CaseMix:
    """Means, SDs and correlations of the inputs, a category as one indicator for each level after
    its first, and of the linear predictor. Each uses the rows where its values are known."""

    names: tuple[str, ...]
    means: tuple[float | None, ...]
    sds: tuple[float | None, ...]
    correlations: tuple[tuple[float | None, ...], ...] = ()  # none beyond 200 names
    linear_mean: float | None = None
    linear_sd: float | None = None

    def __post_init__(self) -> None:
        sizes = {len(self.means), len(self.sds), *map(len, self.correlations)}
        if sizes != {len(self.names)} or len(self.correlations) not in (0, len(self.names)):
            raise PrognosError(
                "The case mix needs one mean, SD and correlation for each name.",
                remedy="Use an intact model file.",
            )


@dataclass(frozen=True)
class Provenance:
    """`digests` recognise the development data (see `Cohort.matches`). `parent` names the model
    that this one was derived from, and `method` says how it was made."""

    method: str = ""
    citation: str = ""
    population: str = ""
    predicts: str = ""
    notes: tuple[str, ...] = ()
    parent: str = ""
    patients: int | None = None
    events: int | None = None
    checksum: str = ""
    digests: dict[str, str] = field(default_factory=dict)
    case_mix: CaseMix | None = None

    @classmethod
    def of(cls, cohort: Cohort, method: str, case_mix: CaseMix | None) -> "Provenance":
        """That of a model developed on `cohort`."""
        column = cohort.outcome.columns[-1]
        return cls(
            method=method,
            predicts=with_label(cohort.outcome.describe(), column, cohort.labels.get(column, "")),
            patients=cohort.size,
            events=None if cohort.observed.kind == "continuous" else int(cohort.observed.events),
            checksum=cohort.checksum,
            digests=cohort.digests,
            case_mix=case_mix,
        )


def summarise_case_mix(
    inputs: Sequence[Input], columns: Columns, linear: Floats | None = None
) -> CaseMix:
    """The case mix of any data, in the terms of a model's inputs."""
    nodes = dict(_summarised(inputs))
    everyone = Rows.of(conformed(inputs, columns))
    moments = [_moments(everyone.numbers(node)) for node in nodes.values()]
    means, sds = (tuple(pair[place] for pair in moments) for place in (0, 1))
    correlations: tuple[tuple[float | None, ...], ...] = ()
    if 1 < len(nodes) <= _MOST_CORRELATED:
        matrix = _correlations(list(nodes.values()), [mean or 0.0 for mean in means], everyone)
        rare = (predictor for predictor in inputs if _has_rare_level(predictor, everyone))
        hidden = np.isin(list(nodes), [name for name, _ in _summarised(rare)])
        matrix[hidden] = matrix[:, hidden] = np.nan
        correlations = tuple(tuple(map(_known, row)) for row in matrix)
    spread = (None, None) if linear is None else _moments(linear)
    return CaseMix(tuple(nodes), means, sds, correlations, *spread)


def _has_rare_level(predictor: Input, everyone: Rows) -> bool:
    """Correlations with such a level would give away the other values of the few who have it."""
    if predictor.kind == "number":
        return False
    codes = as_categories(predictor.applying(everyone).column(predictor.node)).codes
    counts = np.bincount(codes[codes >= 0])
    return bool(((counts > 0) & (counts < FEWEST_TO_DESCRIBE)).any())


def _summarised(inputs: Iterable[Input]) -> Iterator[tuple[str, Node]]:
    for predictor in inputs:
        nodes = {predictor.name: predictor.node}
        if predictor.kind == "category":
            levels = predictor.levels if predictor.open_levels else predictor.levels[1:]
            nodes = {
                f"{predictor.name}={level}": call("==", predictor.node, _literal(level, predictor))
                for level in levels
            }
        for name, node in nodes.items():
            if predictor.when:
                node = call("if", predictor.when, node, call("unknown"))
            yield name, node


def _literal(level: str, predictor: Input) -> Node:
    return Number(float(level)) if predictor.has_numeric_levels else Text(level)


def _known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _moments(values: Floats) -> tuple[float | None, float | None]:
    finite = np.isfinite(values)
    known = values if finite.all() else values[finite]
    if len(known) < 2:
        return None, None
    with np.errstate(all="ignore"):
        return _known(known.mean()), _known(known.std(ddof=1))


def _correlations(nodes: list[Node], means: list[float], everyone: Rows) -> Floats:
    """Pearson's correlation for each pair, over the rows that have both."""
    products, sums, squares, counts = np.zeros((4, len(nodes), len(nodes)))
    with np.errstate(all="ignore"):
        for start in range(0, everyone.size, _CHUNK_ROWS):
            index = np.arange(start, min(start + _CHUNK_ROWS, everyone.size))
            rows = Rows(everyone.columns, len(index), None, index)
            values = np.array([rows.numbers(node) for node in nodes])
            values -= np.array(means)[:, None]
            known = ~np.isnan(values)
            values[~known] = 0.0
            weights = np.ones((len(index), 1)) if known.all() else known.T.astype(float)
            products += values @ values.T
            sums += values @ weights
            squares += values**2 @ weights
            counts += weights.T @ weights
        variation = squares - sums**2 / counts
        covariation = products - sums * sums.T / counts
        return np.clip(covariation / np.sqrt(variation * variation.T), -1, 1)
