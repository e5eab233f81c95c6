"""What other hardware and systems would do, with stand-ins for them."""

import os
import signal
from contextlib import nullcontext
from types import SimpleNamespace

import psutil
import pytest
import torch
from torch._inductor.exc import GPUTooOldForTriton, TritonMissing
from torch.nn.utils import clip_grad

from clear_nb._base.workers import WorkerPool, in_order
from clear_nb.agents.offline.td3bc import TD3BC, TD3BCConfig
from clear_nb.data.transitions import Steps
from clear_nb.nets.critics import TwinCritic
from clear_nb.training import graph, update
from clear_nb.training._cuda import ReplayedUpdate
from clear_nb.training.loop import choose_device
from clear_nb.training.update import Schedule, Update


def agent_and_batch():
    torch.manual_seed(0)
    batch = Steps(*(torch.rand(8, *shape) for shape in [(4,), (2,), (), (), (4,)]))
    return TD3BC(4, 2, TD3BCConfig(8, 8)), batch


@pytest.mark.parametrize(
    ("cuda", "mps", "named", "expected"),
    [(1, 1, "", "cuda"), (0, 1, "", "mps"), (0, 0, "", "cpu"), (1, 1, "cpu", "cpu")],
)
def test_auto_takes_the_best_device_or_the_users(monkeypatch, cuda, mps, named, expected):
    monkeypatch.setenv("CLEAR_NB_DEVICE", named)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device().type == expected


def test_gradients_are_clipped_where_there_are_no_foreach_kernels(monkeypatch):
    for name in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(clip_grad, name, lambda *_: False)
    agent, batch = agent_and_batch()
    Update(agent, Schedule(max_gradient_norm=1e-3))(batch, 0)
    gradients = torch.cat([one.grad.flatten() for one in agent.actor.parameters()])
    assert gradients.norm().item() == pytest.approx(1e-3, rel=0.01)


def test_apples_gpu_is_compiled_for_only_when_asked(monkeypatch):
    monkeypatch.setattr(graph, "_device", lambda learner: "mps")
    agent, _ = agent_and_batch()
    assert type(graph.best_update(agent, Schedule(10**6))) is Update
    assert type(graph.best_update(agent, Schedule(compile=True))) is graph.GraphUpdate


@pytest.mark.parametrize(
    "error",
    [TritonMissing(None), GPUTooOldForTriton(SimpleNamespace(name="P100", major=6, minor=0), None)],
)
def test_without_triton_a_gpu_replays_the_plain_update(monkeypatch, error):
    def refuse(*_):
        raise error

    replayed = []
    monkeypatch.setattr(graph, "_compiled", lambda *_: refuse)
    monkeypatch.setattr(graph, "_device", lambda learner: "cuda")
    monkeypatch.setattr(ReplayedUpdate, "__call__", lambda step, *_: replayed.append(step))
    agent, batch = agent_and_batch()
    step = graph.GraphUpdate(agent, Schedule())
    with pytest.warns(UserWarning, match="without compiling.*[tT]riton"):
        step(batch, 0)
    step(batch, 1)
    assert len(replayed) == 2 and replayed[0].optimisers is step.optimisers


def test_a_value_is_summed_outside_autocast():
    """CUDA rounds `mv` under autocast and a CPU does not, so we ask whether it is on."""
    seen = []

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.mv:
                seen.append(torch.is_autocast_enabled("cpu"))
            return function(*args, **(kwargs or {}))

    with torch.autocast("cpu", torch.bfloat16), Spy():
        values = TwinCritic(4, 2, 8)(torch.rand(3, 4), torch.rand(3, 2))
    assert seen == [False, False] and values.dtype == torch.float32


@pytest.mark.parametrize(("major", "expected"), [(7, False), (8, True)])
def test_bfloat16_is_not_used_where_it_is_emulated(monkeypatch, major, expected):
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major))
    monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda _: True)
    assert update._has_bfloat16(torch.device("cuda")) is expected


def test_workers_stop_where_there_is_no_sigkill(monkeypatch):
    """As on Windows. psutil keeps its own `signal`, since it has its own way there."""
    windows = SimpleNamespace(**{k: v for k, v in vars(signal).items() if k != "SIGKILL"})
    monkeypatch.setattr("clear_nb._base.workers.signal", windows)
    with WorkerPool(1, "os") as pool:
        [process] = pool._workers.values()
    assert not process.is_alive()


def test_workers_keep_the_users_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "37")
    assert list(in_order(os.getenv, ["OMP_NUM_THREADS"] * 2, workers=2)) == ["37", "37"]
    with WorkerPool(1, "os") as pool:
        [process] = pool._workers.values()
        assert psutil.Process(process.pid).environ()["OMP_NUM_THREADS"] == "37"
