"""On a GPU machine: every method, the benchmark and `paper` runs, a few minutes at a time.

Each call works until its time is up, and goes on past a step that fails. Repeat it until it says
"Done". The figures are left in results/bench-gpu.json and results/paper.csv.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/gpu"), help="for the data and the runs")
parser.add_argument("--results", type=Path, default=Path("results"))
parser.add_argument("--minutes", type=float, default=9, help="stop after this long")
parser.add_argument("--wheels", type=Path, help="from `make gpu-wheels`, if there is no network")
parser.add_argument("--retry", action="store_true", help="try the failed steps again")
parser.add_argument("--device", default="cuda")
parser.add_argument("--preset", default="paper", help="`--preset tiny --device cpu` rehearses it")
options = parser.parse_args()
options.out.mkdir(parents=True, exist_ok=True)
deadline = time.monotonic() + 60 * options.minutes

packages = options.out.resolve() / "packages"
if options.wheels and not packages.exists():
    install = ["-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-compile", "--target"]
    subprocess.run([sys.executable, *install, packages, *options.wheels.glob("*.whl")], check=True)
places = [ROOT, packages, *filter(None, [os.environ.get("PYTHONPATH")])]
os.environ["PYTHONPATH"] = os.pathsep.join(map(str, places))
if subprocess.run(
    [sys.executable, "-c", f"import torch; torch.zeros(1, device={options.device!r})"],
    capture_output=True,
).returncode:
    sys.exit(f"PyTorch cannot use the device {options.device!r} here.")

CLI = ["-c", "from clear_nb.cli import main; main()"]
DEVICE = ["--device", options.device]
TESTS = ["-m", "pytest", "-q", ROOT / "tests/test_gpu.py", "-k"]
BENCH = [*CLI, "bench", *DEVICE, "--json", options.results / "bench-gpu.json", "--only"]


def one_run(method: str) -> list[str | Path]:
    study = options.out / f"{method}.toml"
    study.write_text(
        f'preset = "{options.preset}"\nmethod = "{method}"\nseed = 0\n'
        'task = "cheetah-run"\ndistraction = "multi-video"\n'
    )
    results = ["--results", options.results / "paper.csv"]
    return [*CLI, "study", study, "--out", options.out / "study", *results, *DEVICE]


STEPS = {  # the most valuable first
    "every method": [*TESTS, "every_method_trains"],
    "bench update": [*BENCH, "update"],
    "bench policy": [*BENCH, "policy"],
    "clear": one_run("clear"),
    "clear-lens": one_run("clear-lens"),
    "other tests": [*TESTS, "not every_method_trains"],
}

path = options.out / "steps.json"
log = json.loads(path.read_text()) if path.exists() else {}
for name, words in STEPS.items():
    step = log.setdefault(name, {"seconds": 0})
    if step.get("passed") or ("passed" in step and not options.retry):
        continue
    start = time.monotonic()
    try:
        done = subprocess.run([sys.executable, *words], timeout=deadline - start)
        step["passed"] = done.returncode == 0
    except subprocess.TimeoutExpired:
        sys.exit(f"Time is up during {name!r}. Repeat the command, or raise --minutes.")
    finally:
        step["seconds"] += time.monotonic() - start
        path.write_text(json.dumps(log, indent=1))

failed = [name for name in STEPS if not log[name]["passed"]]
print(f"Done. The figures are in {options.results}.")
sys.exit(f"These failed: {', '.join(failed)}. --retry tries them again." if failed else 0)
