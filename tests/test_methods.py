"""What every built-in method must satisfy."""

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb.agents.td3bc import Transitions
from clear_nb.data.windows import Batch, Windows
from clear_nb.experiments.pipeline import cached_features
from clear_nb.experiments.settings import _BUILT_IN, method_class, resolve_settings
from clear_nb.methods.base import Method
from clear_nb.training import loop
from clear_nb.training.update import Schedule, Update

METHODS = sorted(_BUILT_IN)
LEARNERS = [name for name in METHODS if name != "state"]


def build(name, windows, **changes):
    torch.manual_seed(0)
    return method_class(name)(windows.spec, resolve_settings(name, "tiny", changes).model)


def weights(run):
    return list(run.model.state_dict().values()) + list(run.policy()._actor.state_dict().values())


def same(one, other):
    return all(torch.equal(a, b) for a, b in zip(weights(one), weights(other), strict=True))


@pytest.fixture(scope="module", params=METHODS)
def trained(request, data, tmp_path_factory):
    return clear_nb.train(data, request.param, preset="tiny", out=tmp_path_factory.mktemp("run"))


def test_features_are_causal_and_repeatable(trained, data):
    seen, actions = getattr(data[0], trained.model.observes), data[0].actions
    features = trained.encode(seen, actions)
    assert features.shape == (len(seen), trained.model.feature_size)

    other = np.concatenate([seen[:6], getattr(data[1], trained.model.observes)[6:]])
    changed = trained.encode(other, np.concatenate([actions[:5], -actions[5:]]))
    assert np.array_equal(changed[:6], features[:6])
    assert not np.allclose(changed[6], features[6])
    assert np.array_equal(clear_nb.load_run(trained.path).encode(seen, actions), features)


def test_acting_step_by_step_equals_the_batched_pass(trained, data):
    policy, seen = trained.policy(), getattr(data[0], trained.model.observes)
    for frame in getattr(data[1], trained.model.observes):
        policy.act(frame)
    policy.reset()
    actions = np.stack([policy.act(frame) for frame in seen])
    batched = policy._actor(torch.from_numpy(trained.encode(seen, actions[:-1])))
    np.testing.assert_allclose(batched.detach(), actions, atol=1e-4)


def test_the_seed_decides_the_run(trained, data, tmp_path):
    def again(seed):
        out = tmp_path / str(seed)
        return clear_nb.train(data, trained.method, preset="tiny", seed=seed, out=out)

    assert same(trained, again(0)) and not same(trained, again(1))


@pytest.mark.parametrize("stop_at", [4, 11])  # in the representation, and in the policy
def test_an_interrupted_run_resumes_bit_for_bit(run, data, tmp_path, monkeypatch, stop_at):
    real, calls = Update.__call__, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Update, "__call__", counted)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        clear_nb.train(data, preset="tiny", out=tmp_path)
    with pytest.raises(clear_nb.UserError, match="no finished"):
        clear_nb.load_run(tmp_path).policy()
    assert same(run, clear_nb.train(data, preset="tiny", out=tmp_path))
    assert len(calls) == run.settings.training.updates + run.settings.policy.updates + 1


@pytest.mark.parametrize("name", LEARNERS)
def test_the_loss_falls_on_one_batch(name, data):
    windows = Windows(data, 4, 4)
    model, batch = build(name, windows), windows()
    curves = loop.fit(model, lambda: batch, Schedule(updates=60, learning_rate=5e-3, warm_up=1))
    term = "state_inverse" if name == "clear-invdyn" else "reconstruction"
    assert curves[term].iloc[-1] < 0.7 * curves[term].iloc[0]


@pytest.mark.parametrize("name", LEARNERS)
def test_rewards_do_not_reach_the_representation(name, data):
    windows = Windows(data, 4, 4)
    model, batch = build(name, windows).eval(), windows()
    totals = [
        list(model.objectives(one, 0))[-1].total()
        for one in (batch, Batch(batch.frames, batch.actions))
    ]
    assert totals[0] == totals[1]


@pytest.mark.parametrize(
    ("name", "untouched"),
    [("clear", set()), ("clear-elbo", {"inverse"}), ("clear-invdyn", {"decoder"})],
)
def test_each_ablation_leaves_the_right_part_untrained(name, untouched, data):
    windows = Windows(data, 4, 4)
    before, after = build(name, windows), build(name, windows)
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
    assert len(metrics) == 7 and np.isfinite(list(metrics.values())).all()


def test_a_method_of_ones_own(data, tmp_path):
    class Colour(Method):
        feature_size = 3

        def __init__(self, spec, config):
            super().__init__(spec, config)
            self.head = torch.nn.Linear(3, 3)

        def step(self, memory, action, frame):
            return self.head(frame.float().mean((1, 2)) / 255), None

        def objectives(self, batch, update):
            yield clear_nb.Objective(
                {"size": self.encode(batch.frames, batch.actions).square().mean()}
            )

    clear_nb.register_method("colour", Colour, {"training.updates": 3})
    run = clear_nb.train(data, "colour", preset="tiny", out=tmp_path)
    assert run.curves()["update"].tolist() == [1, 2, 3]
    assert "return_mean" in clear_nb.evaluate(run)
    with pytest.raises(clear_nb.UserError, match="built-in"):
        clear_nb.register_method("clear", Colour)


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
    plain = run.policy()._actor.standardise(cached_features(run, data))
    drawn = torch.cat([batch.features for batch in batches])
    assert 0.1 < (drawn[:, None] == plain).all(-1).any(-1).float().mean() < 0.4  # one view in four
