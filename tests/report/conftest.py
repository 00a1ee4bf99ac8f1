import os
import shutil
from dataclasses import dataclass, field
from typing import Any

import pytest

# Chromium is to reach loopback and nothing else, whatever a page or the browser itself asks for.
_LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@dataclass
class Visit:
    page: Any
    errors: list[str] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)  # for anything but the page itself

    def text(self, selector="body"):
        return " ".join(" ".join(self.page.locator(selector).all_text_contents()).split())

    def count(self, selector):
        return self.page.locator(selector).count()

    def is_on_screen(self, selector):
        """Whether all of it can be seen without scrolling."""
        box, screen = self.page.locator(selector).bounding_box(), self.page.viewport_size
        right, bottom = box["x"] + box["width"], box["y"] + box["height"]
        return min(box["x"], box["y"]) >= 0 and right <= screen["width"] and bottom <= screen["height"]

    def overflows(self, width):
        """Whether the page, with everything unfolded, is wider than a screen of this width."""
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        return self.page.evaluate("document.documentElement.scrollWidth") > width


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium")
    if not path:
        reason = "Chromium is not installed; on Debian, run apt-get install chromium"
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=_LOOPBACK_ONLY)


@pytest.fixture
def visit(browser):
    """Opens a local file, and records what the page logs and asks for."""

    def opened(path):
        seen = Visit(context.new_page())
        seen.page.on("console", lambda message: seen.errors.append(message.text))
        seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
        seen.page.on("request", lambda request: request.url == path.as_uri() or seen.requests.append(request.url))
        seen.page.goto(path.as_uri())
        return seen

    with browser.new_context() as context:
        yield opened
