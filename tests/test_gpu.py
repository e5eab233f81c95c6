"""The paths that only a CUDA GPU takes. Without one, they run on a stand-in with its rules."""

import copy
import os
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from stand_in_gpu import Refused, stand_in_gpu
from torch.testing import assert_close

import clear_nb
from clear_nb._base import checkpoints
from clear_nb._base.checkpoints import load_tree
from clear_nb.agents.online.base import OnlinePolicy
from clear_nb.data import windows as sampling
from clear_nb.data.replay import Replay
from clear_nb.data.windows import Batch, Spec, Windows
from clear_nb.methods.clear import Clear, ClearConfig
from clear_nb.nets.learner import Learner, Objective
from clear_nb.runs.catalogue import AGENTS, LEARNERS, METHODS, method_class
from clear_nb.runs.settings import resolve_settings, resolve_transfer_settings
from clear_nb.runs.transfer import train_transfer
from clear_nb.training import loop
from clear_nb.training._cuda import ReplayedUpdate
from clear_nb.training.graph import GraphUpdate, best_update
from clear_nb.training.online import OnlineUpdate
from clear_nb.training.update import Schedule, Update

REAL = torch.cuda.is_available()
EVERY_CASE = REAL or "CLEAR_NB_REHEARSAL" in os.environ
CUDA = torch.device("cuda")
SMALL = ClearConfig("conv", embedding_size=16, stochastic_size=4, deterministic_size=16)
TRAINED = sorted(METHODS.built_in - {"state", "true-mask", "dinov2"})
needs_a_gpu = pytest.mark.skipif(not REAL, reason="needs a CUDA GPU")
needs_the_stand_in = pytest.mark.skipif(REAL, reason="checks the stand-in")


def cases(every, *few):
    """Whole runs are slow on the stand-in, so the suite makes only a few."""
    return every if EVERY_CASE else few


@pytest.fixture(autouse=True)
def gpu(quick_figures):
    with nullcontext() if REAL else stand_in_gpu() as memory:
        yield memory


@pytest.fixture
def dataset(episodes, tmp_path):
    return clear_nb.write_dataset(episodes(12, 12, 12), tmp_path / "data")


def assert_replays_plainly(learner, batches, updates=5, **schedule):
    """The fourth update of a phase is captured, and the fifth is the first to be only replayed."""
    found = []
    drawn = [batches() for _ in range(updates)]
    for kind in (Update, ReplayedUpdate):
        step = kind(copy.deepcopy(learner), Schedule(updates, warm_up=3, **schedule))
        terms = []
        for update, batch in enumerate(drawn):
            torch.manual_seed(update)
            terms.append(step(batch, update))
        found.append(terms if REAL else [terms, step.learner.state_dict()])
    close = 0.02 if REAL else 1e-5  # a GPU adds in no fixed order
    assert_close(*found, rtol=close, atol=close)


class Toy(Learner):
    def __init__(self, loss):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3))
        self.loss = loss

    def phase(self, update):
        return 0

    def objectives(self, batch, update):
        yield Objective({"error": self.loss(self.weight * batch.actions, update).sum()})


def toy_batch():
    return Batch(*torch.rand(2, 3, device=CUDA))


def test_a_sound_update_is_replayed(gpu):
    assert_replays_plainly(Toy(lambda x, _: x * torch.rand_like(x)).cuda(), toy_batch)
    assert REAL or gpu.replays == 1


@needs_the_stand_in
@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda x, _: x + torch.ones(3), Refused, "mixes"),
        (lambda x, _: x * x.detach().numpy().sum(), Refused, "NumPy"),
        (lambda x, _: x * x.sum().item(), Refused, "waits"),
        (lambda x, _: x[x > 0], Refused, "waits"),
        (lambda x, _: x[torch.arange(2)], Refused, "A copy"),
        (lambda x, _: x * x.new_tensor([1, 2, 3]), Refused, "A copy"),
        (lambda x, _: x * torch.rand(()), Refused, "A draw"),
        (lambda x, update: x * update, AssertionError, "not close"),
    ],
)
def test_the_stand_in_notices_a_broken_rule(loss, error, message):
    with pytest.raises(error, match=message):
        assert_replays_plainly(Toy(loss).cuda(), toy_batch)


def test_a_subclass_with_new_objectives_is_replayed_only_if_it_says_so(dataset):
    class Annealed(Clear):
        def objectives(self, batch, update):
            for objective in super().objectives(batch, update):
                yield replace(objective, weights={"state_kl": update / 100})

    class Promised(Annealed):
        def phase(self, update):
            return update

    for kind, expected in [(Clear, ReplayedUpdate), (Annealed, Update), (Promised, ReplayedUpdate)]:
        assert type(best_update(kind(Spec.of(dataset), SMALL).cuda(), Schedule())) is expected


OTHER_PATHS = [
    ("clear", {"model.networks": "conv", "model.random_convolution": 0.5}),
    ("clear", {"model.recurrent_exogenous": True, "model.state_inverse": False}),
    ("clear-plus", {"model.variance_factor": None}),
    ("tia", {"model.bounded": False}),
    ("iso-dream", {"model.bounded": False}),
    ("repo", {"model.kl_budget": 1.0}),
    ("infopower", {"model.bound": "nce"}),
    ("drqv2", {"model.networks": "conv", "model.return_temperature": None}),
]


@pytest.mark.parametrize(
    ("name", "changes"), [*((name, {}) for name in TRAINED), *cases(OTHER_PATHS)]
)
def test_every_methods_replayed_update_is_its_plain_one(dataset, name, changes):
    torch.manual_seed(0)
    config = resolve_settings(name, "tiny", changes).model
    model = method_class(name)(Spec.of(dataset), config).cuda()
    updates = 10 if name == "infogating" else 5  # its last phase begins at the sixth
    assert_replays_plainly(model, model.batches(dataset, 4, 3, CUDA), updates)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("diswm", {}),
        ("apv", {"model.blobs": 0, "model.channels": 0}),
        ("contextwm", {}),
    ],
)
def test_every_video_models_replayed_update_is_its_plain_one(dataset, name, changes):
    torch.manual_seed(0)
    spec = Spec.of(dataset)
    agent = AGENTS[name].kind(spec, resolve_transfer_settings(name, "tiny", changes).model)
    assert_replays_plainly(agent.video_model(spec).cuda(), Windows(dataset, 4, 3, CUDA), muon=5)


@pytest.mark.parametrize("name", cases(TRAINED, "clear", "clear-lens"))
def test_every_method_trains_and_acts_as_on_the_cpu(dataset, tmp_path, name):
    run = clear_nb.train(dataset, name, preset="tiny", out=tmp_path / "run", device="cuda")
    policies = [run.policy(), clear_nb.load_run(run.path, device="cpu").policy()]
    np.testing.assert_allclose(*(policy.act(dataset[0].frames[0]) for policy in policies), atol=0.5)


@pytest.mark.parametrize("name", sorted(LEARNERS.built_in - {"td3bc"}))
def test_every_other_learner_trains_with_readings(episodes, tmp_path, name):
    readings = np.linspace(0, 1, 26).reshape(13, 2)
    sensed = [replace(episode, proprio=readings) for episode in episodes(12, 12, 12)]
    dataset = clear_nb.write_dataset(sensed, tmp_path / "data")
    settings = {"policy.algorithm": name, "training.updates": 1}
    options = {"preset": "tiny", "device": "cuda", "settings": settings}
    run = clear_nb.train(dataset, "invdyn", out=tmp_path / "run", **options)
    seen = {"frames": dataset[0].frames[0], "proprio": readings[0]}
    assert np.isfinite(run.policy().act(seen)).all()


@pytest.mark.parametrize("name", cases(["clear", "state", "true-mask"], "state"))
def test_a_run_on_the_gpu_is_scored(data, tmp_path, name):
    run = clear_nb.train(data, name, preset="tiny", out=tmp_path, device="cuda")
    assert np.isfinite(clear_nb.evaluate(run)["return_mean"])


def assert_acts_as_on_the_cpu(agent, twin, episode):
    """A planner draws at random, and each device draws differently. So compare its actor."""
    seen = getattr(episode, agent.observes)[0]
    assert np.abs(OnlinePolicy(agent, explore=True).act(seen)).max() <= 1
    actions = []
    for model, device in [(agent, "cuda"), (twin, "cpu")]:
        still = torch.zeros(1, model.spec.action_size, device=device)
        features, _ = model.eval().step(None, still, torch.tensor(seen[None], device=device))
        actions.append(model.actor(features).cpu())
    assert_close(*actions, rtol=0, atol=0.05)


@pytest.mark.parametrize("name", sorted(AGENTS.built_in))
def test_every_online_agent_learns_and_acts_as_on_the_cpu(episodes, tmp_path, name):
    [episode] = episodes(12)
    episode = replace(episode, actions=episode.actions / 90, states=np.ones((13, 2), np.float32))
    replay = Replay(tmp_path, CUDA)
    replay.add(episode)
    replay.recall(1)
    torch.manual_seed(0)
    spec = Spec(18, 27, [-1, -1], [1, 1], state_size=2)
    config = resolve_transfer_settings(name, "tiny").model
    agent, twin = (AGENTS[name].kind(spec, config) for _ in range(2))
    terms = OnlineUpdate(agent.cuda())(agent.sample_batch(replay, 2, 3), 0)
    assert all(term.is_cuda and term.isfinite() for term in terms.values())
    twin.load_state_dict(agent.state_dict())
    assert_acts_as_on_the_cpu(agent, twin, episode)


@pytest.mark.parametrize("name", cases(sorted(AGENTS.built_in), "td-mpc2-state"))
def test_a_whole_transfer_opens_on_the_cpu(tmp_path, name):
    pytest.importorskip("dm_control")
    settings = {"training.episodes": 2, "evaluation.episodes": 1}
    if AGENTS[name].uses_source:
        settings |= {"source.episodes": 2, "source.updates": 5}
    options = {"preset": "tiny", "device": "cuda", "settings": settings}
    run = train_transfer("finger-spin", "cartpole-swingup", name, out=tmp_path, **options)
    twin = clear_nb.load_transfer(tmp_path, "cpu").agent
    assert_acts_as_on_the_cpu(run.agent, twin, run.replay()[0])


def test_a_stopped_gpu_run_resumes_on_either_device(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    path, done = tmp_path / "checkpoint.safetensors", 0
    for device, count in [("cuda", 4), ("cpu", 1), ("cuda", 4)]:
        windows = Windows(dataset, 2, 2, device)
        model = Clear(windows.spec, replace(SMALL, networks="patch")).to(device)
        some = (windows() for _ in range(count))
        with pytest.raises(StopIteration):
            loop.fit(model, some.__next__, Schedule(updates=30), checkpoint=path)
        assert load_tree(path)["update"] == (done := done + count)


def test_prefetched_batches_are_the_cpus(dataset, monkeypatch):
    assert Windows(dataset, 4, 3, "cuda")._resident
    monkeypatch.setattr(sampling, "fits", lambda array, device: False)
    drawn = []
    for windows in (Windows(dataset, 4, 3), Windows(dataset, 4, 3, "cuda")):
        torch.manual_seed(0)
        drawn.append([windows() for _ in range(10)])
    assert drawn[1][0].frames.is_cuda
    assert_close(*drawn, rtol=0, atol=0, check_device=False)


@needs_a_gpu
def test_a_compiled_run_opens_on_the_cpu(dataset, tmp_path):
    settings = {"training.compile": True, "policy.compile": True}
    options = {"preset": "tiny", "device": "cuda", "settings": settings}
    run = clear_nb.train(dataset, out=tmp_path / "run", **options)
    runs = (run, clear_nb.load_run(run.path, device="cpu"))
    features = [opened.encode(dataset[0].frames, dataset[0].actions) for opened in runs]
    np.testing.assert_allclose(*features, atol=1e-2)


@needs_a_gpu
def test_compiled_bfloat16_updates_follow_plain_ones_and_never_wait(dataset):
    windows = Windows(dataset, 4, 3, "cuda")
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
