"""The console in a real browser, as a test sees it."""

import base64
import io
import re

import numpy as np
from PIL import Image

PATIENCE = 30_000


class Console:
    def __init__(self, page, url, fragment):
        self.page, self.url = page, url
        self.faults, self.requests = [], []
        self.refusals = set()
        """Statuses that the test provokes. Chromium logs every reply but a success as an error."""
        page.set_default_timeout(PATIENCE)
        page.on("console", self._logged)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("request", lambda request: self.requests.append(request.url))
        self._statuses = []
        page.goto(f"{url}/ui#/{fragment}")
        self.result = page.locator(".result")

    def _logged(self, message):
        refusal = re.match(r"Failed to load resource: .* status of (\d+)", message.text)
        if refusal:
            self._statuses.append(int(refusal[1]))
        elif message.type in ("error", "warning"):
            self.faults.append(message.text)

    def unexpected(self):
        return self.faults + [status for status in self._statuses if status not in self.refusals]

    def card(self, title):
        return self.page.locator(".card", has=self.page.get_by_role("heading", name=title))

    def upload(self, *files):
        self.page.locator("input[type=file]").first.set_input_files(files)

    def run(self, **texts):
        for name, text in texts.items():
            self.page.get_by_role("textbox", name=name, exact=True).fill(text)
        with self.page.expect_response(re.compile("/predict")):
            self.page.get_by_role("button", name="Run").click()
        self.page.locator(".result:not([aria-busy])").first.wait_for()

    def rows(self, label):
        table = self.page.get_by_role("group", name=label, exact=True).first
        table.wait_for()
        return [row.locator("td").all_text_contents() for row in table.locator("tbody tr").all()]

    def code(self, language):
        self.page.get_by_role("button", name=language, exact=True).click()
        return self.page.get_by_role("group", name="Code").text_content()

    def pixels(self, label):
        url = self.page.get_by_role("img", name=label, exact=True).evaluate("canvas => canvas.toDataURL()")
        return read_png(url.partition(",")[2])


def read_png(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))).convert("RGB"))
