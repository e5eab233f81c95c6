"""Exported encoders, policies and features, used as a stranger to clear_nb would use them."""

import errno
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import minari
import numpy as np
import onnxruntime
import pytest
import torch

import clear_nb
from clear_nb.data.windows import Spec
from clear_nb.data.world_file import describe_world
from clear_nb.runs.catalogue import METHODS, method_class
from clear_nb.runs.exporting import _check, _Encoder, _programs, _trace
from clear_nb.runs.settings import resolve_settings

pytestmark = pytest.mark.usefixtures("quick_figures")

STRANGER = """
import sys

sys.modules["clear_nb"] = None  # importing it now fails
import numpy as np
import torch

for folder in sys.argv[1:]:
    encoder = torch.export.load(f"{folder}/encoder.pt2").module()
    policy = torch.export.load(f"{folder}/policy.pt2").module()
    given = {key: torch.tensor(value) for key, value in np.load(f"{folder}/given.npz").items()}
    memories, outputs = [encoder.start.repeat(3, 1), policy.start], {"features": [], "actions": []}
    for time, (seen, last) in enumerate(zip(given["seen"], given["last"])):
        if time == 4:
            memories[0][2] = 0  # the third episode starts again here
        features, memories[0] = encoder(seen, last, memories[0])
        action, memories[1] = policy(seen[:1], memories[1])
        outputs["features"].append(features)
        outputs["actions"].append(action[0])
    np.savez(f"{folder}/got.npz", **{key: torch.stack(value) for key, value in outputs.items()})
"""


@pytest.fixture
def robot(episodes, tmp_path):
    rng = np.random.default_rng(0)
    made = [replace(one, states=rng.random((9, 3))) for one in episodes(8, 8, 8)]
    made[1] = replace(made[1], terminated=True)
    return clear_nb.write_dataset(made, tmp_path / "data")


def test_programs_give_the_runs_answers_without_clear_nb(robot, cli, tmp_path):
    """A recurrent state, a frame stack with an actor of its own, and no memory at all."""
    runs = {}
    for name in ("clear", "bc", "state"):
        run = runs[tmp_path / f"{name} é"] = clear_nb.train(
            robot, name, preset="tiny", out=tmp_path / name, device="cpu"
        )
        assert cli("export", run.path, "--out", tmp_path / f"{name} é", "--no-features")[0] == 0
        seen = np.stack([getattr(one, run.model.observes) for one in robot], 1)
        last = np.stack([one.actions[np.arange(9) - 1] for one in robot], 1)  # the first is ignored
        np.savez(tmp_path / f"{name} é" / "given.npz", seen=seen, last=last)
    subprocess.run([sys.executable, "-c", STRANGER, *runs], cwd=tmp_path, check=True)

    for folder, run in runs.items():
        got, policy = np.load(folder / "got.npz"), run.policy()
        seen = [getattr(one, run.model.observes) for one in robot]
        for row, first in enumerate([0, 0, 4]):
            wanted = run.encode(seen[row][first:], robot[row].actions[first:])
            np.testing.assert_allclose(got["features"][first:, row], wanted, atol=1e-4)
        np.testing.assert_allclose(got["actions"], [policy.act(x) for x in seen[0]], atol=1e-3)


@pytest.mark.parametrize("name", sorted(METHODS.built_in - {"dinov2"}))
def test_every_methods_memory_can_be_packed(name):
    spec = Spec(16, 24, [-1, -1], [1, 1], state_size=3)
    _check(method_class(name)(spec, resolve_settings(name, "tiny").model).eval(), name)


@pytest.mark.parametrize("name", sorted(METHODS.built_in - {"dinov2"}))
def test_every_methods_export_at_its_defaults_takes_any_batch(name):
    spec = Spec(16, 24, [-1, -1], [1, 1], state_size=3)
    encoder = _Encoder(method_class(name)(spec, resolve_settings(name, "quick").model).eval())
    features, _ = _trace(encoder).module()(*encoder.examples(3).values())
    assert len(features) == 3


def test_a_step_that_fixes_the_batch_size_is_refused(robot, tmp_path):
    class Counter(clear_nb.Method):
        feature_size = 2

        def step(self, memory, action, frame):
            return action + torch.ones(len(action), 2), action

    clear_nb.register_method("counter", Counter)
    run = clear_nb.train(robot, "counter", preset="tiny", out=tmp_path / "run", policy=False)
    with pytest.raises(clear_nb.UserError, match="one batch size"):
        clear_nb.export_run(run, tmp_path / "out")


def test_a_memory_that_grows_is_refused(robot, tmp_path):
    class Hoarder(clear_nb.Method):
        feature_size = 2

        def step(self, memory, action, frame):
            return action, action if memory is None else torch.cat([memory, action], 1)

    clear_nb.register_method("hoarder", Hoarder)
    run = clear_nb.train(robot, "hoarder", preset="tiny", out=tmp_path / "run", policy=False)
    with pytest.raises(clear_nb.UserError, match="Cannot export 'hoarder'"):
        clear_nb.export_run(run, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_features_are_saved_as_transitions(robot, tmp_path, monkeypatch):
    monkeypatch.setattr("clear_nb.runs.exporting._traced", lambda program: b"")
    run = clear_nb.train(robot, preset="tiny", out=tmp_path / "run", policy=False)
    written = clear_nb.export_run(run, tmp_path / "out")
    assert [path.name for path in written] == ["encoder.pt2", "features.npz"]
    arrays = {key: value.reshape(3, 8, -1) for key, value in np.load(written[1]).items()}
    for number, episode in enumerate(robot):
        features = run.encode(episode.frames, episode.actions)
        np.testing.assert_allclose(arrays["observations"][number], features[:-1], atol=1e-5)
        np.testing.assert_allclose(arrays["next_observations"][number], features[1:], atol=1e-5)
        assert np.array_equal(arrays["actions"][number], episode.actions)
        assert np.array_equal(arrays["rewards"][number, :, 0], episode.rewards)
    flags = {k: np.flatnonzero(arrays[k]).tolist() for k in ("terminals", "timeouts", "held_out")}
    assert flags == {"terminals": [15], "timeouts": [7, 23], "held_out": list(range(16, 24))}
    with pytest.raises(clear_nb.UserError, match="Use a new folder"):
        clear_nb.export_run(run, run.path)


def test_d3rlpy_trains_on_an_export_by_the_how_tos_recipe(robot, tmp_path, monkeypatch):
    root = Path(__file__).parents[1]
    if not (root / ".tools/peers").exists():
        pytest.skip("`make test` installs d3rlpy")
    cells = json.loads((root / "nbs/howto/other_tools.ipynb").read_bytes())["cells"]
    page = "".join(line for cell in cells for line in cell["source"])
    [recipe] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setattr("clear_nb.runs.exporting._traced", lambda program: b"")
    run = clear_nb.train(robot, preset="tiny", out=tmp_path / "run", policy=False)
    arrays = dict(np.load(clear_nb.export_run(run, tmp_path / "out")[-1]))
    arrays = {name: np.concatenate([values] * 4) for name, values in arrays.items()}
    for name in ("observations", "actions"):
        arrays[name][:, 0] = 15  # a constant
        arrays[name][3, 1] = 1e9  # a stray
    arrays["rewards"][5] = 1e30
    np.savez(tmp_path / "out/features.npz", **arrays)

    monkeypatch.setenv("PYTHONPATH", str(root / ".tools/peers"))
    command = [sys.executable, "-c", recipe.replace("=200", "=20"), "out"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    error = float(printed.stdout.split("held-out action error:")[1])
    assert 1 < error < 180**2  # in the robot's own units, of which the widest spans 180


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """An export of a robot's run whose request holds a path, as an earlier release's may."""
    home = tmp_path_factory.mktemp("private")
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(9, 16, 16, 3), dtype=np.uint8)
    episode = clear_nb.Episode(
        frames, rng.random((8, 2)), rng.random(8), proprio=rng.random((9, 3))
    )
    data = clear_nb.write_dataset([episode], home / "data")
    clear_nb.train(data, "bc", preset="tiny", out=home / "run")
    manifest = json.loads((home / "run/run.json").read_text())
    manifest["request"]["origin"]["env"] = f"{home}/my envs/arm.py:make"
    (home / "run/run.json").write_text(json.dumps(manifest))
    clear_nb.export_run(home / "run", home / "out", onnx=True)
    return home


def test_an_export_holds_no_local_path(shared):
    places = [shared, Path(clear_nb.__file__).parent, Path(torch.__file__).parent]
    for file in (shared / "out").iterdir():
        assert not [place for place in places if str(place).encode() in file.read_bytes()], file
    assert '"arm.py:make"' in (shared / "out/export.json").read_text()


def test_a_bad_reading_does_not_reach_an_exported_memory(shared):
    policy = torch.export.load(shared / "out/policy.pt2").module()
    frame, bad = torch.zeros(2, 16, 16, 3, dtype=torch.uint8), torch.zeros(2, 3)
    memory = policy(frame, bad, policy.start.repeat(2, 1))[1]
    bad[0, 1] = torch.nan
    with pytest.raises(RuntimeError, match="NaN"):
        policy(frame, bad, memory)
    inputs = {"frame": frame.numpy() + 9, "proprio": bad.numpy(), "memory": memory.numpy()}
    action, after = onnxruntime.InferenceSession(shared / "out/policy.onnx").run(None, inputs)
    assert np.isnan(action[0]).all() and np.isfinite(action[1]).all()
    assert np.array_equal(after[0], memory[0]) and not np.array_equal(after[1], memory[1])


def test_an_export_refuses_frames_that_are_not_bytes(shared):
    policy = torch.export.load(shared / "out/policy.pt2").module()
    with pytest.raises(RuntimeError, match="dtype"):
        policy(torch.zeros(1, 16, 16, 3), torch.zeros(1, 3), policy.start)


def test_a_native_policy_brightens_frames_as_the_import_did(tmp_path):
    rng = np.random.default_rng(0)
    frames = rng.integers(100, size=(9, 16, 16, 3), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", frames=frames, actions=rng.random((8, 2)))
    data = clear_nb.load_dataset(tmp_path / "a.npz", pixel_range=(10, 99))
    native = _programs(clear_nb.train(data, "bc", preset="tiny", out=tmp_path / "run"))[
        "native_policy"
    ]
    native.act = lambda frame, proprio, memory: frame
    assert np.array_equal(native(torch.tensor(frames), None), data[0].frames)


def test_an_export_replaces_the_last_one_whole(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("clear_nb.runs.exporting._traced", lambda program: b"")
    out = shutil.copytree(shared / "out", tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    manifest = (out / "export.json").read_text()
    (out / "export.json").write_text(manifest.replace("arm.py", "/home/jo/arm.py"))
    generator = torch.get_rng_state()
    clear_nb.export_run(shared / "run", out, features=False)
    names = {path.name for path in out.glob("[a-z]*")}
    assert names == {"export.json", "encoder.pt2", "policy.pt2", "notes.txt"}
    assert (out / "export.json").read_text() == manifest
    assert torch.equal(torch.get_rng_state(), generator)


def test_minari_gets_no_rewards_that_the_data_lacks(episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(4, rewards=False), tmp_path / "data")
    folder = clear_nb.export_minari(data, tmp_path / "arm-v0")
    assert np.isnan(minari.MinariDataset(folder / "data")[0].rewards).all()
    assert clear_nb.load_dataset(folder).digest == data.digest


def test_minari_recovers_the_datas_world(data, tmp_path):
    theirs = minari.MinariDataset(clear_nb.export_minari(data, tmp_path / "cheetah-v0") / "data")
    env = theirs.recover_environment()
    assert describe_world(env.unwrapped.world).items() <= data.origin.items()
    assert env.observation_space == theirs.observation_space
    assert env.action_space == theirs.action_space


def test_a_full_disk_leaves_no_minari_export(episodes, tmp_path):
    resource = pytest.importorskip("resource")
    data = clear_nb.write_dataset(episodes(*[20] * 9), tmp_path / "data")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        with pytest.raises(OSError) as error:
            clear_nb.export_minari(data, tmp_path / "arm-v0")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert error.value.errno == errno.EFBIG and list(tmp_path.iterdir()) == [data.path]
