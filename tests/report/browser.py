"""A page in headless Chromium, used as a reader would."""

import base64
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

webdriver = pytest.importorskip("selenium.webdriver")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait

DESKTOP, PHONE = 1280, 360


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (program and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-gpu", "disable-dev-shm-usage", "disable-component-update"]
    flags += ["no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")  # Chromium does not start as root otherwise.
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Browser:
    def __init__(self, driver):
        self.driver, self.run, self.send = driver, driver.execute_script, driver.execute_cdp_cmd

    def open(self, path, width=DESKTOP, theme="light"):
        window = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", window)
        self.send("Emulation.setTouchEmulationEnabled", {"enabled": width == PHONE})
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.send("Emulation.setEmulatedMedia", {"features": features})
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def each(self, selector, expression):
        """What a JavaScript expression gives for each element `e`."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.run(script, selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "e.textContent")]

    def boxes(self, selector):
        return self.each(selector, "e.getBoundingClientRect().toJSON()")

    def until(self, condition):
        return WebDriverWait(self.driver, 30, 0.1).until(lambda _: condition())

    def point_at(self, selector, index=0):
        target = self.all(selector)[index]
        self.run("arguments[0].scrollIntoView({block: 'center'})", target)
        return webdriver.ActionChains(self.driver, 0).move_to_element(target)

    def click(self, selector, index=0):
        self.point_at(selector, index).pause(0.2).click().perform()

    def hover(self, chart, selector, index=0):
        self.point_at(f"{chart} {selector}", index).perform()
        return self.until(lambda: "".join(self.texts(f"{chart} .hovertext")))

    def touch(self, selector, up=0):
        """Tap the middle of an element, or swipe up from there by so many pixels."""
        self.run("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
        box, top = self.boxes(selector)[0], self.run("return scrollY")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        moves = [("touchMove", [{"x": x, "y": y - step}]) for step in range(20, up + 1, 20)]
        for kind, points in [("touchStart", [{"x": x, "y": y}]), *moves, ("touchEnd", [])]:
            self.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return top

    def target(self):
        """The heading of the profile that the page has jumped to."""
        self.until(lambda: self.all(".card:target") and self.all(".card:target")[0].is_displayed())
        return self.texts(".card:target h3")[0]

    def picture(self, section):
        """The file that a section's button saves."""
        downloads = {"behavior": "allow", "downloadPath": str(Path.cwd())}
        self.send("Browser.setDownloadBehavior", downloads)
        self.click(f"#{section} .save")
        path = Path(f"{section}.png")
        self.until(lambda: path.exists() and path.stat().st_size)
        return path

    def printed(self):
        """The words on the page when it is printed to A4, with their places in points."""
        if not shutil.which("pdftotext"):
            pytest.skip("pdftotext is not on the PATH")
        pdf = self.send("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})["data"]
        command = ["pdftotext", "-tsv", "-", "-"]
        table = subprocess.check_output(command, input=base64.b64decode(pdf)).decode()
        names, *rows = (line.split("\t") for line in table.splitlines())
        return [dict(zip(names, row, strict=True)) for row in rows if row[0] == "5"]

    def errors(self):
        return [row["message"] for row in self.driver.get_log("browser") if row["level"] != "INFO"]
