"""Store folders that a release left half done, and what it made of them when it resumed.

`unfinished_examples.py ARCHIVE`, once for each release, with that release installed.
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

from clear_nb.cli import main

STUDY = """
preset = "tiny"
task = "cartpole-swingup"
distraction = "clean"
size = 16
episodes = 2

[[grid]]
method = "state"

[[grid]]
method = "rssm"
seeds = [0, 1]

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
    """`state` and `rssm`'s first seed are finished, its second is begun, and `bc` is not."""
    import clear_nb

    Path("study.toml").write_text(STUDY.rsplit("[[grid]]", 1)[0])
    run("study")
    Path("study.toml").write_text(STUDY)
    lines = Path("study/results.csv").read_text().splitlines(keepends=True)
    Path("study/results.csv").write_text("".join(x for x in lines if ",rssm,rssm,1," not in x))
    [begun], [data] = Path("study/runs").glob("*rssm_1_*"), Path("study/data").iterdir()
    shutil.rmtree(begun)
    with killed_at("representation.safetensors", 3):
        clear_nb.train(data, "rssm", out=begun, preset="tiny", seed=1, device="cpu")
    for path in ["study/report", "study/logs"]:
        shutil.rmtree(path)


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
    return [x.abs().float().mean().item() for name, x in tensors if "optimisers" not in name]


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
    for pattern in ("representation", "policy", "agent", "video"):
        for path in home.rglob(f"{pattern}.safetensors"):
            thin_out(path)
    run("export", "--no-features")
    for pattern in ("*.png", "*.html", "*.lock", "*.pt2", "features.*"):
        for path in home.rglob(pattern):
            path.unlink()

    with tempfile.TemporaryDirectory() as copy:
        os.chdir(shutil.copytree(home, copy, dirs_exist_ok=True))
        for folder in COMMANDS:
            run(folder)
        found = [path for path in sorted(Path().rglob("*.safetensors")) if path.stem != "world"]
        weights = {path.as_posix(): last_numbers(path) for path in found}
        os.chdir(home)
    expected: dict[str, Any] = {"commands": COMMANDS, "weights": weights}
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    if archive.exists():
        sys.exit(f"{archive} exists, and a release's examples are never made again.")
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(str(archive.with_suffix("")), "zip", scratch)
