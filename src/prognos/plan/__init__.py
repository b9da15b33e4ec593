"""Plan a model before collecting data: expected performance and sample size."""

from prognos.plan.added.added_predictors import added_predictors, required_odds_ratio
from prognos.plan.added.baseline import Baseline
from prognos.plan.development_size import development_size
from prognos.plan.learning_curve import learning_curve
from prognos.plan.papers.reproduction import reproduce
from prognos.plan.populations.population import Population
from prognos.plan.populations.transport import correlation_sweep, transport
from prognos.plan.validation_size import validation_size

__all__ = [
    "Baseline",
    "Population",
    "added_predictors",
    "correlation_sweep",
    "development_size",
    "learning_curve",
    "reproduce",
    "required_odds_ratio",
    "transport",
    "validation_size",
]
