"""A headless Chromium that can reach only this machine, and a server for it."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from playwright.sync_api import Page, sync_playwright

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
MADE_UP_CAMERA = "--use-fake-device-for-media-stream"


@contextmanager
def open_page() -> Iterator[Page]:
    if not (program := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        sys.exit(
            "This check needs Chromium. On Debian, run `sudo apt-get install chromium`.\n"
            "If yours or Chrome has another name, set CHROMIUM to it."
        )
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[OFFLINE, MADE_UP_CAMERA])
        yield browser.new_page(viewport=DESKTOP)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serve(site: Path) -> Iterator[str]:
    """The site's address. It is under a sub-path, as on GitHub Pages."""
    with TemporaryDirectory() as root:
        Path(root, "project").symlink_to(site.resolve())
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=root)) as server:
            Thread(target=server.serve_forever, daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}/project/"
            server.shutdown()
