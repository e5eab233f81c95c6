"""Write the Minari and LeRobot test data, with those libraries' own writers.

    python -P tools/foreign_examples.py minari   # with minari 0.5.4, h5py, pyarrow and pillow
    python -P tools/foreign_examples.py lerobot  # once with lerobot 0.3.3, and once with 0.4.4

Run it in an environment of its own. Each call replaces one archive in tests/examples.
Without -P, tools/datasets.py would hide the library of that name, which LeRobot needs.
These LeRobot releases also need a NumPy older than 2.4.
Every pixel, action, reward and state spells out its episode and its step.
"""

import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

LENGTHS = (5, 4, 6)  # transitions; the second episode ends in a terminal state


def arrays(episode: int, height: int, width: int) -> dict[str, Any]:
    time = np.arange(LENGTHS[episode] + 1)
    pairs = np.stack([time, np.full_like(time, episode)], 1)
    colours = np.column_stack([pairs * [30, 80] + 20, np.full_like(time, 128)]).astype(np.uint8)
    frames = np.tile(colours[:, None, None], (1, height, width, 1))
    actions, states = (10.0 * pairs + 100).astype(np.float32), pairs.astype(np.float32)
    return {"frames": frames, "actions": actions, "rewards": time + 0.5, "states": states}


def minari(out: Path) -> None:
    import os

    os.environ["MINARI_DATASETS_PATH"] = str(out)
    from gymnasium.spaces import Box, Dict, Tuple
    from minari import create_dataset_from_buffers
    from minari.data_collector import EpisodeBuffer

    image, planes = (Box(0, 255, shape, np.uint8) for shape in [(32, 40, 3), (3, 32, 40)])
    state = Box(-99, 99, (2,))
    spaces = {
        "box": (image, lambda frames, states: frames),
        "dict": (
            Dict({"front": image, "planes": planes, "robot": Tuple([state])}),
            lambda frames, states: {
                "front": frames,
                "planes": 255 - frames.transpose(0, 3, 1, 2),
                "robot": (states,),
            },
        ),
    }
    for storage, name in [("hdf5", "box"), ("hdf5", "dict"), ("arrow", "dict"), ("parquet", "box")]:
        (space, observe), buffers = spaces[name], []
        for episode, steps in enumerate(LENGTHS):
            played, last = arrays(episode, 32, 40), np.arange(steps) == steps - 1
            if episode == 2:  # so that this episode's JPEGs differ in length
                played["frames"][::2, :4, :4] = 0
            buffers.append(
                EpisodeBuffer(
                    observations=observe(played["frames"], played["states"]),
                    actions=played["actions"][:-1],
                    rewards=list(played["rewards"][:-1]),
                    terminations=list(last & (episode == 1)),
                    truncations=list(last & (episode != 1)),
                )
            )
        create_dataset_from_buffers(
            f"minari-{storage}-{name}-v0",
            buffers,
            observation_space=space,
            action_space=Box(0, 200, (2,)),
            data_format=storage,
        )


def lerobot(out: Path) -> None:
    import datasets  # noqa: F401  (first, so that it does not take the stand-in for torchvision)

    try:
        import torchvision  # noqa: F401
    except (ImportError, RuntimeError):  # only LeRobot's readers call it
        for name in ("", ".transforms", ".transforms.v2", ".transforms.v2.functional"):
            sys.modules[f"torchvision{name}"] = MagicMock(__spec__=None, Transform=object)
    from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

    def vector(size: int, dtype: str = "float32") -> dict[str, Any]:
        return {"dtype": dtype, "shape": (size,), "names": None}

    for kind, cameras in [("video", ("top", "wrist")), ("image", ("top",))]:
        picture = {"dtype": kind, "shape": (64, 96, 3), "names": ["height", "width", "channels"]}
        features = {f"observation.images.{camera}": dict(picture) for camera in cameras}
        features |= {"action": vector(2), "observation.state": vector(2)}
        if kind == "image":  # as a simulator's would be; a robot's recorder has no rewards
            features |= {"next.reward": vector(1)}
            features |= {"next.done": vector(1, "bool"), "next.truncated": vector(1, "bool")}
        root = out / f"lerobot-{CODEBASE_VERSION}-{kind}"
        data = LeRobotDataset.create("example/counting", 10, features, root=root)
        for episode, steps in enumerate(LENGTHS):
            played = arrays(episode, 64, 96)
            for t in range(steps + 1):
                row = {
                    "observation.images.top": played["frames"][t],
                    "observation.images.wrist": 255 - played["frames"][t],
                    "action": played["actions"][t],
                    "observation.state": played["states"][t],
                    "next.reward": np.array([played["rewards"][t]], np.float32),
                    "next.done": np.array([t == steps]),
                    "next.truncated": np.array([t == steps and episode != 1]),
                }
                row = {key: row[key] for key in features}
                if CODEBASE_VERSION == "v2.1":
                    data.add_frame(row, "count")
                else:
                    data.add_frame(row | {"task": "count"})
            data.save_episode()
        if CODEBASE_VERSION != "v2.1":
            data.finalize()


if __name__ == "__main__":
    [library] = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        {"minari": minari, "lerobot": lerobot}[library](Path(scratch))
        name = Path(__file__).parents[1] / "tests" / "examples" / f"{library}-{version(library)}"
        print(shutil.make_archive(str(name), "zip", scratch))
