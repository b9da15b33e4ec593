"""The regression that updates predicted means without assuming a constant variance.

A cost or a length of stay varies more where its mean is high. The usual errors are then too small,
and the closed test would change predictions that are right.
"""

import numpy as np

from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.solver import Solution, invert
from prognos.recipes.families.linear import LinearFamily


class UnequalVarianceFamily(LinearFamily):
    """Least squares, with errors and tests that take each variance from its residual."""

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        """The sandwich HC3 (MacKinnon and White 1985)."""
        usual = super().covariance(design, counts, fit, in_model)
        moves = fit.covariance[0] @ design.matrix.T
        leverage = (moves * design.matrix.T).sum(axis=0)
        if leverage.max() > 1 - 1e-9:  # a patient who alone fixes a coefficient has no residual
            return usual
        influence = moves * (self.values - design.linear(fit.coefficients)[0]) / (1 - leverage)
        return influence @ influence.T

    def effective_parameters(self, design: Shared, point: Floats, in_model: Flags) -> Floats:
        """Each counts as the variance of its score over that under a constant variance."""
        columns, squares = design.matrix, (self.values - design.linear(point)[0]) ** 2
        relative = squares / squares.mean() if squares.any() else np.ones(design.size)
        variance = (columns.T * relative) @ columns
        return (invert((columns.T @ columns)[None], in_model) * variance).sum(axis=(1, 2))
