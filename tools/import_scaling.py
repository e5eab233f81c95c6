"""Time `clear-nb import` on 200,000 and on 2,000,000 transitions, and take its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

SIDE, ROWS = 16, 501


def write_shard(path: Path, episodes: int) -> None:
    """One gzipped V-D4RL file, chunked as h5py chooses: the hardest layout to stream."""
    rng, count = np.random.default_rng(0), episodes * ROWS
    columns = {
        "observation": rng.integers(4, size=(ROWS, 3, SIDE, SIDE), dtype=np.uint8),
        "action": rng.uniform(-1, 1, (ROWS, 6)).astype(np.float32),
        "reward": rng.random(ROWS),
        "discount": np.ones(ROWS),
        "step_type": np.array([0] + [1] * (ROWS - 2) + [2]),
    }
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            rows = np.resize(values, (count, *values.shape[1:]))
            file.create_dataset(name, data=rows, compression="gzip", compression_opts=1)


if sys.argv[1:]:  # in a process of its own, or its memory would count as the import's
    sys.exit(write_shard(Path(sys.argv[1]), int(sys.argv[2])))

print("transitions  seconds  CPU seconds  peak MB")
for episodes in (400, 4000):
    with tempfile.TemporaryDirectory() as scratch:
        shard = Path(scratch) / "data.hdf5"
        subprocess.run([sys.executable, __file__, shard, str(episodes)], check=True)
        command = [Path(sys.executable).with_name("clear-nb"), "import", shard]
        began = time.perf_counter()
        process = subprocess.Popen([*command, "--out", f"{scratch}/out"], stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        seconds, cpu = time.perf_counter() - began, used.ru_utime + used.ru_stime
        if status:
            sys.exit("The import failed.")
        peak = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        print(f"{episodes * (ROWS - 1):>11,}  {seconds:7.1f}  {cpu:11.1f}  {peak:7.0f}")
