"""Probit regression, which updates a Gaussian time model at one horizon."""

import numpy as np
from scipy.special import log_ndtr, ndtri

from prognos.data.observed import Observed
from prognos.models.links import GaussianTime, Link
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.likelihoods import ByPatient, PatientTerms
from prognos.recipes.regression.family import Family, FinalFit, FittedBatch
from prognos.recipes.regression.recipe import Regression


class ProbitLikelihood(ByPatient):
    """The risk is Φ(X b). `outcome` is 0 or 1."""

    def __init__(self, outcome: Floats) -> None:
        self.sign = 2 * outcome - 1

    def terms(self, linear: Floats, rows: slice, loglik: bool, information: bool) -> PatientTerms:
        towards = linear * self.sign[rows]
        value = log_ndtr(towards)
        mills = np.exp(-(towards**2 + np.log(2 * np.pi)) / 2 - value)
        variance = mills * (mills + towards) if information else None
        return value if loglik else None, mills * self.sign[rows], variance


class ProbitFamily(Family):
    def __init__(self, observed: Observed) -> None:
        super().__init__(observed, [ndtri(observed.value.mean())])
        self.likelihood = self.weighted(ProbitLikelihood(observed.value))

    def link(self, fit: FinalFit) -> Link:
        """In units of the SD. The original model's link restores its own sign, SD and time."""
        return GaussianTime(1.0)

    def predict(self, batch: FittedBatch, counts: Floats) -> Floats:
        standard = batch.new.linear(batch.coefficients)
        return log_ndtr(standard) - log_ndtr(-standard)


class Probit(Regression):
    kinds = ("binary", "survival", "competing")
    method, family = "probit regression", ProbitFamily
