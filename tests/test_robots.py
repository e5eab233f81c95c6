"""Several cameras and joint readings, from a robot's log to an exported policy."""

import minari
import numpy as np
import onnxruntime
import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb.data.sensors import Sensors, read_state
from clear_nb.data.windows import Spec
from clear_nb.methods.chunks import Chunks, holding, traits
from clear_nb.runs.exporting import _programs
from clear_nb.runs.imitation import predicted_actions

pytestmark = pytest.mark.usefixtures("quick_figures")
SENSORS = ("top", "wrist", "joints")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The cameras show noise. The action is a joint's reading, in units far from 1."""
    folder = tmp_path_factory.mktemp("logs")
    rng = np.random.default_rng(0)
    for number in range(4):
        joints = rng.uniform(900, 1100, (41, 3)).astype(np.float32)
        top = rng.integers(256, size=(41, 30, 40, 3), dtype=np.uint8)
        wrist = rng.integers(256, size=(41, 20, 20, 3), dtype=np.uint8)
        actions = joints[:-1, :2] / 10
        np.savez(folder / f"{number}.npz", top=top, wrist=wrist, joints=joints, actions=actions)
    return folder


@pytest.fixture(scope="module")
def robot(logs, tmp_path_factory):
    out = tmp_path_factory.mktemp("robot")
    return clear_nb.import_dataset(logs, out, camera="top,wrist", proprio="joints", size=16)


def observations(logs, steps):
    log = dict(np.load(logs / "3.npz"))
    return [{name: log[name][step] for name in SENSORS} for step in range(steps)]


def test_the_command_sets_the_cameras_side_by_side(logs, robot, cli, tmp_path):
    options = "--camera", "top,wrist", "--proprio", "joints", "--size", 16
    status, printed = cli("import", logs, "--out", tmp_path / "data", *options)
    assert status == 0 and "16 x 32" in printed and "proprio" in printed
    assert clear_nb.load_dataset(tmp_path / "data").digest == robot.digest
    top = clear_nb.load_dataset(logs, camera="top", size=16)[3]
    assert np.array_equal(robot[3].frames[:, :12, :16], top.frames) and top.proprio is None
    assert np.array_equal(robot[3].proprio, np.load(logs / "3.npz")["joints"])
    assert "twice" in cli("import", logs, "--out", tmp_path / "b", "--camera", "top,top")[0]
    assert "no array 'arm'" in cli("info", logs, "--camera", "top", "--proprio", "arm")[0]


@pytest.mark.parametrize("method", ["clear", "clear-lens", "bc"])
def test_the_joints_reach_the_policy_and_its_exports(logs, robot, method, tmp_path, monkeypatch):
    stage = "training" if method == "bc" else "policy"
    settings = {f"{stage}.updates": 200, f"{stage}.batch": 32, f"{stage}.learning_rate": 0.01}
    settings |= {} if method == "bc" else {"policy.algorithm": "bc"}
    run = clear_nb.train(robot, method, preset="tiny", out=tmp_path / "run", settings=settings)
    metrics = clear_nb.evaluate(run)
    unit = run.spec.to_unit(robot[3].actions)
    assert metrics["repeat_error"] == pytest.approx(np.square(np.diff(unit, axis=0)).mean())
    assert metrics["action_error"] < unit.var() / 3  # the frames alone could not do that

    seen = observations(logs, 4)
    policy = run.policy()
    wanted = [policy.act(observation) for observation in seen]
    np.testing.assert_allclose(wanted[0], predicted_actions(run, robot, 3)[0], atol=0.01)

    programs = _programs(run)
    del programs["encoder"]  # each policy holds it, and test_exporting.py loads it alone
    monkeypatch.setattr("clear_nb.runs.exporting._programs", lambda run: programs)
    clear_nb.export_run(run, tmp_path / "out", features=False, onnx=method == "clear")
    native = torch.export.load(tmp_path / "out/native_policy.pt2").module()
    joined = torch.export.load(tmp_path / "out/policy.pt2").module()
    memory = native.start
    for step, observation in enumerate(seen):
        inputs = [torch.tensor(observation[name][None]) for name in SENSORS]
        stored = joined(torch.tensor(robot[3].frames[None, step]), inputs[-1], memory)[0]
        action, memory = native(*inputs, memory)
        np.testing.assert_allclose([action[0], stored[0]], [wanted[step]] * 2, atol=0.05)

    if method == "clear":
        session = onnxruntime.InferenceSession(tmp_path / "out/native_policy.onnx")
        names = [given.name for given in session.get_inputs()]
        assert names == ["camera_0", "camera_1", "proprio", "memory"]
        memory = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
        for observation, expected in zip(seen, wanted, strict=True):
            inputs = [*(observation[name][None] for name in SENSORS), memory]
            action, memory = session.run(None, dict(zip(names, inputs, strict=True)))
            np.testing.assert_allclose(action[0], expected, atol=0.05)


def test_a_missing_or_misshapen_sensor_is_named(logs, robot, tmp_path):
    run = clear_nb.train(robot, "bc", preset="tiny", out=tmp_path)
    [seen] = observations(logs, 1)
    for change, message in [
        ({"joints": None}, "no proprioception 'joints'"),
        ({"wrist": None}, "no camera 'wrist'"),
        ({"joints": np.zeros(4)}, "Expected 3 numbers of proprioception, not 4"),
        ({"top": seen["top"][1:]}, "29 x 40, and its camera 'top' gave 30 x 40"),
    ]:
        with pytest.raises(UserError, match=message):
            run.policy().act({k: v for k, v in (seen | change).items() if v is not None})
    assert "Predicted and recorded actions" in clear_nb.write_report(run).read_text()


def test_no_sensor_stands_in_for_another():
    frame = np.zeros((8, 8, 3), np.uint8)
    seen = {"left.rgb": frame, "right.rgb": frame + 1, "arm.pos": [1], "hand.pos": [2]}
    both = Sensors.of(seen, ["left.rgb", "right.rgb"], ["arm.pos", "hand.pos"])
    alone = Sensors.of(seen, ["left.rgb"], ["arm.pos"])
    for sensors, name in [
        *((both, name) for name in seen),
        (alone, "left.rgb"),
        (alone, "arm.pos"),
    ]:
        with pytest.raises(UserError, match=f"has no .* '{name}'"):
            sensors.read({key: value for key, value in seen.items() if key != name})
    assert both.read(seen | {"proprio": [7, 7]}).proprio.tolist() == [1, 2]
    logged = Sensors({"observation.images.top": (8, 8)}, None, ["observation.state"])
    assert logged.read({"pixels": {"top": frame, "side": frame + 1}, "state": [3]}).frame.max() == 0


def test_a_live_observation_is_converted_as_the_data_was():
    shades = np.arange(3, dtype=np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
    for kind, newest in [("newest last", 2), ("newest first", 0)]:
        assert (Sensors({"top": (8, 8)}, channels={"top": kind}).frame(shades) == newest).all()
    with pytest.raises(UserError, match="single grey frames"):
        Sensors({"top": (8, 8)}, channels={"top": "grey"}).frame(shades)
    floats = Sensors({"top": (8, 8)}, ranges={"top": (0, 1)})
    assert floats.frame(shades / 2)[0, 0].tolist() == [0, 128, 255]
    for wrong in (shades * 100.0, shades * np.nan):
        with pytest.raises(UserError, match="ran from 0 to 1"):
            floats.frame(wrong)
    assert read_state({"a": [1], "b": [2, 3]}, ["obs/b", "obs/a"]).tolist() == [2, 3, 1]


def test_a_refused_reading_leaves_the_memory_as_it_was(logs, robot, tmp_path):
    run = clear_nb.train(robot, "rssm", preset="tiny", out=tmp_path, settings={"policy.alpha": 0})
    first, second = observations(logs, 2)
    steady, troubled = run.policy(), run.policy()
    assert np.array_equal(steady.act(first), troubled.act(first))
    for joints in ([np.nan, 1, 1], [np.inf, 1, 1], [1e300, 1, 1], [1, 1], ["a", "b", "c"], None):
        with pytest.raises(UserError):
            troubled.act(second | {"joints": joints})
    assert np.array_equal(steady.act(second), troubled.act(second))


def test_another_dataset_is_encoded(robot, episodes, tmp_path, monkeypatch):
    monkeypatch.setattr("clear_nb.runs.exporting._traced", lambda program: b"")
    run = clear_nb.train(robot, "rssm", preset="tiny", out=tmp_path / "run", policy=False)
    other = clear_nb.write_dataset([robot[2]], tmp_path / "other")
    arrays = np.load(clear_nb.export_run(run, tmp_path / "out", encode=other.path)[-1])
    features = run.encode(robot[2].frames, robot[2].actions)
    np.testing.assert_allclose(arrays["observations"], features[:-1], atol=1e-5)
    assert np.array_equal(arrays["next_proprio"], robot[2].proprio[1:])
    wrong = clear_nb.write_dataset(episodes(3), tmp_path / "wrong")
    with pytest.raises(UserError, match="18 x 27.*16 x 32"):
        clear_nb.export_run(run, tmp_path / "no", encode=wrong)


def test_minari_opens_the_export_and_we_import_it_back(robot, cli, tmp_path, monkeypatch):
    assert cli("export-minari", robot.path, "--out", tmp_path / "arm-v0")[0] == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    theirs = minari.load_dataset("arm-v0")
    assert (theirs.total_episodes, theirs.total_steps) == (4, 160)
    assert np.array_equal(theirs[1].observations["frames"], robot[1].frames)
    assert np.array_equal(theirs[1].observations["proprio"], robot[1].proprio)
    back = clear_nb.load_dataset(tmp_path / "arm-v0", proprio="observations/proprio")
    for name in ("frames", "actions", "proprio"):
        assert np.array_equal(back.columns[name], robot.columns[name])
    assert "exists already" in cli("export-minari", robot.path, "--out", tmp_path / "arm-v0")[0]
    assert "end in a version" in cli("export-minari", robot.path, "--out", tmp_path / "arm")[0]


def arm(folder, targets=True):
    """Two joints lag behind smooth targets in other units. A third action is a gripper's."""
    rng = np.random.default_rng(0)
    episodes = []
    for _ in range(6):
        path = np.sin(np.arange(80)[:, None] * rng.uniform(0.05, 0.1, 3) + rng.uniform(0, 7, 3))
        joints = [path[0, :2]]
        for action in path[:, :2]:
            joints.append(joints[-1] + 0.5 * (action - joints[-1] if targets else action))
        frames = rng.integers(256, size=(81, 16, 16, 3), dtype=np.uint8)
        proprio = 900 - 50 * np.array(joints)[:, ::-1]
        episodes.append(clear_nb.Episode(frames, path, rewards=np.ones(80), proprio=proprio))
    return clear_nb.write_dataset(episodes, folder)


def test_position_targets_and_smooth_actions_are_found_from_the_data(robot, tmp_path):
    data = arm(tmp_path / "targets")
    assert (holding(data, Spec.of(data))[:, :2] != 0).tolist() == [[0, 1], [1, 0], [0, 0]]
    velocities = arm(tmp_path / "velocities", targets=False)
    assert not holding(velocities, Spec.of(velocities)).any()
    assert traits(data)["smooth_actions"] and not traits(robot)["smooth_actions"]


def test_a_chunks_code_gives_back_its_own_episodes_actions(tmp_path):
    data = arm(tmp_path)
    spec = Spec.of(data)
    chunks = Chunks(spec, 4)
    chunks.calibrate(data)
    episode = chunks.recode(data)[1]
    plans = chunks(torch.tensor(episode.actions), torch.tensor(episode.proprio[:-1]))
    ahead = np.minimum(np.arange(80)[:, None] + np.arange(4), 79)
    np.testing.assert_allclose(plans, spec.to_unit(data[1].actions)[ahead], atol=1e-4)
    assert chunks.reach[0, 0] < 0.3 < chunks.reach[0, 2]


@pytest.mark.parametrize("method", ["clear-lens", "bc"])
def test_a_chunk_is_followed_alike_by_the_policy_and_by_onnx(method, tmp_path):
    data = arm(tmp_path / "data")
    run = clear_nb.train(data, method, preset="tiny", out=tmp_path / "run")
    seen = [{"frames": data[5].frames[t], "proprio": data[5].proprio[t]} for t in range(6)]
    policy = run.policy()
    wanted = np.array([policy.act(observation) for observation in seen])
    np.testing.assert_allclose(wanted[::4], predicted_actions(run, data, 5)[:6:4], atol=1e-4)
    policy.reset()
    frozen = np.array([policy.act(seen[0]) for _ in seen])
    assert np.array_equal(frozen[:4], wanted[:4]) and not np.allclose(frozen[4], wanted[4])
    assert np.array_equal(frozen[4:], frozen[:2])  # its own past tells it nothing

    clear_nb.export_run(run, tmp_path / "out", features=False, onnx=True)
    session = onnxruntime.InferenceSession(tmp_path / "out/policy.onnx")
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    for observation, expected in zip(seen, wanted, strict=True):
        inputs = {"frame": observation["frames"][None], "proprio": observation["proprio"][None]}
        action, memory = session.run(None, inputs | {"memory": memory})
        np.testing.assert_allclose(action[0], expected, atol=1e-3)

    metrics = clear_nb.evaluate(run)
    unit = run.spec.to_unit(data[5].actions)
    later = unit[np.minimum(np.arange(1, 80)[:, None] + np.arange(8), 79)]
    assert metrics["chunk_repeat_error"] == pytest.approx(np.square(later - unit[:-1, None]).mean())
    assert metrics["repeat_error"] < metrics["hold_error"] < metrics["chunk_hold_error"]
    assert "2 of its 3 actions" in clear_nb.write_report(run).read_text()


class Sometimes:
    """Every fourth episode succeeds, at its second step alone."""

    episodes = 0

    def __init__(self, key):
        self.key = key

    def reset(self, seed=None):
        self.episodes += 1
        self.steps = 0
        return {"frames": np.zeros((16, 16, 3), np.uint8), "proprio": np.zeros(2)}, {}

    def step(self, action):
        self.steps += 1
        seen = {"frames": np.zeros((16, 16, 3), np.uint8), "proprio": np.zeros(2)}
        info = {self.key: float(self.steps == 2 and self.episodes % 4 == 0)}
        return seen, 0.0, False, self.steps == 3, info


def test_an_environment_that_reports_success_gets_a_rate_and_its_interval(tmp_path):
    settings = {"evaluation.episodes": 20}
    run = clear_nb.train(
        arm(tmp_path / "data"), "bc", preset="tiny", out=tmp_path / "run", settings=settings
    )
    for key in ("success", "is_success"):
        metrics = clear_nb.evaluate(run, env=Sometimes(key))
        found = [metrics[f"success_{name}"] for name in ("low", "rate", "high")]
        assert found == pytest.approx([0.112, 0.25, 0.469], abs=1e-3)
    assert "success_rate" in clear_nb.evaluate(run)
    assert "success_rate" not in clear_nb.evaluate(run, env=Sometimes("other"))
    assert "success_rate" not in clear_nb.evaluate(run)


def test_an_arms_rows_are_current_without_their_study_file(tmp_path):
    arm(tmp_path / "data")
    (tmp_path / "study.toml").write_text('data = "data"\nmethod = "bc"\npreset = "tiny"\n')
    clear_nb.run_study(tmp_path / "study.toml", tmp_path / "study", jobs=1)
    rows = clear_nb.load_results(tmp_path / "study/results.csv")
    assert (rows["status"] == "current").all() and rows["chunk_action_error"].notna().all()
