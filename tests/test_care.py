"""We touch only what we wrote, notice damage, and refuse at once what is too large."""

import os
import shutil

import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb._base.checkpoints import Checkpoint
from clear_nb.data.writer import Writer
from clear_nb.training.update import Update

PAIR = ("finger-spin", "cartpole-swingup")


@pytest.fixture
def own(episodes, tmp_path, quick_figures):
    return clear_nb.write_dataset(episodes(8, 8, 8), tmp_path / "data")


def test_resuming_a_dataset_leaves_other_bin_files_alone(episodes, tmp_path):
    Writer(tmp_path).add(episodes(4)[0])
    (tmp_path / "calibration.bin").write_bytes(b"mine")
    Writer(tmp_path)
    assert (tmp_path / "calibration.bin").read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["frames.bin", "actions.bin"])
def test_damage_of_the_right_size_is_caught(name, own, cli, tmp_path):
    size = (own.path / name).stat().st_size
    os.truncate(own.path / name, size // 2)
    os.truncate(own.path / name, size)
    assert "Episode 1" in cli("info", own.path)[0]
    assert "Episode 1" in cli("train", own.path, "--preset", "tiny", "--out", tmp_path / "run")[0]
    assert not (tmp_path / "run").exists()


def test_a_folder_whose_name_is_not_utf8_works(data, tmp_path, quick_figures):
    out = tmp_path / os.fsdecode(b"caf\xe9")
    assert "return_mean" in clear_nb.evaluate(clear_nb.train(data, "state", out=out, preset="tiny"))


@pytest.mark.parametrize("name", ["data/frames.bin", "run/policy.safetensors"])
def test_our_own_files_may_be_git_lfs_pointers(name, own, tmp_path):
    clear_nb.train(own, "rssm", out=tmp_path / "run", preset="tiny")
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="Git LFS pointer") as caught:
        run = clear_nb.load_run(tmp_path / "run")
        run.dataset(), run.policy()
    assert "delete" not in str(caught.value)


def test_a_file_that_we_may_not_read_is_not_called_damaged(run, monkeypatch):
    opened = clear_nb.load_run(run.path)

    def forbidden(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(type(run.path), "open", forbidden)
    with pytest.raises(UserError, match="Check its permissions.$"):
        opened.curves()


@pytest.mark.parametrize(
    "key", ["training.batch", "policy.batch", "model.embedding_size", "policy.actor_width"]
)
def test_a_huge_setting_is_refused_before_anything_is_written(key, own, tmp_path):
    huge = 10**12 if "batch" in key else 10**7
    with pytest.raises(UserError, match="would need at least .* GB"):
        clear_nb.train(own, out=tmp_path / "run", preset="tiny", settings={key: huge})
    assert not (tmp_path / "run").exists()


def test_huge_transfers_clips_and_datasets_are_refused(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(UserError, match="A batch would need"):
        clear_nb.transfer(*PAIR, out=out, preset="tiny", settings={"training.batch": 10**12})
    with pytest.raises(UserError, match="1000 clips of 512 pixels"):
        clear_nb.make_dataset("cheetah-run", out=out, preset="tiny", size=512, clips=1000)
    with pytest.raises(UserError, match="The dataset would take"):
        clear_nb.make_dataset("cheetah-run", out=out, size=512, episodes=100_000)
    assert not out.exists()


def test_running_out_of_memory_leaves_a_folder_that_can_be_used(own, tmp_path, monkeypatch):
    options = {"out": tmp_path / "run", "preset": "tiny"}
    with monkeypatch.context() as patch, pytest.raises(UserError, match="memory ran out"):
        patch.setattr(Update, "__call__", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        clear_nb.train(own, "rssm", **options)
    run = clear_nb.train(own, "rssm", settings={"training.batch": 2}, **options)
    assert clear_nb.load_run(run.path).settings.training.batch == 2


def test_a_transfer_that_has_lost_its_replay_says_so(tmp_path, monkeypatch):
    def transfer():
        return clear_nb.transfer(*PAIR, "curl", out=tmp_path, preset="tiny")

    def save_and_stop(*arguments, **options):
        save(*arguments, **options)
        raise KeyboardInterrupt

    save = Checkpoint.save
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "is_due", lambda _: True)
        patch.setattr(Checkpoint, "save", save_and_stop)
        transfer()
    shutil.rmtree(tmp_path / "replay")
    with pytest.raises(UserError, match="replay folder holds 0"):
        transfer()
