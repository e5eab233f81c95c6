"""Exported encoders, policies and features, used as a stranger to clear_nb would use them."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb.data.windows import Spec
from clear_nb.runs.catalogue import METHODS, method_class
from clear_nb.runs.exporting import _check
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
    clear_nb.export_run(run, tmp_path / "out")

    monkeypatch.setenv("PYTHONPATH", str(root / ".tools/peers"))
    command = [sys.executable, "-c", recipe, "out"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    error = float(printed.stdout.split("held-out action error:")[1])
    assert 1 < error < 180**2  # in the robot's own units, of which the widest spans 180
