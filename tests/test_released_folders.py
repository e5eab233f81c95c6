"""What each release stored opens whole, and repeating its command reuses or resumes it."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import clear_nb
from clear_nb._base.checkpoints import load_tree, save_tree
from clear_nb.agents.online.sac import SACConfig
from clear_nb.presets import PRESETS
from clear_nb.runs.pretrained import unpack_run
from clear_nb.runs.train import cached_features
from clear_nb.studies.file import read_study
from clear_nb.studies.rows import read_rows

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored"
TOOL = runpy.run_path(str(ROOT / "tools/stored_examples.py"))
FIRST, SECOND = "unfinished-0.1.0.zip", "release-2.tar.xz"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for archive in (FIRST, SECOND):
        shutil.unpack_archive(STORED / archive, folder / archive)
    return folder


@pytest.fixture(params=[FIRST, SECOND])
def home(request, unpacked, tmp_path, monkeypatch, quick_figures):
    """The stored folders, after an upgrade that has changed defaults of every kind."""
    finished = shutil.ignore_patterns("agents")
    shutil.copytree(unpacked / request.param, tmp_path, ignore=finished, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    tiny = PRESETS["tiny"]
    now = replace(
        tiny,
        data={**tiny.data, "episodes": 5},
        settings={**tiny.settings, "training.updates": 9, "policy.actor_width": 8},
        transfer={**tiny.transfer, "training.updates": 5},
    )
    monkeypatch.setitem(PRESETS, "tiny", now)
    monkeypatch.setattr(SACConfig.__dataclass_fields__["discount"], "default", 0.5)
    return tmp_path


def expected(home, part):
    return json.loads((home / "expected.json").read_text())[part]


def repeat(cli, home, folder, *extra):
    return cli(*expected(home, "commands")[folder].split(), *extra, "--out", folder)


def stamps(folder, pattern):
    return {path: path.stat().st_mtime_ns for path in folder.rglob(pattern)}


def assert_ends_as_the_release_did(home, folder, apart="nothing"):
    weights = expected(home, "weights")
    files = [name for name in weights if name.startswith(f"{folder}/") and apart not in name]
    assert files
    for name in files:
        wanted = pytest.approx(weights[name], rel=2e-3, abs=1e-4)
        assert TOOL["last_numbers"](home / name) == wanted, name


@pytest.mark.parametrize("folder", ["in-representation", "transfer", "behaviour"])
def test_a_half_done_folder_resumes(folder, home, cli):
    manifests = {path: path.read_bytes() for path in (home / folder).glob("*.json")}
    assert repeat(cli, home, folder)[0] == 0
    assert_ends_as_the_release_did(home, folder)
    manifests.pop(home / folder / "provenance.json", None)  # says where the data is now
    assert manifests and all(path.read_bytes() == text for path, text in manifests.items())


def swap_scales(checkpoint, scales):
    saved = load_tree(checkpoint)
    former = {name: saved["weights"][name] for name in scales}
    save_tree(checkpoint, saved | {"weights": saved["weights"] | scales})
    return former


def test_a_half_done_policy_resumes(home, cli):
    """Making the archive small also changed the features, so their scales are measured again."""
    run = clear_nb.load_run("in-policy", "cpu")
    data = run.dataset()
    learner = run.new_learner()
    learner.calibrate(torch.tensor(cached_features(run, data)[data.rows(data.training)]))
    stored = swap_scales(run.checkpoint("policy"), dict(learner.named_buffers()))
    assert repeat(cli, home, "in-policy")[0] == 0
    swap_scales(run.checkpoint("policy"), stored)
    assert_ends_as_the_release_did(home, "in-policy")


@pytest.mark.parametrize(("folder", "pattern"), [("data", "*.bin"), ("finished", "*.safetensors")])
def test_a_finished_folder_is_reused(folder, pattern, home, cli):
    before = stamps(home / folder, pattern)
    assert repeat(cli, home, folder)[0] == 0
    assert before and stamps(home / folder, pattern) == before


def test_an_export_can_be_repeated(home, cli):
    assert repeat(cli, home, "export")[0] == 0 and (home / "export/features.npz").exists()


def test_a_setting_that_is_asked_for_must_still_agree(home, cli):
    refusal = repeat(cli, home, "in-policy", "--set", "training.updates=9")[0]
    assert "training.updates is 6 there and 9 here" in refusal
    assert "episodes is 4 there" in repeat(cli, home, "data", "--episodes", 5)[0]


def test_a_half_done_study_finishes_as_it_began(home, cli, quick_study):
    before = stamps(home / "study", "*.safetensors")
    begun = next(home.glob("study/runs/*_1_*/representation.safetensors"))
    code, said = repeat(cli, home, "study")
    redone = len(list(home.glob("study/runs/*clear-lens*"))) // 2  # beside the first design's run
    assert code == 0 and f"finished, {2 + redone} to do" in said and "keeps the defaults" in said
    assert_ends_as_the_release_did(home, "study", apart="_bc_")  # that had not begun
    after = stamps(home / "study", "*.safetensors")
    assert [path for path in before if after[path] != before[path]] == [begun]
    assert len(list(home.glob("study/runs/[!.]*"))) == len(read_study("study.toml").cells) + redone
    assert len(list(home.glob("study/data/*"))) == 1

    for study in (None, "study.toml"):
        rows = clear_nb.load_results("study/results.csv", study)
        rows = rows.query("method not in ['bc', 'clear-lens']")
        assert set(rows["status"]) == {"stale"} and rows["score"].notna().all()
        assert rows["variant"].str.contains("policy.actor_width was 16 and is 8").all()


def test_every_method_learner_and_agent_acts_as_it_did(unpacked):
    home = unpacked / SECOND
    actions = expected(home, "actions")
    assert len(actions) == 37
    for name, wanted in actions.items():
        assert TOOL["first_actions"](home / name) == pytest.approx(wanted, abs=2e-3), name


def test_a_packed_run_and_an_exported_policy_act_as_they_did(unpacked, tmp_path):
    home = unpacked / SECOND
    frame = clear_nb.load_dataset(home / "video")[0].frames[0]
    policy = unpack_run(home / "packed", tmp_path / "run", "cpu").policy()
    wanted = expected(home, "actions")["runs/clear-lens"][0]
    assert policy.act(frame)[0] == pytest.approx(wanted, abs=0.02)

    exported = torch.export.load(home / "export/policy.pt2").module()
    frame = clear_nb.load_dataset(home / "data")[0].frames[0]
    action, _ = exported(torch.tensor(frame[None]), exported.start)
    wanted = clear_nb.load_run(home / "finished", "cpu").policy().act(frame)
    assert action[0].numpy() == pytest.approx(wanted, abs=1e-4)


def test_a_run_of_the_first_clear_lens_is_scored_and_exported_but_not_trained(unpacked, tmp_path):
    home = unpacked / SECOND
    data = clear_nb.load_dataset(home / "video")
    run = clear_nb.load_run(shutil.copytree(home / "runs/clear-lens", tmp_path / "run"), "cpu")
    assert {"return_mean", "mask_on_agent"} <= clear_nb.evaluate(run, data=data.path).keys()
    clear_nb.export_run(run, tmp_path / "export", data=data.path)
    for options in ({"out": run.path}, {"out": tmp_path / "new", "start_from": run}):
        with pytest.raises(clear_nb.UserError, match="revision 1 of its method"):
            clear_nb.train(data, "clear-lens", preset="tiny", seed=run.seed, **options)


def test_a_study_names_its_rows_and_folders_as_it_did(unpacked):
    home = unpacked / SECOND
    cells = read_study(home / "study.toml").cells
    weights = expected(home, "weights")
    names = {name.split("/")[2] for name in weights if name.startswith("study/runs/")}
    same = {cell.name for cell in cells if cell.method != "clear-lens"}
    assert same == {name for name in names if "clear-lens" not in name}
    rows = clear_nb.load_results(home / "study/results.csv")
    assert rows["score"].notna().all()
    (first_design,) = rows.query("status == 'stale'")["variant"]
    assert first_design.startswith("clear-lens") and "method was 1 and is 2" in first_design
    rows = rows.query("status == 'current'")
    assert set(rows["settings"]) < {cell.key["settings"] for cell in cells}


def test_the_first_releases_rows_keep_their_numbers_and_say_how_they_differ():
    file = STORED / "results-1.csv"
    table = clear_nb.load_results(file)
    stored = [row["state_r2"] for row in read_rows(file)]
    assert len(table) == 264 and table["state_r2"].tolist() == pytest.approx(stored, nan_ok=True)
    offline = table[table["random_return"].isna()]
    assert offline["differs"].str.contains("evaluation.episodes was 20 and is 50").all()
    assert offline["score"].notna().equals(offline["return_mean"].notna())
    assert not set(offline["variant"]) & set(offline["method"])


def test_a_transfer_finds_the_source_run_that_a_release_made(home, cli):
    before = stamps(home / "transfer/sources", "*.safetensors")
    (home / "transfer/agent.safetensors").unlink()
    assert repeat(cli, home, "transfer")[0] == 0
    assert before and stamps(home / "transfer/sources", "*.safetensors") == before
