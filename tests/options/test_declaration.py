"""A verb made from a declaration: its signature, docstring and checks."""

import inspect
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
import pytest

from prognos.errors import PrognosError
from prognos.options.declaration import declared, option, optional, required, share, verb
from prognos.options.shared import Evaluation


@declared
class Weigh(Evaluation):
    """Weigh things.

    Example:
        >>> 1
        1
    """

    GATHERS: ClassVar[str] = "*others"

    first: Any = required("The first.")
    others: tuple[Any, ...] = required("The others.")
    _: KW_ONLY
    unit: str = option("gram", "The unit.", choices=("gram", "stone"))
    alpha: float = share(0.05, "The level.")
    by: str | None = optional("A column.", points_at="column")
    wet: bool = option(False, "Weigh it wet.")


@verb(Weigh)
def weigh(call):
    return call


def test_the_signature_is_flat_with_own_options_before_shared_ones():
    assert str(inspect.signature(weigh)) == (
        "(first, *others, unit='gram', alpha=0.05, by=None, wet=False, missing='refuse', "
        "measures=None, risk_groups=None, cuts=None, thresholds=None, harm=0.0, resamples=200, "
        "sampling='cohort', event_rate=None, subcohort=None, cohort_size=None, "
        "weights=None, cluster=None, seed=0, jobs=None, progress=None)"
    )


def test_the_body_gets_one_object():
    assert weigh(1, 2, 3, jobs=-1, seed=4) == Weigh(1, (2, 3), jobs=-1, seed=4)
    assert weigh(1, cuts=np.array([0, 0.5])).others == ()


def test_the_docstring_describes_each_option_before_the_example():
    described, example = weigh.__doc__.split("Example:")
    assert "    unit: The unit. Choices: 'gram', 'stone'. The default is gram.\n" in described
    assert ">>> 1" in example


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("unit", "grams", "Did you mean 'gram'"),
        ("unit", None, "cannot be None"),
        ("unit", ["gram"], "cannot be"),
        ("alpha", 5, "above 0 and below 1, not 5. For 5%, write 0.05"),
        ("alpha", "small", "must be a number"),
        ("alpha", float("nan"), "not nan"),
        ("cuts", np.array([0.1, 20]), "risks of at least 0 and below 1, not 20"),
        ("risk_groups", 2.5, "whole number from 2 to 1,000"),
        ("jobs", 0, "whole number from 1"),
        ("by", ["sex"], "the name of one column"),
        ("wet", "no", "cannot be 'no'"),
    ],
)
def test_a_wrong_value_is_refused_by_name(option, value, message):
    with pytest.raises(PrognosError, match=message) as refusal:
        weigh(1, **{option: value})
    assert refusal.value.option == option


def test_an_unknown_keyword_is_pythons_own_error():
    with pytest.raises(TypeError, match=r"weigh\(\) got an unexpected keyword argument 'colour'"):
        weigh(1, colour=2)


@declared
class Dose(Weigh):
    """Dose things."""

    GATHERS: ClassVar[str] = ""

    drug: str = required("The drug.")
    _: KW_ONLY
    correlation: float = option(0, "Not a share.", above=-1, below=1)
    auc: float = option(0.7, "A share with a floor.", above=0.5, below=1, is_share=True)


def test_inherited_positional_arguments_come_first():
    call = verb(Dose)(lambda call: call)(1, (), "aspirin")
    assert (call.first, call.drug) == (1, "aspirin")


@pytest.mark.parametrize("wrong", [{"alpha": 1}, {"correlation": 5}, {"auc": 20}])
def test_no_percentage_is_suggested_where_none_was_meant(wrong):
    with pytest.raises(PrognosError) as refusal:
        verb(Dose)(lambda call: call)(1, (), "aspirin", **wrong)
    assert not refusal.value.remedy
