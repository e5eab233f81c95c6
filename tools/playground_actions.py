"""What a reader does in the playground. `site_check.py` calls each of these."""

import io
import re

import av
import numpy as np
from PIL import Image
from playground_check import PAGE, differences, open_paused, require_close
from playwright.sync_api import Page, expect

RED, GREEN = (200, 0, 0), (0, 200, 0)
PIXELS = "c => [...c.getContext('2d').getImageData(0, 0, 48, 48).data]"


def shown(page: Page, name: str) -> np.ndarray:
    """The picture on one of the canvases."""
    return np.reshape(page.locator(f"#{name}").evaluate(PIXELS), (48, 48, 4))[..., :3]


def steps(page: Page) -> int:
    return int(page.locator("#race-steps").inner_text().split()[1])


def play_until(page: Page, step: int) -> None:
    """The button is worked by keyboard."""
    button = page.locator("#race [name=play]")
    button.press("Enter")
    reached = "n => document.getElementById('race-steps').innerText.split(' ')[1] >= n"
    page.wait_for_function(reached, arg=step, timeout=120_000)
    button.press("Enter")
    expect(button).to_have_text("Play")


def try_fidelity(page: Page, home: str) -> None:
    open_paused(page, home)
    for task, method in [("walker-walk", "clear-lens"), ("cheetah-run", "clear")]:
        require_close(differences(page, task, method, steps=10))


def try_closed_loop(page: Page, home: str) -> None:
    """Both start alike, and wait if motion is unwelcome. Ours gets up, and a push costs it."""
    open_paused(page, home)
    assert (shown(page, "left-frame") == shown(page, "right-frame")).all()
    assert shown(page, "left-kept")[:6].mean() < 0.2 * shown(page, "left-frame")[:6].mean()
    assert steps(page) == 0

    def pace(count: int) -> float:
        first, before = steps(page), int(page.locator("#left-return").inner_text())
        play_until(page, first + count)
        return (int(page.locator("#left-return").inner_text()) - before) / (steps(page) - first)

    pace(80)
    walking = pace(20)
    page.get_by_role("button", name="Push").press("Space")
    assert walking > 1.5 and pace(20) < 0.8 * walking


def try_hiding(page: Page, home: str) -> None:
    page.emulate_media(reduced_motion="no-preference")
    page.goto(home + PAGE)
    page.get_by_text(re.compile(r"Step [1-9]")).wait_for()
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
    page.wait_for_timeout(300)
    stopped = steps(page)
    page.wait_for_timeout(500)
    assert steps(page) == stopped


def offer(page: Page, name: str, kind: str, content: bytes) -> None:
    page.locator("[name=file]").set_input_files({"name": name, "mimeType": kind, "buffer": content})


def expect_sky(page: Page, colour: tuple[int, ...]) -> None:
    near = f"""c => ({PIXELS})(document.getElementById('left-frame'))
        .slice(0, 3).every((value, channel) => Math.abs(value - c[channel]) < 40)"""
    page.wait_for_function(near, arg=colour)


def try_own_backgrounds(page: Page, home: str) -> None:
    open_paused(page, home)
    Image.new("RGB", (300, 200), RED).save(photo := io.BytesIO(), "JPEG")
    offer(page, "red.jpg", "image/jpeg", photo.getvalue())
    expect_sky(page, RED)

    with av.open(film := io.BytesIO(), "w", "webm") as file:
        stream = file.add_stream("libvpx-vp9", 10, width=64, height=48)
        for _ in range(10):
            file.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 48), GREEN))))
        file.mux(stream.encode())
    page.locator("#race [name=play]").click()  # a film is drawn afresh at each step
    offer(page, "green.webm", "video/webm", film.getvalue())
    expect_sky(page, GREEN)

    page.locator("[name=clip]").select_option("training-0")
    page.context.grant_permissions(["camera"])
    page.get_by_role("button", name="Your webcam").click()
    expect(page.locator("[name=clip]")).to_have_value("yours")
    page.context.clear_permissions()


def try_refusals(page: Page, home: str) -> None:
    """Each gets a sentence, in which a file's name stays text. Then the page goes on."""
    open_paused(page, home)
    status = page.locator("#race [role=status]")
    for kind in ("image/png", "video/mp4"):
        offer(page, f"<b>{kind[:5]}", kind, b"words")
        expect(status).to_contain_text(f"<b>{kind[:5]} is not a picture or a video")
    offer(page, "huge.png", "image/png", bytes(31_000_000))
    expect(status).to_contain_text("too large")
    page.context.grant_permissions([])
    page.get_by_role("button", name="Your webcam").click()
    expect(status).to_contain_text("no camera")

    page.route("**/*_clear.onnx.packed", lambda route: route.abort())
    page.locator("[name=right]").select_option("clear")
    expect(status).to_contain_text("could not be loaded")
    page.unroute_all()
    page.get_by_role("button", name="Restart").click()
    play_until(page, 3)
    expect(status).to_be_empty()


def try_latents(page: Page, home: str) -> None:
    """A swap must exchange the skies, and a frozen latent must hold its part of the drawing."""
    open_paused(page, home)
    section = page.locator("#latents")
    section.locator(".panes").scroll_into_view_if_needed()

    def drawn(mode: str) -> list[np.ndarray]:
        section.locator("[name=mode]").select_option(mode)
        page.wait_for_timeout(300)
        expect(section).to_have_attribute("aria-busy", "false", timeout=60_000)
        return [shown(page, f"{side}-drawn") for side in ("first", "second")]

    def gap(first: np.ndarray, second: np.ndarray) -> float:
        return abs(first[:4] - second[:4]).mean()  # the top rows are sky

    live, swapped = drawn("live"), drawn("swap")
    assert gap(swapped[0], live[1]) < 0.3 * gap(swapped[0], live[0])
    sky_changes = {}
    for mode in ("background", "state"):
        before = drawn(mode)[0]
        section.get_by_role("button", name="Play").click()
        page.wait_for_timeout(1500)
        section.get_by_role("button", name="Pause").click()
        after = shown(page, "first-drawn")
        assert (after != before).any()
        sky_changes[mode] = gap(before, after)
    assert sky_changes["background"] < 0.5 * sky_changes["state"], sky_changes


PLAYGROUND_ACTIONS = (
    try_fidelity,
    try_closed_loop,
    try_hiding,
    try_own_backgrounds,
    try_refusals,
    try_latents,
)
