"""The shipped runs open, act and really work."""

import pytest

import clear_nb
from clear_nb.evaluation.rollouts import rollout
from clear_nb.worlds.distractions import make_world
from clear_nb.worlds.environment import DistractedEnv
from clear_nb.worlds.tasks import TASKS


@pytest.mark.parametrize(
    ("task", "method"),
    [("cheetah-run", "clear"), ("walker-walk", "clear"), *((task, "clear-lens") for task in TASKS)],
)
def test_a_shipped_run_finds_its_agent(task, method):
    run = clear_nb.load_pretrained(task, method)
    env = DistractedEnv(make_world(task, "multi-video", 48))
    frames = [env.reset(seed=1)[0]]
    actions = []
    policy = run.policy()
    for _ in range(10):
        actions.append(policy.act(frames[-1]))
        frame, *_, info = env.step(actions[-1])
        frames.append(frame)
    mask = run.separate(frames, actions).mask[-1]
    assert mask[info["agent_mask"]].mean() > 2 * mask[info["distractor_mask"]].mean()
    assert clear_nb.evaluate(run)["return_mean"] > 0


def test_the_shipped_finger_spins():
    env = DistractedEnv(make_world("finger-spin", "multi-video", 48), steps=100)
    _, rewards = rollout(clear_nb.load_pretrained("finger-spin").policy(), env, seed=1)
    assert rewards.sum() > 40


def test_a_run_that_is_not_shipped_is_named():
    with pytest.raises(clear_nb.UserError, match="clear on cheetah-run"):
        clear_nb.load_pretrained("hopper-hop", "clear")
