"""On which line of a study file each key stands, which the TOML parser does not say."""

import re

from prognos.reading.toml import KEY_PART

Path = tuple[str, ...]

_KEY = rf"{KEY_PART}(?:[ \t]*+\.[ \t]*+{KEY_PART})*+"
_TOKEN = re.compile(
    "|".join(
        [
            rf"^[ \t]*+\[\[?[ \t]*+(?P<table>{_KEY})[ \t]*+\]\]?(?=[ \t\r]*+(?:#|$))",
            rf"^[ \t]*+(?P<key>{_KEY})[ \t]*+=",
            r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{3,5}',  # the rest is text, in which no key stands
            r"'''[\s\S]*?'{3,5}",
            KEY_PART,
            "#.*",
        ]
    ),
    re.MULTILINE,
)


def key_lines(text: str) -> dict[Path, int]:
    """The first line of each table and key of valid TOML, apart from those inside braces.

    The tables `[[analysis]]` are numbered from 1, as in ("analysis", "2", "cuts").
    """
    lines: dict[Path, int] = {}
    table: Path = ()
    line, counted, analyses = 1, 0, 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup is None:
            continue
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        path = tuple(part.strip("\"'") for part in re.findall(KEY_PART, token[token.lastgroup]))
        if token.lastgroup == "key":
            path = table + path
        else:
            analyses += path == ("analysis",)
            table = path = ("analysis", str(analyses), *path[1:]) if path[0] == "analysis" else path
        for length in range(1, len(path) + 1):
            lines.setdefault(path[:length], line)
    return lines


def line_of(lines: dict[Path, int], path: Path) -> int | None:
    """The line of a key or, failing that, of the nearest table around it.

    A key that an analysis inherits is found at the top of the file.
    """
    if path[:1] == ("analysis",) and path[:3] not in lines and path[2:3] in lines:
        path = path[2:] if path[2] != "data" else path
    known = (path[:length] for length in range(len(path), 0, -1) if path[:length] in lines)
    return lines.get(next(known, ()))
