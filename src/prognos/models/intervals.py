"""The confidence interval of a regression's prediction, by the delta method."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from prognos.data.columns import Columns
from prognos.errors import PrognosError
from prognos.expressions.basis import design_matrix
from prognos.expressions.shapes import DesignColumn
from prognos.models.class_links import ClassLink
from prognos.models.links import HazardLink, Link
from prognos.models.parts import Part
from prognos.numerics.arrays import Floats

_Z = NormalDist().inv_cdf(0.975)
_NO_COVARIANCE = (
    "it has no covariance of its coefficients. Published, penalised and tree models have none, nor "
    "has an update that keeps coefficients, nor a file that hides a small group"
)


def no_interval(reason: str) -> PrognosError:
    """The refusal of `interval=True`."""
    return PrognosError(
        f"This model gives no interval: {reason}.",
        remedy="Predict without one.",
        option="interval",
    )


def linear_covariances(parts: Sequence[Part], link: Link) -> list[Floats]:
    """One for each stratum, on the scale of the linear predictor."""
    part = parts[0]
    if len(parts) > 1:
        raise no_interval("its risk rests on two linear predictors (a FineGray model has one)")
    if not part.covariance:
        raise no_interval(_NO_COVARIANCE)
    unit, covariances = 1.0, part.hazard_covariances
    if covariances and isinstance(link, HazardLink):
        unit = link.log_hazard_slope
    elif not covariances and (link.conditions or (link.has_intercept and link.kind == "survival")):
        raise no_interval("it does not hold the uncertainty of its baseline")
    return [np.array(covariance) / unit**2 for covariance in covariances or [part.covariance]]


def prediction_limits(
    part: Part,
    covariances: Sequence[Floats],
    link: Link,
    columns: Columns,
    linears: Sequence[Floats],
    horizon: float,
) -> tuple[Floats, Floats]:
    """95% limits of the linear predictor, as risks. `linears` are as the link takes them."""
    matrix = _centred_design(part, columns, len(linears[0]))
    matrix = np.column_stack([np.ones(len(matrix)), matrix])
    variance = np.empty(len(matrix))
    for place, covariance in enumerate(covariances):
        rows = linears[-1] == place if link.conditions else slice(None)
        variance[rows] = np.vecdot(matrix[rows] @ covariance, matrix[rows])
    margin = _Z * np.sqrt(np.maximum(variance, 0))
    with np.errstate(all="ignore"):
        ends = [
            link.score([linears[0] + side * margin, *linears[1:]], horizon)[0] for side in (-1, 1)
        ]
    return np.minimum(*ends), np.maximum(*ends)


def class_limits(
    part: Part, link: ClassLink, columns: Columns, risks: Floats
) -> tuple[Floats, Floats]:
    """95% limits of each class's risk, found on its logit, by (class, patient)."""
    with np.errstate(all="ignore"):
        gradients = link.gradients(risks, _centred_design(part, columns, risks.shape[1]))
        if len(link.covariance or ()) != gradients[0].shape[1]:
            raise no_interval(_NO_COVARIANCE)
        variance = [np.vecdot(own @ np.array(link.covariance), own) for own in gradients]
        ratio = np.exp(_Z * np.sqrt(np.maximum(variance, 0)))
        return risks / (risks + (1 - risks) * ratio), risks / (risks + (1 - risks) / ratio)


def _centred_design(part: Part, columns: Columns, size: int) -> Floats:
    nodes = [DesignColumn(own.name, own.node) for own in part.coefficients]
    return design_matrix(nodes, columns, size=size) - [own.centre for own in part.coefficients]
