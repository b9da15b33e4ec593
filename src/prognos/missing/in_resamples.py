"""Imputation repeated inside a resample, and the values on which its model is then scored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.columns import Columns
from prognos.errors import PrognosError, Setting
from prognos.missing.filling import joint_inputs, joint_rule
from prognos.missing.imputations import ImputedValues
from prognos.missing.imputer import Imputer
from prognos.missing.required_values import RequiredValues
from prognos.models.fill_in import FillIn, JointInput
from prognos.numerics.arrays import Floats
from prognos.numerics.draws import Purpose, stream

_SETS_FOR_RULE = 5  # within a resample; means and covariances hardly change with more


@dataclass(frozen=True, eq=False)
class ImputedCohort:
    """A cohort as first imputed, with all its `imputations` in the same order of patients."""

    cohort: Cohort
    imputations: ImputedValues
    imputer: Imputer | None  # None if the imputations were made elsewhere
    predictors: RequiredValues
    as_used: bool  # whether models are scored as their own rule fills in missing values
    holds_out: bool  # whether patients counted 0 times are a test set, not a bootstrap's leftovers
    seed: int

    def completed(self, number: int) -> Cohort:
        """One imputation of all patients."""
        return replace(self.cohort, columns=self.imputations.completed(number))

    def within(self, counts: Floats, m: int, *place: int) -> ImputedValues:
        """`m` imputations learned from the patients as counted. The others' values mean nothing."""
        if self.imputer is None:
            return replace(self.imputations, m=m)
        inside = np.flatnonzero(counts)
        sampler = self.imputer.sampler(self.cohort.rows[inside], counts[inside])
        random = stream(self.seed, Purpose.IMPUTATION_IN_RESAMPLE, *place)
        imputations = sampler.imputations(sampler.successive(random, m), m)
        rows = {name: inside[missing_values] for name, missing_values in imputations.rows.items()}
        return ImputedValues(self.cohort.columns, rows, imputations.values, m)

    def to_test(
        self, learned: ImputedValues, counts: Floats, number: int, original: int
    ) -> Columns:
        """The values on which a resample's model is tested, given its own imputations.

        Held-out patients are imputed on their own (Wahl 2016): imputed from the training patients
        with their outcome, they would repeat the very associations that the model has learned.
        """
        if self.as_used:
            sets = map(learned.completed, range(min(learned.m, _SETS_FOR_RULE)))
            return self.filled_by(
                joint_rule(self._inputs, sets, counts, self.cohort.observed.weights)
            )
        if not self.holds_out:
            return self.imputations.completed(original)
        try:
            return self.within(1.0 * (counts == 0), 1, Purpose.HELD_OUT, number).completed(0)
        except PrognosError:
            as_used = Setting("performance", "as_used")
            raise PrognosError(
                "The held-out patients have too few observed values to be imputed on their own.",
                remedy=("Hold out more of them at a time, or give the imputation ", as_used, "."),
            ) from None

    @cached_property
    def fill_in(self) -> FillIn:
        """The final model's rule for missing values."""
        sets = map(self.imputations.completed, range(self.imputations.m))
        return joint_rule(self._inputs, sets, None, self.cohort.observed.weights)

    def filled_by(self, rule: FillIn) -> Columns:
        """The patients' own values, completed by a rule."""
        return rule.fill(self.imputations.columns, self.predictors.missing_values)[0]

    def first_scored(self) -> Cohort:
        """The patients as the final model first meets them."""
        if self.as_used:
            return replace(self.cohort, columns=self.filled_by(self.fill_in))
        return self.cohort

    @cached_property
    def _inputs(self) -> tuple[JointInput, ...]:
        return joint_inputs(self.cohort.columns, self.predictors.predictors, self.predictors.usage)
