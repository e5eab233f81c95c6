"""Foreign formats. Every pixel, action, reward and state spells out its episode and its step."""

import json
import re
import shutil
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import clear_nb
from clear_nb import UserError
from clear_nb.data.foreign import _conversion
from clear_nb.data.world_file import load_world
from clear_nb.worlds.tasks import Simulator

LENGTHS = (5, 4, 6)  # the second episode ends in a terminal state


def truth(episode, height=16, width=20):
    """Each array has a row for every frame. Its actions and rewards leave that frame."""
    time = np.arange(LENGTHS[episode] + 1)
    pairs = np.stack([time, np.full_like(time, episode)], 1)
    colours = np.column_stack([pairs * [30, 80] + 20, np.full_like(time, 128)]).astype(np.uint8)
    last = time == time[-1]
    return {
        "frames": np.tile(colours[:, None, None], (1, height, width, 1)),
        "actions": 10.0 * pairs + 100,
        "rewards": time + 0.5,
        "states": 1.0 * pairs,
        "first": time == 0,
        "last": last,
        "terminal": last & (episode == 1),
    }


def arriving(values):
    return np.concatenate([0 * values[:1], values[:-1]])


def end_to_end(rows):
    episodes = [rows(truth(episode)) for episode in range(3)]
    return {key: np.concatenate([one[key] for one in episodes]) for key in episodes[0]}


def save_hdf5(path, arrays):
    with h5py.File(path, "a") as file:
        for key, values in arrays.items():
            file.create_dataset(key, data=values, compression="gzip")


def shard_rows(one):
    return {
        "observation": one["frames"].transpose(0, 3, 1, 2),
        "action": arriving(one["actions"]),
        "reward": arriving(one["rewards"]),
        "discount": 1.0 - one["terminal"],
        "step_type": 1.0 - one["first"] + one["last"],
    }


def dreamer_rows(one):
    return {
        "image": one["frames"],
        "action": arriving(one["actions"]),
        "reward": arriving(one["rewards"]),
        "is_first": one["first"],
        "is_terminal": one["terminal"],
    }


def own_rows(one):
    return {key: one[key][: -1 if key in ("actions", "rewards") else None] for key in list(one)[:4]}


def vd4rl_shards(folder):
    for episode in range(3):
        save_hdf5(folder / f"shard_{episode + 9}_reward_7.hdf5", shard_rows(truth(episode)))


def vd4rl_split(folder):
    rows = end_to_end(shard_rows)
    for number, first in enumerate(range(0, 18, 4), 8):  # 10.hdf5 sorts before 8.hdf5 as text
        save_hdf5(folder / f"{number}.hdf5", {k: v[first : first + 4] for k, v in rows.items()})


def vd4rl_npz(folder):
    for episode in range(3):
        rows = dreamer_rows(one := truth(episode)) | {"discount": 1.0 - one["terminal"]}
        del rows["is_terminal"]  # as in the older files
        np.savez_compressed(folder / f"20220101T00000{episode}-{'ab' * 16}-501.npz", **rows)


def dreamer(folder):
    (folder := folder / "train_eps").mkdir()
    for episode in range(3):
        rows = dreamer_rows(one := truth(episode)) | {"logprob": one["rewards"]}
        rows |= {"position": one["states"][:, :1], "height": one["states"][:, 1]}
        np.savez_compressed(folder / f"renamed {episode}.npz", log_x=one["rewards"], **rows)
    (folder / "._renamed 0.npz").write_text("what macOS leaves behind")


def dreamer_chunks(folder):
    rows = end_to_end(
        lambda one: dreamer_rows(one) | {"action": one["actions"] * ~one["last"][:, None]}
    )
    rows |= {"stepid": np.zeros((18, 20), np.uint8), "dyn/stoch": np.zeros((18, 8, 8), np.float32)}
    for name, first, last in [("z-m", 0, 4), ("m-a", 4, 8), ("a-0", 8, 11), ("w-0", 11, 18)]:
        second = {"z-m": 0, "w-0": 1}.get(name, 2)  # two workers, whose chunks interleave
        path = folder / f"20240101T00000{second}F123456-{name}-{last - first}.npz"
        np.savez_compressed(path, **{k: v[first:last] for k, v in rows.items()})


def drq(folder):
    (folder := folder / "buffer").mkdir()
    for episode in range(3):
        rows = shard_rows(truth(episode))
        time = np.arange(len(planes := rows["observation"]))
        np.savez_compressed(
            folder / f"20210101T000000_{episode + 9}_{LENGTHS[episode]}.npz",
            observation=np.concatenate([planes[(time - lag).clip(0)] for lag in (2, 1, 0)], 1),
            action=rows["action"],
            reward=rows["reward"][:, None],
            discount=rows["discount"][:, None],
        )


def npz_each(folder):
    for episode in range(3):
        np.savez(folder / f"{episode}.npz", **own_rows(truth(episode)), terminated=episode == 1)


def npy_folders(folder):
    for episode in range(3):
        (folder / f"episode {episode}").mkdir()
        for key, values in (own_rows(truth(episode)) | {"terminated": episode == 1}).items():
            np.save(folder / f"episode {episode}" / key, values)


def npy_end_to_end(folder):
    def rows(one):
        return {
            "images": one["frames"],
            "observations": one["states"],
            "actions": arriving(one["actions"]),
            "rewards": arriving(one["rewards"]),
            "terminals": one["terminal"],
            "timeouts": one["last"] & ~one["terminal"],
        }

    for key, values in end_to_end(rows).items():
        np.save(folder / key, values)


def with_next(folder):
    def rows(one):
        return {
            "observations": one["frames"][:-1],
            "next_observations": one["frames"][1:],
            "actions": one["actions"][:-1],
            "rewards": one["rewards"][:-1],
            "dones": one["last"][1:],
            "timeouts": (one["last"] & ~one["terminal"])[1:],
        }

    save_hdf5(folder / "all.h5", end_to_end(rows))


def laom(folder):
    for episode in range(3):
        one, path = truth(episode), folder / "cheetah.hdf5"
        rows = {"obs": one["frames"], "states": one["states"], "actions": one["actions"]}
        save_hdf5(path, {f"{episode + 9}/{key}": values for key, values in rows.items()})
        with h5py.File(path, "a") as file:
            file[str(episode + 9)].attrs["traj_return"] = 1.0


WRITERS = {
    writer.__name__: writer
    for writer in (vd4rl_shards, vd4rl_split, vd4rl_npz, dreamer, dreamer_chunks, drq)
    + (npz_each, npy_folders, npy_end_to_end, with_next, laom)
}
FORMATS = {  # the name that it is given, its fields beyond frames and actions, and its options
    "vd4rl_shards": ("V-D4RL hdf5", "rewards", {}),
    "vd4rl_split": ("V-D4RL hdf5", "rewards", {}),
    "vd4rl_npz": ("Dreamer or V-D4RL episodes", "rewards", {}),
    "dreamer": ("Dreamer or V-D4RL episodes", "rewards states", {}),
    "dreamer_chunks": ("DreamerV3 chunks", "rewards", {}),
    "drq": ("DrQ-v2 episodes", "rewards", {}),
    "npz_each": ("plain arrays", "rewards states", {}),
    "npy_folders": ("plain arrays", "rewards states", {}),
    "npy_end_to_end": ("plain arrays", "rewards states", {"alignment": "arriving"}),
    "with_next": ("plain arrays", "rewards", {}),
    "laom": ("plain arrays", "states", {}),
    "minari-hdf5-box-v0": ("Minari hdf5", "rewards", {}),
    "minari-hdf5-dict-v0": ("Minari hdf5", "rewards states", {"camera": "front"}),
    "minari-arrow-dict-v0": ("Minari arrow", "rewards states", {"camera": "front"}),
    "minari-parquet-box-v0": ("Minari parquet", "rewards", {}),
    "lerobot-v2.1-video": ("LeRobot v2.1", "states", {"camera": "top"}),
    "lerobot-v2.1-image": ("LeRobot v2.1", "rewards states", {}),
    "lerobot-v3.0-video": ("LeRobot v3.0", "states", {"camera": "top"}),
    "lerobot-v3.0-image": ("LeRobot v3.0", "rewards states", {}),
}

VARIATIONS = {"vd4rl_split", "npy_folders", "with_next", "laom", "minari-hdf5-dict-v0"}
VARIATIONS |= {"npz_each", "lerobot-v2.1-image", "lerobot-v3.0-video"}  # only read, to save time


@pytest.fixture
def foreign(tmp_path):
    """Make a format's files, in a folder whose name has a space and an accent."""

    def make(name):
        (home := tmp_path / "mes données").mkdir(exist_ok=True)
        if name in WRITERS:
            (home / name).mkdir()
            WRITERS[name](home / name)
        else:
            for archive in (Path(__file__).parent / "examples").glob(f"{name[:6]}*.zip"):
                shutil.unpack_archive(archive, home)
        return home / name

    return make


def flags(options):
    return [word for key, value in options.items() for word in (f"--{key}", value)]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_transitions(name, foreign):
    source, fields, options = FORMATS[name]
    data = clear_nb.load_dataset(foreign(name), **options)
    assert data.origin["source"] == source and len(data) == 3
    assert set(data.columns) == {"frames", "actions", *fields.split()}
    for number, episode in enumerate(data):
        wanted, steps = truth(number), LENGTHS[number]
        assert episode.terminated == (number == 1 and "rewards" in fields)
        rows = np.arange(steps + 1)
        if name.startswith("lerobot") and episode.terminated:  # its last reward is kept
            rows, steps = np.append(rows, steps), steps + 1
        lossy = 0 if name in WRITERS or name.endswith("image") else 6
        colours = episode.frames[:, -1, -1].astype(int)
        np.testing.assert_allclose(colours, wanted["frames"][rows, 0, 0], atol=lossy)
        assert np.array_equal(episode.actions, wanted["actions"][:steps])
        assert "rewards" not in fields or np.array_equal(episode.rewards, wanted["rewards"][:steps])
        assert "states" not in fields or np.array_equal(episode.states, wanted["states"][rows])


@pytest.mark.filterwarnings("ignore:The data has no rewards")
@pytest.mark.parametrize("name", sorted(FORMATS.keys() - VARIATIONS))
def test_every_format_trains_and_reports(name, foreign, cli, tmp_path, quick_figures):
    source, fields, options = FORMATS[name]
    path, data, run = foreign(name), tmp_path / "data", tmp_path / "<i>run"
    status, text = cli("info", path, *flags(options))
    assert status == 0 and source in text and re.search(r"episodes +3\n", text)
    assert cli("import", path, "--out", data, *flags(options))[0] == 0
    assert cli("train", data, "--preset", "tiny", "--out", run)[0] == 0
    status, text = cli("evaluate", run)
    assert status == 0 and ("state_r2" in json.loads(text)) == ("states" in fields)
    page = (run / "report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 4 and "&lt;i&gt;run" in page
    assert "no simulator" in page and "no agent mask" in page and source in page
    assert ("the data has no states" in page) == ("states" not in fields)


def test_training_takes_a_foreign_folder_as_it_is(foreign, tmp_path):
    class Robot:
        def reset(self, *, seed):
            return truth(0)["frames"][0], {}

        def step(self, action):
            assert 100 <= action[0] <= 150
            return truth(0)["frames"][1], 7.0, True, False, {}

    run = clear_nb.train(foreign("drq"), "bc", preset="tiny", out=tmp_path / "run")
    page = clear_nb.write_report(run, env=Robot()).read_text()
    assert "<td>7.0" in page and "episodes in Robot." in page and "draws no pictures" in page


@pytest.mark.parametrize(
    ("name", "other"),
    [("lerobot-v3.0-video", "wrist"), ("minari-arrow-dict-v0", "observations/planes")],
)
def test_the_user_picks_a_camera(name, other, foreign):
    with pytest.raises(UserError, match=f"several cameras: .*{other}.*--camera"):
        clear_nb.load_dataset(path := foreign(name))
    with pytest.raises(UserError, match=f"no camera 'side'. Choose from: .*{other}"):
        clear_nb.load_dataset(path, camera="side")
    frames = clear_nb.load_dataset(path, camera=other, size=24)[2].frames
    assert frames.shape[1:] in [(16, 24, 3), (19, 24, 3)]
    np.testing.assert_allclose(255 - frames[:, -1, -1], truth(2)["frames"][:, 0, 0], atol=6)


RGB = np.random.default_rng(0).integers(256, size=(4, 9, 13, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        (RGB[..., 0], RGB[..., [0, 0, 0]]),
        (RGB[..., :1], RGB[..., [0, 0, 0]]),
        (RGB[:, None, ..., 0], RGB[..., [0, 0, 0]]),
        (RGB[..., [0, 1, 2, 0]], RGB),
        (np.insert(RGB, 3, 255, 3).transpose(0, 3, 1, 2), RGB),
        (np.asfortranarray(RGB), RGB),
        (RGB.astype(np.int64), RGB),
        ((RGB / 255).astype(np.float16), RGB),
        (RGB.transpose(0, 3, 1, 2) / 127.5 - 1, RGB),
        (RGB.astype(">f4"), RGB),
    ],
)
def test_frames_of_any_kind(stored, wanted, tmp_path):
    np.savez(tmp_path / "a.npz", pixels=stored, actions=np.ones(3))
    assert np.array_equal(clear_nb.load_dataset(tmp_path / "a.npz")[0].frames, wanted)


def test_one_dark_episode_does_not_set_the_range(tmp_path):
    frames = np.stack([RGB // 255, RGB]).astype(float)
    masks = np.stack([RGB[..., 0] > 99] * 2)
    np.savez(tmp_path / "a.npz", frames=frames, actions=np.ones((2, 3, 1)), agent_mask=masks)
    data = clear_nb.load_dataset(tmp_path)
    assert np.array_equal([one.frames for one in data], frames)
    assert np.array_equal(data[1].agent_mask, masks[1])


def test_what_the_files_do_not_say_is_asked_for(tmp_path, cli):
    rows = {"cam": RGB * 4.0 - 100, "ctrl": np.arange(4.0), "reward": np.ones(4)}
    np.savez(path := tmp_path / "a.npz", **rows, done=[0, 0, 0, 1])
    command = ["import", path, "--out", tmp_path / "out"]
    for answer in ["--key actions=ctrl", "--alignment leaving", "--pixel-range -100 920"]:
        assert answer.split()[0] in cli(*command)[0] and not (tmp_path / "out").exists()
        command += answer.split()
    assert cli(*command, "--done", "terminal")[0] == 0
    [episode] = clear_nb.load_dataset(tmp_path / "out")
    assert episode.terminated and np.array_equal(episode.frames, RGB[[0, 1, 2, 3, 3]])
    assert "done is 'terminal' there and None here" in cli(*command)[0]
    with pytest.warns(UserWarning, match="count as time limits.*--done"):
        options = {"keys": {"actions": "ctrl"}, "alignment": "leaving", "pixel_range": (0, 1)}
        assert not clear_nb.load_dataset(path, **options)[0].terminated


@pytest.mark.parametrize("rows", [dreamer_rows, shard_rows])
def test_familiar_keys_and_names_settle_nothing(rows, tmp_path, cli):
    """Other libraries keep these keys, and store the action that leaves each frame."""
    one = truth(0)
    leaving = {"action": one["actions"], "reward": one["rewards"]}
    np.savez(tmp_path / "20210101T000000_1_5.npz", **rows(one) | leaving)
    status, _ = cli("train", tmp_path, "--out", tmp_path / "run")
    assert "--alignment" in status and "clear-nb import" in status
    [episode] = clear_nb.load_dataset(tmp_path, alignment="leaving")
    assert np.array_equal(episode.actions, one["actions"][:-1])
    with pytest.raises(UserError, match="Unknown option for load_dataset 'align'"):
        clear_nb.load_dataset(tmp_path, align="leaving")


def test_a_stack_may_have_its_channels_last(tmp_path):
    rows = dreamer_rows(truth(0, 12, 12))
    stacks = np.concatenate([0 * rows["image"], 0 * rows["image"], rows["image"]], -1)
    np.savez(tmp_path / "a.npz", **rows | {"image": stacks})
    assert np.array_equal(clear_nb.load_dataset(tmp_path)[0].frames, rows["image"])


def test_no_transition_spans_an_absent_shard(foreign):
    (foreign_path := foreign("vd4rl_split")).joinpath("11.hdf5").unlink()
    with pytest.warns(UserWarning, match="Skipped 1 episode"):
        data = clear_nb.load_dataset(foreign_path)
    assert data.lengths.tolist() == [5, 4, 1] and data[2].actions.tolist() == [[150, 120]]


@pytest.mark.parametrize("marker", ["timeouts", "is_first", "episode_index"])
def test_episodes_are_cut_alike_across_blocks_of_rows(marker, tmp_path):
    lengths = [4000, 96, 4097, 3, 5000]  # ends on, and next to, multiples of 4096
    ids, rows = np.repeat(np.arange(5), lengths), np.arange(sum(lengths))
    markers = {"episode_index": ids, "is_first": np.diff(ids, prepend=-1)}
    markers["timeouts"] = np.diff(ids, append=5)
    frames = np.tile(rows.astype(np.uint8)[:, None, None], (1, 5, 5))
    np.savez(tmp_path / "a.npz", frames=frames, actions=1.0 * rows, **{marker: markers[marker]})
    data = clear_nb.load_dataset(tmp_path, alignment="leaving")
    assert (data.lengths + 1).tolist() == lengths
    for one in data:
        assert np.array_equal(one.frames[:-1, 0, 0, 0], one.actions[:, 0] % 256)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("vd4rl_shards", "shard_10*"),
        ("dreamer", "*/renamed 1.npz"),
        ("npy_folders", "*1/frames.npy"),
        ("minari-hdf5-box-v0", "data/*.hdf5"),
        ("minari-parquet-box-v0", "data/1/*.parquet"),
        ("minari-arrow-dict-v0", "data/1/*.arrow"),
        ("minari-arrow-dict-v0", "data/metadata.json"),
        ("lerobot-v2.1-video", "videos/*/*top/*1.mp4"),
        ("lerobot-v2.1-image", "meta/episodes.jsonl"),
        ("lerobot-v3.0-video", "videos/*top/*/*.mp4"),
        ("lerobot-v3.0-image", "data/*/*.parquet"),
    ],
)
def test_a_half_copied_file_is_named_and_mending_it_resumes(name, pattern, foreign, tmp_path):
    [victim], options = (path := foreign(name)).glob(pattern), FORMATS[name][2]
    whole, digest = victim.read_bytes(), clear_nb.load_dataset(path, **options).digest
    victim.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=f"{victim.name}.*Copy it again"):
        clear_nb.import_dataset(path, tmp_path / "out", **options)
    victim.write_bytes(whole)
    assert clear_nb.import_dataset(path, tmp_path / "out", **options).digest == digest


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle was opened.",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": np.full((5, 2), np.nan)}, "actions must hold finite numbers"),
        ({"rewards": np.full(5, 1e300)}, "rewards must hold finite numbers"),
        ({"frames": np.full((6, 16, 20), np.nan)}, "frames .* hold NaN"),
        ({"actions": np.zeros((3, 2))}, "actions has 3 rows, which does not fit 6 frames"),
        ({"rewards": np.zeros(6)}, "rewards has 6 rows"),
        ({"states": np.zeros((5, 2))}, "states has 5 rows"),
        ({"rewards": np.zeros((5, 2))}, "rewards .* has 2 numbers a row"),
        ({"actions": np.array([Trap()] * 5)}, "actions .* is pickled"),
        ({"frames": np.array([Trap()] * 6)}, r"no frames. It holds: frames \(pickled\)"),
        ({"frames": np.zeros((6, 17))}, r"no frames. It holds: frames \(6, 17\)"),
        ({"actions": np.arange(5)}, "discrete actions"),
        ({"actions": np.array(list("abcde"))}, "must hold numbers"),
        ({"actions": np.zeros((5, 3))}, r"shape of actions is \(3,\)"),
        ({"frames": RGB[[0] * 6]}, r"shape of frames is \(9, 13\)"),
        ({"dones": [0, 1, 0, 0, 1]}, "marks several episodes"),
    ],
)
def test_a_bad_array_is_named_with_its_file(changes, message, tmp_path):
    np.savez(tmp_path / "1.npz", **own_rows(truth(0)), notes=np.array([Trap()]))
    np.savez(tmp_path / "2.npz", **own_rows(truth(0)) | changes)
    with pytest.raises(UserError, match=message) as error:
        clear_nb.load_dataset(tmp_path)
    assert "2.npz" in str(error.value)


def test_folders_that_hold_no_single_dataset(foreign, tmp_path, cli, monkeypatch):
    assert "is empty" in cli("info", tmp_path)[0]
    (tmp_path / "episodes.pkl").write_bytes(b"")
    assert "numpy.savez" in cli("info", tmp_path)[0]
    foreign("drq"), (shards := foreign("vd4rl_shards"))
    assert "2 dataset(s) inside it: drq/buffer, vd4rl_shards" in cli("info", shards.parent)[0]
    assert "not a dataset. Use a new folder" in cli("import", shards, "--out", shards)[0]
    assert "Choose from: leaving" in cli("info", shards, "--alignment", "leave")[0]
    assert "Choose from: actions" in cli("info", shards, "--key", "act=x")[0]
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert 'pip install ".[import]"' in cli("info", shards)[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v4.0"}, "LeRobot v4.0"),
        ({"total_episodes": 4}, "counts 4 episodes"),
        ({"data_path": "../elsewhere.parquet"}, "outside itself"),
    ],
)
def test_lerobots_metadata_is_checked(changes, message, foreign):
    info = (path := foreign("lerobot-v3.0-image")) / "meta" / "info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | changes))
    with pytest.raises(UserError, match=message):
        clear_nb.load_dataset(path)


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("minari-parquet-box-v0", "data/metadata.json", '"parquet"', '"zarr"'),
        ("minari-parquet-box-v0", "data/metadata.json", '"action_space": "', '"action_space": "?'),
        ("lerobot-v2.1-image", "meta/episodes.jsonl", '"length": 6', '"length": null'),
    ],
)
def test_bad_metadata_is_blamed_and_not_the_file_that_it_describes(name, file, old, new, foreign):
    path = (folder := foreign(name)) / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=path.name):
        clear_nb.load_dataset(folder)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((3, 50_000, 50_000, 3), "limit of 2048 a side"),
        ((90_000, 2000, 2000, 3), "limit of 8 GB.*--size"),
        ((10**12, 8, 8, 3), "limit of 100,000 steps"),
    ],
)
def test_limits_hold_before_anything_is_allocated(shape, message, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:  # sizes only; nothing is stored
        file.create_dataset("frames", shape, np.uint8, chunks=(1, 8, 8, 3))
        file.create_dataset("actions", (shape[0], 1), float, chunks=(3, 1))
    with pytest.raises(UserError, match=message):
        clear_nb.load_dataset(tmp_path, alignment="leaving")
    with pytest.raises(UserError, match="limit"):
        clear_nb.Episode(np.broadcast_to(np.uint8(0), shape), np.zeros((2, 1)))


def test_a_changed_source_is_never_mistaken_for_the_old_one(foreign, tmp_path, monkeypatch):
    path = foreign("npz_each")
    cached, kept = clear_nb.load_dataset(path), clear_nb.import_dataset(path, tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr("clear_nb.data.writer.Writer.write", None)
        assert clear_nb.load_dataset(shutil.copytree(path, tmp_path / "copy")).path == cached.path

    rows = own_rows(truth(2))
    np.savez(path / "2.npz", **rows | {"rewards": -rows["rewards"]}, terminated=False)
    assert clear_nb.load_dataset(path)[2].rewards[0] == -0.5
    assert clear_nb.load_dataset(path, size=10)[0].frames.shape[1:] == (8, 10, 3)
    with pytest.raises(UserError, match="episode 2 differs"):
        clear_nb.import_dataset(path, kept.path)
    assert clear_nb.load_dataset(kept.path)[2].rewards[0] == 0.5


def test_what_is_stored_opens_without_a_write(foreign, tmp_path, monkeypatch):
    path = foreign("npz_each")
    cached, kept = clear_nb.load_dataset(path), clear_nb.import_dataset(path, tmp_path / "out")
    for writing in ("claim", "locked"):
        monkeypatch.setattr(f"clear_nb.data.foreign.importing.{writing}", None)
    assert clear_nb.load_dataset(path).path == cached.path
    assert clear_nb.import_dataset(path, kept.path).digest == kept.digest
    with pytest.raises(UserError, match="size is None there and 10 here"):
        clear_nb.import_dataset(path, kept.path, size=10)


def test_a_late_refusal_comes_before_any_work(foreign, tmp_path, monkeypatch):
    path = foreign("npz_each")
    monkeypatch.setattr(_conversion._Draft, "finish", None)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="Make room.*--size"):
        patch.setattr(shutil, "disk_usage", lambda place: SimpleNamespace(free=1000))
        clear_nb.import_dataset(path, tmp_path / "out")
    np.savez(path / "3.npz", **own_rows(truth(0)) | {"rewards": np.full(5, np.nan)})
    with pytest.raises(UserError, match="3.npz.*finite"):
        clear_nb.import_dataset(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_resumed_import_does_not_convert_what_it_has(foreign, tmp_path, monkeypatch):
    path, real, done = foreign("npz_each"), _conversion._Draft.finish, []

    def finish(draft, *options):
        done.append(Path(draft.piece.table.where).stem)
        if done == ["0", "1", "2"]:
            raise KeyboardInterrupt
        return real(draft, *options)

    monkeypatch.setattr("clear_nb.data.writer._COMMIT_SECONDS", 0)
    monkeypatch.setattr(_conversion._Draft, "finish", finish)
    with pytest.raises(KeyboardInterrupt):
        clear_nb.import_dataset(path, tmp_path / "out")
    assert clear_nb.import_dataset(path, tmp_path / "out").lengths.tolist() == list(LENGTHS)
    assert done[3:] == ["0", "2"]  # the first is always looked at


def test_ten_times_the_data_takes_the_same_memory(tmp_path):
    peaks, import_dataset = [], clear_nb.import_dataset  # load its modules before measuring
    for episodes in (20, 200):
        rows, path = episodes * 500, tmp_path / f"{episodes}.npz"
        arrays = {"frames": np.zeros((rows, 12, 12, 3), np.uint8), "actions": np.ones((rows, 6))}
        np.savez_compressed(path, **arrays, timeouts=np.arange(rows) % 500 == 499)
        tracemalloc.start()
        data = import_dataset(path, tmp_path / str(episodes), alignment="leaving")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(data) == episodes
    assert peaks[1] < 1.3 * peaks[0] < data.columns["frames"].nbytes / 5


def test_a_task_gives_foreign_data_a_simulator(foreign, tmp_path, cli):
    simulator = Simulator("cartpole-swingup")
    simulator.reset(0)
    frame = simulator.physics.render(16, 16, camera_id=0)  # as V-D4RL draws it
    for episode in range(2):
        arrays = {"frames": np.stack([frame] * 6), "actions": np.full((5, 1), 0.5)}
        np.savez(tmp_path / f"{episode}.npz", **arrays, rewards=np.ones(5))
    command = "import", tmp_path, "--out", tmp_path / "data", "--task"
    assert "cheetah-run has 6 actions, and the data has 1" in cli(*command, "cheetah-run")[0]
    assert cli(*command, "cartpole-swingup")[0] == 0

    (renderer := load_world(tmp_path / "data").open_renderer()).begin(0)
    assert np.abs(renderer.draw(simulator.pose).pixels - frame.astype(int)).max() <= 1
    brief = {"evaluation.episodes": 1, "evaluation.steps": 2}
    run = clear_nb.train(tmp_path / "data", preset="tiny", out=tmp_path / "run", settings=brief)
    assert "return_mean" in clear_nb.evaluate(run)
    with pytest.raises(UserError, match="square frames"):
        clear_nb.import_dataset(foreign("drq"), tmp_path / "other", task="finger-spin")
