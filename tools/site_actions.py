"""What a reader does on the site, beyond reading. `site_check.py` calls each of these."""

from collections.abc import Iterator
from itertools import product

from playwright.sync_api import Locator, Page, expect

from clear_nb.information.elbo import disentangled_objective
from clear_nb.information.exopomdp import switch_encoder, two_switches
from clear_nb.information.regulariser import regulariser
from clear_nb.information.superfluous import state_objective


def first_result(page: Page, home: str, words: str) -> None:
    page.goto(home)
    page.locator("#quarto-search input").fill(words)
    page.locator(".aa-Item a").first.click()


def try_search(page: Page, home: str) -> None:
    """A term's definition and a name's own entry must each come first."""
    first_result(page, home, "superfluous information")
    expect(page.locator("section:target > h2")).to_have_text("Superfluous information")
    for name in ("register_method", "load_pretrained", "make_dataset"):
        first_result(page, home, name)
        expect(page.locator("section:target > h2")).to_have_text(name)
        expect(page.locator("section:target > h2")).to_be_in_viewport()


def try_code_link(page: Page, home: str) -> None:
    """A name that the plumbing defines must lead to its code, which the browser shows."""
    page.goto(home + "nbs/reference/names.html")
    page.locator("#load_pretrained p a").last.click()
    expect(page.locator("body > pre")).to_contain_text("def load_pretrained(")
    page.wait_for_function("scrollY > 0")
    found = [entry["href"] for entry in page.request.get(home + "search.json").json()]
    assert found and not any("plumbing/" in address for address in found), "Search has plumbing."


def try_keyboard(page: Page, home: str) -> None:
    """Tab must reach a folded solution, and Enter must open it."""
    page.goto(home + "nbs/course/02f_windows.html")
    solution = page.locator("details.solution").first
    page.locator("#exercises > h2 a").focus()
    expect(solution.locator("p").first).to_be_hidden()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(solution.locator("p").first).to_be_visible()


def shown_after(page: Page, **sliders: float) -> dict[str, float]:
    for name, value in sliders.items():
        page.locator(f".playground input[name={name}]").fill(f"{value:g}")
    bars = page.locator(".playground [data-name]").all()
    assert len(bars) == 4
    return {str(bar.get_attribute("data-name")): float(bar.inner_text()) for bar in bars}


def try_sliders(page: Page, home: str) -> None:
    """Each bar must be what the laboratory computes from the whole joint distribution."""
    page.goto(home + "nbs/course/03c_superfluous.html")
    for persistence in (0.5, 0.8, 0.98, 1):
        world = two_switches(persistence=persistence)
        for keeps, shown in shown_after(page, persistence=persistence).items():
            exact = state_objective(world.unroll(2, switch_encoder(keeps)))
            assert abs(shown - exact) < 1e-3, (persistence, keeps)

    page.goto(home + "nbs/course/05c_optima.html")
    homes = {
        "desired": ("agent", "distractor"),
        "flipped": ("distractor", "agent"),
        "both": ("both", "nothing"),
        "neither": ("nothing", "both"),
    }
    for persistence, state, exogenous, inverse in product((0.6, 1), (0.5, 2), (0.1, 1.3), (0, 3)):
        sliders = {"state": state, "exogenous": exogenous, "inverse": inverse}
        for name, shown in shown_after(page, persistence=persistence, **sliders).items():
            encoders = map(switch_encoder, homes[name])
            joint = two_switches(persistence=persistence).unroll(2, *encoders)
            exact = disentangled_objective(joint, 2, state, exogenous)
            assert abs(shown - exact - inverse * regulariser(joint)) < 1e-3, (name, sliders)


def choices(pane: Locator, *labels: str) -> Iterator[None]:
    """Set the menus with these labels to each combination that they offer."""
    menu = pane.get_by_role("combobox", name=labels[0])
    for value in menu.locator("option").all_text_contents():
        menu.select_option(value)
        yield from choices(pane, *labels[1:]) if labels[1:] else [None]


def pictures(pane: Locator) -> str:
    expect(pane).to_have_attribute("aria-busy", "false")
    return str(pane.locator("canvas").evaluate_all("all => all.map(c => c.toDataURL()).join()"))


def try_explorer(page: Page, home: str) -> None:
    """Every choice must show another picture, which the slider must move."""
    page.goto(home + "nbs/explorer.html")
    left = page.locator("#left")
    seen = []
    for _ in choices(left, "Task", "Distraction", "Method"):
        expect(left.locator("p")).to_contain_text("return")
        for frame in ("0", "9"):
            page.get_by_role("slider").fill(frame)
            seen.append(pictures(left))
    assert len(set(seen)) == len(seen) == 2 * page.evaluate("RUNS.length"), "The explorer is stuck."


def try_back(page: Page, home: str) -> None:
    """The address must hold the choice, through a link and Back."""
    page.goto(home + "nbs/explorer.html")
    left = page.locator("#left")
    menu = left.get_by_role("combobox", name="Method")
    first = pictures(left)
    assert first != pictures(page.locator("#right"))
    menu.select_option("rssm")
    chosen = pictures(left)
    assert chosen == pictures(page.locator("#right")) and "left=" in page.url

    page.get_by_role("link", name="InfoGating").last.click()
    page.wait_for_url("**/12_infogating.html")
    for method, wanted in [("rssm", chosen), ("clear", first)]:
        page.go_back()
        expect(menu).to_have_value(method)
        assert pictures(left) == wanted


def try_failed_load(page: Page, home: str) -> None:
    """While a picture is late or lost, the old one must not stand under the new run's name."""
    page.goto(home + "nbs/explorer.html")
    left = page.locator("#left")
    old = pictures(left)
    held = []
    page.route("**/*.webp", lambda route: held.append(route))
    with page.expect_request("**/*.webp"):
        left.get_by_role("combobox", name="Method").select_option("tia")
    expect(left.locator("p")).to_have_text("Loading…")
    held[0].abort()
    expect(left.locator("p")).to_contain_text("could not be loaded")
    assert pictures(left) != old
    page.unroute_all()


ACTIONS = (
    try_search,
    try_code_link,
    try_keyboard,
    try_sliders,
    try_explorer,
    try_back,
    try_failed_load,
)
