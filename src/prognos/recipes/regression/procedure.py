"""A regression bound to a cohort: its final model, and its predictions in each resample."""

from collections.abc import Sequence

import numpy as np

from prognos.data.cohort import Cohort
from prognos.errors import PrognosError, listed
from prognos.expressions.basis import learn_basis
from prognos.expressions.formula import Formula
from prognos.measures.predictions import Predictions, linear_from_risk
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Design, part_of
from prognos.numerics.fitting.solver import Solution
from prognos.numerics.incidence import cause_specific_risk
from prognos.recipes.procedure import FinalModel, FitProblem, Refits, Workers
from prognos.recipes.regression.families import Family, HazardFamily
from prognos.recipes.regression.fitted import Coefficients, equation_of
from prognos.recipes.regression.form_candidates import shaped_names, with_forms
from prognos.recipes.regression.penalties import Lasso, Ridge, check_forms
from prognos.recipes.regression.problem import RegressionData
from prognos.recipes.regression.steps import SelectedTerms, Steps
from prognos.recipes.regression.summary import forms_to_count, suffixes, summarise_fit


class RegressionProcedure:
    """One problem, or one for each cause, over the same design."""

    workers: Workers = "threads"

    def __init__(
        self,
        method: str,
        families: Sequence[Family],
        steps: Steps,
        formula: Formula,
        cohort: Cohort,
    ) -> None:
        self.method, self.steps, self.formula, self.cohort = method, steps, formula, cohort
        self.basis = learn_basis(formula, cohort.columns, cohort.rows)
        self.shaped = shaped_names(self.basis.terms)
        check_forms(steps.penalty, self.shaped)
        terms = with_forms(self.basis, cohort)
        self.problems = [RegressionData(family, terms, cohort) for family in families]

    @property
    def is_plain(self) -> bool:
        """Whether it is by maximum likelihood, on columns that are fixed beforehand."""
        return self.steps.penalty is None and not self.shaped

    def final(self) -> FinalModel:
        chosen, fits = [], []
        for problem in self.problems:
            self.refuse_collinear(problem)
            chosen.append(self.steps.run(problem, problem.everyone, None))
            refuse_separation(problem, chosen[-1].unshrunk or chosen[-1].solution)
            fits.append(Coefficients.of(problem, chosen[-1]))
        model = equation_of(fits, self.cohort, self.formula, self.method)
        summary = summarise_fit(model, fits, chosen, self.basis, self.method, self.steps.describe())
        return FinalModel.of(summary, self.cohort)

    def refuse_collinear(self, problem: RegressionData) -> None:
        """Unless ridge or lasso copes with it. Rival forms of one term may well be collinear."""
        if self.shaped:
            problem = RegressionData(problem.family, self.basis.terms, self.cohort)
        if not isinstance(self.steps.penalty, Ridge | Lasso):
            problem.refuse_collinear()

    def refit(self, counts: Floats, numbers: range) -> Refits:
        chosen = [self.steps.run(problem, counts, numbers) for problem in self.problems]
        designs = [problem.design for problem in self.problems]
        linear = limiting_predictions(
            self.problems, [one.solution for one in chosen], counts, designs, designs
        )
        refits = Refits(Predictions(kind=self.cohort.observed.kind, linear=linear, limiting=True))
        return with_choices(refits, self.problems, chosen, counts)


def with_choices(
    refits: Refits,
    problems: Sequence[RegressionData],
    chosen: Sequence[SelectedTerms],
    counts: Floats,
) -> Refits:
    """The refits, with the terms that each chose and what was odd about it."""
    for problem, one, suffix in zip(problems, chosen, suffixes(len(chosen)), strict=True):
        if one.included is not None:
            names = (term.name + suffix for term in problem.terms)
            refits.included |= dict(zip(names, one.included.T, strict=True))
        if one.forms is not None:
            refits.forms |= forms_to_count(one.forms, suffix)
        for fit_problem, flags in fit_problems_of(problem, one, counts).items():
            refits.fit_problems[fit_problem] = flags | refits.fit_problems.get(fit_problem, False)
    return refits


def limiting_predictions(
    problems: Sequence[RegressionData],
    solutions: Sequence[Solution],
    counts: Floats,
    designs: Sequence[Design],
    new: Sequence[Design],
) -> Floats:
    """Predictions on the linear scale for `new`; infinite where a separated fit takes them."""
    families = [problem.family for problem in problems]
    linear = _predict(families, [one.coefficients for one in solutions], counts, designs, new)
    separated = np.any([one.separated for one in solutions], axis=0)
    if separated.any():
        further = [(one.coefficients + one.drift)[separated] for one in solutions]
        some = [[design.take(separated) for design in group] for group in (designs, new)]
        near = linear[separated]
        with np.errstate(invalid="ignore"):
            moves = _predict(families, further, part_of(counts, separated), *some) - near
            linear[separated] = np.where(np.abs(moves) > 1e-3, moves * np.inf, near)
    return linear


def _predict(
    families: Sequence[Family],
    coefficients: Sequence[Floats],
    counts: Floats,
    designs: Sequence[Design],
    new: Sequence[Design],
) -> Floats:
    if len(families) == 1:
        return families[0].predict(designs[0], coefficients[0], counts, new[0])
    causes = [family for family in families if isinstance(family, HazardFamily)]
    times = np.union1d(*(cause.likelihood.times[: cause.by_horizon] for cause in causes))
    linears, hazards = [], []
    for cause, values, design, scored in zip(causes, coefficients, designs, new, strict=True):
        steps = cause.likelihood.baseline_steps(design.linear(values), counts)
        hazards.append(cause.on_grid(steps, times))
        linears.append(scored.linear(values))
    risk = cause_specific_risk(linears[0], linears[1], hazards[0], hazards[1])
    return linear_from_risk(risk, "competing")


def fit_problems_of(
    problem: RegressionData, chosen: SelectedTerms, counts: Floats
) -> dict[FitProblem, Flags]:
    """The resamples that lack a level, or that one separates."""
    fit_problems: dict[FitProblem, Flags] = {}

    def note(fit_problem: FitProblem, resample: int | np.intp) -> None:
        fit_problems.setdefault(fit_problem, np.zeros(len(counts), dtype=bool))[resample] = True

    for resample in np.flatnonzero(~chosen.usable.all(axis=1)):
        for name in problem.absent_names(~chosen.usable[resample], counts[resample]):
            note(("absent", name), resample)
    solution = chosen.unshrunk or chosen.solution
    diverging = problem.diverging(solution.drift)
    for resample in np.flatnonzero(solution.separated):
        for name in problem.names(diverging[resample]) or ["the outcome itself"]:
            note(("separated", name), resample)
    return fit_problems


def refuse_separation(problem: RegressionData, solution: Solution) -> None:
    """A model whose coefficient runs off to infinity has no estimate to report."""
    if solution.separated.any():
        names = problem.names(problem.diverging(solution.drift).max(axis=0))
        raise PrognosError(
            f"There is separation on {listed(names) or 'the event times'}: it predicts some "
            "patients' outcomes perfectly (a level with no events, say), so its coefficient has "
            "no finite estimate.",
            remedy="Merge the level with another, remove the term, or use a penalty: "
            "penalty='firth' (logistic regression) or penalty=Ridge().",
        )
