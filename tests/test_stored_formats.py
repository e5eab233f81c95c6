"""Files that release 0.1.0 wrote. Every later release must open them: never make them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import clear_nb
from clear_nb import UserError
from clear_nb._bench.bench import _stored
from clear_nb._bench.table import bench_table
from clear_nb.data.world_file import load_world

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def home(tmp_path):
    shutil.unpack_archive(STORED / "data-and-run-1.zip", tmp_path)
    return tmp_path


def open_everything(home):
    run = clear_nb.load_run(home / "run", "cpu")
    return run.dataset(), run.policy(), load_world(run.path), clear_nb.evaluate(run)


def test_a_stored_dataset_and_run_give_what_they_gave(home):
    expected = json.loads((home / "expected.json").read_text())
    data, policy, world, metrics = open_everything(home)
    run, episode = clear_nb.load_run(home / "run", "cpu"), data[1]
    sums = {name: np.sum(getattr(episode, name), dtype=float) for name in expected["sums"]}
    assert sums == pytest.approx(expected["sums"]) and data.path == home / "data"
    assert (world.task, len(world.clips), metrics) == ("cartpole-swingup", 1, expected["metrics"])
    found = {
        "features": run.encode(episode.frames, episode.actions)[-1],
        "mask": run.separate(episode.frames, episode.actions).mask[-1, 0],
        "actions": [policy.act(frame) for frame in episode.frames],
    }
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-4, err_msg=name)


def test_a_stored_transfer_on_outlines_acts_on_them_and_trains_no_further(tmp_path):
    shutil.unpack_archive(STORED / "transfer-1.zip", tmp_path)
    frame = 255 * np.random.default_rng(0).integers(2, size=(16, 16, 3), dtype=np.uint8)

    def acts_alike_in_a_negative():
        run = clear_nb.load_transfer(tmp_path, "cpu")
        return run.policy().act(frame) == run.policy().act(255 - frame)

    assert not acts_alike_in_a_negative()
    manifest = json.loads((tmp_path / "transfer.json").read_text())
    request = manifest["request"]
    request["settings"]["model"]["outlines"] = True
    (tmp_path / "transfer.json").write_text(json.dumps(manifest))
    assert acts_alike_in_a_negative()

    (tmp_path / "metrics.json").unlink()
    names = [request[key] for key in ("source", "target", "method")]
    with pytest.raises(UserError, match="begun with model.outlines"):
        clear_nb.transfer(*names, out=tmp_path, preset="tiny", device="cpu")


def test_a_stored_transfer_acts_as_it_did_and_a_later_one_is_refused(tmp_path):
    shutil.unpack_archive(STORED / "transfer-1.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    run = clear_nb.load_transfer(tmp_path, "cpu")
    policy = run.policy()
    actions = [policy.act(frame) for frame in run.replay()[0].frames]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-4)
    assert run.metrics() == expected["metrics"] and len(run.learning_curve()) == 2
    path = tmp_path / "transfer.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(UserError, match="transfer.json has format version 2"):
        clear_nb.load_transfer(tmp_path)


def test_a_stored_benchmark_is_read_and_a_later_one_refused(tmp_path):
    table = bench_table(_stored(STORED / "bench-1.json"))
    assert table.loc["TD3+BC update", "ours"] == "18.8 ms"
    later = json.loads((STORED / "bench-1.json").read_text()) | {"version": 2}
    (tmp_path / "later.json").write_text(json.dumps(later))
    with pytest.raises(UserError, match="later.json.*version"):
        _stored(tmp_path / "later.json")


@pytest.mark.parametrize(
    "name",
    ["data/dataset.json", "run/run.json", "run/policy.safetensors", "run/world.safetensors"],
)
def test_a_later_version_is_refused(name, home):
    if (path := home / name).suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    else:
        arrays = {key: value.copy() for key, value in load_file(path).items()}
        save_file(arrays, path, safe_open(path, "np").metadata() | {"version": "2"})
    with pytest.raises(UserError, match=f"{path.name} has format version 2.*Upgrade"):
        open_everything(home)


@pytest.mark.parametrize(
    "changes",
    [{"lengths": [20.0, 20]}, {"lengths": None}, {"terminated": []}, {"columns": {"frames": {}}}],
)
def test_an_edited_index_is_named(changes, home):
    path = home / "data" / "index.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(UserError, match="index.json is damaged"):
        clear_nb.load_dataset(path.parent)


@pytest.mark.parametrize(
    "name",
    [f"data/{name}" for name in ("dataset.json", "index.json", "frames.bin", "agent_mask.bin")]
    + [f"run/{name}.json" for name in ("run", "provenance", "metrics")]
    + [f"run/{name}.safetensors" for name in ("representation", "policy", "world")],
)
def test_a_half_copied_file_is_named(name, home):
    whole = (path := home / name).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=f"{path.name}.*Copy it again"):
        open_everything(home)
