"""Storing, generating and sampling episodes."""

from dataclasses import replace

import numpy as np
import pytest

import clear_nb
from clear_nb import UserError
from clear_nb.data.generate import _demonstrate, _Job
from clear_nb.data.windows import Windows
from clear_nb.worlds.behaviour import load_behaviour
from clear_nb.worlds.tasks import Simulator


def test_every_field_survives_the_store(episodes, tmp_path):
    rng, [plain] = np.random.default_rng(0), episodes(5)
    masks, vectors = rng.random((2, 6, 18, 27)) < 0.5, rng.random((2, 6, 4), np.float32)
    full = replace(plain, terminated=True, agent_mask=masks[0], distractor_mask=masks[1])
    full = replace(full, states=vectors[0], distractors=vectors[1], proprio=vectors[0, :, :3])
    [stored] = clear_nb.write_dataset(iter([full]), tmp_path)
    for name, value in vars(full).items():
        np.testing.assert_allclose(getattr(stored, name), value, rtol=1e-6)
    assert stored.agent_mask.dtype == bool and not stored.frames.flags.writeable


def test_other_episodes_never_replace_stored_ones(episodes, tmp_path):
    digest = clear_nb.write_dataset(episodes(5, 6), tmp_path).digest
    for others in (episodes(5), episodes(5, 7), episodes(5, 6, 4)):
        with pytest.raises(UserError, match="other episodes"):
            clear_nb.write_dataset(others, tmp_path)
    assert clear_nb.write_dataset(episodes(5, 6), tmp_path).digest == digest


def test_a_failed_write_is_unfinished_and_can_be_repeated(episodes, tmp_path):
    with pytest.raises(UserError, match="Episode 1 differs from episode 0 in: rewards"):
        clear_nb.write_dataset(episodes(5) + episodes(5, rewards=False), tmp_path)
    with pytest.raises(UserError, match="unfinished"):
        clear_nb.load_dataset(tmp_path)
    assert clear_nb.write_dataset(episodes(3, 4), tmp_path).lengths.tolist() == [3, 4]


COPIES = {
    "exact": lambda e: e,
    "relabelled": lambda e: replace(e, rewards=e.rewards + 1, terminated=True),
    "rounded": lambda e: replace(e, actions=e.actions.astype(np.float16)),
    "recoded": lambda e: replace(e, frames=e.frames ^ 3),
    "cut short": lambda e: clear_nb.Episode(e.frames[:-2], e.actions[:-2], e.rewards[:-2]),
    "begun late": lambda e: clear_nb.Episode(e.frames[1:], e.actions[1:], e.rewards[1:]),
}


@pytest.mark.parametrize("kind", COPIES)
def test_an_episode_and_its_copy_stay_on_one_side_of_the_split(kind, episodes, tmp_path):
    made = episodes(*[12] * 11)
    data = clear_nb.write_dataset([*made, *map(COPIES[kind], made[::-1])], tmp_path)
    assert data.held_out == [9, 12] and len(data.training) == 20


@pytest.mark.parametrize("shared", ["actions", "frames"])
def test_episodes_that_only_act_or_look_alike_are_no_copies(shared, episodes, tmp_path):
    made = episodes(*[9] * 20)
    made = [replace(episode, **{shared: getattr(made[0], shared)}) for episode in made]
    assert clear_nb.write_dataset(made, tmp_path).held_out == [9, 19]


def test_a_copy_is_found_among_episodes_that_all_act_alike(episodes, tmp_path):
    made = [replace(episode, actions=0 * episode.actions) for episode in episodes(*[9] * 20)]
    data = clear_nb.write_dataset([*made, COPIES["relabelled"](made[9])], tmp_path)
    assert data.held_out == [9, 19, 20]


def test_copies_of_one_episode_hold_nothing_out(episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(3) * 40, tmp_path)
    assert data.held_out == [] and len(data.training) == 40


def test_short_episodes_are_counted_aloud(episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(2, 9, 3, 9), tmp_path)
    with pytest.warns(UserWarning, match="Skipping 2 episodes"):
        Windows(data, batch=2, length=5)
    with pytest.raises(UserError, match="training.window"):
        Windows(data, batch=2, length=11)


def test_the_number_of_workers_changes_nothing(data, tmp_path, capfd):
    again = clear_nb.make_dataset("cheetah-run", out=tmp_path, preset="tiny", jobs=2)
    assert again.digest == data.digest and "Warning" not in capfd.readouterr().err


def test_seeds_and_episodes_differ(data, tmp_path):
    other = clear_nb.make_dataset("cheetah-run", out=tmp_path, preset="tiny", seed=1, jobs=1)
    assert len({episode.states[0].tobytes() for episode in [*data, *other]}) == 8


def test_medium_expert_is_half_of_each(data, tmp_path):
    for quality, index in [("medium", 0), ("expert", 3)]:
        options = {"preset": "tiny", "quality": quality, "jobs": 1}
        pure = clear_nb.make_dataset("cheetah-run", out=tmp_path / quality, **options)
        assert np.array_equal(pure[index].actions, data[index].actions)
        assert not np.array_equal(pure[3 - index].actions, data[3 - index].actions)


def test_only_an_expert_episode_that_falls_short_is_played_again():
    simulator, policy = Simulator("cheetah-run"), load_behaviour("cheetah-run", "medium")
    first, seed = _demonstrate(simulator, _Job(policy, 0, 500, expert=False))
    demanding = replace(policy, notes={"return": str((first.rewards.sum() + 1) / 0.9)})
    second, other = _demonstrate(simulator, _Job(demanding, 0, 500, expert=True))
    assert seed == 0 != other and second.rewards.sum() > first.rewards.sum()


def test_a_task_without_shipped_policies_gives_random_data(tmp_path):
    options = {"out": tmp_path, "preset": "tiny", "jobs": 1}
    with pytest.raises(UserError, match="train-behaviour"):
        clear_nb.make_dataset("reacher-easy", "clean", **options)
    episode = clear_nb.make_dataset("reacher-easy", "clean", quality="random", **options)[0]
    assert episode.actions.shape == (20, 2) and episode.distractor_mask is None
    assert 0 < episode.agent_mask.mean() < 0.2
