"""Chained equations on arrays (van Buuren and Groothuis-Oudshoorn 2011).

One step fits a variable on the others, draws parameters, and draws its missing values. Its `design`
has one row for each coded column, the intercept first, and one column for each patient.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prognos.models.fill_in import InputScale
from prognos.numerics.arrays import Flags, Floats, Ints

BY_LEVEL = ("logistic", "multinomial")
DONORS = 5
# A weak normal prior, per SD or per level, keeps perfect prediction finite (Gelman 2008).
PRIOR_SD, INTERCEPT_PRIOR_SD = 2.5, 10.0
# After a Newton step this short, what is left is far smaller than the posterior's spread.
SHORT_STEP = 0.15


@dataclass(frozen=True)
class Target:
    """What stays the same in every fit of one incomplete variable."""

    block: slice  # its rows of the design
    predictors: Ints  # the other rows
    weights: Floats  # each patient's count where the variable is observed, otherwise 0
    missing_values: Ints  # the patients to fill
    donors: Ints  # the patients to learn from, each as often as counted
    most_predictors: int
    settled: int  # the patients before this one are complete, so their values never change
    settled_products: Floats
    level_of: Ints  # for a category, each patient's level among those that donors have
    examples: Ints  # a donor at each of those levels


def draw_linear(design: Floats, target: Target, random: np.random.Generator) -> Floats:
    """Values from the posterior predictive distribution of a normal regression (Rubin 1987)."""
    _, drawn, sd = _draw_coefficients(design, target, random)
    means = (drawn @ design)[target.missing_values]
    return means + sd * random.standard_normal(len(means))


def draw_matches(design: Floats, target: Target, random: np.random.Generator) -> Ints:
    """A donor for each missing value: one of the five with fitted means nearest its drawn mean."""
    from prognos.numerics.kernels import imputation as kernels

    fitted, drawn, _ = _draw_coefficients(design, target, random)
    keys = np.empty(len(target.donors), np.int64)
    origin, step = kernels.donor_keys(fitted @ design, target.donors, keys)
    keys.sort()
    picks = random.random(len(target.missing_values)) * min(DONORS, len(keys))
    chosen = np.empty(len(picks), np.int64)
    kernels.match(keys, origin, step, (drawn @ design)[target.missing_values], picks, chosen)
    return chosen


def _draw_coefficients(
    design: Floats, target: Target, random: np.random.Generator
) -> tuple[Floats, Floats, float]:
    from prognos.numerics.kernels import imputation as kernels

    changing = design[:, target.settled :]
    products = (changing * target.weights[target.settled :]) @ changing.T
    products += target.settled_products
    out = np.zeros((2, len(design)))
    normals = random.standard_normal(len(target.predictors))
    squares, rank = kernels.regress(
        products, target.block.start, target.predictors, target.most_predictors, normals, out
    )
    sd = (squares / random.chisquare(max(len(target.donors) - rank, 1))) ** 0.5
    return out[0], out[0] + sd * out[1], sd


class LevelModel:
    """A logistic or multinomial regression that starts each fit where its last one ended."""

    def __init__(self, target: Target, columns: int) -> None:
        self.target = target
        others = np.arange(1, len(target.examples))[:, None]
        self.counted = (target.level_of == others) * target.weights
        totals = self.counted.sum(axis=1)
        self.coefficients = np.zeros((len(others), columns))
        self.coefficients[:, 0] = np.log(totals / (len(target.donors) - totals.sum()))
        prior_sd = np.where(target.predictors == 0, INTERCEPT_PRIOR_SD, PRIOR_SD)
        self.prior = np.tile(prior_sd**-2.0, len(others))
        self.root: Floats | None = None  # the covariance is root.T @ root

    def draw(self, design: Floats, random: np.random.Generator, last: bool) -> Ints:
        """A donor at a drawn level for each missing value. Coefficients vary about the mode."""
        target = self.target
        if len(target.examples) == 1:
            return np.repeat(target.examples, len(target.missing_values))
        root = self._fit(design, renew=last)
        drawn = self.coefficients.copy()
        noise = random.standard_normal(len(root)) @ root
        drawn[:, target.predictors] += noise.reshape(len(drawn), -1)
        chances = _chances(drawn @ design.take(target.missing_values, axis=1))
        uniform = random.random(len(target.missing_values))
        passed = (np.cumsum(chances, axis=0) <= uniform).sum(axis=0)
        return target.examples[(passed + 1) % len(target.examples)]

    def _fit(self, design: Floats, renew: bool) -> Floats:
        """Newton's method. Until the last cycle, the first step reuses the previous curvature."""
        predictors = self.target.predictors
        root = None if renew else self.root
        reach, step = 2.0, np.zeros(len(self.prior))
        for _ in range(50):
            chances = _chances(self.coefficients @ design)
            expected = chances * self.target.weights
            slope = ((self.counted - expected) @ design.T)[:, predictors].ravel()
            slope -= self.prior * self.coefficients[:, predictors].ravel()
            if root is None:
                root = self._covariance_root(design, chances, expected)
            if slope @ step < 0:  # the previous step went past the top
                reach = min(reach, np.abs(step).max() / 2)
            step = (root @ slope) @ root
            length = np.abs(step).max()
            step *= reach / max(length, reach)
            self.coefficients[:, predictors] += step.reshape(len(chances), -1)
            self.root = root
            if length < SHORT_STEP:
                break
            root = None
        assert self.root is not None
        return self.root

    def _covariance_root(self, design: Floats, chances: Floats, expected: Floats) -> Floats:
        # Single precision is ample for the spread of a random draw, and twice as fast.
        used = design[self.target.predictors].astype(np.float32)
        levels, size = len(chances), len(used)
        curvature = np.empty((levels, size, levels, size))
        for a in range(levels):
            for b in range(a + 1):
                weights = (expected[a] * ((a == b) - chances[b])).astype(np.float32)
                curvature[a, :, b] = curvature[b, :, a] = np.dot(used * weights, used.T)
        flat = curvature.reshape(levels * size, -1)
        flat += np.diag(self.prior + 1e-5 * np.diag(flat))
        return np.linalg.inv(np.linalg.cholesky(flat))


def _chances(linear: Floats) -> Floats:
    """The probability of each level but the first, from its log odds against the first."""
    odds = np.exp(np.minimum(linear, 200.0, out=linear), out=linear)
    odds /= 1 + odds.sum(axis=0)
    return odds


@dataclass(frozen=True)
class Variable:
    """A column of the imputation model. Where it is empty but not missing, it does not apply."""

    name: str
    method: str
    values: Floats  # numbers, or the codes of levels; NaN where empty
    missing_values: Flags
    coded: Floats  # (columns, patients): as it enters the regressions
    scale: InputScale


@dataclass(frozen=True)
class _Step:
    variable: Variable
    target: Target
    values: Floats  # in the chain's order of patients
    centre: float
    spread: float


class Chain:
    """The regressions of one group of patients, ready to be run once for each imputation.

    Patients count `counts` times. Those counted 0 times are filled, but nothing is learned
    from them.
    """

    def __init__(self, variables: Sequence[Variable], counts: Floats, iterations: int) -> None:
        incomplete = np.any([variable.missing_values for variable in variables], axis=0)
        order = np.argsort(incomplete, kind="stable")
        counts = counts[order]
        blocks = [_standardise(variable, order, counts) for variable in variables]
        self.design = np.vstack([np.ones(len(order)), *(block for block, _, _ in blocks)])
        self.steps: list[_Step] = []
        first, settled = 1, int(np.sum(~incomplete))
        for variable, (block, centre, spread) in zip(variables, blocks, strict=True):
            if variable.missing_values.any():
                rows = slice(first, first + len(block))
                target = self._target(variable, order, counts, rows, settled)
                self.steps.append(_Step(variable, target, variable.values[order], centre, spread))
            first += len(block)
        # A lone incomplete variable depends on nothing imputed, so one cycle is exact.
        self.cycles = iterations if len(self.steps) > 1 else 1

    def run(self, random: np.random.Generator, trace: Floats | None = None) -> list[Floats]:
        """One imputation: the values drawn for each incomplete variable, in the patients' order.

        `trace` (variables, iterations, 2) gets the values' sum and sum of squares at each cycle.
        """
        design = self.design.copy()
        filled, models = [], {}
        for place, step in enumerate(self.steps):
            target = step.target
            picks = random.integers(len(target.donors), size=len(target.missing_values))
            filled.append(_copy_from(target.donors[picks], step, design))
            if step.variable.method in BY_LEVEL:
                models[place] = LevelModel(target, len(design))
        for cycle in range(self.cycles):
            for place, step in enumerate(self.steps):
                if place in models:
                    donors = models[place].draw(design, random, last=cycle == self.cycles - 1)
                    filled[place] = _copy_from(donors, step, design)
                elif step.variable.method == "pmm":
                    donors = draw_matches(design, step.target, random)
                    filled[place] = _copy_from(donors, step, design)
                else:
                    drawn = draw_linear(design, step.target, random)
                    design[step.target.block.start, step.target.missing_values] = drawn
                    filled[place] = step.variable.scale.undo(step.centre + step.spread * drawn)
                if trace is not None:
                    trace[place, cycle:] = filled[place].sum(), filled[place] @ filled[place]
        return filled

    def _target(
        self, variable: Variable, order: Ints, counts: Floats, block: slice, settled: int
    ) -> Target:
        values = variable.values[order]
        weights = np.where(np.isnan(values), 0.0, counts)
        donors = np.repeat(np.arange(len(weights)), weights.astype(int))
        level_of = examples = np.empty(0, int)
        products = np.empty((0, 0))
        if variable.method in BY_LEVEL:
            levels, firsts = np.unique(values[donors], return_index=True)
            level_of, examples = np.searchsorted(levels, values), donors[firsts]
        else:
            unchanging = self.design[:, :settled]
            products = (unchanging * weights[:settled]) @ unchanging.T
        return Target(
            block=block,
            predictors=np.delete(np.arange(len(self.design)), block),
            weights=weights,
            missing_values=np.flatnonzero(variable.missing_values[order]),
            donors=donors,
            most_predictors=most_predictors(int(np.count_nonzero(weights))),
            settled=settled,
            settled_products=products,
            level_of=level_of,
            examples=examples,
        )


def most_predictors(observed: int) -> int:
    """How many columns a linear regression may use, so that its residual variance is known."""
    return max(observed - 3, (observed + 1) // 2)


def _copy_from(donors: Ints, step: _Step, design: Floats) -> Floats:
    for row in design[step.target.block]:
        row[step.target.missing_values] = row[donors]
    return step.values[donors]


def _standardise(variable: Variable, order: Ints, counts: Floats) -> tuple[Floats, float, float]:
    """The variable's rows of the design, with the centre and spread of the first.

    Missing values stand at the mean. Those that do not apply get a row that says so.
    """
    known = ~np.isnan(variable.values[order])
    weights = known * counts
    weights /= max(weights.sum(), 1)
    block = np.where(known, variable.coded[:, order], 0.0)
    centre = block @ weights
    block = (block - centre[:, None]) * known
    spread = np.ones(len(block))
    if variable.method not in BY_LEVEL:
        spread = np.sqrt(block**2 @ weights)
        spread[spread <= 1e-13 * np.abs(centre)] = 1.0
        block /= spread[:, None]
    applies = known | variable.missing_values[order]
    if not applies.all():
        block = np.vstack([block, ~applies])
    return block, float(centre[0]), float(spread[0])
