"""The paths that only a CUDA GPU takes."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import clear_nb
from clear_nb._base import checkpoints
from clear_nb._base.checkpoints import load_tree
from clear_nb.agents.offline.td3bc import TD3BC, TD3BCConfig
from clear_nb.data import windows as sampling
from clear_nb.data.transitions import Steps
from clear_nb.data.windows import Spec, Windows
from clear_nb.methods.clear import Clear, ClearConfig
from clear_nb.runs.catalogue import AGENTS, METHODS, method_class
from clear_nb.runs.settings import resolve_settings
from clear_nb.training import loop
from clear_nb.training._cuda import ReplayedUpdate
from clear_nb.training.graph import GraphUpdate
from clear_nb.training.together import UpdateTogether
from clear_nb.training.update import Schedule, Update

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CUDA = torch.device("cuda")
SMALL = ClearConfig("conv", embedding_size=16, stochastic_size=4, deterministic_size=16)


@pytest.fixture
def own(episodes, tmp_path):
    return clear_nb.write_dataset(episodes(12, 12, 12), tmp_path / "data")


@pytest.mark.parametrize("compiled", [False, True])
def test_a_run_from_the_gpu_opens_on_the_cpu(own, tmp_path, compiled):
    settings = {"training.compile": compiled, "policy.compile": compiled}
    run = clear_nb.train(own, preset="tiny", out=tmp_path / "run", device="cuda", settings=settings)
    runs = (run, clear_nb.load_run(run.path, device="cpu"))
    features = [one.encode(own[0].frames, own[0].actions) for one in runs]
    np.testing.assert_allclose(*features, atol=1e-2)


@pytest.mark.parametrize("name", sorted(METHODS.built_in - {"state", "true-mask", "dinov2"}))
def test_every_method_trains_and_acts_as_on_the_cpu(own, tmp_path, name):
    run = clear_nb.train(own, name, preset="tiny", out=tmp_path / "run", device="cuda")
    runs = (run, clear_nb.load_run(run.path, device="cpu"))
    np.testing.assert_allclose(*(one.policy().act(own[0].frames[0]) for one in runs), atol=0.5)


@pytest.mark.parametrize("name", sorted(METHODS.built_in - {"state", "true-mask", "dinov2"}))
def test_every_methods_replayed_update_is_its_plain_one(own, name):
    found = []
    for kind in (Update, ReplayedUpdate):
        torch.manual_seed(0)
        model = method_class(name)(Spec.of(own), resolve_settings(name, "tiny").model).cuda()
        step, draw = kind(model, Schedule(12, warm_up=8)), model.batches(own, 4, 4, CUDA)
        found.append([torch.manual_seed(update) and step(draw(), update) for update in range(12)])
    assert_close(*found, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("name", AGENTS)
def test_every_online_agent_learns_and_acts_as_on_the_cpu(tmp_path, name):
    pytest.importorskip("dm_control")
    tasks = ("finger-spin", "cartpole-swingup")
    run = clear_nb.transfer(*tasks, name, preset="tiny", out=tmp_path, device="cuda")
    runs, frame = (run, clear_nb.load_transfer(tmp_path, "cpu")), run.replay()[0].frames[0]
    np.testing.assert_allclose(*(one.policy().act(frame) for one in runs), atol=0.05)


def test_a_stopped_gpu_run_resumes_on_either_device(own, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    path, done = tmp_path / "checkpoint.safetensors", 0
    for device in ("cuda", "cpu", "cuda"):
        windows = Windows(own, 4, 3, device)
        model, some = Clear(windows.spec, SMALL).to(device), (windows() for _ in range(6))
        with pytest.raises(StopIteration):
            loop.fit(model, some.__next__, Schedule(updates=30), checkpoint=path)
        assert load_tree(path)["update"] == (done := done + 6)


def test_prefetched_batches_are_the_cpus(own, monkeypatch):
    assert Windows(own, 4, 3, "cuda")._resident
    monkeypatch.setattr(sampling, "fits", lambda array, device: False)
    drawn = []
    for windows in (Windows(own, 4, 3), Windows(own, 4, 3, "cuda")):
        torch.manual_seed(0)
        drawn.append([windows() for _ in range(10)])
    assert_close(*drawn, rtol=0, atol=0, check_device=False)


def test_replayed_bfloat16_updates_follow_plain_ones_and_never_wait(own):
    windows = Windows(own, 4, 3, "cuda")
    model = Clear(windows.spec, SMALL).cuda().eval()  # no sampling
    plain = Update(copy.deepcopy(model), Schedule())
    tuned = GraphUpdate(model, Schedule(bfloat16=True))
    for update in range(8):
        batch = windows()
        assert_close(tuned(batch, update), plain(batch, update), rtol=0.05, atol=0.05)
    assert tuned.backend, "it did not compile"
    torch.cuda.set_sync_debug_mode("error")
    try:
        tuned(windows(), 8)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_seeds_together_draw_fresh_noise_at_each_replay():
    agent = TD3BC(4, 2, TD3BCConfig(8, 8)).cuda()
    frozen = Schedule(learning_rate=1e-30)
    step = UpdateTogether([copy.deepcopy(agent) for _ in range(3)], frozen)
    shapes = [(4,), (2,), (), (), (4,)]
    batch = Steps(*(torch.ones(3, 16, *shape, device="cuda") for shape in shapes))
    errors = torch.stack([step(batch, 0)["cloning"] for _ in range(8)])
    assert len(errors.unique()) > 20
