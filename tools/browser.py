"""A headless Chromium that can reach only this machine."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def open_page() -> Iterator[Page]:
    if not (program := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        sys.exit(
            "This check needs Chromium. On Debian, run `sudo apt-get install chromium`.\n"
            "If yours or Chrome has another name, set CHROMIUM to it."
        )
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[OFFLINE])
        yield browser.new_page(viewport=DESKTOP)
