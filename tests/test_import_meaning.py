"""No step, reward or option is lost on import, and a message names the true cause."""

import json
import re
import shutil
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clear_nb
from clear_nb import UserError
from clear_nb.data.world_file import load_world
from clear_nb.worlds.distractions import World, make_world
from clear_nb.worlds.tasks import Simulator

FRAMES = np.tile(np.arange(0, 120, 20, dtype="u1")[:, None, None, None], (1, 16, 16, 3))
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456\n"


@pytest.fixture
def arrays(tmp_path):
    def call(options=None, **given):
        np.savez(tmp_path / "a.npz", **{"frames": FRAMES, "actions": np.ones((6, 2))} | given)
        return clear_nb.load_dataset(tmp_path / "a.npz", **options or {"alignment": "leaving"})

    return call


@pytest.fixture
def lerobot(tmp_path):
    """Row t has action t and a frame of grey 20 t. The only reward is on the last row."""

    def call(late=0, length=6, **changes):
        root = tmp_path / "robot"
        for part in ("meta", "data", "videos/cam"):
            (root / part).mkdir(parents=True, exist_ok=True)
        features = {name: {"dtype": "float32"} for name in ("action", "next.reward", "next.done")}
        features["cam"] = {"dtype": "video", "shape": [16, 16, 3]}
        features |= changes.pop("features", {})
        info = {"codebase_version": "v2.0", "total_episodes": 1, "chunks_size": 9, "fps": 20}
        info |= {"data_path": "data/0.parquet", "video_path": "videos/{video_key}/0.mp4"}
        (root / "meta/info.json").write_text(json.dumps(info | {"features": features} | changes))
        (root / "meta/episodes.jsonl").write_text(
            json.dumps({"episode_index": 0, "length": length})
        )
        time = np.arange(6)
        rows = {"action": 1.0 * time, "episode_index": 0 * time, "timestamp": (time + late) / 20}
        rows |= {"next.reward": 1.0 * (time == 5), "next.done": time == 5}
        pq.write_table(pa.table(rows), root / "data/0.parquet")
        with av.open(root / "videos/cam/0.mp4", "w") as out:
            stream = out.add_stream("libx264", 20, width=16, height=16)
            for frame in FRAMES:
                out.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            out.mux(stream.encode())
        return root

    return call


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, "count as time limits"),
        ({"late": 1}, "count as time limits"),
        ({"fps": 5}, "count as time limits"),
        ({"features": {"cam": {"dtype": "video", "shape": [30, 16, 3]}}}, "info.json gives .*30"),
        (
            {"features": {"gone": {"dtype": "video", "shape": [9, 9, 3]}}},
            "gone, which has no videos",
        ),
        ({"features": {"force": {"dtype": "float32"}}}, "info.json lists force"),
    ],
)
def test_an_intact_robot_episode_arrives_whole(changes, warning, lerobot, recwarn, tmp_path):
    [episode] = clear_nb.import_dataset(lerobot(**changes), tmp_path / "out")
    assert (episode.frames.mean((1, 2, 3)) / 20).round().tolist() == [0, 1, 2, 3, 4, 5, 5]
    assert episode.actions[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert episode.rewards.tolist() == [0, 0, 0, 0, 0, 1]
    assert any(re.search(warning, str(one.message)) for one in recwarn)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"length": 7}, "list of episodes .* 7 rows.*is intact"),
        ({"total_episodes": 2}, "Correct its total_episodes"),
    ],
)
def test_wrong_metadata_is_blamed(changes, message, lerobot):
    with pytest.raises(UserError, match=message):
        clear_nb.load_dataset(lerobot(**changes))


def test_minari_episodes_that_its_metadata_leaves_out_are_not_dropped(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "examples/minari-0.5.4.zip", tmp_path)
    files = list(tmp_path.rglob("data/metadata.json"))
    assert len(files) == 4
    for file in files:
        file.write_text(json.dumps(json.loads(file.read_text()) | {"total_episodes": 1}))
        with pytest.raises(UserError, match="metadata.json counts 1 episodes, and there are 3"):
            clear_nb.load_dataset(file.parent)


@pytest.mark.parametrize("name", ["data/0.parquet", "videos/cam/0.mp4", "meta/info.json"])
def test_a_git_lfs_pointer_is_named(name, lerobot):
    root = lerobot()
    (root / name).write_text(POINTER)
    with pytest.raises(UserError, match=f"{name} is a Git LFS pointer"):
        clear_nb.load_dataset(root)


def test_a_sparse_reward_on_the_last_row_is_kept(arrays):
    assert arrays(rewards=[-1, -1, -1, -1, -1, 5])[0].rewards.tolist() == [-1] * 5 + [5]


def test_a_dropped_reward_is_mentioned(arrays):
    with pytest.warns(UserWarning, match="1 episode.* lose one reward"):
        assert len(arrays(rewards=np.arange(6.0))[0].actions) == 5


@pytest.mark.parametrize("name", ["next_frames", "next/frames", "frames_next"])
def test_the_last_frame_comes_from_the_next_copy(name, arrays):
    with pytest.warns(UserWarning, match="states have no next_ copy"):
        [episode] = arrays({"size": 16}, states=np.arange(6.0), **{name: FRAMES + 20})
    assert episode.frames[:, 0, 0, 0].tolist() == [0, 20, 40, 60, 80, 100, 120]
    assert episode.states[:, 0].tolist() == [0, 1, 2, 3, 4, 5, 5]


def test_whole_number_actions_are_refused_unless_they_are_amounts(arrays):
    for codes in (np.arange(6)[:, None], np.arange(12).reshape(6, 2)):
        with pytest.raises(UserError, match="discrete actions"):
            arrays(actions=codes)
    for amounts in (np.eye(6, dtype=int), 300 * np.arange(12).reshape(6, 2)):
        assert np.array_equal(arrays(actions=amounts)[0].actions, amounts[:-1])


def test_actions_that_are_the_readings_are_refused(arrays):
    joints = np.random.default_rng(0).normal(size=(6, 3))
    logged = {"joints": joints, "actions": joints[:, [2, 0]].astype("f4")}
    with pytest.raises(UserError, match="equal the readings.*--alignment arriving"):
        arrays({"alignment": "leaving", "proprio": "joints"}, **logged)
    [episode] = arrays({"alignment": "arriving", "proprio": "joints"}, **logged)
    assert np.array_equal(episode.actions, episode.proprio[1:, [2, 0]])


def test_a_bare_done_is_settled_by_the_data_or_asked_about(arrays):
    dones = [0, 1, 0, 0, 0, 1]
    with pytest.raises(UserError, match="Say which with --done"):
        arrays(dones=dones, rewards=np.arange(6.0) + 1)
    with pytest.warns(UserWarning, match="count as terminal"):
        assert arrays(dones=dones, rewards=dones).terminated.all()


def test_every_file_gives_the_same_arrays_in_the_same_order(tmp_path):
    parts = {"actions/arm": np.ones(5), "actions/hand": np.zeros(5)}
    np.savez(tmp_path / "1.npz", top=FRAMES, **parts)
    np.savez(tmp_path / "2.npz", top=FRAMES, **dict(reversed(parts.items())))
    assert clear_nb.load_dataset(tmp_path)[1].actions[0].tolist() == [1, 0]
    np.savez(tmp_path / "3.npz", wrist=FRAMES, **parts)
    with pytest.raises(UserError, match="frames are wrist in .*3.npz, and top"):
        clear_nb.load_dataset(tmp_path)


def test_the_cache_follows_a_video_wherever_its_template_leads(lerobot):
    root = lerobot(video_path="clips/{video_key}/0.mp4")
    (root / "videos").rename(root / "clips")
    with pytest.warns(UserWarning):
        clear_nb.load_dataset(root)
    (root / "clips/cam/0.mp4").write_bytes(b"changed")
    with pytest.raises(UserError, match="0.mp4"):
        clear_nb.load_dataset(root)


def test_a_numbered_folder_for_each_episode(tmp_path):
    for number in (10, 2, 1):
        (folder := tmp_path / f"episode_{number}").mkdir()
        np.savez(folder / "steps.npz", rgb=FRAMES, actions=np.full((5, 2), 1.0 * number))
    assert [one.actions[0, 0] for one in clear_nb.load_dataset(tmp_path)] == [1, 2, 10]
    (tmp_path / "episode_3").mkdir()
    with pytest.raises(UserError, match="episode_3 lacks"):
        clear_nb.load_dataset(tmp_path)


def test_an_option_takes_effect_or_is_refused(arrays):
    with pytest.raises(UserError, match="--alignment arriving cannot apply"):
        arrays({"alignment": "arriving"}, actions=np.ones((5, 2)))
    with pytest.raises(UserError, match="--done says"):
        arrays({"alignment": "leaving", "done": "terminal"})
    options = {"alignment": "leaving", "done": "terminal", "keys": {"dones": "over"}}
    assert arrays(options, over=np.arange(6) == 5, discount=np.ones(6))[0].terminated


def test_a_vector_named_observation_does_not_make_a_file_drq(arrays):
    still = np.arange(6.0)[:, None] * [0.1, 0.1]
    data = arrays(
        observation=np.ones((6, 9)), action=still, reward=np.zeros(6), discount=np.ones(6)
    )
    assert data.origin["source"].startswith("Dreamer")


@pytest.mark.parametrize("old_floor", [False, True])
def test_the_simulator_takes_the_datas_floor(old_floor, tmp_path):
    renderer = World("cheetah-run", "clean", 32, (), True, old_floor).open_renderer()
    renderer.begin(100)
    pose = renderer.camera.simulator.pose
    frame = renderer.draw(pose).pixels
    np.savez(tmp_path / "a.npz", frames=[frame] * 3, actions=np.zeros((2, 6)))
    data = clear_nb.import_dataset(tmp_path / "a.npz", tmp_path / "out", task="cheetah-run")
    assert np.array_equal(load_world(data.path).open_renderer().draw(pose).pixels, frame)

    own, other = ("older", "current") if old_floor else ("current", "older")
    with pytest.raises(UserError, match=f"does not look like this data.*--look {own}"):
        clear_nb.import_dataset(
            tmp_path / "a.npz", tmp_path / other, task="cheetah-run", look=other
        )


def test_data_from_another_world_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", frames=FRAMES + 130, actions=np.zeros((5, 1)))
    with pytest.raises(UserError, match="does not look like this data.*Check --task"):
        clear_nb.import_dataset(tmp_path / "a.npz", tmp_path / "out", task="cartpole-swingup")


def test_a_walkers_random_starts_are_no_reason_for_a_refusal(tmp_path):
    renderer = World("walker-walk", "clean", 32, (), True).open_renderer()
    (tmp_path / "in").mkdir()
    for seed in range(100, 103):
        renderer.begin(seed)
        frame = renderer.draw(renderer.camera.simulator.pose).pixels
        frame[:2] = 255  # stands for the few pixels that another MuJoCo draws differently
        np.savez(tmp_path / f"in/{seed}.npz", frames=[frame] * 3, actions=np.zeros((2, 6)))
    clear_nb.import_dataset(tmp_path / "in", tmp_path / "out", task="walker-walk")


def save_played(path, task, repeat=2, steps=12, world=None, **extra):
    """Random actions in `task`. Only the first frame is drawn, since no other is compared."""
    renderer = (world or World(task, "clean", 24, (), True)).open_renderer()
    renderer.begin(100)
    frame = renderer.draw(renderer.camera.simulator.pose).pixels
    simulator = Simulator(task)
    simulator.reset(100)
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, simulator.action_size))
    rewards = [sum(simulator.step(action)[1] for _ in range(repeat // 2)) for action in actions]
    arrays = {"frames": [frame] * (steps + 1), "actions": actions, "rewards": rewards} | extra
    np.savez(path / "a.npz", **{k: v for k, v in arrays.items() if v is not None})
    return path / "a.npz"


@pytest.mark.parametrize(
    ("played", "named", "message"),
    [
        ({"task": "walker-walk"}, "cheetah-run", "does not look like"),
        ({"task": "cartpole-balance"}, "cartpole-balance_sparse", "those of cartpole-balance,"),
        ({"task": "cartpole-balance", "repeat": 4}, "cartpole-balance", "repeat of 2.*cannot earn"),
        ({"task": "cheetah-run", "repeat": 4}, "cheetah-run", "those of a repeat of 4"),
        ({"task": "cartpole-swingup", "steps": 501}, "cartpole-swingup", "repeat of 2.*too long"),
    ],
)
def test_another_task_or_action_repeat_is_refused(played, named, message, tmp_path):
    with pytest.raises(UserError, match=message):
        clear_nb.import_dataset(save_played(tmp_path, **played), tmp_path / "out", task=named)
    assert not (tmp_path / "out").exists()


def test_episodes_that_are_whole_at_another_repeat_need_the_users_word(tmp_path):
    path = save_played(tmp_path, "cartpole-swingup", steps=250, rewards=None)
    with pytest.raises(UserError, match="whole at a repeat of 4.*--action-repeat 2"):
        clear_nb.import_dataset(path, tmp_path / "out", task="cartpole-swingup")
    clear_nb.import_dataset(path, tmp_path / "out", task="cartpole-swingup", action_repeat=2)


def test_the_backgrounds_must_be_the_worlds_clips(tmp_path):
    options = {"task": "cartpole-swingup", "distraction": "single-video"}
    path = save_played(tmp_path, options["task"])
    with pytest.raises(UserError, match="background is not the one"):
        clear_nb.import_dataset(path, tmp_path / "out", **options)
    world = make_world(**options, size=24, full_quality=True)
    path = save_played(tmp_path, options["task"], world=world)
    clear_nb.import_dataset(path, tmp_path / "out", **options)
    with pytest.raises(UserError, match="does not look like"):
        clear_nb.import_dataset(path, tmp_path / "clean", task=options["task"])


def test_a_states_parts_are_put_in_the_tasks_order(tmp_path):
    states = np.tile(Simulator("cartpole-swingup").reset(100), (13, 1))
    parts = {"obs/velocity": states[:, 3:], "obs/position": states[:, :3]}
    path = save_played(tmp_path, "cartpole-swingup", **parts)
    [episode] = clear_nb.import_dataset(path, tmp_path / "out", task="cartpole-swingup")
    assert np.array_equal(episode.states, states)
