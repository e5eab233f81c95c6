"""On a GPU machine: the GPU tests, the benchmark, and one `paper` run, a few minutes at a time.

Each call works until its time is up. Repeat it until it exits with 0. It writes
results/bench-gpu.json and results/paper.csv.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import torch

import clear_nb
from clear_nb._base.files import read_json, write_json
from clear_nb.runs.scoring import result_row

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/gpu"), help="for the data and the run")
parser.add_argument("--results", type=Path, default=Path("results"))
parser.add_argument("--minutes", type=float, default=9, help="stop after this long")
parser.add_argument("--device", default="cuda")
parser.add_argument("--preset", default="paper", help="`--preset tiny --device cpu` rehearses it")
options = parser.parse_args()
if options.device.startswith("cuda") and not torch.cuda.is_available():
    sys.exit("PyTorch sees no CUDA GPU here.")

data, run = options.out / "data", options.out / "clear"
cli, device = ["-c", "from clear_nb.cli import main; main()"], ["--device", options.device]
bench = [*cli, "bench", *device, "--json", options.results / "bench-gpu.json", "--only"]
STEPS = {
    "tests": ["-m", "pytest", "-q", "tests/test_gpu.py"],
    "bench policy": [*bench, "policy"],
    "bench update": [*bench, "update"],
    "data": [*cli, "make-data", "cheetah-run", "--preset", options.preset, "--out", data],
    "train": [*cli, "train", data, "--preset", options.preset, "--out", run, *device],
    "evaluate": [*cli, "evaluate", run, *device],
}

options.out.mkdir(parents=True, exist_ok=True)
deadline, path = time.monotonic() + 60 * options.minutes, options.out / "steps.json"
log = read_json(path) if path.exists() else {name: {"seconds": 0, "done": False} for name in STEPS}
for name in (name for name in STEPS if not log[name]["done"]):
    start = time.monotonic()
    try:
        subprocess.run([sys.executable, *STEPS[name]], timeout=deadline - start, check=True)
        log[name]["done"] = True
    except subprocess.TimeoutExpired:
        sys.exit(f"Time is up during {name!r}. Repeat the command, or raise --minutes.")
    except subprocess.CalledProcessError:
        sys.exit(f"The step {name!r} failed.")
    finally:
        log[name]["seconds"] += time.monotonic() - start
        write_json(path, log)

row = result_row(clear_nb.load_run(run, options.device))
row["wall_seconds"] = round(log["train"]["seconds"] + log["evaluate"]["seconds"])
pd.DataFrame([row]).round(4).to_csv(options.results / "paper.csv", index=False)
print(f"Done. The figures are in {options.results}.")
