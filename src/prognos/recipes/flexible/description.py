"""An estimator in words, for the Methods of a paper."""

import re
from typing import Any

from prognos.models.estimators import is_search, last_step
from prognos.recipes.flexible.composite import parts_of

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z][a-z]*|[a-z]+|\d+")
_NAMES = {
    "HistGradientBoostingClassifier": "histogram-based gradient boosting classifier",
    "HistGradientBoostingRegressor": "histogram-based gradient boosting regressor",
    "KNeighborsClassifier": "nearest-neighbours classifier",
    "KNeighborsRegressor": "nearest-neighbours regressor",
    "MLPClassifier": "multilayer perceptron",
    "MLPRegressor": "multilayer perceptron",
    "SVC": "support vector classifier",
    "SVR": "support vector regressor",
    "GaussianNB": "Gaussian naive Bayes classifier",
}
_SETTINGS = {
    "n_estimators": "an ensemble of {:,}",
    "max_depth": "a depth of at most {}",
    "min_samples_leaf": "at least {} patients in each leaf",
    "learning_rate": "a learning rate of {:g}",
    "n_neighbors": "{} neighbours",
}


def in_words(estimator: Any) -> str:
    """'a random forest classifier (an ensemble of 100, at least 20 patients in each leaf)'."""
    step = last_step(estimator)
    name = type(step).__name__
    words = (word if word.isupper() else word.lower() for word in _WORD.findall(name))
    kind = _NAMES.get(name) or " ".join(words)
    said = f"{'an' if re.match('[aeiouAEFHILMNORSX]', kind) else 'a'} {kind}"
    if any(map(is_search, parts_of(estimator))):  # which may replace any of the settings
        return f"{said}, tuned by an inner cross-validation"
    given = step.get_params(deep=False)
    settings = [
        text.format(value)
        for setting, text in _SETTINGS.items()
        # A fraction for the size of a leaf is a share of the patients.
        if isinstance(value := given.get(setting), float if setting == "learning_rate" else int)
        and value > (1 if setting == "min_samples_leaf" else 0)
    ]
    return f"{said} ({', '.join(settings)})" if settings else said
