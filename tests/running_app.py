"""`prognos app` as a process, a user at its page, and a hospital's export for them to analyse."""

import subprocess
import sys
import tomllib
from contextlib import suppress

import numpy as np
import pandas as pd

HOSTILE = '<img src=x onerror="document.title=1"> {{7*7}} `${1}` </script>'
SECONDS = 120  # before a test gives up; nothing is timed


class App:
    """The server, on a port of its own choice."""

    def __init__(self, folder):
        self.folder = folder
        self.start()

    def start(self):
        command = [sys.executable, "-m", "prognos", "app", str(self.folder), "--no-browser"]
        self.errors = self.folder.with_name(f"{self.folder.name}-errors.txt")
        with self.errors.open("a") as errors:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        self.address = self.process.stdout.readline().split()[-1]

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def study(self, name="study.toml"):
        return tomllib.loads((self.folder / name).read_text(encoding="utf-8"))


class User:
    """Finds everything as a screen reader would: by its role and its name."""

    def __init__(self, browser, app):
        from playwright.sync_api import expect

        expect.set_options(timeout=SECONDS * 1000)
        self.app, self.expect, self.complaints, self.requests = app, expect, [], []
        self.page = page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(SECONDS * 1000)
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("websocket", lambda socket: self.requests.append(socket.url))

    def open(self, query=""):
        self.page.goto(self.app.address + query)
        self.connected()

    def connected(self):
        self.page.wait_for_function("window.did_handshake")

    def find(self, role, name):
        return self.page.get_by_role(role, name=name, exact=True)

    def click(self, name):
        self.find("button", name).last.click()

    def start(self, task):
        self.open()
        with self.page.expect_navigation():
            self.click(task)
        self.connected()

    def go(self, step, number=0):
        entry = self.page.locator(".step", has_text=step).nth(number)
        entry.click()
        self.expect(entry).to_have_attribute("aria-current", "true")

    def next(self):
        title = self.page.locator("main h1")
        before = title.inner_text()
        self.click("Next")
        self.expect(title).not_to_have_text(before)

    def settled(self):
        """Wait until no run is under way, and no part of the page is being computed."""
        self.find("button", "Run").wait_for()
        self.page.wait_for_function("!document.querySelector('.pending')")

    def slide(self, key):
        """Move the first slider by a step, and wait for the page to follow."""
        shown = self.page.locator(".chosen").first
        before = shown.inner_text()
        self.page.get_by_role("slider").first.press(key)
        self.expect(shown).not_to_have_text(before)

    def upload(self, file):
        self.page.locator("input[type=file]").last.set_input_files(file)

    def choose(self, label, option):
        """The options may arrive after the list was opened, which then has to be opened again."""
        from playwright.sync_api import TimeoutError as NotYet

        box, wanted = self.find("combobox", label), self.page.get_by_role("option", name=option)
        for _ in range(SECONDS // 2):
            box.click()
            box.fill(option)
            with suppress(NotYet):
                wanted.first.wait_for(timeout=2000)
                break
            box.blur()
        wanted.first.click()

    def type(self, label, text):
        box = self.find("textbox", label).last
        box.fill(text)
        box.blur()

    def sees(self, text, within="main"):
        self.expect(self.page.locator(within).first).to_contain_text(text)

    def figure(self, label):
        return self.page.locator(f".figures div:has(dt:text-is('{label}')) dd").first

    def download(self, title):
        with self.page.expect_download() as download:
            self.page.locator(".download", has_text=title).first.click()
        file = self.app.folder.parent / download.value.suggested_filename
        download.value.save_as(file)
        return file


def write_export(folder, size=600):
    """Invented patients with the usual faults, in export.csv, and their outcomes in a workbook."""
    random = np.random.default_rng(1)
    age, crp = random.normal(66, 12, size).round(), random.lognormal(3, 1, size).round(1)
    rate = random.normal(22, 5, size).round().clip(8)
    patients = pd.DataFrame(
        {
            "Study ID": np.arange(size) + 1001,
            "age": age,
            "sex": random.choice(["male", "female"], size),
            "CRP (mg/L)": np.where(crp < 5, "<5", crp.astype(str)),
            "weight": random.normal(78, 14, size).round(),
            "height": random.normal(171, 9, size).round(),
            "RR": rate,
            "systolic_bp": random.normal(115, 20, size).round(),
            "gcs": random.choice([15, 14, 10], size, p=[0.8, 0.1, 0.1]),
            "consent": random.choice(["yes", "no"], size, p=[0.95, 0.05]),
        }
    )
    patients.loc[3::40, "age"], patients.loc[20:30, "sex"] = 999, "Male"
    linear = -1.4 + 0.05 * (age - 66) + 0.6 * (np.log(crp) - 3) + 0.12 * (rate - 22)
    died = np.where(linear + random.logistic(size=size) > 0, "Dead", "Alive")
    patients.to_csv(folder / "export.csv", index=False)
    outcomes = pd.DataFrame({"record": patients["Study ID"], "died": died})
    outcomes.to_excel(folder / "outcomes.xlsx", index=False)
    return patients.assign(died=died)
