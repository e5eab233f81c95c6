"""What tells each frame-stack method from a look-alike."""

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb.data.transitions import TransitionConfig, Transitions
from clear_nb.data.windows import Spec
from clear_nb.methods.stacks import Stacks, random_shift
from clear_nb.runs.catalogue import method_class
from clear_nb.runs.settings import resolve_settings
from clear_nb.runs.train import cached_features
from clear_nb.training.update import Schedule, Update

CPU = torch.device("cpu")


def build(name, data, **changes):
    torch.manual_seed(0)
    changes = {f"model.{key}": value for key, value in changes.items()}
    model = method_class(name)(Spec.of(data), resolve_settings(name, "tiny", changes).model)
    return model, model.batches(data, 8, 0, CPU)()


def reached(model, loss):
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    found = torch.autograd.grad(loss, [*trained.values()], retain_graph=True, allow_unused=True)
    pairs = zip(trained, found, strict=True)
    return {name.split(".")[0] for name, grad in pairs if grad is not None and grad.any()}


@pytest.fixture(scope="module")
def clocks(tmp_path_factory):
    """Three episodes whose frames read 50 × episode + time. The second ends in a terminal state."""

    def clock(number):
        time = (50 * number + np.arange(9)).astype(np.uint8)
        frames = np.tile(time[:, None, None, None], (1, 16, 16, 3))
        return clear_nb.Episode(frames, time[:-1, None] / 1.0, np.ones(8), terminated=number == 1)

    return clear_nb.write_dataset(map(clock, range(3)), tmp_path_factory.mktemp("clocks"))


def test_stacks_and_returns_stay_within_an_episode(clocks):
    torch.manual_seed(0)
    steps = Stacks(clocks, TransitionConfig(batch=500, discount=0.5), CPU)()
    now, later = (x[:, 0, 0, ::3].long() for x in (steps.features, steps.next_features))
    first, span = now[:, 2] // 50 * 50, later[:, 2] - now[:, 2]
    assert set(now[:, 2].tolist()) == {*range(8), *range(50, 58)}
    for stack in (now, later):
        assert torch.equal(stack, (stack[:, 2:] + torch.tensor([-2, -1, 0])).max(first[:, None]))
    assert torch.equal(span, (first + 8 - now[:, 2]).clamp(max=3))
    assert torch.equal(steps.reward, 2 - 2 * 0.5**span)
    assert torch.equal(steps.discount, 0.5**span * (later[:, 2] != 58))


@pytest.mark.parametrize(("name", "spans"), [("invdyn", {1}), ("acro", set(range(1, 9)))])
def test_how_far_apart_the_pairs_are(clocks, name, spans):
    steps = build(name, clocks)[0].batches(clocks, 2000, 0, CPU)()
    assert set((steps.next_features - steps.features)[:, 0, 0, -1].tolist()) == spans


def test_a_shift_is_a_crop_of_the_replicated_border():
    torch.manual_seed(0)
    stack = torch.randint(256, (1, 6, 7, 9), dtype=torch.uint8)
    padded = np.pad(stack[0], [(2, 2), (2, 2), (0, 0)], "edge")
    crops = {padded[y : y + 6, x : x + 7].tobytes() for y in range(5) for x in range(5)}
    assert {crop.numpy().tobytes() for crop in random_shift(stack.repeat(400, 1, 1, 1), 2)} == crops


def test_only_drqs_critic_moves_the_encoder_and_only_the_critic_has_a_target(data):
    model, steps = build("drqv2", data)
    critic, actor = model.objectives(steps, 0)
    assert reached(model, critic.total()) == {"encoder", "critic"}
    assert reached(model, actor.total()) - {"critic"} == {"trunk", "actor"}
    assert {name for name, _ in model.named_children() if "slow" in name} == {"slow_critic"}


def test_drqs_noise_falls_to_a_tenth_and_its_clamp_passes_gradients(data):
    model, steps = build("drqv2", data, noise_updates=3)
    step, levels = Update(model, Schedule()), []
    for update in range(4):
        step(steps, update)
        levels.append(model.noise.item())
    assert levels == pytest.approx([0.7, 0.4, 0.1, 0.1])
    model.actor = model.trunk = torch.nn.Identity()
    (action := model._noisy(mean := torch.full((64, 6), 2.0, requires_grad=True))).sum().backward()
    assert torch.allclose(action, torch.ones(())) and (mean.grad == 1).all()


def test_cloning_trains_the_encoder(data):
    model, steps = build("bc", data)
    assert reached(model, next(model.objectives(steps, 0)).total()) == {"encoder", "actor"}


def test_both_of_acros_stacks_are_shifted_apart_and_get_a_gradient(data):
    model, steps = build("acro", data)
    seen = []
    model.encoder.register_forward_hook(lambda _, inputs, output: seen.append((*inputs, output)))
    loss = next(model.objectives(steps._replace(next_features=steps.features), 0)).total()
    assert not torch.equal(seen[0][0], seen[1][0])
    assert all(grad.any() for grad in torch.autograd.grad(loss, [seen[0][1], seen[1][1]]))


def test_a_single_action_still_gives_acro_a_gradient(clocks):
    model, steps = build("acro", clocks)
    assert "encoder" in reached(model, next(model.objectives(steps, 0)).total())


@pytest.mark.parametrize(("update", "gate"), [(4, False), (5, True)])
def test_the_inverse_loss_reaches_the_gate_only_after_the_opening(data, update, gate):
    model, steps = build("infogating", data, opening_updates=5)
    [objective] = model.objectives(steps, update)
    assert ("gate" in reached(model, objective.terms["inverse"])) == gate
    assert reached(model, objective.terms["mask"]) == {"gate"}


def test_a_shut_gate_is_black_and_leaves_the_features_alone(data):
    model = build("infogating", data)[0].eval()
    frames, actions = torch.tensor(data[0].frames[None]), torch.tensor(data[0].actions[None])
    before = model.encode(frames, actions)
    torch.nn.init.constant_(model.gate.last.bias, -100)
    assert (model.separate(frames, actions).reconstruction == -0.5).all()
    assert torch.equal(model.encode(frames, actions), before)


def test_the_policy_stage_sees_shifted_views_of_a_frozen_encoder(data, tmp_path, monkeypatch):
    run = clear_nb.train(data, "acro", preset="tiny", out=tmp_path, policy=False)
    before, batches, real = run.encode(data[0].frames, data[0].actions), [], Transitions.__call__
    monkeypatch.setattr(
        Transitions, "__call__", lambda self: batches.append(real(self)) or batches[-1]
    )
    run = clear_nb.train(data, "acro", preset="tiny", out=tmp_path)
    plain = run.policy().actor.standardise(torch.tensor(cached_features(run, data)))
    drawn = torch.cat([batch.features for batch in batches])
    assert 0.1 < (torch.cdist(drawn, plain).amin(1) < 0.02).float().mean() < 0.5
    assert np.array_equal(run.encode(data[0].frames, data[0].actions), before)


@pytest.mark.parametrize("name", ["invdyn", "acro", "infogating"])
@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_the_policy_stage_has_three_step_returns(name, preset):
    assert resolve_settings(name, preset).policy.return_steps == 3


def test_a_method_that_acts_refuses_policy_settings():
    with pytest.raises(clear_nb.UserError, match="no setting 'policy.updates'"):
        resolve_settings("bc", changes={"policy.updates": 5})
