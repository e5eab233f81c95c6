"""Write a tiny dataset, run and transfer in the present formats, for later releases to open.

Run it when a format's version rises. The archives of older versions stay as they are.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import clear_nb
from clear_nb._base.checkpoints import load_tree, save_tree
from clear_nb.data.writer import VERSION
from clear_nb.runs.transfer import _VERSION as TRANSFER_VERSION


def thin_out(checkpoint: Path) -> None:
    """A megabyte of weights zips to a few kilobytes once each tensor repeats its first numbers."""
    tree = load_tree(checkpoint)
    for name, weights in tree["weights"].items():
        tree["weights"][name] = torch.tensor(np.resize(weights.flatten()[:101], weights.shape))
    save_tree(checkpoint, tree)


def data_and_run(home: Path) -> None:
    stripes = [Image.fromarray(np.eye(16, k=k, dtype=np.uint8) * 255) for k in range(3)]
    stripes[0].save(clip := home / "clip.gif", save_all=True, append_images=stripes[1:])
    options = {"preset": "tiny", "episodes": 2, "size": 16, "videos": clip, "jobs": 1}
    data = clear_nb.make_dataset("cartpole-swingup", "single-video", out=home / "data", **options)
    clear_nb.train(data, out=home / "run", preset="tiny", device="cpu", policy=False)

    thin_out(home / "run" / "representation.safetensors")
    run = clear_nb.train(data, out=home / "run", preset="tiny", device="cpu")
    episode, policy = data[1], run.policy()
    expected = {
        "sums": {name: float(np.sum(value, dtype=float)) for name, value in vars(episode).items()},
        "features": run.encode(episode.frames, episode.actions)[-1].tolist(),
        "mask": run.separate(episode.frames, episode.actions).mask[-1, 0].tolist(),
        "actions": [policy.act(frame).tolist() for frame in episode.frames],
        "metrics": clear_nb.evaluate(run),
    }
    (home / "expected.json").write_text(json.dumps(expected))
    for path in [clip, *home.glob("*/.lock"), *home.glob("run/*.png")]:
        path.unlink()


def transfer(home: Path) -> None:
    clear_nb.transfer("finger-spin", "cartpole-swingup", out=home, preset="tiny", device="cpu")
    thin_out(home / "agent.safetensors")
    run = clear_nb.load_transfer(home, "cpu")
    policy = run.policy()
    actions = [policy.act(frame).tolist() for frame in run.replay()[0].frames]
    (home / "expected.json").write_text(json.dumps({"actions": actions, "metrics": run.metrics()}))
    shutil.rmtree(home / "sources")
    for path in [home / "report.html", home / "video.safetensors", *home.rglob(".lock")]:
        path.unlink()


EXAMPLES = {f"data-and-run-{VERSION}": data_and_run, f"transfer-{TRANSFER_VERSION}": transfer}
for name, write in EXAMPLES.items():
    if not (archive := Path(__file__).parents[1] / "tests" / "stored" / f"{name}.zip").exists():
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
            print(shutil.make_archive(str(archive.with_suffix("")), "zip", scratch))
