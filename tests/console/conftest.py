import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support.console import PATIENCE, Console

_FLAGS = ["--disable-gpu", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright runs, no other fixture can call `asyncio.run`."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


@pytest.fixture
def visit(browser):
    """Opens the console. Afterwards the browser must have logged no fault, and asked no other host."""
    consoles = []

    def open_console(url, fragment="", **options):
        consoles.append(Console(browser.new_page(**options), url, fragment))
        return consoles[-1]

    yield open_console
    for console in consoles:
        console.page.context.close()
    for console in consoles:
        assert console.unexpected() == []
        assert {urlsplit(url).netloc for url in console.requests} == {urlsplit(console.url).netloc}
        assert all(url.startswith(f"{console.url}/") for url in console.requests)
