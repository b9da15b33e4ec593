"""Hand-written TOML, for study files and model files alike."""

import re
import tomllib
from typing import Any

KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# A key of over 20 dotted parts, on which the parser's time is quadratic.
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])[ \t]*+(?:{KEY_PART}[ \t]*+\.[ \t]*+){{20}}", re.MULTILINE)
_TEXT_OR_PASTED = re.compile(
    r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{3,5}|'
    rf"'''[\s\S]*?'{{3,5}}|{KEY_PART}|#.*|(?P<space>[\xa0\u2000-\u200b\u202f\u3000\ufeff]|^```\w*$)",
    re.MULTILINE,
)


def as_plain_text(text: str) -> str:
    """Pasted text has code fences and no-break spaces, which TOML takes only in quotes."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _TEXT_OR_PASTED.sub(lambda token: " " if token["space"] else token[0], text)


def parse_toml(text: str) -> dict[str, Any]:
    """The tables of the text. A ValueError says what is wrong, for the caller's own message."""
    text = as_plain_text(text)
    too_deep = ValueError("it nests its keys or brackets too deeply")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
