"""Small finished studies, made once, for tests of what is drawn and written."""

from functools import cache

import numpy as np
import pandas as pd

import prognos as pg

HOSTILE = '<img src=x onerror="document.title=1"> $\\nope{$ & {{7*7}}'


@cache
def wilms():
    """A selected logistic model from one study, and its validation by stage in the next."""
    children, outcome = pg.datasets.nwtco(), pg.Binary("relapse")
    earlier = children["study"] == children["study"].iloc[0]
    recipe = pg.Logistic("rcs(age, 3) + stage + histology + local_histology").backward()
    development = pg.develop(children[earlier], outcome, recipe, validation=pg.Bootstrap(20))
    model = development.model
    return development, pg.validate(children[~earlier], outcome, model, by="stage", resamples=20)


@cache
def hostile():
    """A study whose labels and levels look like HTML, mathematics, templates and formulas."""
    random = np.random.default_rng(1)
    x, group = random.normal(size=300), random.choice(["=1+1", HOSTILE, "_a\x07 中"], 300)
    data = pd.DataFrame({"x": x, "group": group, "y": x + random.logistic(size=300) > 0})
    data.attrs["labels"] = {"x": HOSTILE, "group": "</style><script>document.title=1</script>"}
    outcome = pg.Binary("y")
    development = pg.develop(data, outcome, pg.Logistic("x + group"), validation=None)
    return development, pg.validate(data, outcome, development.model, by="group", resamples=0)


def font_with(letters, path):
    """A font in which each of the letters is a solid triangle."""
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.ttGlyphPen import TTGlyphPen

    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 800))
    pen.lineTo((1000, 0))
    pen.closePath()
    glyphs = {".notdef": TTGlyphPen(None).glyph(), "triangle": pen.glyph()}
    font = FontBuilder(1000, isTTF=True)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap(dict.fromkeys(map(ord, letters), "triangle"))
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": f"Triangles {ord(letters[0])}", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return path
