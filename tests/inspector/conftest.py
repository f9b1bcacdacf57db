import os
import shutil
from urllib.parse import urlencode

import pytest
from playwright.async_api import async_playwright, expect

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
async def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        stop = pytest.fail if os.environ.get("TEST_TOOLS") == "required" else pytest.skip
        stop("the inspector's tests need Chromium on the PATH")
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
async def visit(browser):
    """Opens a view. Any script error, breach of the policy or request to another host fails the test."""
    faults, pages = [], []

    async def visit(quoth, view="", locale="en-GB", **state):
        base = str(quoth.http.base_url)
        pages.append(page := await browser.new_page(locale=locale, timezone_id="UTC"))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: base in request.url or faults.append(request.url))
        await page.goto(f"{base}/#/{view}?{urlencode(state)}")
        return page

    yield visit
    for page in pages:
        await page.close()
    assert faults == []
