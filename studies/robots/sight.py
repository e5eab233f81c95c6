"""Do the features of runs on `reach-wild` show where the goal is? `sight.py CSV RUN...`

Later in an episode the hand gives the goal away, by moving towards it. So the probe is given only
the first frames of new episodes, each shown five times with no action between.
"""

import sys

import numpy as np
import pandas as pd
from arm import reach_wild

import clear_nb
from clear_nb.evaluation.probes import _r_squared, _regress

FITTED, TESTED = 1000, 200

env = reach_wild()
starts = [env.reset(seed=10**6 + 2 * number) for number in range(FITTED + TESTED)]
across = np.array([[info["state"][-3]] for _, info in starts])  # the goal, from left to right


def sight(run: clear_nb.Run) -> float:
    still = np.zeros((4, run.spec.action_size))
    features = np.array([run.encode(np.stack([frame] * 5), still)[-1] for frame, _ in starts])
    guesses = _regress(features[:FITTED], across[:FITTED], features[FITTED:])
    return _r_squared(across[FITTED:], guesses).item()


runs = map(clear_nb.load_run, sys.argv[2:])
rows = [{"method": run.method, "seed": run.seed, "r2": sight(run)} for run in runs]
pd.DataFrame(rows).round(3).to_csv(sys.argv[1], index=False)
