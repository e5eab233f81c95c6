"""On a GPU machine: every method, the benchmark and `paper` runs, a few minutes at a time.

Each call works until its time is up, and goes on past a step that fails. Repeat it until it says
"Done". The figures are left in results/bench-gpu.json and results/paper.csv.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Step(NamedTuple):
    words: Sequence[str | Path]  # Python's arguments
    resumes: bool = False  # whether it keeps its work when it is stopped


def list_steps(out: Path, results: Path, device: str, preset: str) -> dict[str, Step]:
    """The most valuable first."""
    cli = ["-c", "from clear_nb.cli import main; main()"]
    tests = ["-m", "pytest", "-q", ROOT / "tests/test_gpu.py", "-k"]
    bench = [*cli, "bench", "--device", device, "--json", results / "bench-gpu.json", "--only"]

    def whole_run(method: str) -> Step:
        study = out / f"{method}.toml"
        study.write_text(
            f'preset = "{preset}"\nmethod = "{method}"\nseed = 0\n'
            'task = "cheetah-run"\ndistraction = "multi-video"\n'
        )
        places = ["--out", out / "study", "--results", results / "paper.csv"]
        return Step([*cli, "study", study, *places, "--device", device], resumes=True)

    return {
        "every method": Step([*tests, "every_method_trains"]),
        "bench update": Step([*bench, "update"]),
        "bench policy": Step([*bench, "policy"]),
        "clear": whole_run("clear"),
        "clear-elbo": whole_run("clear-elbo"),
        "clear-lens": whole_run("clear-lens"),
        "other tests": Step([*tests, "not every_method_trains and not compiled"]),
        "compiled tests": Step([*tests, "compiled or a_sound_update"]),
    }


def attempt(step: Step, seconds: float) -> bool | None:
    """Whether it passed, or None if its time ran out. No worker of the step outlives it."""
    process = subprocess.Popen([sys.executable, *step.words], start_new_session=True)
    try:
        return process.wait(seconds) == 0
    except subprocess.TimeoutExpired:
        return None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def work(steps: Mapping[str, Step], path: Path, seconds: float, retry: bool) -> dict[str, Any]:
    """Attempt the unfinished steps, and return the log that `path` keeps.

    A step that resumes goes to the back of the queue when its time runs out. Any other keeps its
    place until it has had a whole call to itself, and then fails.
    """
    deadline = time.monotonic() + seconds
    log = json.loads(path.read_text()) if path.exists() else {}
    for name in steps:
        log[name] = {"seconds": 0, "turns": 0, "passed": None} | log.get(name, {})
        if retry and log[name]["passed"] is False:
            log[name]["passed"] = None
    queue = [name for name in steps if log[name]["passed"] is None]
    queue.sort(key=lambda name: log[name]["turns"])

    for name in queue:
        entry, start = log[name], time.monotonic()
        print(f"Step: {name}", flush=True)
        entry["turns"] += 1  # stored first, in case this process is killed too
        path.write_text(json.dumps(log, indent=1))
        entry["passed"] = passed = attempt(steps[name], deadline - start)
        entry["seconds"] += time.monotonic() - start
        if passed is None and not steps[name].resumes:
            entry["turns"] -= 1
            if name == queue[0]:
                print(f"The step {name!r} needs more --minutes.")
                entry["passed"] = False
        path.write_text(json.dumps(log, indent=1))
        if passed is None:
            break
    return log


def bare_copy(home: Path) -> Path:
    """Copy the tracked files to `home/tree`. Returns a Python that lacks only this package."""
    for folder in ("tree", "python"):
        shutil.rmtree(home / folder, ignore_errors=True)
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in tracked.split("\0"):
        if (ROOT / name).is_file():
            (home / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, home / "tree" / name)
    venv.create(home / "python", symlinks=True)
    [packages] = home.glob("python/lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "clear_nb" not in package.name:
            (packages / package.name).symlink_to(package)
    return home / "python/bin/python"


def rehearse(home: Path, flags: Sequence[str]) -> int:
    """Every step at `tiny` on a CPU, as on a machine that was only sent the tracked files."""
    places = ["--out", home, "--results", home / "results"]
    command = [bare_copy(home), "tools/gpu.py", "--preset=tiny", "--device=cpu", *places, *flags]
    variables = {"PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": "", "CLEAR_NB_REHEARSAL": "1"}
    return subprocess.run(command, cwd=home / "tree", env=os.environ | variables).returncode


def install(wheels: Path, packages: Path) -> None:
    partial = packages.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    pip = ["-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-compile", "--target"]
    subprocess.run([sys.executable, *pip, partial, *wheels.glob("*.whl")], check=True)
    partial.rename(packages)


def main() -> str | int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"), help="for data and runs")
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--minutes", type=float, default=9, help="stop after this long")
    parser.add_argument("--wheels", type=Path, help="from `make gpu-wheels`, with no network")
    parser.add_argument("--retry", action="store_true", help="try the failed steps again")
    parser.add_argument("--rehearse", action="store_true", help=rehearse.__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--preset", default="paper")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the step is ended too
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    if options.wheels and not any(options.wheels.glob("*.whl")):
        return f"{options.wheels} holds no wheels. Run `make gpu-wheels`."
    if options.rehearse:
        flags = [f"--minutes={options.minutes}", *(["--retry"] if options.retry else [])]
        flags += [f"--wheels={options.wheels.resolve()}"] if options.wheels else []
        return rehearse(out / "rehearsal", flags)

    packages = out / "packages"
    if options.wheels and not packages.exists():
        install(options.wheels, packages)
    places = [ROOT, packages, *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, places))
    probe = f"import torch; torch.zeros(1, device={options.device!r})"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
        return f"PyTorch cannot use the device {options.device!r} here."

    steps = list_steps(out, options.results, options.device, options.preset)
    log = work(steps, out / "steps.json", deadline - time.monotonic(), options.retry)
    left = [name for name in steps if log[name]["passed"] is None]
    failed = [name for name in steps if log[name]["passed"] is False]
    if failed:
        print(f"These failed: {', '.join(failed)}. --retry tries them again.")
    if left:
        return f"Time is up. Repeat the command for: {', '.join(left)}."
    print(f"Done. The figures are in {options.results}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
