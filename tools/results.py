"""Make the runs behind results/cheetah.csv, and write their rows. It resumes when run again."""

import argparse
from pathlib import Path

import pandas as pd

import clear_nb
from clear_nb._base.workers import in_order
from clear_nb.runs.scoring import result_row

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/results"), help="for data and runs")
parser.add_argument("--videos", type=Path, help="also score CLEAR's mask on this footage")
parser.add_argument("--jobs", type=int, help="runs at a time (default: one for each core)")
options = parser.parse_args()

SEEDS, TABLE = (0, 1, 2), Path("results/cheetah.csv")
KEY = ["distraction", "footage", "method", "seed"]
# A name, its distraction, its footage and its methods.
GROUPS = [
    ("multi-video", "multi-video", None, ("clear", "rssm", "blind", "state")),
    ("clean", "clean", None, ("clear", "rssm")),
    *([("footage", "multi-video", options.videos, ("clear",))] if options.videos else []),
]


def make_row(job: tuple[Path, str, int, bool]) -> dict[str, object]:
    folder, method, seed, policy = job
    run = clear_nb.train(
        folder / "data", method, preset="quick@1", seed=seed, out=folder / method, policy=policy
    )
    return result_row(run)


jobs = []
for name, distraction, videos, methods in GROUPS:
    for seed in SEEDS:
        folder = options.out / f"{name}-{seed}"
        clear_nb.make_dataset(
            "cheetah-run",
            distraction,
            out=folder / "data",
            seed=seed,
            videos=videos,
            jobs=options.jobs,
        )
        jobs += [(folder, method, seed, videos is None) for method in methods]

TABLE.parent.mkdir(exist_ok=True)
rows = (
    pd.read_csv(TABLE, dtype={"commit": str, "settings": str}).to_dict("records")
    if TABLE.exists()
    else []
)
for row in in_order(make_row, jobs, options.jobs):
    rows.append(row)
    table = pd.DataFrame(rows).drop_duplicates(KEY, keep="last").sort_values(KEY)
    table.round(4).to_csv(TABLE, index=False)
