"""Guards that are meant for bad data leave ordinary data as it is, and miss no near relative."""

import numpy as np
import pytest

import clear_nb
from clear_nb import UserError
from clear_nb.data.scales import without_strays
from clear_nb.data.sensors import Sensors, read_state
from clear_nb.worlds.tasks import Simulator


def greys(first, count):
    levels = np.arange(first, first + count, dtype=np.uint8)
    return np.tile(levels[:, None, None, None], (1, 8, 8, 3))


def test_a_rare_flag_beside_small_actions_is_no_glitch():
    moves = np.random.default_rng(0).uniform(-0.01, 0.01, 2000)
    actions = np.c_[moves, np.arange(2000) % 500 == 7]
    assert np.array_equal(without_strays(actions), actions)


def test_an_episode_across_two_files_ends_with_the_seconds_next_frame(tmp_path):
    for number, first in enumerate([0, 4]):
        flags = {"is_first": first + np.arange(4) == 0, "actions": np.ones((4, 2))}
        frames = {"frames": greys(first, 4), "next_frames": greys(first + 1, 4)}
        np.savez(tmp_path / f"{number}.npz", **flags, **frames)
    [episode] = clear_nb.import_dataset(tmp_path, tmp_path / "out")
    assert episode.frames[:, 0, 0, 0].tolist() == list(range(9))


def test_a_picture_in_the_state_is_left_out_of_it():
    picture = greys(0, 1)[0]
    state = {"angles": np.ones(2), "view": picture}
    assert read_state(state, Sensors.of(picture, [], [], state).states).tolist() == [1, 1]


def test_another_repeat_is_known_where_files_lack_the_last_frame(tmp_path):
    simulator = Simulator("cartpole-swingup")
    simulator.reset(0)
    frame = simulator.physics.render(16, 16, camera_id=0)
    np.savez(tmp_path / "a.npz", frames=[frame] * 250, actions=np.zeros((250, 1)))
    options = {"task": "cartpole-swingup", "alignment": "leaving"}
    with pytest.raises(UserError, match="whole at a repeat of 4"):
        clear_nb.import_dataset(tmp_path / "a.npz", tmp_path / "out", **options)
