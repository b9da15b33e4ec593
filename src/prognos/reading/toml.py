"""Hand-written TOML, for study files and model files alike."""

import re
import tomllib
from typing import Any

KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# A key of over 20 dotted parts, on which the parser's time is quadratic.
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])[ \t]*+(?:{KEY_PART}[ \t]*+\.[ \t]*+){{20}}", re.MULTILINE)


def parse_toml(text: str) -> dict[str, Any]:
    """The tables of the text. A ValueError says what is wrong, for the caller's own message."""
    too_deep = ValueError("it nests its keys or brackets too deeply")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
