"""Write a tiny dataset and a run in the present format, for later releases to open.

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
from clear_nb._checkpoints import load_tree, save_tree
from clear_nb.data._writer import VERSION

archive = Path(__file__).parents[1] / "tests" / "stored" / f"data-and-run-{VERSION}"
if archive.with_suffix(".zip").exists():
    raise SystemExit(f"{archive}.zip exists, and must not change.")

with tempfile.TemporaryDirectory() as scratch:
    home = Path(scratch)
    stripes = [Image.fromarray(np.eye(16, k=k, dtype=np.uint8) * 255) for k in range(3)]
    stripes[0].save(clip := home / "clip.gif", save_all=True, append_images=stripes[1:])
    options = {"preset": "tiny", "episodes": 2, "size": 16, "videos": clip, "jobs": 1}
    data = clear_nb.make_dataset("cartpole-swingup", "single-video", out=home / "data", **options)
    clear_nb.train(data, out=home / "run", preset="tiny", device="cpu", policy=False)

    # A megabyte of weights zips to a few kilobytes once each tensor repeats its first numbers.
    tree = load_tree(checkpoint := home / "run" / "representation.safetensors")
    for name, weights in tree["weights"].items():
        tree["weights"][name] = torch.tensor(np.resize(weights.flatten()[:101], weights.shape))
    save_tree(checkpoint, tree)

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
    print(shutil.make_archive(str(archive), "zip", home))
