"""Asking a fitted estimator of scikit-learn's kind for risks or means."""

from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.observed import Kind
from prognos.errors import PrognosError
from prognos.models.links import direct_link, on_scale_of
from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import blocks

_POINTS_OF_CURVES = 2**23  # held at once, as each patient's curve has a point for every time


def last_step(estimator: Any) -> Any:
    """The estimator that predicts, inside any pipelines and searches."""
    if hasattr(estimator, "steps"):
        return last_step(estimator.steps[-1][1])
    if is_search(estimator):
        return last_step(getattr(estimator, "best_estimator_", estimator.estimator))
    return estimator


def is_search(estimator: Any) -> bool:
    """Whether it tunes another estimator, as GridSearchCV does."""
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "scoring", "refit"))


def is_for_survival(estimator: Any) -> bool:
    """Whether it is fitted to times and events, as scikit-survival's are."""
    step = last_step(estimator)
    return hasattr(step, "predict_survival_function") or type(step).__module__.startswith("sksurv")


def survival_by(estimator: Any, features: Any, time: float) -> Floats:
    """The step of each patient's survival curve on which `time` falls."""
    if hasattr(estimator, "steps"):
        ready = estimator[:-1].transform(features) if len(estimator.steps) > 1 else features
        return survival_by(estimator.steps[-1][1], ready, time)
    if is_search(estimator):
        return survival_by(estimator.best_estimator_, features, time)
    times, survival = estimator.unique_times_, np.ones(features.shape[0])
    if steps := np.searchsorted(times, time, side="right"):
        for rows in blocks(len(survival), len(times), _POINTS_OF_CURVES):
            curves = estimator.predict_survival_function(features[rows], return_array=True)
            survival[rows] = curves[:, steps - 1]
    return survival


@contextmanager
def refusing(failure: str, remedy: str = "") -> Iterator[None]:
    """Turn whatever another library raises into our error. Each has its own kinds of exception."""
    try:
        yield
    except (PrognosError, MemoryError):
        raise
    except Exception as error:
        reason = shorten(str(error), 400, placeholder="…").removesuffix(".")
        raise PrognosError(f"{failure}: {reason}.", remedy=remedy) from error


def checked_predictions(found: Any, name: str, features: pd.DataFrame, kind: Kind) -> Floats:
    """A number for each row of the `features`."""
    values = np.asarray(found, dtype=float).ravel()
    if len(values) != len(features) or not np.isfinite(values).all():
        lacks = features.isna().any(axis=None)
        raise PrognosError(
            f"{name} gave predictions that are not numbers.",
            remedy="It may not take missing values: impute them." if lacks else "Check its fit.",
        )
    return values if kind == "continuous" else np.clip(values, 0, 1)  # sums of votes can pass 1


def on_both_scales(values: Floats, own: Kind, wanted: Kind | None) -> tuple[Floats, Floats]:
    """Risks or means, as `Model.score` gives them."""
    with np.errstate(all="ignore"):
        risk, linear = direct_link(own).score([values], np.nan)
        return risk, on_scale_of(wanted or own, own, linear)
