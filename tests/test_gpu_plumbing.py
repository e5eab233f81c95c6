"""What stands between a GPU and a run: Slurm's options, `make gpu`, and a bare checkout."""

import json
import ntpath
import runpy
from importlib.metadata import PackageNotFoundError
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb.runs import provenance
from clear_nb.studies import slurm
from clear_nb.studies.slurm import sbatch_options

CPU = torch.device("cpu")
TOOL = runpy.run_path(str(Path(__file__).parents[1] / "tools/gpu.py"))


@pytest.mark.parametrize(
    ("given", "device", "added"),
    [
        ({}, "cuda", True),
        ({}, "cpu", False),
        ({"mem-per-gpu": "8G"}, "auto", True),
        ({"cpus_per_gpu": "4"}, "cuda", True),
        ({"gpu-bind": "closest"}, "cuda", True),
        ({"gres": "scratch:10G"}, "cuda", True),
        ({"gres": "scratch:10G"}, "cpu", False),
        ({"gres": "scratch:10G,gpu:a100:1", "mem-per-gpu": "8G"}, "cuda", False),
        ({"gres": "shard:1"}, "cuda", False),
        ({"gpus": "1"}, "cuda", False),
        ({"tres-per-task": "gres/gpu:1"}, "cuda", False),
    ],
)
def test_a_run_asks_for_a_gpu_once_and_rendering_never(given, device, added):
    assert ("gpus_per_node" in sbatch_options(given, device, data=False)) == added
    rendering = sbatch_options(given, device, data=True)
    assert "gpu" not in str(rendering) and ("scratch" in str(rendering)) == (
        "scratch" in str(given)
    )


def test_cores_are_asked_for_in_one_way():
    assert "cpus_per_task" not in sbatch_options({"cpus-per-gpu": "4"}, "cuda", data=False)
    assert sbatch_options({"cpus-per-gpu": "4"}, "cuda", data=True)["cpus_per_task"] == "2"


@pytest.mark.parametrize(
    ("partition", "device", "expected"),
    [
        (None, "auto", "auto"),
        ("fast", "auto", "cuda"),
        ("fast,usual", "auto", "auto"),
        ("fast", "cpu", "cpu"),
    ],
)
def test_auto_takes_a_gpu_where_the_partition_has_them(partition, device, expected, monkeypatch):
    listing = SimpleNamespace(stdout="usual* (null)\nfast scratch:1T,gpu:a100:4(S:0-1)\n")
    monkeypatch.setattr(slurm, "subprocess", SimpleNamespace(run=lambda *_, **__: listing))
    monkeypatch.setattr(slurm, "shutil", SimpleNamespace(which=str))
    for name in ("CLEAR_NB_DEVICE", "SBATCH_PARTITION"):
        monkeypatch.delenv(name, raising=False)
    assert slurm._device_there(device, {"partition": partition} if partition else {}) == expected


@pytest.mark.parametrize(
    ("limit", "minutes"),
    [("90", 90), ("10:30", 11), ("8:00:00", 480), ("2-12", 3600), ("1-0:30", 1470)]
    + [("0-1:02:03", 63), ("0", 525_600), ("unlimited", 525_600)],
)
def test_submitit_is_told_the_time_limit(limit, minutes, tmp_path, monkeypatch):
    executor = pytest.importorskip("submitit").SlurmExecutor
    told = {}

    def submit_array(self, work):
        told.update(self.parameters)
        return [SimpleNamespace(job_id="1")]

    monkeypatch.setattr(executor, "affinity", lambda self: 1)
    monkeypatch.setattr(executor, "submit_array", submit_array)
    options = sbatch_options({"time": limit}, "cpu", data=False)
    assert list(slurm._submit(tmp_path, {"job": print}, options, None)) == [{"job": "1"}]
    assert told["time"] == minutes and told["additional_parameters"]["time"] == limit


def test_a_time_that_slurm_would_not_read_is_refused():
    with pytest.raises(UserError, match="time='2h'"):
        sbatch_options({"data.time": "2h"}, "cpu", data=False)


def test_no_step_of_make_gpu_holds_up_the_others(tmp_path, monkeypatch):
    step, tried = TOOL["Step"], []
    steps = {name: step([name], resumes=name == "long") for name in ("long", "hangs", "bad", "ok")}
    outcomes = {"long": [None, None, True], "hangs": [None], "bad": [False, True], "ok": [True]}

    def attempt(step, seconds):
        tried.append(step.words[0])
        return outcomes[tried[-1]].pop(0)

    monkeypatch.setitem(TOOL["work"].__globals__, "attempt", attempt)
    for _ in range(4):
        log = TOOL["work"](steps, tmp_path / "steps.json", 60, retry=False)
    assert tried == ["long", "hangs", "bad", "ok", "long", "long"]
    assert [name for name in steps if log[name]["passed"]] == ["long", "ok"]
    outcomes["hangs"] = [True]
    log = TOOL["work"](steps, tmp_path / "steps.json", 60, retry=True)
    assert all(entry["passed"] for entry in log.values())


def test_a_step_is_stopped_when_its_time_is_up():
    assert TOOL["attempt"](TOOL["Step"](["-c", "import time; time.sleep(600)"]), 0) is None


def test_a_checkout_that_is_not_installed_knows_its_version(tmp_path, monkeypatch):
    def missing(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(provenance, "version", missing)
    provenance.write_provenance(tmp_path, SimpleNamespace(path=tmp_path / "data"), CPU)
    assert (
        json.loads((tmp_path / "provenance.json").read_text())["clear_nb"] == clear_nb.__version__
    )


def test_data_on_another_windows_drive_has_only_its_absolute_place(tmp_path, monkeypatch):
    monkeypatch.setattr(provenance, "os", SimpleNamespace(path=ntpath))
    provenance.write_provenance(tmp_path, SimpleNamespace(path=PureWindowsPath("D:/data")), CPU)
    assert json.loads((tmp_path / "provenance.json").read_text())["dataset"] == ["D:\\data"]


def test_a_run_follows_its_data_unless_it_is_read_only(tmp_path, monkeypatch):
    def read_only(path, value):
        raise PermissionError(path)

    for name in ("first", "second", "third"):
        if name == "third":
            monkeypatch.setattr(provenance, "write_json", read_only)
        provenance.write_provenance(tmp_path, SimpleNamespace(path=tmp_path / name), CPU)
    assert json.loads((tmp_path / "provenance.json").read_text())["dataset"][0] == "second"
