"""What `penalty=` accepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from prognos.errors import PrognosError, check_between, listed


@dataclass(frozen=True)
class _Strength:
    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None:
            check_between(f"{type(self).__name__}'s strength", self.strength, 0, float("inf"))


@dataclass(frozen=True)
class Ridge(_Strength):
    """Minimise -loglik/n + strength * sum(b²)/2, over columns scaled to an SD of 1.

    `strength` is glmnet's lambda. Without one, it is tuned by cross-validation in every resample.
    """


@dataclass(frozen=True)
class Lasso(_Strength):
    """Minimise -loglik/n + strength * sum(|b|), over columns scaled to an SD of 1.

    `strength` is glmnet's lambda. Without one, it is tuned by cross-validation in every resample.
    """


Penalty = Literal["firth"] | Ridge | Lasso


def penalty_words(penalty: Penalty | None) -> str:
    """What a penalty adds to the name of a regression."""
    if isinstance(penalty, Ridge | Lasso):
        return f" with a {type(penalty).__name__.lower()} penalty"
    return " with Firth's penalty" if penalty else ""


def check_forms(penalty: Penalty | None, shaped: Sequence[str]) -> None:
    """Refuse fp() and shape() beside a ridge or lasso."""
    if shaped and isinstance(penalty, Ridge | Lasso):
        raise PrognosError(
            f"fp() and shape() choose the form of {listed(shaped)} by tests and AIC, which do not "
            f"hold under {type(penalty).__name__}().",
            remedy=f"Use rcs({shaped[0]}, 4) with the penalty, or keep the form's choice and use "
            ".shrink().",
        )


def check_penalty(
    penalty: object, recipe: str, *, takes_firth: bool, selects: bool, shrinks: bool
) -> None:
    """Refuse what is not a penalty, and the steps that have no meaning beside one."""
    if penalty is None:
        return
    firth = isinstance(penalty, str) and penalty == "firth"
    if not (firth or isinstance(penalty, Ridge | Lasso)):
        shown = penalty.__name__ if isinstance(penalty, type) else repr(penalty)
        raise PrognosError(
            f"penalty cannot be {shown:.80}.",
            remedy="Choose from: 'firth', Ridge(), Lasso(), None.",
        )
    name = "penalty='firth'" if firth else f"{type(penalty).__name__}()"
    if firth and not takes_firth:
        raise PrognosError(
            f"{name} is for Logistic, not {recipe}.",
            remedy="Use penalty=Ridge(), which also copes with separation.",
        )
    if shrinks:
        raise PrognosError(
            f"{name} shrinks the coefficients already, so .shrink() would do so twice.",
            remedy="Keep one of them.",
        )
    if selects and not firth:
        raise PrognosError(
            "Backward, forward and stepwise selection rest on likelihood-ratio tests, which do "
            f"not hold under {name}.",
            remedy="Use Lasso() alone, which selects as it shrinks, or selection with .shrink().",
        )
