"""What every built-in method must satisfy."""

import copy

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb import testing
from clear_nb._base import checkpoints
from clear_nb.data.transitions import Transitions
from clear_nb.data.windows import Spec, Windows
from clear_nb.methods.base import Method
from clear_nb.runs.catalogue import METHODS, method_class
from clear_nb.runs.settings import resolve_settings
from clear_nb.runs.train import cached_features
from clear_nb.training import loop
from clear_nb.training.graph import GraphUpdate
from clear_nb.training.update import Schedule, Update

METHODS = sorted(METHODS.built_in)
LEARNERS = [name for name in METHODS if name not in ("state", "dinov2")]
REWARDED = [name for name in METHODS if method_class(name).needs_rewards]
CPU = torch.device("cpu")


def build(name, windows, **changes):
    torch.manual_seed(0)
    return method_class(name)(windows.spec, resolve_settings(name, "tiny", changes).model)


def weights(run):
    return list(run.model.state_dict().values()) + list(run.policy().actor.state_dict().values())


def same(one, other):
    return all(torch.equal(a, b) for a, b in zip(weights(one), weights(other), strict=True))


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return testing._toy_data(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def little_toy(toy, tmp_path_factory):
    return clear_nb.write_dataset([toy[0], toy[1], toy[2]], tmp_path_factory.mktemp("little"))


@pytest.mark.parametrize("check", testing._ALWAYS)
@pytest.mark.parametrize("name", METHODS)
def test_every_method(name, check, little_toy, tmp_path):
    check(testing._Trial(name, little_toy, tmp_path))


@pytest.mark.parametrize("check", testing._LEARNERS)
@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner(name, check, toy, tmp_path):
    if check is testing._learns and name in ("blind", "clear-invdyn"):
        pytest.skip("it need not look; test_the_loss_falls_on_one_batch covers it")
    check(testing._Trial(name, toy, tmp_path))


class Sound(Method):
    feature_size = 2

    def __init__(self, spec, config):
        super().__init__(spec, config)
        self.head = torch.nn.Linear(3, 2)

    def step(self, memory, action, frame):
        return self.head(frame.float().mean((1, 2)) / 255), None

    def objectives(self, batch, update):
        yield clear_nb.Objective({"size": self.encode(batch.frames, batch.actions).square().mean()})


class Peeks(Sound):
    def encode(self, frames, actions):
        return super().encode(frames.roll(-1, 1), actions)


class MixesEpisodes(Sound):
    def step(self, memory, action, frame):
        return super().step(memory, action, frame)[0] * len(frame), None


class Unseeded(Sound):
    def __init__(self, spec, config):
        super().__init__(spec, config)
        self.offset = np.random.default_rng().normal(10, 5, 2).astype("float32")

    def step(self, memory, action, frame):
        return super().step(memory, action, frame)[0] + torch.tensor(self.offset), None


class CountsForItself(Sound):
    count = 0

    def objectives(self, batch, update):
        self.count += 1
        [objective] = super().objectives(batch, update)
        yield clear_nb.Objective(objective.terms, {"size": self.count})


@pytest.mark.parametrize(
    ("faulty", "check", "message"),
    [
        (Peeks, testing._causal, "future"),
        (MixesEpisodes, testing._stepwise, "different features"),
        (Unseeded, testing._seeded, "two different"),
        (Unseeded, testing._reopens, "acts differently"),
        (CountsForItself, testing._resumes, "resumed"),
        (Sound, testing._learns, "should halve"),
    ],
)
def test_each_check_catches_its_fault(faulty, check, message, toy, tmp_path):
    clear_nb.register_method("faulty", faulty)
    with pytest.raises(AssertionError, match=message):
        check(testing._Trial("faulty", toy, tmp_path))


@pytest.mark.parametrize("name", LEARNERS)
def test_the_recorded_update_is_the_plain_one(name, toy, tmp_path):
    trial = testing._Trial(name, toy, tmp_path)
    model, schedule = trial.build().train(), Schedule(warm_up=0)
    draw = model.batches(toy, 4, 2, CPU)  # recording a longer window is slow
    recorded = GraphUpdate(copy.deepcopy(model), schedule)
    recorded.rate.fill_(schedule.rate(0))
    graph, names = recorded.record(draw(), 0)
    batch = draw()
    torch.manual_seed(1)
    plain = Update(model, schedule)(batch, 0)
    torch.manual_seed(1)
    state = [tensor.detach() for tensor in recorded.state()]
    terms = dict(zip(names, graph(*state, recorded.rate, *batch), strict=True))
    torch.testing.assert_close(terms, plain, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", LEARNERS)
def test_an_update_runs_in_bfloat16_with_float32_losses(name, toy):
    as_on_a_gpu = dict.fromkeys(
        resolve_settings(name).values.keys() & {"model.stay_in_patches"}, False
    )
    model = build(name, Windows(toy, 4, 2), **as_on_a_gpu)
    step = Update(model, Schedule())
    step.bfloat16 = True
    terms = step(model.batches(toy, 4, 2, CPU)(), 0).values()
    assert all(term.dtype == torch.float32 and term.isfinite() for term in terms)


@pytest.mark.parametrize("name", REWARDED)
def test_a_method_that_needs_rewards_says_so(name, episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(6, 6, rewards=False), tmp_path / "data")
    with pytest.raises(clear_nb.UserError, match="learns from rewards"):
        clear_nb.train(data, name, preset="tiny", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", sorted({*LEARNERS} - {*REWARDED, "true-mask"}))
def test_the_others_learn_without_rewards(name, episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(6, 6, rewards=False), tmp_path)
    model = method_class(name)(Spec.of(data), resolve_settings(name, "tiny").model)
    curves = loop.fit(model, model.batches(data, 4, 4, CPU), Schedule(updates=1))
    assert np.isfinite(curves.to_numpy()).all()


@pytest.mark.parametrize("stop_at", [4, 11])  # in the representation, and in the policy
def test_an_interrupted_run_resumes_bit_for_bit(run, data, tmp_path, monkeypatch, stop_at):
    real, calls = Update.__call__, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Update, "__call__", counted)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        clear_nb.train(data, preset="tiny", out=tmp_path)
    with pytest.raises(clear_nb.UserError, match="no finished"):
        clear_nb.load_run(tmp_path).policy()
    assert same(run, clear_nb.train(data, preset="tiny", out=tmp_path))
    assert len(calls) == run.settings.training.updates + run.settings.policy.updates + 1


@pytest.mark.parametrize("name", ["blind", "clear-invdyn"])
def test_the_loss_falls_on_one_batch(name, data):
    windows = Windows(data, 4, 4)
    model, batch = build(name, windows), windows()
    curves = loop.fit(model, lambda: batch, Schedule(updates=60, learning_rate=5e-3, warm_up=1))
    term = "state_inverse" if name == "clear-invdyn" else "reconstruction"
    assert curves[term].iloc[-1] < 0.7 * curves[term].iloc[0]


@pytest.mark.parametrize("name", ["clear", "rssm"])
def test_rewards_do_not_reach_the_representation(name, data):
    windows = Windows(data, 4, 4)
    model, batch = build(name, windows).eval(), windows()
    totals = [
        list(model.objectives(one, 0))[-1].total() for one in (batch, batch._replace(rewards=None))
    ]
    assert totals[0] == totals[1]


@pytest.mark.parametrize(
    ("name", "changes", "untouched"),
    [
        ("clear", {}, set()),
        ("clear-elbo", {}, {"inverse"}),
        ("clear-invdyn", {}, {"decoder"}),
        ("clear", {"model.state_inverse": False}, {"inverse"}),
        ("clear-invdyn", {"model.exogenous_inverse": False}, {"decoder", "exogenous"}),
    ],
)
def test_each_ablation_leaves_the_right_part_untrained(name, changes, untouched, data):
    windows = Windows(data, 4, 4)
    before, after = build(name, windows, **changes), build(name, windows, **changes)
    loop.fit(after, windows, Schedule(updates=2))
    assert untouched == {
        part
        for part, module in before.named_children()
        if all(map(torch.equal, module.parameters(), getattr(after, part).parameters()))
    }


def test_the_encoder_meets_the_improved_adversary_and_opposes_it(data):
    windows = Windows(data, 8, 4)
    model, batch = build("clear-invdyn", windows).eval(), windows()
    terms = Update(model, Schedule(learning_rate=1e-3, warm_up=0))(batch, 0)
    afterwards = next(model.objectives(batch, 1)).terms["adversary"]
    assert terms["adversary"] > terms["exogenous_inverse"] < afterwards


def test_the_paper_preset_trains_and_acts(tmp_path):
    data = clear_nb.make_dataset(
        "cheetah-run", "grid", out=tmp_path / "data", preset="tiny", size=84, jobs=1
    )
    brief = {"training.updates": 2, "training.batch": 2, "training.window": 3, "policy.updates": 4}
    brief |= {"evaluation.episodes": 1, "evaluation.steps": 3}
    run = clear_nb.train(data, preset="paper", out=tmp_path / "run", settings=brief)
    assert any(isinstance(layer, torch.nn.ConvTranspose2d) for layer in run.model.modules())
    assert run.settings.model.pixel_variance == 0.01  # Table 10, cheetah in the grid
    metrics = clear_nb.evaluate(run)
    assert len(metrics) >= 7 and np.isfinite(list(metrics.values())).all()


def test_a_method_of_ones_own(data, tmp_path):
    clear_nb.register_method("colour", Sound, {"training.updates": 3})
    run = clear_nb.train(data, "colour", preset="tiny", out=tmp_path)
    assert run.curves()["update"].tolist() == [1, 2, 3]
    assert "return_mean" in clear_nb.evaluate(run)
    with pytest.raises(clear_nb.UserError, match="built-in"):
        clear_nb.register_method("clear", Sound)


def test_random_convolutions_reach_only_the_state_encoders_training(data):
    windows = Windows(data, 4, 4)
    model, batch = build("clear", windows, **{"model.random_convolution": 1}), windows()
    shown, target = model.inputs(batch.frames)
    assert not torch.equal(shown, target)
    assert all(torch.equal(target, plain) for plain in model.eval().inputs(batch.frames))


def test_random_convolutions_give_the_policy_other_views(data, tmp_path, monkeypatch):
    batches, real = [], Transitions.__call__
    monkeypatch.setattr(
        Transitions, "__call__", lambda self: batches.append(real(self)) or batches[-1]
    )
    settings = {"model.random_convolution": 1}
    run = clear_nb.train(data, preset="tiny", out=tmp_path, settings=settings)
    plain = run.policy().actor.standardise(torch.tensor(cached_features(run, data)))
    drawn = torch.cat([batch.features for batch in batches])
    assert 0.1 < (drawn[:, None] == plain).all(-1).any(-1).float().mean() < 0.4  # one view in four
