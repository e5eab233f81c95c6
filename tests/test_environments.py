"""Gymnasium both ways: our tasks in its tools, and a user's environment in ours."""

import errno
import json
import os
import pickle
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial

import cloudpickle
import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Dict
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import FrameStackObservation, GrayscaleObservation, RescaleAction, TimeLimit

import clear_nb
from clear_nb import UserError
from clear_nb._base.contents import content_hash
from clear_nb._base.registry import receive
from clear_nb.data.sensors import load_sensors
from clear_nb.runs.playing import require_suitable
from clear_nb.runs.scoring import tested_in as env_of
from clear_nb.worlds import user_envs
from clear_nb.worlds.distractions import make_world
from clear_nb.worlds.environment import DistractedEnv
from clear_nb.worlds.user_envs import env_digest, env_to_send, opened

pytestmark = pytest.mark.usefixtures("quick_figures")

SLIDER = '''
import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Slider(gymnasium.Env):
    """It draws into one array, as fast environments do."""

    action_space = Box(-2, 2, (1,), np.float32)

    def __init__(self, size=16):
        self.observation_space = Box(0, 255, (size, size, 3), np.uint8)
        self.frame = np.zeros((size, size, 3), np.uint8)

    def observe(self):
        self.frame[:] = 0
        self.frame[:, int(self.place)] = 255
        return self.frame, {"state": np.array([self.place], np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(2, 14), 0
        return self.observe()

    def step(self, action):
        self.place, self.steps = np.clip(self.place + action[0], 0, 15), self.steps + 1
        frame, info = self.observe()
        return frame, 0.01 * (1 - abs(self.place - 8) / 8), False, self.steps == 6, info


def larger():
    return Slider(20)


def centre(observation, info):
    return 8 - info["state"]
'''


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "slider.py").write_text(SLIDER)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def recorded(home):
    return clear_nb.collect("slider:Slider", home / "data", episodes=3)


def test_a_seed_names_the_same_episode_as_in_our_own_tests():
    env = gymnasium.make("clear_nb/walker-walk-v0", size=16, render_mode="rgb_array")
    env = FrameStackObservation(gymnasium.wrappers.ClipAction(env), 2)
    ours = DistractedEnv(make_world("walker-walk", "multi-video", 16))
    first, _ = ours.reset(seed=5)
    second, reward, *_ = ours.step(np.ones(6))
    env.reset(seed=5)
    stack, paid, _, _, info = env.step(np.full(6, 3, np.float32))
    assert np.array_equal(stack, [first, second]) and paid == pytest.approx(reward)
    assert np.array_equal(env.render(), second)
    assert info.keys() == {"state", "agent_mask", "distractor_mask", "distractor"}


VECTORS = """
import gymnasium, numpy as np
import clear_nb

frames = []
for mode in ("async", "sync"):
    envs = gymnasium.make_vec("clear_nb/cartpole-swingup-v0", 2, mode, size=16)
    envs.reset(seed=0)
    frames.append(envs.step(np.ones((2, 1)))[0])
    envs.close()
assert np.array_equal(*frames) and not np.array_equal(*frames[0])
"""


def test_vector_environments_agree_in_and_out_of_process():
    subprocess.run([sys.executable, "-c", VECTORS], check=True, timeout=300)


def test_video_leaves_a_mujoco_task_as_it_was_and_shows_its_target():
    plain = gymnasium.make("Reacher-v5")
    env = clear_nb.VideoDistraction(gymnasium.make("Reacher-v5"), 32, camera={"elevation": -90})
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True, skip_close_check=True)
    for each in (plain, env):
        each.reset(seed=1)
    state, reward, *_ = plain.step(np.ones(2))
    frame, paid, _, _, info = env.step(np.ones(2))
    assert np.array_equal(info["state"], state) and paid == reward
    assert info["agent_mask"].any() and frame[info["distractor_mask"]].std() > 10
    assert np.array_equal(env.unwrapped.model.geom_rgba, plain.unwrapped.model.geom_rgba)
    with pytest.raises(UserError, match="not a MuJoCo environment"):
        clear_nb.VideoDistraction(gymnasium.make("Pendulum-v1"))


def test_collect_records_the_users_policy_as_it_was_played(home, cli):
    command = "collect", "slider.py:Slider", "--out", "data", "--policy", "slider:centre"
    status, printed = cli(*command, "--episodes", 3)
    assert status == 0 and "slider.py:Slider" in printed
    data = clear_nb.load_dataset("data")
    for episode in data:
        np.testing.assert_allclose(episode.actions, (8 - episode.states[:-1]).clip(-2, 2))
        assert episode.frames[:, 0, :, 0].argmax(1).tolist() == [int(x) for [x] in episode.states]
    assert len({episode.states[0, 0] for episode in data}) == 3
    assert "other settings" in cli(*command, "--episodes", 4)[0]


def test_an_id_that_observes_a_vector_is_drawn(tmp_path):
    [episode] = clear_nb.collect("InvertedPendulum-v5", tmp_path, episodes=1, steps=2)
    assert episode.frames.shape == (3, 48, 48, 3) and episode.frames.std() > 5
    assert episode.states.shape == (3, 4)


def test_returns_in_an_own_environment_are_kept(home, recorded, cli):
    run = clear_nb.train(recorded, "bc", preset="tiny", out="run")
    status, printed = cli("evaluate", "run", "--env", "slider:Slider")
    metrics = json.loads(printed)
    assert status == 0 and 0 < metrics["return_mean"] < 0.06 and "state_r2" in metrics
    (home / "slider.py").unlink()  # nothing that a folder names may be imported
    assert clear_nb.evaluate(run) == metrics
    page = clear_nb.write_report(run).read_text()
    assert "The policy, acting" in page and f"{metrics['return_mean']:#.3g}" in page


def test_other_episodes_leave_the_runs_own_returns_alone(recorded):
    run = clear_nb.train(recorded, "state", preset="tiny", out="run")
    usual = clear_nb.evaluate(run, env="slider:Slider")
    other = clear_nb.evaluate(run, env="slider:Slider", episodes=3, seed=9)
    assert clear_nb.evaluate(run)["return_mean"] == usual["return_mean"] != other["return_mean"]
    [path] = run.path.glob("metrics-env-*-3-episodes-seed-9.json")
    assert json.loads(path.read_text()) == other


class Unsighted(gymnasium.Env):
    action_space = Box(-1, 1, (1,))
    observation_space = Dict(joints=Box(-1, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        return {"joints": np.zeros(2, np.float32)}, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", r"actions are Discrete\(2\)"),
        (Unsighted(), "shows no image"),
        ("slider:larger", "frames differ from the data's: they are 20 x 20.*16 x 16"),
        ("clear_nb/cheetah-run-v0", r"takes 6 action\(s\), and the data has 1"),
        ("slider:absent", "has no function 'absent'"),
        ("nowhere.py:make", "does not exist"),
        ("slider:centre", "must take no arguments"),
    ],
)
def test_an_unsuitable_environment_gets_one_message(recorded, env, message):
    run = clear_nb.train(recorded, "bc", preset="tiny", out="run")
    with pytest.raises(UserError, match=message):
        clear_nb.evaluate(run, env=env)


@pytest.mark.parametrize("env", ["CartPole-v1", Unsighted()])
def test_a_refused_recording_leaves_no_folder(tmp_path, env):
    with pytest.raises(UserError):
        clear_nb.collect(env, tmp_path / "data")
    assert not (tmp_path / "data").exists()


STUDY = """
data = "data"
preset = "tiny"

[[grid]]
env = "slider:Slider"
methods = ["acro", "state"]
settings.policy.algorithm = ["bc", "iql"]

[[grid]]
method = "acro"
"""


@pytest.mark.filterwarnings("error:constrained_layout not applied")
def test_a_study_sweeps_on_own_data_with_and_without_an_environment(
    no_shortcuts, home, recorded, monkeypatch
):
    (home / "study.toml").write_text(STUDY)
    monkeypatch.chdir(home.parent)  # its paths are the file's
    clear_nb.run_study(home / "study.toml", home / "out", jobs=1)
    rows = clear_nb.load_results(home / "out/results.csv", home / "study.toml")
    assert rows["variant"].tolist()[:2] == [f"acro (policy.algorithm={x})" for x in ("bc", "iql")]
    assert (rows["status"] == "current").all() and rows["action_error"].notna().all()
    assert rows["score"].notna().tolist() == [True] * 5 + [False]
    assert (rows["variant"][4], rows["score"][4]) == ("state", pytest.approx(100))
    assert (clear_nb.load_results(home / "out/results.csv")["status"] == "current").all()

    table = (home / "out/report/return_mean.tex").read_text()
    assert r"\label{tab:return-mean}" in table and f"{rows['return_mean'][0]:.4f}" in table
    assert table.count(r"\bfseries") == 1
    assert rf"\bfseries {rows['return_mean'][:2].max():.4f}" in table
    assert (home / "out/report/score.pdf").read_bytes().startswith(b"%PDF")

    (home / "moved").mkdir()
    (home / "data").rename(home / "moved/data")
    (home / "study.toml").write_text(STUDY.replace('"data"', '"moved/data"'))
    again = clear_nb.load_results(home / "out/results.csv", home / "study.toml")
    pd.testing.assert_frame_equal(again, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('data = "data"\nenv = "slider:larger"', "frames differ from the data's"),
        ('data = "data"\ndistraction = "grid"', "distractions does not apply"),
        ('task = "cheetah-run"\nenv = "slider:Slider"', "Add data = PATH"),
        ('data = "data"\nsettings.model.shift = []', "empty list"),
        ('data = "data"\nsettings.model.shift = [1, -1]', "Bad setting model.shift=-1"),
    ],
)
def test_a_study_is_refused_before_it_trains(home, recorded, text, message):
    (home / "study.toml").write_text(f'method = "acro"\npreset = "tiny"\n{text}')
    with pytest.raises(UserError, match=message):
        clear_nb.run_study("study.toml", "out")
    assert not (home / "out").exists()


PAID = """
import json
from pathlib import Path

import gymnasium
from pay import PAY


def make():
    scale = json.loads((Path(__file__).parent / "scale.json").read_text())
    return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda _: PAY * scale)
"""


def first_reward(name):
    with opened(name, pictures=False) as env:
        env.reset(seed=0)
        return env.step([0])[1]


def test_a_named_environment_is_known_by_its_content(tmp_path):
    def project(folder, pay=1, scale=1):
        (tmp_path / folder).mkdir(exist_ok=True)
        for name, text in {"paid.py": PAID, "pay.py": f"PAY = {pay}", "scale.json": scale}.items():
            (tmp_path / folder / name).write_text(str(text))
        return f"{tmp_path / folder}/paid.py:make"

    path = [place for place in sys.path if not place.startswith(str(tmp_path.parent))]
    digest = env_digest(name := project("a"))
    assert first_reward(name) == 1
    assert env_digest(project("moved", pay="1  # a comment")) == digest
    shutil.rmtree(tmp_path / "moved")
    for change, reward in [({"pay": 2}, 2), ({"scale": 3}, 3)]:
        assert env_digest(project("a", **change)) != digest and first_reward(name) == reward
    assert first_reward(project("b", pay=5)) == 5 and first_reward(project("a", pay=4)) == 4
    assert sys.path[: len(path)] == path


def test_an_id_of_this_process_is_known_by_its_content_and_can_be_sent(monkeypatch):
    def register(pay, **options):
        def make(g=10):
            env = gymnasium.make("Pendulum-v1", g=g)
            return gymnasium.wrappers.TransformReward(env, lambda _: pay)

        spec = gymnasium.envs.registration.EnvSpec("Paid-v0", make, **options)
        monkeypatch.setitem(gymnasium.registry, "Paid-v0", spec)
        return env_digest("Paid-v0")

    others = [register(2), register(1, kwargs={"g": 5}), register(1, max_episode_steps=5)]
    assert register(1) == register(1) and len({*others, register(1)}) == 4
    digest = env_digest("Paid-v0")
    sent = cloudpickle.dumps(env_to_send("Paid-v0"))
    receive(pickle.loads(sent))
    register(2)
    assert first_reward("Paid-v0") == 2  # what this process sent does not outlive an edit
    monkeypatch.setattr(user_envs, "_THIS_PROCESS", "a worker")
    assert first_reward("Paid-v0") == 1 and env_digest("Paid-v0") == digest
    user_envs._RECEIVED.clear()


def test_weights_count_and_hashing_disturbs_nothing(tmp_path):
    network = torch.nn.Sequential(torch.nn.Linear(2, 2))
    with (tmp_path / "log").open("w") as network.log:
        before = content_hash(network.forward)
        network.log.write("still open")
    assert content_hash(network.forward) == before
    network[0].bias.data += 1e-3
    assert content_hash(network.forward) != before


class Dot(gymnasium.Env):
    """A square to steer. `observe` makes the observation from the picture and the place."""

    render_mode = "rgb_array"
    action_space = Box(-1, 1, (2,), np.float32)
    observation_space = Box(0, 255, (16, 16, 3), np.uint8)

    def __init__(self, observe=lambda picture, place: picture, pay=float, steps=5, **spaces):
        self.observe, self.pay, self.steps = observe, pay, steps
        vars(self).update(spaces)

    def render(self):
        picture = np.zeros((16, 16, 3), np.uint8)
        y, x = (6 * (self.place + 1)).astype(int)
        picture[y : y + 4, x : x + 4] = (250, 120, 30)
        return picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.uniform(-1, 1, 2), 0
        return self.observe(self.render(), self.place), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place, self.time = np.clip(self.place + action, -1, 1), self.time + 1
        seen = self.observe(self.render(), self.place)
        return seen, self.pay(self.place.sum()), False, self.time == self.steps, {}


def steering(gain, noise=0.0, stop=None):
    rng = np.random.default_rng(0)
    calls = []

    def act(observation, info):
        calls.append(1)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return gain * (observation.mean((0, 2))[[3, 12]] / 30 - 0.4) + rng.normal(0, noise, 2)

    return act


@pytest.mark.parametrize("stop", [None, 12])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_folder_never_passes_for_another_policys_or_environments(
    stop, noise, tmp_path, monkeypatch
):
    monkeypatch.setattr("clear_nb.data.writer._COMMIT_SECONDS", 0)
    with suppress(KeyboardInterrupt):
        clear_nb.collect(Dot(), tmp_path, policy=steering(1, noise, stop), episodes=4)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for env, gain, part in [
        (Dot(), 2, "policy"),
        (Dot(pay=lambda total: 2 * total), 1, "env"),
        (Dot(steps=6), 1, "env"),
    ]:
        with pytest.raises(UserError, match=f"this {part} does not give its episode"):
            clear_nb.collect(env, tmp_path, policy=steering(gain, noise, stop), episodes=4)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_stopped_recording_resumes_to_the_same_data(tmp_path, monkeypatch):
    monkeypatch.setattr("clear_nb.data.writer._COMMIT_SECONDS", 0)
    whole = clear_nb.collect(Dot(), tmp_path / "whole", policy=steering(1), episodes=4)
    policy = steering(1, stop=12)
    with pytest.raises(KeyboardInterrupt):
        clear_nb.collect(Dot(), tmp_path / "data", policy=policy, episodes=4)
    assert (
        clear_nb.collect(Dot(), tmp_path / "data", policy=policy, episodes=4).digest == whole.digest
    )


def test_a_noisy_policy_is_known_again_and_its_weights_count(home):
    (home / "noisy.py").write_text(
        "import numpy as np\nrng = np.random.default_rng()\ngain = np.load('gain.npy')\n"
        "def act(observation, info):\n    return gain + rng.normal(0, 0.1, 1)"
    )
    np.save("gain.npy", 0.5)
    call = partial(
        clear_nb.collect, f"{home}/slider.py:Slider", "data", policy="noisy:act", episodes=2
    )
    assert call().digest == call().digest
    assert home.name not in (home / "data/dataset.json").read_text()
    np.save("gain.npy", -0.5)
    with pytest.raises(UserError, match="this policy"):
        call()


def test_a_recording_of_the_first_release_is_reused_only_by_what_gives_it(home, recorded):
    path = recorded.path / "dataset.json"
    manifest = json.loads(path.read_text())
    del manifest["request"]["hashes"], manifest["request"]["action_bounds"]
    path.write_text(json.dumps(manifest))
    assert clear_nb.collect("slider:Slider", "data", episodes=3).digest == recorded.digest
    (home / "slider.py").write_text(SLIDER.replace("0.01", "0.02"))
    with pytest.raises(UserError, match="this env"):
        clear_nb.collect("slider:Slider", "data", episodes=3)


GOALS = Dict(place=Box(-1, 1, (2,)), goal=Box(-1, 1, (1,)))
ALIKE = {
    "colour stack": lambda: FrameStackObservation(Dot(), 3),
    "tuple": lambda: Dot(lambda picture, place: (picture, place), observation_space=None),
    "goals": lambda: Dot(lambda _, place: {"place": place, "goal": [0.5]}, observation_space=GOALS),
    "array reward": lambda: Dot(pay=np.atleast_1d),
    "double bounds": lambda: Dot(action_space=Box(-1, 1, (2,), float)),
}


@pytest.fixture(scope="module")
def dots(tmp_path_factory):
    return clear_nb.collect(Dot(), tmp_path_factory.mktemp("dots"), episodes=3)


@pytest.fixture(scope="module")
def dot_run(dots, tmp_path_factory):
    return clear_nb.train(dots, "bc", preset="tiny", out=tmp_path_factory.mktemp("dot-run"))


@pytest.mark.parametrize("kind", ALIKE)
def test_ordinary_environments_give_the_same_data_and_returns(kind, dots, dot_run, tmp_path):
    data = clear_nb.collect(ALIKE[kind](), tmp_path, episodes=3)
    for name in ("frames", "actions", "rewards"):
        np.testing.assert_allclose(data.columns[name], dots.columns[name], atol=1e-6)
    wanted = clear_nb.evaluate(dot_run, env=Dot())
    assert clear_nb.evaluate(dot_run, env=ALIKE[kind]()) == pytest.approx(wanted, abs=1e-5)


def test_the_state_of_a_goal_task_is_the_same_in_recording_and_in_testing(tmp_path):
    data = clear_nb.collect(ALIKE["goals"](), tmp_path / "data", episodes=2)
    assert data[0].states.shape == (6, 3) and (data[0].states[:, 0] == 0.5).all()
    run = clear_nb.train(data, "state", preset="tiny", out=tmp_path / "run")
    flat = Dot(lambda _, place: np.append(0.5, place), observation_space=Box(-1, 1, (3,)))
    assert clear_nb.evaluate(run, env=ALIKE["goals"]()) == clear_nb.evaluate(run, env=flat)


@pytest.mark.parametrize("depth", [3, 4])
@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_a_stack_of_grey_frames_is_recorded_as_its_newest(depth, padding, tmp_path):
    stack = FrameStackObservation(GrayscaleObservation(Dot()), depth, padding_type=padding)
    single = clear_nb.collect(GrayscaleObservation(Dot()), tmp_path / "single", episodes=2)
    assert clear_nb.collect(stack, tmp_path / "stack", episodes=2).digest == single.digest
    sensors = load_sensors(tmp_path / "stack", 16, 16, False)
    stack.reset(seed=0)
    seen = stack.step(np.ones(2, np.float32))[0]
    assert np.array_equal(sensors.frame(seen)[..., 0], seen[-1])


def test_an_action_is_within_bounds_that_single_precision_cannot_hold(tmp_path):
    env = Dot(action_space=Box(-0.1, 0.1, (2,), float))
    clear_nb.collect(env, tmp_path, policy=lambda observation, info: [1, -1], episodes=1)


class NoSeed(Dot):
    def reset(self):
        return super().reset()[0]


class FourValues(Dot):
    def step(self, action):
        return super().step(action)[:4]


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (NoSeed(), {}, "old Gym"),
        (FourValues(), {}, "old Gym"),
        (Dot(pay=lambda _: np.nan), {}, "reward must be one finite number"),
        (Dot(pay=lambda _: np.ones(2)), {}, "reward must be one finite number"),
        (Dot(), {"policy": lambda observation, info: [np.nan, 0]}, "not finite"),
        (Dot(pay=pytest.fail), {"steps": 120_000}, "limit of 100,000. Ask for fewer --steps"),
    ],
)
def test_a_bad_recording_gets_one_message(env, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        clear_nb.collect(env, tmp_path, **options)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Dot(pay=lambda _: np.nan), "reward must be one finite number"),
        (Dot(action_space=Box(100, 512, (2,))), "actions run from .*RescaleAction"),
        (RescaleAction(Dot(), -9, 9), "actions run from"),
        (Dot(steps=None), "not ended an episode in 1,000 steps.*TimeLimit"),
    ],
)
def test_a_test_that_would_mean_nothing_is_refused(env, message, dots, dot_run, monkeypatch):
    monkeypatch.setattr("clear_nb.worlds.checked_env.CheckedEnv.patience", 10)
    with pytest.raises(UserError, match=message):
        require_suitable(env, dots, "bc")
    with pytest.raises(UserError, match=message):
        clear_nb.evaluate(dot_run, env=env)


def test_returns_never_pass_for_another_environments(dot_run):
    first = clear_nb.evaluate(dot_run, env=TimeLimit(Dot(steps=None), 3))
    before = env_of(dot_run)
    (dot_run.path / "acting.gif").touch()
    second = clear_nb.evaluate(dot_run, env=TimeLimit(Dot(steps=None), 4))
    assert (
        clear_nb.evaluate(dot_run)["return_mean"] == second["return_mean"] != first["return_mean"]
    )
    assert env_of(dot_run) != before and not (dot_run.path / "acting.gif").exists()
    assert json.loads((dot_run.path / f"metrics-env-{before['digest']}.json").read_text()) == first


def test_a_read_only_run_is_scored_and_the_callers_generators_are_left_alone(dot_run, monkeypatch):
    def refuse(path, value):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    def generators():
        return pickle.dumps(
            [torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()]
        )

    wanted = clear_nb.evaluate(dot_run, env=Dot())
    (dot_run.path / "metrics.json").unlink()
    monkeypatch.setattr("clear_nb.runs.scoring.write_json", refuse)
    before = generators()
    assert clear_nb.evaluate(dot_run.path, env=Dot()) == wanted
    assert "action_error" in clear_nb.evaluate(dot_run.path) and generators() == before
