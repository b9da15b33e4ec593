"""Remakes docs/images/ from the manual's own examples: `python docs/make_images.py [PAGE ...]`.

The pictures for `README` need Playwright, Chromium, LibreOffice and pdftoppm.
"""

import contextlib
import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import prognos as pg
from prognos.cli.app import main

DOCS = Path(__file__).resolve().parent
DPI = 110
PAGES, GAP = 6, 8  # of the paper, and the pixels between them
# For each page and picture: the variable that holds the result there, and the figure's name.
FIGURES = {
    "tutorial": {
        "effects": ("receptors", "effects"),
        "calibration": ("validation", "calibration"),
        "comparison": ("comparison", "decision_curve"),
        "update": ("updated", "update_calibration"),
    },
    "planning": {"curve": ("curve", None), "grid": ("grid", "distinct_share")},
    "develop": {"inclusion": ("development", "inclusion"), "tree": ("rule", "tree")},
    "checks": {"hazards": ("result", "proportional_hazards")},
    "missing-data": {"imputed": ("imputations", "imputed")},
    "validate": {
        "decision": ("validation", "decision_curve"),
        "subgroups": ("by_size", "subgroups"),
    },
    "compare-and-update": {"risks": ("comparison", "old_against_new")},
    "cohorts": {"forest": ("result", "forest")},
    "impact": {"trial": ("trial", "clusters"), "series": ("series", "time_series")},
    "bedside": {"nomogram": ("development", "nomogram")},
}


def draw_page(page: str) -> None:
    """Run the page's examples, and draw each figure as soon as its result exists."""
    text = (DOCS / f"{page}.md").read_text("utf-8")
    namespace, wanted = {}, dict(FIGURES[page])
    for code in re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        if wanted:
            exec(code, namespace)
        for picture, (variable, name) in list(wanted.items()):
            if variable in namespace:
                result, png = namespace[variable], io.BytesIO()
                figure = pg.plot(result.model if name == "nomogram" else result, name)
                figure.savefig(png, dpi=DPI, format="png")
                save(Image.open(png), f"{page}-{picture}")
                del wanted[picture]


def photograph_report() -> None:
    """The opening of the demo's report."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1040, "height": 600})
        page.goto(Path("prognos-demo/report.html").resolve().as_uri())
        save(Image.open(io.BytesIO(page.locator("#findings").screenshot())), "report")


def photograph_paper() -> None:
    """The first pages of the demo's paper, three in a row."""
    study = Path("prognos-demo/study.toml")
    study.write_text(study.read_text("utf-8").replace("[report]", "[report]\nword = true"), "utf-8")
    main(["run", str(study)])
    profile = f"-env:UserInstallation={Path('office').resolve().as_uri()}"
    for command in (
        ["soffice", profile, "--headless", "--convert-to", "pdf", "prognos-demo/report.docx"],
        ["pdftoppm", "-png", "-r", "66", "-l", str(PAGES), "report.pdf", "page"],
    ):
        subprocess.run(command, check=True, capture_output=True)
    pages = [Image.open(file) for file in sorted(Path().glob("page-*.png"))]
    width, height = (side + GAP for side in pages[0].size)
    sheet = Image.new("RGB", (3 * width + GAP, PAGES // 3 * height + GAP), "#d0d0d0")
    for number, page in enumerate(pages):
        sheet.paste(page, (GAP + number % 3 * width, GAP + number // 3 * height))
    save(sheet, "manuscript")


def save(image: Image.Image, name: str) -> None:
    """As a PNG with a palette, which is a third of the size."""
    (DOCS / "images").mkdir(exist_ok=True)
    paletted = image.convert("RGB").quantize(
        255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE
    )
    paletted.save(DOCS / "images" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    for page in sys.argv[1:] or [*FIGURES, "README"]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            if page == "README":
                main(["demo"])
                photograph_report()
                photograph_paper()
            else:
                draw_page(page)
