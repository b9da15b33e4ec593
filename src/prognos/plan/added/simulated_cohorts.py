"""The patients and new predictors of one simulated study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from prognos.data.observed import Observed
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.fitting.design import EVERYONE, Shared, Stacked
from prognos.numerics.fitting.solver import estimable
from prognos.plan.added.baseline import Base
from prognos.plan.added.new_predictors import NewPredictors

_QUANTILES = 2**16
# Large cohorts wait on memory, and their rounding error is a millionth of their sampling error.
_SINGLE_PRECISION_FROM = 20_000


@dataclass(frozen=True, eq=False)
class Patients:
    """A cohort with its cases first. `columns` has a row for the intercept and each base term."""

    columns: Floats
    events: int

    @cached_property
    def observed(self) -> Observed:
        """The outcomes."""
        return Observed.binary(np.arange(self.columns.shape[1]) < self.events)


class Source:
    """Where cohorts come from: a development's own patients, or draws from the base population."""

    def __init__(self, base: Base, size: int | None) -> None:
        self.columns = _independent_columns(base)
        weighted = self.columns * base.weights
        self.coefficients = np.linalg.solve(weighted @ self.columns.T, weighted @ base.linear)
        self.size, self.event_rate = size or len(base.linear), base.event_rate
        if self.size >= _SINGLE_PRECISION_FROM:
            self.columns = self.columns.astype(np.float32)
        self.fixed: Patients | None = None
        if size is None:
            assert base.outcome is not None
            order = np.argsort(-base.outcome, kind="stable")
            self.fixed = Patients(self.columns.take(order, axis=1), int(base.outcome.sum()))
        risk = expit(base.linear)
        self._rows = [_quantile_rows(base.weights * chance) for chance in (risk, 1 - risk)]

    def draw(self, generator: np.random.Generator) -> Patients:
        """A new cohort, with at least one case and one control."""
        events = int(np.clip(generator.binomial(self.size, self.event_rate), 1, self.size - 1))
        places = _random_bits(generator, self.size, np.uint16)
        cases, controls = self._rows
        rows = np.concatenate([cases.take(places[:events]), controls.take(places[events:])])
        return Patients(self.columns.take(rows, axis=1), events)


def _independent_columns(base: Base) -> Floats:
    terms = base.linear[None] if base.terms is None else base.terms.T
    terms = terms[np.ptp(terms, axis=1) > 0]
    scaled = (terms - terms.mean(axis=1, keepdims=True)) / terms.std(axis=1, keepdims=True)
    columns = np.vstack([np.ones(len(base.linear)), scaled])
    return columns[estimable((columns @ columns.T)[None])[0]]


def _quantile_rows(weights: Floats) -> Ints:
    """Rows repeated in proportion to their weights, so that drawing one is a look-up."""
    running = np.cumsum(weights)
    return running.searchsorted((np.arange(_QUANTILES) + 0.5) * (running[-1] / _QUANTILES))


def _random_bits(generator: np.random.Generator, count: int, kind: type[np.integer]) -> Ints:
    """Uniform whole numbers, several from each 64-bit draw."""
    words = -(-count * np.dtype(kind).itemsize // 8)
    return generator.bit_generator.random_raw(words).view(kind)[:count]


def draw_predictors(
    added: NewPredictors, events: int, generator: np.random.Generator, out: Floats
) -> None:
    """Fill `out`, a row for each new predictor. The first `events` patients are the cases."""
    if added.count == 0:
        return
    if added.prevalence is None:
        generator.standard_normal(out=out, dtype=out.dtype)
        own, common = np.sqrt(1 + added.correlation * np.array([-1, added.count - 1]))
        out[:] = own * out + (common - own) * out.mean(axis=0)
        out[:, :events] += np.log(added.odds_ratio)
        return
    draws = _random_bits(generator, out.size, np.uint32).reshape(out.shape)
    pull = added.correlation / (1 - added.correlation)
    for group, share in zip((slice(events), slice(events, None)), added.prevalences(), strict=True):
        if not pull:
            out[:, group] = draws[:, group] < round(share * 2**32)
            continue
        for earlier in range(added.count):  # Pólya's urn
            chance = (share + pull * out[:earlier, group].sum(axis=0)) / (1 + pull * earlier)
            out[earlier, group] = draws[earlier, group] < chance * 2**32


class Augmented:
    """A design of base columns that a batch shares, followed by each fit's own new predictors."""

    def __init__(self, shared: Floats, own: Floats) -> None:
        self.shared, self.own = shared, own  # (columns, patients), (fits, columns, patients)
        self.size = shared.shape[1]
        self._parts = Shared(shared.T), Stacked(own.mT)

    @property
    def matrices(self) -> Floats:
        shared = np.broadcast_to(self.shared, (len(self.own), *self.shared.shape))
        return np.concatenate([shared, self.own], axis=1).mT

    def linear(self, coefficients: Floats, patients: slice = EVERYONE) -> Floats:
        shared, own = self._parts
        coefficients = coefficients.astype(self.own.dtype)
        linear = shared.linear(coefficients[:, : shared.width], patients)
        linear += own.linear(coefficients[:, shared.width :], patients)
        return linear.astype(float, copy=False)

    def cross(self, weights: Floats, patients: slice = EVERYONE) -> Floats:
        weights = weights.astype(self.own.dtype, copy=False)
        return np.hstack([part.cross(weights, patients) for part in self._parts])

    def gram(self, weights: Floats, patients: slice = EVERYONE) -> Floats:
        block = Augmented(self.shared[:, patients], self.own[..., patients])
        return Stacked(block.matrices).gram(weights)

    def take(self, resamples: Ints | Flags | slice) -> "Augmented":
        return Augmented(self.shared, self.own[resamples])
