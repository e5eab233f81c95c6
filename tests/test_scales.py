"""Scales taken from data survive constants, jitter, units and glitches."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb.agents.offline.cloning import ActorConfig, FeatureCloning
from clear_nb.agents.offline.iql import IQL, IQLConfig
from clear_nb.agents.offline.rebrac import ReBRAC, ReBRACConfig
from clear_nb.data.scales import usual_rewards
from clear_nb.data.transitions import TransitionConfig, Transitions, sampling_weights
from clear_nb.data.windows import Spec, Windows
from clear_nb.evaluation.probes import probe_each_coordinate
from clear_nb.methods.bc import Cloning, CloningConfig

CPU = torch.device("cpu")
TICK = 360 / 4096
ROWS = 620


def draw(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape)


def joints(third):
    """Two joints that swing smoothly, in degrees, and a third."""
    return np.c_[40 * np.sin(np.arange(ROWS)[:, None] / [9, 14]), np.broadcast_to(third, ROWS)]


def dataset(folder, terminated=False, **columns):
    """Twenty episodes of 30 steps, cut from columns of `ROWS` rows."""
    columns = {"frames": np.zeros((ROWS, 8, 8, 3), "u1"), "actions": joints(0)} | columns

    def episode(first):
        ends = {name: first + (30 if name in ("actions", "rewards") else 31) for name in columns}
        fields = {name: values[first : ends[name]] for name, values in columns.items()}
        return clear_nb.Episode(**fields, terminated=terminated)

    return clear_nb.write_dataset(map(episode, range(0, ROWS, 31)), folder)


def glitched(values, row=40):
    values = values.copy()
    values[row] = 65535
    return values


def calibrated(readings):
    agent = FeatureCloning(3, 1, ActorConfig())
    agent.calibrate(torch.tensor(readings).float(), readings=3)
    return agent


RESTING = {
    "constant": 12.5,
    "zero": 0,
    "rounding": 12.5 + draw(-2e-6, 2e-6, ROWS),
    "rounding at zero": draw(-1e-16, 1e-16, ROWS),
    "ticks": 12.5 + TICK * draw(-1, 1, ROWS).round(),
    "one tick": 12.5 + TICK * (np.arange(ROWS) == 7),
    "one tick at zero": TICK * (np.arange(ROWS) == 7),
    "noise": 12.5 + draw(-0.01, 0.01, ROWS),
    "noise at zero": draw(-0.01, 0.01, ROWS),
}
MOVING = {
    "gripper": np.arange(ROWS) // 20 % 2,
    "rare gripper": np.arange(ROWS) % 300 < 3,
    "radians": 3 + 0.05 * np.sin(np.arange(ROWS) / 5),
    "tiny": 1e-6 * np.sin(np.arange(ROWS) / 5),
    "far from zero": 1e4 + np.sin(np.arange(ROWS) / 5),
}


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("kind", RESTING)
def test_a_joint_that_rested_is_ignored_when_it_moves(kind, unit):
    readings = unit * joints(RESTING[kind])
    agent = calibrated(readings)
    before, after = agent(torch.tensor(readings[0] + unit * np.outer([0, 5], [0, 0, 1])).float())
    torch.testing.assert_close(before, after)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e6])
@pytest.mark.parametrize("kind", MOVING)
def test_a_joint_that_moves_is_heard_in_any_units_and_despite_a_glitch(kind, unit):
    readings = glitched(joints(MOVING[kind]), (40, 0)) * [1e-6, 1, unit]
    if kind == "tiny":
        readings[:, 2] /= min(unit, 1)  # any less is rounding, beside the second joint
    standard = calibrated(readings).standardise(torch.tensor(readings).float())
    assert (standard.amax(0) - standard.amin(0) > 0.99).all() and standard.abs().max() < 3


def test_a_flag_that_flickers_is_heard_beside_readings_in_large_units():
    readings = joints(draw(0, 1, ROWS).round()) * [50, 50, 1]
    assert calibrated(readings).scale[2] == 1


def test_ordinary_inputs_keep_the_published_scale():
    inputs = torch.tensor(joints(0.05 * np.sin(np.arange(ROWS) / 5) ** 9)).float()
    inputs[:, 0] *= 1e-5  # a learned feature may be this quiet
    agent = FeatureCloning(3, 1, ActorConfig())
    agent.calibrate(inputs, readings=2)
    assert torch.equal(agent.scale, inputs.std(0, correction=0) + 1e-3)


def test_cloning_from_pixels_has_the_same_guards(tmp_path):
    data = dataset(tmp_path, proprio=1e-6 * glitched(joints(RESTING["ticks"])))
    model = Cloning(Spec.of(data), CloningConfig(embedding_size=4))
    proprio = model.batches(data, 2000, 0, CPU)().proprio
    standard = model.actor[0](torch.cat([torch.zeros(2000, 4), proprio], 1))[:, 4:]
    assert standard.std(0).tolist() == pytest.approx([1, 1, 0], abs=0.2)


def test_action_bounds_leave_out_glitches_and_jitter_but_not_a_rare_action(tmp_path):
    actions = np.c_[joints(RESTING["ticks"]), np.zeros(ROWS), np.arange(ROWS) == 70]
    data = dataset(tmp_path, actions=glitched(actions))
    spec = Spec.of(data)
    assert spec.action_high == pytest.approx([40, 40, 12.5, 0, 1], abs=0.01)
    assert spec.action_low[2] == 12.5
    rebrac = ReBRAC(1, 5, ReBRACConfig(batch=5000)).batches(data, torch.zeros(ROWS, 1))()
    for drawn in (Windows(data, 2000, 4)().actions, rebrac.action, rebrac.next_action):
        assert drawn.abs().max() == 1


def test_samplers_scale_actions_by_the_spec_that_they_are_given(tmp_path):
    data = dataset(tmp_path)
    spec = replace(Spec.of(data), action_low=[-400] * 3, action_high=[400] * 3)
    agent = ReBRAC(1, 3, ReBRACConfig())
    agent.spec = spec
    steps = agent.batches(data, torch.zeros(ROWS, 1))()
    stacks = Cloning(spec, CloningConfig()).batches(data, 64, 0, CPU)()
    windows = Windows(data, 64, 4, spec=spec)()
    for drawn in (steps.action, steps.next_action, stacks.action, windows.actions):
        assert 0.05 < drawn.abs().max() <= 0.1


@pytest.mark.parametrize("row", [40, 60])  # within an episode, and at its end
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_glitch_in_the_rewards_takes_over_nothing(row, unit, tmp_path):
    data = dataset(tmp_path, True, rewards=unit * glitched(draw(0.9, 1, ROWS), row))
    torch.manual_seed(0)
    steps = Transitions(data, torch.arange(ROWS), TransitionConfig(batch=2000))()
    assert (steps.features // 31).bincount().max() < 300
    assert 2 < steps.reward.max() <= 3 and 0.9 < Windows(data, 2000, 4)().rewards.max() <= 1


@pytest.mark.parametrize(("cost", "terminated"), [(0, False), (0.001, True)])
def test_a_lone_success_is_no_glitch(cost, terminated, episodes, tmp_path):
    failures = [replace(episode, rewards=np.full(9, -cost)) for episode in episodes(*[9] * 20)]
    success = replace(failures[0], rewards=np.r_[np.full(8, -cost), 100], terminated=terminated)
    assert usual_rewards(clear_nb.write_dataset([success, *failures[1:]], tmp_path)).max() == 100


@pytest.mark.parametrize("total", [0, 1])
def test_iql_leaves_rewards_alone_when_returns_differ_by_rounding(total, tmp_path):
    rewards = draw(0, 1, 20, 31)
    rewards += total / 30 - rewards[:, :30].mean(1, keepdims=True)
    data = dataset(tmp_path, rewards=rewards.flatten())
    assert 0.5 < IQL(1, 3, IQLConfig()).batches(data, torch.zeros(ROWS, 1))().reward.max() < 3


@pytest.mark.parametrize("unit", [1e-8, 1, 1e6])
def test_probes_skip_resting_coordinates_and_glitches(unit, tmp_path):
    states = joints(RESTING["ticks"])
    data = dataset(tmp_path, states=unit * glitched(glitched(states), 290))  # 290 is held out
    features = np.c_[states[:, :2], np.where(np.arange(ROWS) < 600, RESTING["rounding"], 13)]
    assert probe_each_coordinate(data, features) == pytest.approx([1, 1, None], abs=0.01)


LENGTHS = range(30, 150, 10)


def weights(rewards, terminated):
    return sampling_weights(rewards, np.broadcast_to(terminated, len(rewards)), 0.1)


@pytest.mark.parametrize("flagged", [True, False])
@pytest.mark.parametrize("power", [0.3, 1, 1000])  # from dense to sparse
def test_quick_and_slow_successes_count_alike_and_failures_little(power, flagged):
    successes = [np.linspace(0, 1, steps) ** power for steps in LENGTHS]
    failure = 0.4 * successes[-1][:-1].repeat(2)
    found = weights([*successes, failure], [flagged] * len(successes) + [False])
    assert (found[:-1] == 1).all() and found[-1] < 0.01


def test_a_cost_on_each_step_favours_the_quick():
    assert (np.diff(weights([-np.ones(steps) for steps in LENGTHS], True)) < 0).all()


@pytest.mark.parametrize(("each", "last"), [(1, 1), (1, 0), (-1, -5)])
def test_an_early_fall_counts_least(each, last):
    falls = [np.r_[each + draw(-0.1, 0.1, steps), last] for steps in LENGTHS]
    found = weights([*falls, each + draw(-0.1, 0.1, 200)], [True] * len(falls) + [False])
    assert found[0] < 0.05 and found.argmax() == len(falls)


def test_recordings_that_were_cut_short_are_judged_by_their_pay():
    rewards = [np.full(steps, pay) for pay in (1.0, 0.3) for steps in LENGTHS]
    assert weights(rewards, False).round(2).tolist() == [1] * 12 + [0] * 12


def test_episodes_of_one_length_are_weighed_by_their_returns():
    rewards = [np.linspace(0, 1, 50) ** power for power in (1, 2, 3, 4)]
    returns = np.sum(rewards, 1)
    expected = np.exp(10 * (returns - returns.max()) / np.ptp(returns))
    np.testing.assert_allclose(weights(rewards, True), expected)


def test_data_that_is_mostly_too_short_for_a_window_is_refused(episodes, tmp_path):
    with pytest.raises(clear_nb.UserError, match="training.window to 5"):
        Windows(clear_nb.write_dataset(episodes(4, 6, 6, 9, 9), tmp_path), 2, 10)
