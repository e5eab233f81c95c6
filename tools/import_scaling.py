"""Time `clear-nb import` on 200,000 and on 2,000,000 transitions, and take its peak memory.

Then, on Linux, train in a process that may allocate less than its dataset's size.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

import h5py
import numpy as np

SIDE, ROWS, ALLOWED = 16, 501, 12 * 10**8
COMMAND = Path(sys.executable).with_name("clear-nb")


def write_shards(folder: Path, shards: int, episodes: int) -> None:
    """Gzipped V-D4RL files, chunked as h5py chooses: the larger a file, the larger its chunks."""
    rng = np.random.default_rng(0)
    columns = {
        "observation": rng.integers(4, size=(ROWS, 3, SIDE, SIDE), dtype=np.uint8),
        "action": rng.uniform(-1, 1, (ROWS, 6)).astype(np.float32),
        "reward": rng.random(ROWS),
        "discount": np.ones(ROWS),
        "step_type": np.array([0] + [1] * (ROWS - 2) + [2]),
    }
    columns["action"][0] = 0
    with h5py.File(folder / "shard_0.hdf5", "w") as file:
        for name, values in columns.items():
            rows = np.resize(values, (episodes * ROWS, *values.shape[1:]))
            file.create_dataset(name, data=rows, compression="gzip", compression_opts=1)
    for number in range(1, shards):
        shutil.copy(folder / "shard_0.hdf5", folder / f"shard_{number}.hdf5")


def measure_import(folder: Path, shards: int, episodes: int) -> None:
    writer = Process(target=write_shards, args=(folder, shards, episodes))
    writer.start()  # in a process of its own, or its memory would count as the import's
    writer.join()
    command, began = [COMMAND, "import", folder, "--out", folder / "out"], time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    seconds, cpu = time.perf_counter() - began, used.ru_utime + used.ru_stime
    if status:
        sys.exit("The import failed.")
    peak = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    count = shards * episodes * (ROWS - 1)
    print(f"{count:>11,}  {shards:5}  {seconds:7.1f}  {cpu:11.1f}  {peak:7.0f}", flush=True)


def train_within_limit(folder: Path) -> None:
    from clear_nb import Episode, write_dataset

    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(ROWS, 84, 84, 3), dtype=np.uint8)
    episode = Episode(frames, rng.uniform(-1, 1, (ROWS - 1, 6)), rng.random(ROWS - 1))
    size = write_dataset([episode] * 400, folder / "data").columns["frames"].nbytes
    resource.setrlimit(resource.RLIMIT_DATA, (ALLOWED, ALLOWED))  # the command inherits it
    options = "--preset", "tiny", "--device", "cpu", "--out", folder / "run"
    subprocess.run([COMMAND, "train", folder / "data", *options], check=True)
    print(f"That was {size / 1e9:.1f} GB of frames, with {ALLOWED / 1e9:.1f} GB allowed.")


if __name__ == "__main__":
    print("transitions  files  seconds  CPU seconds  peak MB", flush=True)
    for shards, episodes in [(1, 400), (10, 400), (1, 4000)]:
        with tempfile.TemporaryDirectory() as scratch:
            measure_import(Path(scratch), shards, episodes)
    if sys.platform == "linux":
        with tempfile.TemporaryDirectory() as scratch:
            train_within_limit(Path(scratch))
