"""Repeating a command of release 0.1.0 reuses or resumes its folder, under the stored settings."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import clear_nb
from clear_nb import presets
from clear_nb.agents.online.sac import SACConfig
from clear_nb.presets import PRESETS, Former, Preset

ROOT = Path(__file__).parents[1]
last_numbers = runpy.run_path(str(ROOT / "tools/unfinished_examples.py"))["last_numbers"]


@pytest.fixture
def home(tmp_path, monkeypatch, quick_figures):
    """The stored folders, after an upgrade that has changed defaults of every kind."""
    shutil.unpack_archive(ROOT / "tests/stored/unfinished-0.1.0.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    tiny = PRESETS["tiny"]
    was = Preset(None, tiny.data, tiny.settings, tiny.transfer)
    now = replace(
        tiny,
        data={**tiny.data, "steps": 25},
        settings={**tiny.settings, "training.updates": 9, "policy.actor_width": 8},
        transfer={**tiny.transfer, "training.updates": 5},
    )
    monkeypatch.setitem(PRESETS, "tiny", now)
    monkeypatch.setattr(
        presets, "FORMER", [*presets.FORMER, Former(presets.EDITION, ("tiny",), was)]
    )
    monkeypatch.setattr(presets, "EDITION", presets.EDITION + 1)
    monkeypatch.setattr(SACConfig.__dataclass_fields__["discount"], "default", 0.5)
    return tmp_path


def repeat(cli, home, folder, *extra):
    command = json.loads((home / "expected.json").read_text())["commands"][folder]
    return cli(*command.split(), *extra, "--out", folder)


def stamps(folder, pattern):
    return {path: path.stat().st_mtime_ns for path in folder.rglob(pattern)}


def assert_ends_as_the_release_did(home, folder):
    expected = json.loads((home / "expected.json").read_text())["weights"]
    files = [name for name in expected if name.startswith(f"{folder}/")]
    assert files
    for name in files:
        assert last_numbers(home / name) == pytest.approx(expected[name], rel=2e-3, abs=1e-4), name


@pytest.mark.parametrize("folder", ["in-representation", "in-policy", "transfer", "behaviour"])
def test_a_half_done_folder_resumes(folder, home, cli):
    manifests = {path: path.read_bytes() for path in (home / folder).glob("*.json")}
    assert repeat(cli, home, folder)[0] == 0
    assert_ends_as_the_release_did(home, folder)
    manifests.pop(home / folder / "provenance.json", None)  # says where the data is now
    assert manifests and all(path.read_bytes() == text for path, text in manifests.items())


@pytest.mark.parametrize(("folder", "pattern"), [("data", "*.bin"), ("finished", "*.safetensors")])
def test_a_finished_folder_is_reused(folder, pattern, home, cli):
    before = stamps(home / folder, pattern)
    assert repeat(cli, home, folder)[0] == 0
    assert before and stamps(home / folder, pattern) == before
    assert repeat(cli, home, "export")[0] == 0


def test_a_setting_that_is_asked_for_must_still_agree(home, cli):
    refusal = repeat(cli, home, "in-policy", "--set", "training.updates=9")[0]
    assert "training.updates is 6 there and 9 here" in refusal
    assert "steps is 20 there" in repeat(cli, home, "data", "--preset", "quick")[0]


def test_a_half_done_study_finishes_under_its_own_edition(home, cli):
    before = stamps(home / "study", "*.safetensors")
    begun = next(home.glob("study/runs/*rssm_1_*/representation.safetensors"))
    code, said = repeat(cli, home, "study")
    assert code == 0 and "2 finished, 2 to do" in said and "keeps edition 1" in said
    assert_ends_as_the_release_did(home, "study")
    after = stamps(home / "study", "*.safetensors")
    assert [path for path in before if after[path] != before[path]] == [begun]
    assert len(list(home.glob("study/runs/[!.]*"))) == 4

    rows = clear_nb.load_results("study/results.csv")
    assert set(rows["status"]) == {"stale"} and rows["return_mean"].isna().all()
    assert "data.steps was 20 and is 25" in rows["differs"][0]
    rows = clear_nb.load_results("study/results.csv", stale=True)
    assert rows["score"].notna().all() and set(rows["preset"]) == {"tiny@1"}
