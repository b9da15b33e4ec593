"""Linear regression."""

from dataclasses import dataclass

import numpy as np

from prognos.data.observed import Observed
from prognos.errors import PrognosError
from prognos.models.links import Identity, Link
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.likelihoods import Gaussian
from prognos.numerics.fitting.solver import Solution
from prognos.recipes.regression.family import Family, FinalFit, FittedBatch
from prognos.recipes.regression.recipe import Regression


class LinearFamily(Family):
    """The outcome is standardised, so that its unit does not matter."""

    curvature = 0.0
    variance_parameters = 1

    def __init__(self, observed: Observed) -> None:
        super().__init__(observed, [0])
        self.centre, self.unit = float(observed.value.mean()), float(observed.value.std())
        self.values = (observed.value - self.centre) / self.unit
        self.likelihood = Gaussian(self.values)

    def link(self, fit: FinalFit) -> Link:
        squares = fit.averaged(lambda linear: ((self.values - linear) ** 2).sum(axis=1))
        variance = squares / max(self.observed.size - fit.parameters, 1)
        return Identity(float(self.unit * np.sqrt(variance)))

    def predict(self, batch: FittedBatch, counts: Floats) -> Floats:
        return self.centre + self.unit * batch.new.linear(batch.coefficients)

    def loglik(self, maximum: Floats, patients: Floats) -> Floats:
        variance = np.maximum(-2 * maximum / patients, 1e-20) * self.unit**2
        return -patients / 2 * (np.log(2 * np.pi * variance) + 1)

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        if counts.sum() <= in_model.sum():
            raise PrognosError(
                f"{counts.sum():.0f} patients are too few for {in_model.sum()} coefficients.",
                remedy="Use fewer terms.",
            )
        return fit.covariance[0] * max(-2 * fit.loglik[0], 0) / (counts.sum() - in_model.sum())

    def residual_df(self, patients: float, parameters: float) -> float:
        return patients - parameters

    def reported(self, values: Floats, slopes: Floats, fit: FinalFit) -> tuple[Floats, Floats]:
        values = values * self.unit
        values[0] += self.centre
        return values, slopes * self.unit

    def as_fitted(self, coefficients: Floats, link: Link) -> Floats:
        coefficients[0] -= self.centre
        return coefficients / self.unit


@dataclass(frozen=True)
class Linear(Regression):
    """Least squares, for a continuous outcome. Its intervals assume a constant residual variance.

    Args:
        formula: The candidate terms, such as "rcs(age, 4) + sex".
        penalty: `Ridge()` or `Lasso()`.

    Example:
        >>> result = pg.develop(pg.datasets.pbc(), pg.Continuous("albumin"), pg.Linear("age"))
        >>> result.table("coefficients")["coefficient"].round(3).tolist()
        [3.874, -0.007]
    """

    kinds = ("continuous",)
    method, family = "linear regression", LinearFamily
