"""Measure the built playground in Chromium against the package: `playground_check.py FILE`.

`site_check.py` makes the same comparisons over a few steps. This adds whole episodes and speed.
"""

import json
import sys
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from browser import open_page, serve
from playground import METHODS, SIZE, TASKS
from playwright.sync_api import Page

import clear_nb
from clear_nb.runs.provenance import hardware_name
from clear_nb.worlds.distractions import make_world
from clear_nb.worlds.tasks import Simulator

PAGE = "nbs/playground.html"
EPISODES = 10
PLAY = """async ([task, method, seed, steps, record]) => {
  const { Scene, clip } = await import("../site/playground/dist/playground.js");
  const scene = await Scene.open(task, method);
  const background = await clip(`training-${seed % 4}`);
  const { data } = scene.robot;
  const log = [];
  const began = performance.now();
  scene.reset(seed);
  for (let step = 0; step <= steps; step++) {
    await scene.step(background.at(step));
    await scene.agent.view(scene.frame);
    const parts = [data.qpos, data.qvel, scene.frame, scene.action, [scene.earned]];
    if (record) log.push(parts.map((part) => Array.from(part)));
  }
  const speed = (1000 * steps * scene.robot.interval) / (performance.now() - began);
  scene.robot.close();
  return { log, speed, earned: scene.earned };
}"""


def open_paused(page: Page, home: str) -> None:
    page.emulate_media(reduced_motion="reduce")
    page.goto(home + PAGE)
    page.get_by_text("Step 0 of").wait_for()


def differences(page: Page, task: str, method: str, steps: int) -> dict[str, float]:
    """Play in the browser, and then have the package repeat each part of each step."""
    log = page.evaluate(PLAY, [task, method, 0, steps, True])["log"]
    poses, speeds, frames, actions, earned = map(np.array, zip(*log, strict=True))
    frames = frames.astype(np.uint8).reshape(-1, SIZE, SIZE, 3)

    renderer = make_world(task, "single-video", SIZE).open_renderer()
    renderer.begin(seed=0)
    renderer.time = 0
    drawn = renderer.draw_all(poses)
    gaps = abs(np.array([frame.pixels for frame in drawn], float) - frames)
    on_robot = np.array([frame.agent_mask for frame in drawn])

    policy = clear_nb.load_pretrained(task, method, device="cpu").policy()
    chosen = np.array([policy.act(frame) for frame in frames])

    simulator = Simulator(task)
    outcomes = []
    for pose, speed, action in zip(poses[:-1], speeds, actions, strict=False):
        with simulator.physics.reset_context():
            simulator.physics.set_state(np.concatenate([pose, speed]))
        reward = simulator.step(action)[1]
        outcomes.append([*simulator.pose, reward])
    found = np.hstack([poses[1:], np.diff(earned, axis=0)])
    return {
        "frame": gaps.mean(),
        "robot": gaps[on_robot].mean(),
        "action": float(abs(chosen - actions).max()),
        "physics": abs(found - outcomes).max(),
    }


def require_close(found: dict[str, Any]) -> None:
    assert found["frame"] < 3 and found["action"] < 1e-3 and found["physics"] < 1e-3, found


def measure(page: Page, task: str, method: str) -> dict[str, Any]:
    played = [page.evaluate(PLAY, [task, method, seed, 500, False]) for seed in range(EPISODES)]
    run = clear_nb.load_pretrained(task, method, device="cpu")
    return {"task": task, "method": method, **differences(page, task, method, 200)} | {
        "return": np.mean([episode["earned"] for episode in played]),
        "python_return": clear_nb.evaluate(run)["return_mean"],
        "speed": np.median([episode["speed"] for episode in played]),
    }


def main(file: Path) -> None:
    with serve(Path("_docs")) as home, open_page() as page:
        responses = []
        page.on("response", responses.append)
        open_paused(page, home)
        megabytes = sum(int(each.headers["content-length"]) for each in responses) / 1e6
        rows = [measure(page, *pair) for pair in product(TASKS, METHODS)]
        about = {
            "browser": page.context.browser.version,
            "hardware": hardware_name(torch.device("cpu")),
        }
    figures = {"version": 1, **about, "megabytes": megabytes, "rows": rows}
    file.write_text(json.dumps(figures, indent=1) + "\n", "utf-8")
    assert megabytes < 15, megabytes
    for row in rows:
        require_close(row)
        if row["method"] == "clear-lens":
            assert row["return"] > 0.9 * row["python_return"] and row["speed"] > 1, row


if __name__ == "__main__":
    main(Path(sys.argv[1]))
