"""A digest that tells models apart, so that sites can show that they validated the same one."""

import json
from hashlib import blake2b
from operator import attrgetter

from prognos.expressions.tree import to_text
from prognos.models.equation import Equation
from prognos.models.prediction import Model
from prognos.models.records import to_plain


def model_digest(model: Model) -> str:
    """Of the terms, coefficients and baseline: not of the name or the columns it reads.

    A tree or a table of risks is known by its whole expression, columns included, and a learner
    by its inputs and its development data.
    """
    horizon = model.horizon if model.kind == "binary" else None  # otherwise it is the outcome's
    content: list[object]
    if isinstance(model, Equation):
        identity = attrgetter("name", "value", "centre")
        parts = [[part.intercept, list(map(identity, part.coefficients))] for part in model.parts]
        content = [parts, model.link.name, to_plain(model.link), horizon]
        if model.link.is_risk_itself:
            content += map(to_text, model.nodes)
    else:
        content = [model.predictors, to_plain(model.provenance), horizon]
    # Read back with every number as a float, so that 5 and 5.0 are alike.
    text = json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)
    return blake2b(text.encode(), digest_size=8).hexdigest()
