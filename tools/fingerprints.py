"""What each method, learner, online agent and world does from a fixed seed.

`tests/test_revisions.py` compares these numbers with those in `tests/fingerprints.json`. Run as a
script, this records the numbers of new revisions. It never changes one that is recorded.

Methods and learners run at `tiny` with Adam alone. Three recipes run at `tiny` as it is, which adds
Muon and whitening. Online agents run with the encoder of stored transfers, and two recipes with
convolutions. The data is made here, so that the numbers do not depend on a renderer.
"""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import clear_nb
from clear_nb.agents.online.base import OnlinePolicy
from clear_nb.data.replay import Replay
from clear_nb.data.windows import Spec
from clear_nb.runs.catalogue import AGENTS, LEARNERS, METHODS
from clear_nb.runs.settings import resolve_transfer_settings
from clear_nb.training.online import OnlineUpdate
from clear_nb.worlds.distractions import REVISIONS, make_world
from clear_nb.worlds.environment import DistractedEnv
from clear_nb.worlds.suites import SUITES, open_simulator
from clear_nb.worlds.tasks import TASKS, record

FILE = Path(__file__).parents[1] / "tests/fingerprints.json"
ADAM_ALONE = {"training.muon": None}
WITHOUT_MUON = {"state", "dinov2"}  # they train nothing
Numbers = dict[str, float]


def episodes() -> list[clear_nb.Episode]:
    """A bar that the first action pushes, over noise that is the same throughout an episode."""
    rng = np.random.default_rng(0)
    made = []
    for _ in range(4):
        actions = rng.uniform(-1, 1, (12, 2))
        states = np.concatenate([[0], 0.3 * actions[:, 0].cumsum()])[:, None]
        bar = np.exp(-8 * (np.linspace(-1, 1, 16) - states) ** 2)[:, None, :, None]
        frames = 95 * bar + rng.uniform(0, 160, (1, 16, 16, 3))
        agent = bar[..., 0].repeat(16, 1) > 0.1
        truth = {"states": states, "agent_mask": agent, "distractor_mask": ~agent}
        made.append(clear_nb.Episode(frames.astype("u1"), actions, states[1:, 0], **truth))
    return made


def ends(curves: pd.DataFrame) -> Numbers:
    """The first and the last value of each loss term."""
    numbers = {}
    for name in curves.columns.drop("update", errors="ignore"):
        numbers[f"first {name}"], numbers[f"last {name}"] = curves[name].dropna().iloc[[0, -1]]
    return numbers


def spread(name: str, values: np.ndarray) -> Numbers:
    return {f"mean {name}": np.abs(values).mean(), f"spread of {name}": values.std(0).mean()}


def of_method(name: str, settings: Mapping[str, Any], folder: Path) -> Numbers:
    data = clear_nb.write_dataset(episodes(), folder / "data")
    options = {"preset": "tiny", "device": "cpu", "settings": settings}
    run = clear_nb.train(data, name, out=folder / "run", policy=False, **options)
    seen = data[0].states if run.model.observes == "states" else data[0].frames
    return ends(run.curves()) | spread("features", run.encode(seen, data[0].actions))


def of_learner(method: str, settings: Mapping[str, Any], folder: Path) -> Numbers:
    data = clear_nb.write_dataset(episodes(), folder / "data")
    options = {"preset": "tiny", "device": "cpu", "settings": settings}
    run = clear_nb.train(data, method, out=folder / "run", **options)
    policy = run.policy()
    actions = np.array([policy.act(seen) for seen in getattr(data[0], run.model.observes)])
    return ends(run.curves("policy")) | spread("actions", actions)


def of_agent(name: str, settings: Mapping[str, Any], folder: Path) -> Numbers:
    replay = Replay(folder)
    for episode in episodes():
        replay.add(episode)
    replay.recall(len(replay))
    torch.manual_seed(0)
    config = resolve_transfer_settings(name, "tiny", settings).model
    agent = AGENTS[name].kind(Spec(16, 16, [-1, -1], [1, 1], state_size=1), config)
    step = OnlineUpdate(agent)
    terms = [step(agent.sample_batch(replay, 3, 4), update) for update in range(4)]
    policy = OnlinePolicy(agent, explore=True)
    actions = np.array([policy.act(seen) for seen in getattr(episodes()[0], agent.observes)])
    curves = pd.DataFrame([{key: term.item() for key, term in row.items()} for row in terms])
    return ends(curves) | spread("actions", actions)


def of_physics(tasks: Sequence[str], folder: Path) -> Numbers:
    numbers = {}
    for task in tasks:
        simulator = open_simulator(task)
        push = np.linspace(-0.5, 1, simulator.action_size)
        played = record(simulator, lambda _, push=push: push, seed=0, steps=8)
        numbers |= spread(f"{task} states", played.states) | {
            f"{task} return": played.rewards.sum()
        }
    return numbers


def of_distraction(name: str, folder: Path) -> Numbers:
    """Mean colours of the quarters of a frame, which any renderer agrees on to a grey level."""
    env = DistractedEnv(make_world("cheetah-run", name, 32))
    env.reset(seed=0)
    for _ in range(8):
        frame, *_, info = env.step(np.linspace(-1, 1, 6))
    quarters = frame.reshape(2, 16, 2, 16, 3).mean((1, 3)).ravel()
    numbers = {f"colour {index}": value for index, value in enumerate(quarters)}
    return numbers | {"distractor": 255 * np.abs(info.get("distractor", 0)).mean()}


def subjects() -> dict[str, tuple[int, Callable[[Path], Numbers]]]:
    """Each thing that has a revision: that revision, and how to take its fingerprint."""
    suites = {
        "dm_control": TASKS,
        "gymnasium": ["gymnasium.Pusher-v5"],
        "metaworld": ["metaworld.drawer-open"],
    }
    found = {}
    for name, tasks in suites.items():
        found[f"suite {name}"] = (SUITES[name].revision, partial(of_physics, tasks))
    for name in sorted(METHODS.built_in):
        settings = {} if name in WITHOUT_MUON else ADAM_ALONE
        found[f"method {name}"] = (METHODS[name][0].revision, partial(of_method, name, settings))
    for name in sorted(LEARNERS.built_in):
        settings = {"policy.algorithm": name, "policy.learning_rate": 1e-3}
        found[f"learner {name}"] = (LEARNERS[name].revision, partial(of_learner, "state", settings))
    for name in ("clear", "drqv2"):
        found[f"recipe {name}"] = (METHODS[name][0].revision, partial(of_method, name, {}))
    both = METHODS["invdyn"][0].revision + LEARNERS["td3bc"].revision - 1  # rises with either
    found["recipe td3bc on invdyn"] = (both, partial(of_learner, "invdyn", {}))
    for name in sorted(AGENTS.built_in):
        kind = AGENTS[name].kind
        first = {"model.channels": 0} if hasattr(kind.Config, "channels") else {}
        found[f"agent {name}"] = (kind.revision, partial(of_agent, name, first))
    for name in ("diswm", "td-mpc2"):
        found[f"recipe {name}"] = (AGENTS[name].kind.revision, partial(of_agent, name, {}))
    for name, revision in REVISIONS.items():
        found[f"distraction {name}"] = (revision, partial(of_distraction, name))
    return found


if __name__ == "__main__":
    recorded = json.loads(FILE.read_text()) if FILE.exists() else {}
    for subject, (revision, take) in subjects().items():
        if revision > recorded.get(subject, {"revision": 0})["revision"]:
            with tempfile.TemporaryDirectory() as scratch:
                taken = take(Path(scratch))
            numbers = {key: float(f"{value:.7g}") for key, value in taken.items()}
            recorded[subject] = {"revision": revision, "numbers": numbers}
            print(f"Recorded revision {revision} of the {subject}.")
    lines = [f"{json.dumps(key)}: {json.dumps(recorded[key])}" for key in sorted(recorded)]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
