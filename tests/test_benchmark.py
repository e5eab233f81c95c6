"""Every task of the paper, under every distraction."""

import numpy as np
import pytest

import clear_nb
from clear_nb.cli import main
from clear_nb.data.world_file import load_world
from clear_nb.worlds.behaviour import _SHIPPED
from clear_nb.worlds.distractions import DISTRACTIONS
from clear_nb.worlds.tasks import TASKS

TINY = {"preset": "tiny", "episodes": 2, "size": 32, "jobs": 1}


@pytest.mark.parametrize("task", TASKS)
def test_a_distraction_changes_the_frames_and_nothing_else(task, tmp_path):
    made = [clear_nb.make_dataset(task, name, out=tmp_path / name, **TINY) for name in DISTRACTIONS]
    for column in ("states", "actions", "rewards"):
        assert len({data.columns[column].tobytes() for data in made}) == 1
    assert len({data.columns["frames"].tobytes() for data in made}) == len(DISTRACTIONS)
    for name, data in zip(DISTRACTIONS, made, strict=True):
        episode = data[0]
        assert (episode.agent_mask.sum((1, 2)) > 0).mean() > 0.5
        if name.endswith("video"):
            assert episode.distractor_mask.mean() > 0.4
            assert not (episode.agent_mask & episode.distractor_mask).any()


def test_the_shipped_policies_are_small():
    files = list(_SHIPPED.glob("*.safetensors"))
    assert len(files) == 2 * len(TASKS) and sum(file.stat().st_size for file in files) < 3e6


def test_full_quality_is_kept_for_evaluation(tmp_path):
    fast, full = (
        clear_nb.make_dataset("walker-walk", out=tmp_path / str(on), full_quality=on, **TINY)
        for on in (False, True)
    )
    assert load_world(full.path, compare=True).full_quality
    assert np.array_equal(fast[0].states, full[0].states)
    assert not np.array_equal(fast[0].frames, full[0].frames)


def test_policies_for_another_task_can_be_trained_and_used(tmp_path):
    task, policies = "ball_in_cup-catch", str(tmp_path / "policies")
    brief = ["--set", "width=8", "--episodes", "1", "--target", "medium=0", "--target", "expert=0"]
    options = ["--policies", policies, "--preset", "tiny", "--jobs", "1"]
    for command in (
        ["train-behaviour", task, "--out", policies, *brief],
        ["make-data", task, "--out", str(tmp_path / "data"), *options],
    ):
        with pytest.raises(SystemExit) as stop:
            main(command)
        assert stop.value.code == 0
    assert len(clear_nb.load_dataset(tmp_path / "data").origin["policies"]) == 2
