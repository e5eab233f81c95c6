"""Open every page of the built site in Chromium, wide and narrow: `site_check.py [FOLDER]`."""

import sys
from pathlib import Path
from urllib.parse import unquote, urldefrag

from browser import DESKTOP, PHONE, open_page, serve
from playground_actions import PLAYGROUND_ACTIONS
from playwright.sync_api import Error, Page
from site_actions import READING_ACTIONS

ACTIONS = (*READING_ACTIONS, *PLAYGROUND_ACTIONS)
SITE = Path(sys.argv[1] if sys.argv[1:] else "_docs")
FAULTS = Path(__file__).with_name("site_faults.js").read_text("utf-8")
SPOILED = r"""<main><p>\frac12 **bold** ::: <i class="katex-error">x</i><img src="none.png">
<pre class="cell-output">UserWarning: 50%| &lt;Figure</pre><div style="width: 600px">x</div>
<a href="#nowhere">a</a><script>nonsense()</script>
<div class="katex-html"><span class="katex-base">x = y</span>
<span class="katex-tag" style="margin-left: -20px">
(1)</span></div><div class="cell-output-display"><img src="site/favicon.png" alt="x" width="4">
</div></main>"""
KINDS = "raw TeX, raw Markdown, stray directive, bad TeX, warning, progress bar, broken image, "
KINDS += "object for a picture, no alternative text, too wide, lost, script, request, "
KINDS += "broken link, overlapping number, tiny picture"


class Reader:
    """Visits pages, and notes their faults, links and anchors."""

    def __init__(self, page: Page, home: str) -> None:
        self.page, self.home = page, home
        self.faults: set[tuple[str, str]] = set()
        self.links: set[tuple[str, str]] = set()
        self.anchors: dict[str, list[str]] = {}
        page.on("pageerror", lambda error: self.note(f"script: {error.message}"))
        local = (home, "blob:")  # the second is a file that the reader chose
        page.on(
            "request", lambda ask: ask.url.startswith(local) or self.note(f"request: {ask.url}")
        )
        page.on("response", lambda got: got.status < 400 or self.note(f"request: {got.url}"))

    def note(self, fault: str) -> None:
        self.faults.add((self.page.url.removeprefix(self.home), fault))

    def visit(self, name: str) -> None:
        self.page.goto(self.home + name)
        self.page.evaluate("document.fonts.ready")
        for size in (PHONE, DESKTOP):
            self.page.set_viewport_size(size)
            for fault in self.page.evaluate(FAULTS):
                self.note(fault)
        each = self.page.eval_on_selector_all
        self.links |= {(name, url) for url in each("a[href]", "all => all.map(a => a.href)")}
        self.anchors[name] = each("[id]", "all => all.map(node => node.id)")

    def follow_links(self) -> None:
        for name, url in (link for link in self.links if link[1].startswith(self.home)):
            target, anchor = map(unquote, urldefrag(url.removeprefix(self.home)))
            if target.endswith("/"):
                target += "index.html"
            exists = target in self.anchors or (SITE / target).exists()
            if not exists or (anchor and not self.holds(target, anchor)):
                self.faults.add((name, f"broken link: {target}#{anchor}"))

    def holds(self, target: str, anchor: str) -> bool:
        """A link into a text file names some of its words."""
        if anchor.startswith(":~:text="):
            return anchor.removeprefix(":~:text=") in (SITE / target).read_text("utf-8")
        return anchor in self.anchors.get(target, [])


def main() -> None:
    names = sorted(path.relative_to(SITE).as_posix() for path in SITE.glob("nbs/**/*.html"))
    if not names:
        sys.exit(f"{SITE} holds no site. Run `make docs`.")
    with serve(SITE) as home, open_page() as page:
        reader = Reader(page, home)
        page.route(
            "**/spoiled", lambda route: route.fulfill(content_type="text/html", body=SPOILED)
        )
        reader.visit("spoiled")  # the check must first find one fault of every kind
        reader.follow_links()
        missed = set(KINDS.split(", ")) - {fault.split(":")[0] for _, fault in reader.faults}
        assert not missed, f"The check no longer finds: {missed}"
        page.unroute_all()

        for name in names:
            reader.visit(name)
        reader.follow_links()
        for action in ACTIONS:
            try:
                action(page, home)
            except (AssertionError, Error) as error:
                reader.note(f"{action.__name__}: {error}")
    if faults := sorted(f"{name}: {fault}" for name, fault in reader.faults if name != "spoiled"):
        sys.exit("\n".join(faults))
    print(f"No fault in {len(names)} pages at two widths, or in {len(ACTIONS)} kinds of use.")


main()
