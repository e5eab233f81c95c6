"""What a reader does on the site, beyond reading. `site_check.py` calls each of these."""

from itertools import product

from playwright.sync_api import Page, expect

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
    first_result(page, home, "Equation 6")
    assert "05a_bounds" in page.url and page.url.endswith("#eqn-6"), page.url
    page.locator("#quarto-search input").fill("DisWM")
    expect(page.locator(".aa-Item a[href*='/diswm/']").first).to_be_in_viewport()
    assert "\\\\frac" not in page.request.get(home + "search.json").text(), "Search has TeX."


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
    page.goto(home + "nbs/course/01_rendering.html")
    solution = page.locator("details.solution").first
    page.locator("#exercises > h2 a").focus()
    expect(solution.locator("p").first).to_be_hidden()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(solution.locator("p").first).to_be_visible()


def shown_after(page: Page, **sliders: float) -> dict[str, float]:
    for name, value in sliders.items():
        page.locator(f".sliders input[name={name}]").fill(f"{value:g}")
    bars = page.locator(".sliders [data-name]").all()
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


READING_ACTIONS = (try_search, try_code_link, try_keyboard, try_sliders)
