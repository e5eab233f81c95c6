"""Each faster path computes what the plain one does."""

import copy
import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from clear_nb.agents.offline.td3bc import TD3BC, TD3BCConfig
from clear_nb.data import windows as sampling
from clear_nb.data.transitions import Transitions
from clear_nb.data.windows import Windows
from clear_nb.nets.images import ImageEncoder
from clear_nb.runs.catalogue import method_class
from clear_nb.runs.settings import resolve_settings
from clear_nb.training.graph import GraphUpdate
from clear_nb.training.update import Schedule, Update

whole_graph = partial(GraphUpdate, backend="eager")  # one graph, without machine code


def build(name, data, window=3, **model):
    torch.manual_seed(0)
    windows = Windows(data, 16, window)  # more patches than one block holds
    changes = {f"model.{key}": value for key, value in model.items()}
    return method_class(name)(
        windows.spec, resolve_settings(name, "tiny", changes).model
    ), windows()


def outcome(step, batch, updates=range(2)):
    """The terms, and Adam's running mean of every gradient."""
    torch.manual_seed(1)
    terms = [step(batch, update) for update in updates]
    states = [step.optimisers[name].state[p] for name, ps in step.groups.items() for p in ps]
    means = [state["exp_avg"].flatten() for state in states if state.get("step", 0) > 0]
    return terms, torch.cat(means)


def assert_same(first, second):
    assert_close(first[0], second[0], rtol=1e-4, atol=1e-4)
    assert_close(first[1], second[1], rtol=1e-3, atol=1e-4)
    assert first[1].abs().max() > 1e-2


@pytest.mark.parametrize("name", ["clear", "clear-elbo", "rssm", "blind"])
def test_staying_in_patches_changes_no_loss_or_gradient(name, data):
    (plain, batch), (tuned, _) = (build(name, data, stay_in_patches=on) for on in (False, True))
    assert tuned.in_patches(batch.frames) and not plain.in_patches(batch.frames)
    unclipped = Schedule(max_gradient_norm=None, learning_rate=1e-5)
    assert_same(*(outcome(Update(model, unclipped), batch) for model in (plain, tuned)))


def test_the_patch_encoder_reads_either_memory_layout_alike():
    encoder, pixels = ImageEncoder(16, 24, 8, "patch", channels=9), torch.randn(2, 16, 24, 9)
    planar = pixels.movedim(-1, 1).contiguous().movedim(1, -1)
    assert_close(encoder(pixels), encoder(planar), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("rssm", {"random_convolution": 0.5}), ("clear", {"networks": "conv"})],
)
def test_an_update_compiles_as_one_graph(name, settings, data):
    model, batch = build(name, data, window=2, **settings)
    steps = [make(copy.deepcopy(model), Schedule()) for make in (Update, whole_graph)]
    assert_same(*(outcome(step, batch) for step in steps))
    assert len(steps[1].graphs) == 1 and steps[1].backend


def td3bc(data):
    torch.manual_seed(0)
    config = TD3BCConfig(8, 8, batch=16)
    return TD3BC(17, 6, config), Transitions(data, torch.tensor(data.columns["states"]), config)()


def test_td3bc_compiles_as_two_graphs_and_resumes(data):
    agent, batch = td3bc(data)
    schedule = Schedule(warm_up=0)
    plain, graph = Update(copy.deepcopy(agent), schedule), whole_graph(agent, schedule)
    assert_same(outcome(plain, batch, range(4)), outcome(graph, batch, range(4)))
    assert_close(plain.learner.state_dict(), agent.state_dict())  # the targets have followed too
    assert len(graph.graphs) == 2

    resumed = whole_graph(copy.deepcopy(agent), schedule)
    for name, optimiser in graph.optimisers.items():
        resumed.optimisers[name].load_state_dict(copy.deepcopy(optimiser.state_dict()))
    assert_close(outcome(graph, batch, [5]), outcome(resumed, batch, [5]), rtol=0, atol=0)


def test_a_recorded_update_asks_the_device_for_no_value(data):
    for learner, batch in (build("clear", data, window=2), td3bc(data)):
        graph, _ = GraphUpdate(learner, Schedule()).record(batch, 0)
        assert "aten.mm" in graph.code
        assert "_local_scalar_dense" not in graph.code and "nonzero" not in graph.code
        assert not graph.graph.find_nodes(op="get_attr")  # no tensor was frozen into it


def test_without_a_compiler_training_carries_on(tmp_path):
    code = """
import collections, torch
from clear_nb.nets.learner import Learner, Objective
from clear_nb.training.loop import fit
from clear_nb.training.update import Schedule

class Three(Learner):
    phase = lambda self, update: 0
    def objectives(self, batch, update):
        yield Objective({"error": (self.x - batch.x).square()})

learner, batch = Three(), collections.namedtuple("Batch", "x")(torch.tensor(3.0))
learner.x = torch.nn.Parameter(torch.zeros(()))
fit(learner, lambda: batch, Schedule(200, 0.1, compile=True))
print(round(learner.x.item(), 1))
"""
    bare = os.environ | {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True)
    assert done.stdout == "3.0\n" and "Training without compiling" in done.stderr, done.stderr


def test_resident_data_gives_the_same_batches(data, monkeypatch):
    mapped = Windows(data, 5, 4)
    monkeypatch.setattr(sampling, "fits", lambda array, device: True)
    batches = [(torch.manual_seed(0), windows())[1] for windows in (mapped, Windows(data, 5, 4))]
    assert_close(*batches, rtol=0, atol=0)
