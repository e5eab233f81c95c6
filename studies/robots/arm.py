"""Two of Meta-World's tasks from pixels, and a scripted demonstrator for each."""

import warnings
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from metaworld import envs, policies

from clear_nb import VideoDistraction

NEW_PLACES = {"_set_task_called": True, "_freeze_rand_vec": False, "seeded_rand_vec": True}
FRONT = {"lookat": (0, 0.85, 0.18), "distance": 0.42, "azimuth": -90, "elevation": -12}
SIDE = {"lookat": (0, 0.72, 0.2), "distance": 0.8, "azimuth": -165, "elevation": -15}


class Attempt(gymnasium.Wrapper):
    """Each action lasts two steps. An episode ends at its first success, or after 100 actions."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.unwrapped.seed(seed)  # Meta-World's `reset` ignores it
        self.actions = 0
        return self.env.reset()

    def step(self, action: np.ndarray) -> Any:
        self.env.step(action)
        state, _, _, _, info = self.env.step(action)
        self.actions += 1
        success = bool(info["success"])
        return state, float(success), success, self.actions >= 100, {"success": success}


def make(task: type, camera: dict[str, Any], distraction: str) -> gymnasium.Env:
    env = task()
    vars(env).update(NEW_PLACES, _partially_observable=False)  # the goal is in info["state"]
    del env.sawyer_observation_space  # it was cached with the goal hidden
    return VideoDistraction(Attempt(env), camera=camera, distraction=distraction)


def drawer(frame: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # that its actions will be clipped
        return policies.SawyerDrawerOpenV3Policy().get_action(info["state"].copy())


def reach(frame: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    """The benchmark's script steers the wrist to the goal, but success is judged at the fingertips.

    They are 4.5 cm lower, which leaves it 5 mm of the 5 cm allowed. This one steers the fingertips.
    """
    fingertips = info["state"][:3] - [0, 0, 0.045]
    return np.append(5 * (info["state"][-3:] - fingertips), 0).clip(-1, 1)


reach_clean = partial(make, envs.SawyerReachEnvV3, FRONT, "clean")
reach_wild = partial(make, envs.SawyerReachEnvV3, FRONT, "wild")
drawer_clean = partial(make, envs.SawyerDrawerOpenEnvV3, SIDE, "clean")
drawer_wild = partial(make, envs.SawyerDrawerOpenEnvV3, SIDE, "wild")
