"""Photograph the app for docs/app.md and the README: `python docs/make_app_images.py`.

It needs Playwright and Chromium, and goes through the app as its tests do.
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from running_app import App, User, write_export

IMAGES = Path(__file__).resolve().parent / "images"


def photograph(user: User, name: str) -> None:
    """Once nothing is being computed or pointed at."""
    page = user.page
    page.mouse.move(700, 5)
    page.evaluate("document.activeElement.blur()")
    page.wait_for_timeout(1500)
    page.wait_for_function("!document.querySelector('.pending')")
    image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    image.quantize(255, dither=Image.Dither.NONE).save(IMAGES / f"{name}.png", optimize=True)


def export_to_model(user: User, home: Path) -> None:
    """An invented export: its faults, its preparation, and a score from the catalogue."""
    write_export(home)
    user.start("Validate")
    user.upload(home / "export.csv")
    user.sees("Treat as missing")
    photograph(user, "app-data")
    for mend in ("Treat as missing", "Merge the spellings", "Use half the limit"):
        user.click(mend)
        user.expect(user.find("button", mend)).to_have_count(0)
    user.next()
    user.choose("Patient ID", "Study ID")
    user.upload(home / "outcomes.xlsx")
    user.choose("Its column of IDs", "record")
    user.click("Add an exclusion")
    user.type("Reason", "No consent")
    user.type("Condition", "consent == 'no'")
    user.sees("No consent:", within=".flow")
    user.go("Outcome")
    user.choose("Outcome column", "died")
    user.choose("Value that marks the event", "Dead")
    user.go("Prepare")
    user.page.locator(".form > .scroll").evaluate("form => form.scrollTo(0, 170)")
    photograph(user, "app-prepare")
    user.go("Validate")
    user.click("Catalogue")
    user.click("Use qSOFA")
    user.click("Run")
    user.sees("At a threshold")
    user.find("button", "Run").wait_for()
    scroll_to(user, "At a threshold")
    photograph(user, "app-validate")


def example(user: User) -> None:
    """The example's development, with its threshold."""
    user.start("Open the example")
    user.sees("At a threshold")
    user.find("button", "Run").wait_for()
    photograph(user, "app-develop")
    scroll_to(user, "At a threshold")
    photograph(user, "app")


def scroll_to(user: User, title: str) -> None:
    """Bring a card to the top of the right pane."""
    card = user.page.locator(".card", has_text=title).first
    card.evaluate("card => { card.scrollIntoView(); card.closest('.pane').scrollBy(0, -40) }")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
        app = App(Path(home, "studies"))
        try:
            user = User(driver.chromium.launch(executable_path=shutil.which("chromium")), app)
            export_to_model(user, Path(home))
            example(user)
            user.open()
            hint = user.page.locator("header .hint")
            hint.evaluate(
                "line => line.innerText = line.innerText.replace(/in \\S+$/, 'in studies')"
            )
            photograph(user, "app-start")
        finally:
            app.kill()
