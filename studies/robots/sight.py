"""Do a run's features show the goal's place, or how far the drawer is open? `sight.py CSV RUN...`

In a demonstration the hand gives both away, by moving towards them. So the probe is given frames
in which the hand is still at its start, each shown five times with no action between.
"""

import sys
from pathlib import Path

import arm
import numpy as np
import pandas as pd

import clear_nb
from clear_nb.evaluation.probes import _r_squared, _regress

FITTED, TESTED = 1000, 200
SEEDS = range(10**6, 10**6 + 2 * (FITTED + TESTED), 2)
Views = list[tuple[np.ndarray, float]]  # frames, each with the number to read from it


def goals() -> Views:
    env = arm.reach_wild()
    starts = [env.reset(seed=seed) for seed in SEEDS]
    return [(frame, info["state"][-3]) for frame, info in starts]  # from left to right


def drawers() -> Views:
    env = arm.drawer_wild()
    views = []
    for seed in SEEDS:
        env.reset(seed=seed)
        env.unwrapped.data.qpos[-1] = -np.random.default_rng(seed).uniform(0, 0.1)  # pulled out
        frame, *_, info = env.step(np.zeros(4))
        views.append((frame, info["state"][5]))
    return views


def sight(run: clear_nb.Run, views: Views) -> float:
    still = np.zeros((4, run.spec.action_size))
    features = np.array([run.encode(np.stack([frame] * 5), still)[-1] for frame, _ in views])
    truth = np.array([[number] for _, number in views])
    guesses = _regress(features[:FITTED], truth[:FITTED], features[FITTED:])
    return _r_squared(truth[FITTED:], guesses).item()


shown = {"reach-wild": goals(), "drawer-wild": drawers()}
rows = []
for folder in map(Path, sys.argv[2:]):
    task = folder.name.split("_")[0]
    run = clear_nb.load_run(folder)
    r2 = sight(run, shown[task])
    rows.append({"task": task, "method": run.method, "seed": run.seed, "r2": r2})
pd.DataFrame(rows).round(3).to_csv(sys.argv[1], index=False)
