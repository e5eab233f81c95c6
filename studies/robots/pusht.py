"""PushT from pixels and the pusher's position, and a scripted demonstrator."""

from typing import Any

import gymnasium
import numpy as np
import shapely

# All in the block's own frame. Its centre of mass and its inertia are the simulator's.
BLOCK = shapely.box(-60, 0, 60, 30) | shapely.box(-15, 30, 15, 120)
CENTRE = np.array([0, 45])
INERTIA = 3000
RADIUS = 15  # of the pusher
LEVER = 50  # turns an error of angle into one of length
STRIDE = 22
PATH = BLOCK.buffer(RADIUS + 10).exterior  # the way round the block


def turned(points: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])


# Ten places to push: where the pusher's centre is when it touches, and the direction inwards.
TOUCHES = np.array(
    [
        [-45, 0],
        [0, 0],
        [45, 0],
        [-60, 15],
        [60, 15],
        [-48, 30],
        [48, 30],
        [0, 120],
        [-15, 105],
        [15, 105],
    ]
)
INWARDS = np.array(
    [[0, 1], [0, 1], [0, 1], [1, 0], [-1, 0], [0, -1], [0, -1], [0, -1], [1, 0], [-1, 0]]
)
ARMS = TOUCHES - CENTRE
TORQUES = ARMS[:, 0] * INWARDS[:, 1] - ARMS[:, 1] * INWARDS[:, 0]
# How a push of one pixel moves and turns the block. Nothing here has friction or momentum.
EFFECTS = (
    np.column_stack([INWARDS, LEVER * TORQUES / INERTIA]) / (1 + TORQUES**2 / INERTIA)[:, None]
)
CONTACTS = TOUCHES - RADIUS * INWARDS
STATIONS = shapely.line_locate_point(PATH, shapely.points(CONTACTS - 10 * INWARDS))


def push(observation: Any, info: dict[str, Any]) -> np.ndarray:
    """Go to the place where a push does most for the least travel, and push there."""
    origin, angle = info["block_pose"][:2], info["block_pose"][2]
    goal, goal_angle = info["goal_pose"][:2], info["goal_pose"][2]
    pusher = turned(info["pos_agent"] - origin, -angle)
    shift = turned(goal + turned(CENTRE, goal_angle) - origin, -angle) - CENTRE
    turn = (goal_angle - angle + np.pi) % (2 * np.pi) - np.pi
    error = np.append(shift, LEVER * turn)

    sizes = np.linalg.norm(EFFECTS, axis=1)
    gains = EFFECTS @ error / sizes
    here = PATH.project(shapely.Point(pusher))
    travels = (STATIONS - here + PATH.length / 2) % PATH.length - PATH.length / 2
    offsets = pusher - CONTACTS
    gaps = -(offsets * INWARDS).sum(1)
    sideways = np.linalg.norm(offsets + gaps[:, None] * INWARDS, axis=1)
    lined_up = (sideways < 11) & (gaps > -3) & (gaps < 20)
    places = origin + turned(CONTACTS, angle)
    reachable = (abs(places - 256) < 250).all(1)
    best = np.argmax(reachable * gains * np.where(lined_up, 2.5, 1) / (1 + abs(travels) / 300))

    if lined_up[best]:
        target = CONTACTS[best] + INWARDS[best] * min(0.6 * gains[best] / sizes[best], 14)
    else:
        ahead = here + np.clip(travels[best], -STRIDE, STRIDE)
        target = np.array(PATH.interpolate(ahead % PATH.length).coords[0])
    step = target - pusher
    step *= min(1, 1.5 * STRIDE / (np.linalg.norm(step) + 1e-9))
    return origin + turned(pusher + step, angle)


class WithState(gymnasium.Wrapper):
    """Puts the true state in `info`, for the method `state`."""

    def _told(self, info: dict[str, Any]) -> dict[str, Any]:
        *place, angle = info["block_pose"]
        return info | {
            "state": np.array([*info["pos_agent"], *place, np.cos(angle), np.sin(angle)])
        }

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        return observation, self._told(info)

    def step(self, action: np.ndarray) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, self._told(info)


def pusht() -> gymnasium.Env:
    size = {"observation_width": 512, "observation_height": 512}  # its own shrinking skips pixels
    return WithState(
        gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type="pixels_agent_pos", **size)
    )
