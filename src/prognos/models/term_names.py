"""The names that statsmodels, R and Stata give to coefficients, in our own spelling."""

import re
from collections.abc import Collection, Mapping

from prognos.errors import PrognosError

_PLAIN = r"[^\W\d][\w.]*"
_NAME = rf"{_PLAIN}|`[^`]+`"
_TRUTH = {"True": "1", "TRUE": "1", "False": "0", "FALSE": "0"}
# A colon in statsmodels and R, a hash in Stata, and a spaced star in rms; not within brackets.
_BETWEEN_FACTORS = re.compile(r"[:#](?![^(]*\))(?![^\[]*\])")
_OF_A_LEVEL = [
    re.compile(pattern)
    for pattern in (
        rf"C\((?P<name>{_NAME})(,.*)?\)\[(T\.)?(?P<level>.+)\]",  # statsmodels
        rf"(?P<name>{_NAME})\[(T\.)?(?P<level>.+)\]",
        rf"(as\.)?factor\((?P<name>{_NAME})(,[^()]*(\([^()]*\))?)?\)(?P<level>.+)",  # R
        rf"relevel\((factor\()?(?P<name>{_NAME})\)?,[^()]*\)(?P<level>.+)",
        rf"(?P<name>{_NAME})(?P<level>TRUE|FALSE)",
        r"(?P<name>`[^`]+`)(?P<level>[^\W].*)",
        r"(?P<level>\d+)(bn?)?o?\.(?P<name>(?!e[+-]?\d)[^\W\d]\w*)",  # Stata
    )
]
_OF_A_CONDITION = re.compile(r"I?\((?P<condition>.+)\)(\[(T\.)?True\]|TRUE)")
_OTHER_CONTRASTS = re.compile(r"\[(S|D|H)\..*\]$|\]?\[?\.(L|Q|C|Linear|Quadratic|Cubic)\]?$")
_FROM_THE_DATA = re.compile(r"\b(poly|ns|bs|cr|cc|scale|center|standardize|pspline)\(")


def without_equation_name(rows: dict[str, float]) -> dict[str, float]:
    """Stata's e(b) puts the outcome before every term, as in died:age and died:_cons."""
    for prefix in (term.removesuffix("_cons") for term in rows if term.endswith(":_cons")):
        if all(term.startswith(prefix) for term in rows):
            return {term.removeprefix(prefix): value for term, value in rows.items()}
    return rows


def factors_of(
    term: str, known: Collection[str], levels: Mapping[str, Collection[str]]
) -> list[str]:
    """The factors of a row's name, each an expression or name=level.

    R joins a level to its predictor's name, as in stageII, so those `levels` must be declared.
    """
    if term in known:
        return [term]
    term = re.sub(r"""Q\((["'])(.+?)\1\)""", r"`\2`", term)
    if re.search(r'"[^"]*:[^"]*"|`[^`]*:[^`]*`', term):
        return [term]
    pieces = _BETWEEN_FACTORS.split(term)
    if "#" in term:  # Stata marks a number in an interaction, and one that was omitted
        pieces = [re.sub(r"^(c|co|o)\.", "", piece.strip()) for piece in pieces]
    elif "=" in term and not re.search("[=<>!]=|[()]", term):
        pieces = [factor for piece in pieces for factor in piece.split(" * ")]
    return [_factor(piece.strip(), known, levels) for piece in pieces]


def _factor(piece: str, known: Collection[str], levels: Mapping[str, Collection[str]]) -> str:
    if piece in known:
        return piece
    if _OTHER_CONTRASTS.search(piece) or _FROM_THE_DATA.search(piece):
        raise PrognosError(
            f"The term '{piece}' rests on a coding that its name does not give.",
            remedy="Fit the model with treatment contrasts and plain terms, write the term out, or "
            "in Python give the fitted model itself.",
        )
    for name, own in levels.items():
        if piece.startswith(name) and piece.removeprefix(name) in own:
            return f"{_quoted(name)}={piece.removeprefix(name)}"
    if found := _OF_A_CONDITION.fullmatch(piece):
        piece = f"({found['condition']})"
    for pattern in _OF_A_LEVEL:
        if found := pattern.fullmatch(piece):
            return f"{found['name']}={_TRUTH.get(found['level'], found['level'])}"
    piece = re.sub(r"^rcs\((?P<name>[^,()]+)(,.*)?\)(?P=name)('*)$", r"\g<name>\3", piece)
    piece = re.sub(r"^o\.(?=[^\W\d])", "", piece)
    return re.sub(r"\b(np|numpy)\.|\bI(?=\()", "", piece).replace("**", "^")


def _quoted(name: str) -> str:
    return name if re.fullmatch(_PLAIN, name) else f"`{name}`"
