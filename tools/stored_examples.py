"""Store folders of every kind as a release writes them, with what that release makes of them.

`stored_examples.py tests/stored/NAME.tar.xz`, once for each release, with that release installed.
Some folders are left half done. `expected.json` has their weights after they were resumed.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import clear_nb
from clear_nb.cli import main
from clear_nb.runs.catalogue import AGENTS, LEARNERS, METHODS
from clear_nb.runs.pretrained import pack_run

STUDY = """
preset = "tiny"
task = "cartpole-swingup"
distraction = "clean"
size = 16
episodes = 2

[[grid]]
method = "state"

[[grid]]
method = "invdyn"
seeds = [0, 1]

[[grid]]
methods = ["clear-lens", "slac"]

[[grid]]
method = "bc"
"""
TRAIN = "train data --preset tiny --device cpu --method rssm"
COMMANDS = {
    "data": "make-data cartpole-swingup --distraction clean --preset tiny --size 16 --jobs 1",
    "finished": f"{TRAIN} --set training.batch=3",
    "in-representation": TRAIN,
    "in-policy": f"{TRAIN} --seed 1",
    "export": "export finished",
    "transfer": "transfer finger-spin cartpole-swingup --preset tiny --device cpu",
    "behaviour": "train-behaviour cartpole-swingup --episodes 2 --set width=8 --set batch=8"
    " --set random_episodes=1 --set update_every=50",
    "study": "study study.toml --jobs 1 --device cpu",
}


def run(folder: str, extra: str = "") -> None:
    try:
        main([*COMMANDS[folder].split(), *extra.split(), "--out", folder])
    except SystemExit as stop:
        if stop.code not in (0, 130):
            raise


@contextmanager
def killed_at(name: str, saves: int) -> Iterator[None]:
    """Save at every chance, and stop just after the file `name` has been saved so many times."""
    replace, seen = Path.replace, count(1)

    def replace_then_stop(self: Path, target: Path) -> None:
        replace(self, target)
        if str(target).endswith(name) and next(seen) == saves:
            raise KeyboardInterrupt

    clock: Callable[[], float] = count(step=100).__next__
    with patch.object(Path, "replace", replace_then_stop), patch("time.monotonic", clock):
        with suppress(KeyboardInterrupt):
            yield


def leave_a_study_half_done() -> None:
    """The second seed of `invdyn` is half done, `bc` is not begun, and the rest are finished."""
    Path("study.toml").write_text(STUDY.rsplit("[[grid]]", 1)[0])
    run("study")
    Path("study.toml").write_text(STUDY)
    lines = Path("study/results.csv").read_text().splitlines(keepends=True)
    kept = [line for line in lines if ",invdyn,invdyn,1," not in line]
    Path("study/results.csv").write_text("".join(kept))
    [begun], [data] = Path("study/runs").glob("*invdyn_1_*"), Path("study/data").iterdir()
    shutil.rmtree(begun)
    with killed_at("representation.safetensors", 3):
        clear_nb.train(data, "invdyn", out=begun, preset="tiny", seed=1, device="cpu")
    for path in ["study/report", "study/logs"]:
        shutil.rmtree(path)


def train_every_kind() -> None:
    """A run of each method but DINOv2, which is too large, and of each learner and agent."""
    options: dict[str, Any] = {"preset": "tiny", "device": "cpu"}
    video = clear_nb.make_dataset("cartpole-swingup", out="video", preset="tiny", size=16, jobs=1)
    for method in sorted(METHODS.built_in - {"dinov2"}):
        clear_nb.train(video, method, out=f"runs/{method}", **options)
    for learner in sorted(LEARNERS.built_in):
        settings = {"policy.algorithm": learner}
        clear_nb.train(video, "state", out=f"runs/state-{learner}", settings=settings, **options)
    episodes = (clear_nb.Episode(e.frames, 90 * e.actions, proprio=e.states) for e in video)
    robot = clear_nb.write_dataset(episodes, "robot")
    for method in ("bc", "acro"):
        clear_nb.train(robot, method, out=f"runs/robot-{method}", **options)
    for agent in sorted(AGENTS.built_in):
        tasks = ("finger-spin", "cartpole-swingup")
        clear_nb.transfer(*tasks, agent, out=f"agents/{agent}", sources="sources", **options)
    shutil.rmtree("sources")


def first_actions(folder: Path) -> list[float]:
    """What the policy of a run or a transfer does in the first steps of an episode of its own."""
    if (folder / "run.json").exists():
        trained = clear_nb.load_run(folder, "cpu")
        episode, observes = trained.dataset()[0], trained.model.observes
    else:
        trained = clear_nb.load_transfer(folder, "cpu")
        episode, observes = trained.replay()[0], trained.agent.observes
    seen = list(getattr(episode, observes)[:4])
    if episode.proprio is not None:
        seen = [{"frames": f, "proprio": p} for f, p in zip(seen, episode.proprio, strict=False)]
    policy = trained.policy()
    torch.manual_seed(0)  # a planner draws at random
    return [float(policy.act(observation)[0]) for observation in seen]


def thin_out(checkpoint: Path) -> None:
    """A megabyte of weights zips to a few kilobytes once each tensor repeats its first numbers."""
    tensors = load_file(checkpoint)
    for name, values in tensors.items():
        if name.startswith(("/weights", "/optimisers")):
            tensors[name] = torch.tensor(np.resize(values.flatten()[:53], values.shape))
    save_file(tensors, checkpoint, safe_open(checkpoint, "pt").metadata())


def last_numbers(checkpoint: Path) -> list[float]:
    """The mean size of each of a checkpoint's tensors, apart from the optimisers'."""
    tensors = sorted(load_file(checkpoint).items())
    return [x.float().abs().mean().item() for name, x in tensors if "optimisers" not in name]


def write(home: Path) -> None:
    os.chdir(home)
    run("data")
    run("finished")
    with killed_at("representation.safetensors", 3):
        run("in-representation")
    with killed_at("policy.safetensors", 4):
        run("in-policy")
    with killed_at("transfer/agent.safetensors", 2):
        run("transfer")
    run("behaviour", "--episodes 1")
    leave_a_study_half_done()
    train_every_kind()
    for pattern in ("representation", "policy", "agent", "video"):
        for path in home.rglob(f"{pattern}.safetensors"):
            thin_out(path)
    run("export", "--no-features")
    pack_run(clear_nb.load_run("runs/clear-lens"), Path("packed"))
    for pattern in ("*.png", "*.gif", "*.html", "*.lock", "encoder.pt2", "features.*"):
        for path in home.rglob(pattern):
            path.unlink()

    with tempfile.TemporaryDirectory() as copy:
        os.chdir(shutil.copytree(home, copy, dirs_exist_ok=True))
        for folder in COMMANDS:
            run(folder)
        found = [path for folder in COMMANDS for path in Path(folder).rglob("*.safetensors")]
        weights = {path.as_posix(): last_numbers(path) for path in found if path.stem != "world"}
        os.chdir(home)
    finished = [*Path("runs").iterdir(), *Path("agents").iterdir()]
    actions = {folder.as_posix(): first_actions(folder) for folder in sorted(finished)}
    expected = {"commands": COMMANDS, "weights": weights, "actions": actions}
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    if archive.exists():
        sys.exit(f"{archive} exists, and a release's examples are never made again.")
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar", scratch)
