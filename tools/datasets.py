"""Play dataset episodes of each shipped policy without frames, and write results/datasets.csv."""

import argparse

import pandas as pd

from clear_nb._base.seeds import episode_seed
from clear_nb._base.workers import in_order
from clear_nb.data.generate import _demonstrate, _Job
from clear_nb.worlds.behaviour import load_behaviour
from clear_nb.worlds.tasks import TASKS, Simulator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--episodes", type=int, default=20, help="for each task and quality")
parser.add_argument("--jobs", type=int, help="default: one for each core")
options = parser.parse_args()


def play(work: tuple[str, str]) -> list[dict[str, object]]:
    task, quality = work
    simulator, policy, rows = Simulator(task), load_behaviour(task, quality), []
    for number in range(options.episodes):
        job = _Job(policy, episode_seed(0, number), 500, quality == "expert")
        trajectory, seed = _demonstrate(simulator, job)
        row = {"version": 1, "task": task, "quality": quality, "episode": number}
        rows.append(row | {"return": float(trajectory.rewards.sum()), "replayed": seed != job.seed})
    return rows


pairs = [(task, quality) for task in TASKS for quality in ("medium", "expert")]
table = pd.DataFrame([row for rows in in_order(play, pairs, options.jobs) for row in rows])
table.round(1).to_csv("results/datasets.csv", index=False)
