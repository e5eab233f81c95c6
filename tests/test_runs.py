"""Runs on a user's own data, and runs whose surroundings change."""

import errno
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb._base.checkpoints import load_tree
from clear_nb.agents.offline.td3bc import TD3BCConfig
from clear_nb.data.transitions import Transitions
from clear_nb.data.world_file import load_world
from clear_nb.evaluation.rollouts import returns_together, rollout
from clear_nb.runs.train import cached_features
from clear_nb.worlds.environment import DistractedEnv


def test_own_data_trains_and_acts_in_its_own_units(episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(8, 9, 7), tmp_path / "data")
    run = clear_nb.train(data, preset="tiny", out=tmp_path / "run")
    assert run.separate(data[0].frames, data[0].actions).mask.shape == (9, 18, 27)
    assert clear_nb.evaluate(run).keys() == {"action_error", "repeat_error"}

    class Robot:
        def reset(self, *, seed):
            self.left = 3
            return data[0].frames[0], {}

        def step(self, action):
            assert 10 <= action[0] <= 20
            self.left -= 1
            return data[0].frames[self.left], 2.0, self.left == 0, False, {}

    assert clear_nb.evaluate(run, env=Robot())["return_mean"] == 6
    with pytest.raises(UserError, match="uint8 frame of shape"):
        run.policy().act(data[0].frames[0] / 255)
    with pytest.raises(UserError, match="needs true states"):
        clear_nb.train(data, "state", preset="tiny", out=tmp_path / "state")
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("method", ["clear", "bc"])
def test_without_rewards_the_policy_clones(method, episodes, tmp_path, quick_figures, recwarn):
    data = clear_nb.write_dataset(episodes(8, 8, rewards=False), tmp_path / "data")
    run = clear_nb.train(data, method, preset="tiny", out=tmp_path / "run")
    assert any("no rewards" in str(one.message) for one in recwarn) == (method == "clear")
    assert run.settings.values.get("policy.alpha", 0) == 0
    assert 10 <= run.policy().act(data[0].frames[0])[0] <= 20
    assert "only\nclones" in clear_nb.write_report(run).read_text()


@pytest.mark.filterwarnings("error:The data has no rewards")
def test_cloning_that_was_asked_for_gives_no_warning(episodes, tmp_path, quick_figures):
    data = clear_nb.write_dataset(episodes(8, 8, rewards=False), tmp_path / "data")
    run = clear_nb.train(data, preset="tiny", out=tmp_path / "run", settings={"policy.alpha": 0})
    assert run.has_policy


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda weight: weight * torch.nan, "loss term 'fragile' became nan before update 4"),
        (lambda weight: (weight - weight.detach()).sqrt(), "'weight' became NaN .* at update 4"),
    ],
)
def test_a_non_finite_loss_keeps_the_last_checkpoint(spoil, message, data, tmp_path, monkeypatch):
    class Fragile(clear_nb.Method):
        feature_size = 1

        def __init__(self, spec, config):
            super().__init__(spec, config)
            self.weight = torch.nn.Parameter(torch.ones(()))

        def objectives(self, batch, update):
            fragile = spoil(self.weight) if update == 3 else self.weight
            yield clear_nb.Objective({"sound": self.weight**2, "fragile": fragile})

    clear_nb.register_method("fragile", Fragile)
    monkeypatch.setattr("clear_nb._base.checkpoints.SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(UserError, match=message):
        clear_nb.train(data, "fragile", preset="tiny", out=tmp_path)
    kept = load_tree(tmp_path / "representation.safetensors")
    assert kept["update"] == 3 and 0 < kept["weights"]["weight"] < 1


def test_other_settings_are_refused_and_change_nothing(run, data):
    before = (run.path / "representation.safetensors").read_bytes()
    with pytest.raises(UserError, match="settings.training.batch is 4 there and 5 here"):
        clear_nb.train(data, preset="tiny", out=run.path, settings={"training.batch": 5})
    with pytest.raises(UserError, match="method is 'clear' there and 'rssm' here"):
        clear_nb.train(data, "rssm", preset="tiny", out=run.path)
    assert (run.path / "representation.safetensors").read_bytes() == before


def test_a_policy_can_be_added_later(run, data, tmp_path):
    early = clear_nb.train(data, preset="tiny", out=tmp_path, policy=False)
    assert "return_mean" not in clear_nb.evaluate(early)
    assert clear_nb.evaluate(
        clear_nb.train(data, preset="tiny", out=tmp_path)
    ) == clear_nb.evaluate(run)


def test_deleting_a_checkpoint_drops_what_came_from_it(data, tmp_path):
    clear_nb.evaluate(
        clear_nb.train(data, "clear-invdyn", preset="tiny", seed=np.int64(1), out=tmp_path)
    )
    (tmp_path / "representation.safetensors").unlink()
    run = clear_nb.train(data, "clear-invdyn", preset="tiny", seed=1, out=tmp_path, policy=False)
    assert not (tmp_path / "features.npy").exists()
    assert set(clear_nb.evaluate(run)) == {
        "state_r2",
        "state_mse",
        "distractor_r2",
        "feature_shift",
    }


def test_a_run_follows_its_data(run, data, episodes, tmp_path):
    shutil.copytree(data.path, tmp_path / "old" / "data")
    clear_nb.train(tmp_path / "old" / "data", "rssm", preset="tiny", out=tmp_path / "old" / "run")
    home = (tmp_path / "old").rename(tmp_path / "new")
    assert clear_nb.load_run(home / "run").dataset().digest == data.digest

    moved = (home / "data").rename(tmp_path / "moved")
    with pytest.raises(UserError, match="--data"):
        clear_nb.evaluate(home / "run")
    other = clear_nb.write_dataset(episodes(8, 8), tmp_path / "other")
    with pytest.raises(UserError, match="not the dataset"):
        clear_nb.evaluate(home / "run", data=other.path)
    with pytest.raises(UserError, match="dataset is"):
        clear_nb.train(other, "rssm", preset="tiny", out=home / "run")
    assert "state_r2" in clear_nb.evaluate(home / "run", data=moved)


def test_another_distraction_leaves_the_runs_own_metrics_alone(run):
    own = clear_nb.evaluate(run)
    assert clear_nb.evaluate(run, distraction="multi-video")["return_mean"] == own["return_mean"]
    assert clear_nb.evaluate(run, distraction="grid")["return_mean"] != own["return_mean"]
    assert json.loads((run.path / "metrics.json").read_text()) == own


def test_episodes_played_together_score_as_they_do_alone(run):
    envs = [DistractedEnv(load_world(run.path), steps) for steps in (9, 3, 6)]
    alone = [rollout(run.policy(), env, seed)[1].sum() for seed, env in enumerate(envs)]
    assert returns_together(run.policy(), envs, range(3)) == pytest.approx(alone, rel=1e-3)
    assert len(set(alone)) == 3


def test_a_truncated_feature_cache_is_named(data, tmp_path):
    run = clear_nb.train(data, "state", preset="tiny", out=tmp_path)
    path = tmp_path / "features.npy"
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(clear_nb.UserError, match="features.npy is damaged"):
        cached_features(run, data)


def test_cached_features_are_each_episodes_own(episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(8, 8, 5, 8), tmp_path / "data")
    run = clear_nb.train(data, preset="tiny", out=tmp_path / "run", policy=False)
    alone = np.concatenate([run.encode(one.frames, one.actions) for one in data])
    np.testing.assert_allclose(cached_features(run, data), alone, atol=1e-5)


def test_unseen_backgrounds_are_scored_apart(run):
    own, unseen = clear_nb.evaluate(run), clear_nb.evaluate(run, unseen=True)
    assert json.loads((run.path / "metrics-unseen.json").read_text()) == unseen
    assert unseen["return_mean"] != own["return_mean"] and clear_nb.evaluate(run) == own
    with pytest.raises(UserError, match="Leave out --distraction"):
        clear_nb.evaluate(run, unseen=True, distraction="grid")


def test_transitions_line_up_and_bootstrap_through_a_time_limit(tmp_path):
    def episode(terminated, grey):
        time = np.arange(4)
        frames = np.full((5, 2, 2, 3), grey, np.uint8)
        return clear_nb.Episode(frames, np.array([[-1], [0.1], [0.2], [1]]), 10.0**time, terminated)

    data = clear_nb.write_dataset(
        [episode(False, 0), episode(True, 1), episode(False, 2)], tmp_path
    )
    config = TD3BCConfig(batch=300, return_steps=2, discount=0.5)
    torch.manual_seed(0)
    batch = Transitions(data, torch.arange(15.0)[:, None], config)()
    rows = torch.column_stack(batch).unique(dim=0)
    expected = [  # row, action, reward sum, weight of Q, later row; episode 2 is held out
        [0, -1, 6, 0.25, 2],
        [1, 0.1, 60, 0.25, 3],
        [2, 0.2, 600, 0.25, 4],
        [3, 1, 1000, 0.5, 4],
        [5, -1, 6, 0.25, 7],
        [6, 0.1, 60, 0.25, 8],
        [7, 0.2, 600, 0, 9],
        [8, 1, 1000, 0, 9],
    ]
    torch.testing.assert_close(rows, torch.tensor(expected))


def test_a_chosen_setting_that_needs_rewards_is_refused_without_them(episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(8, 8, rewards=False), tmp_path / "data")
    with pytest.raises(UserError, match="policy.alpha=2.0 needs rewards"):
        clear_nb.train(data, preset="tiny", out=tmp_path / "run", settings={"policy.alpha": 2})


def test_training_and_opening_leave_the_callers_generator_alone(data, tmp_path, quick_figures):
    before = torch.get_rng_state()
    run = clear_nb.train(data, "rssm", preset="tiny", out=tmp_path)
    clear_nb.load_run(run.path).policy()
    assert torch.equal(torch.get_rng_state(), before)


def test_a_read_only_run_gives_its_features_and_repeats(data, tmp_path, monkeypatch, quick_figures):
    run = clear_nb.train(data, "rssm", preset="tiny", out=tmp_path, policy=False)

    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr("clear_nb.runs.train.write_atomically", refuse)
    monkeypatch.setattr("clear_nb._base.files.FileLock", refuse)
    monkeypatch.setattr("os.access", lambda path, mode: False)
    assert clear_nb.train(data, "rssm", preset="tiny", out=tmp_path, policy=False).path == run.path
    first = run.encode(data[0].frames, data[0].actions)
    np.testing.assert_allclose(cached_features(run, data)[: len(first)], first, atol=1e-5)


def test_a_policys_readings_survive_odd_units_and_a_glitch(episodes, tmp_path, quick_figures):
    joints = 1e-6 * np.random.default_rng(0).normal(size=(3, 41, 1)).cumsum(1)
    joints[0, 5] = 65535
    made = [replace(e, proprio=p) for e, p in zip(episodes(40, 40, 40), joints, strict=True)]
    data = clear_nb.write_dataset(made, tmp_path / "data")
    run = clear_nb.train(data, "acro", preset="tiny", out=tmp_path / "run")
    assert 1e-6 < run.policy().actor.scale[-1] < 1e-4
