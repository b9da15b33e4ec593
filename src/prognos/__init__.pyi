"""The public names. `__init__.py` loads each from here on first use."""

from . import datasets, impact, plan
from .analyses.compare import compare
from .analyses.compare_missing import compare_missing
from .analyses.develop import develop
from .analyses.impute import impute
from .analyses.inspection.run import inspect
from .analyses.recipe_estimators import RecipeClassifier, RecipeRegressor
from .analyses.reduction import reduce_predictors
from .analyses.reliability import reliability
from .analyses.update import update
from .analyses.validate import validate
from .analyses.validate_cohorts import validate_cohorts
from .bedside.points import points
from .cohorts.harmonise import Harmonise
from .cohorts.published import meta_analyse
from .cohorts.sites import pool, site_summary
from .data.class_outcomes import Nominal, Ordinal
from .data.declarations import declare
from .data.outcomes import Binary, Continuous, TimeToEvent
from .errors import PrognosError
from .internal_validation.schemes import Bootstrap, CrossValidation, LeaveCohortOut, Split
from .missing.rules import AssumeNormal, Impute
from .models.catalogue import list_models
from .models.equation import Equation
from .models.file import load_model
from .models.outside import OutsideModel
from .performance.predictions import Score
from .preparation.join import Join
from .preparation.landmarks import landmarks
from .preparation.prepare import prepare
from .presentation.exports.export import export
from .presentation.report import plot, report
from .reading.tables import read_table
from .recipes.families.cox import CauseSpecificCox, Cox, FineGray
from .recipes.families.linear import Linear
from .recipes.families.logistic import Logistic
from .recipes.families.multinomial import Multinomial
from .recipes.families.proportional_odds import ProportionalOdds
from .recipes.families.royston_parmar import RoystonParmar
from .recipes.families.weibull import Weibull
from .recipes.flexible.learner import Learner
from .recipes.flexible.tree import Tree
from .recipes.regression.penalties import ElasticNet, Lasso, Ridge
from .results.estimate import Estimate
from .results.file import load_results, save_results
from .results.result import Result

__version__: str

__all__ = [
    "AssumeNormal",
    "Binary",
    "Bootstrap",
    "CauseSpecificCox",
    "Continuous",
    "Cox",
    "CrossValidation",
    "ElasticNet",
    "Equation",
    "Estimate",
    "FineGray",
    "Harmonise",
    "Impute",
    "Join",
    "Lasso",
    "Learner",
    "LeaveCohortOut",
    "Linear",
    "Logistic",
    "Multinomial",
    "Nominal",
    "Ordinal",
    "OutsideModel",
    "PrognosError",
    "ProportionalOdds",
    "RecipeClassifier",
    "RecipeRegressor",
    "Result",
    "Ridge",
    "RoystonParmar",
    "Score",
    "Split",
    "TimeToEvent",
    "Tree",
    "Weibull",
    "compare",
    "compare_missing",
    "datasets",
    "declare",
    "develop",
    "export",
    "impact",
    "impute",
    "inspect",
    "landmarks",
    "list_models",
    "load_model",
    "load_results",
    "meta_analyse",
    "plan",
    "plot",
    "points",
    "pool",
    "prepare",
    "read_table",
    "reduce_predictors",
    "reliability",
    "report",
    "save_results",
    "site_summary",
    "update",
    "validate",
    "validate_cohorts",
]
