"""Study files as people type them, and result files as people keep them."""

import csv
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pytest

from clear_nb import UserError
from clear_nb._base.migrations import ADDED
from clear_nb.agents.offline.td3bc import TD3BC
from clear_nb.methods.clear import Clear, ClearConfig
from clear_nb.presets import PRESETS
from clear_nb.reports.claims import ClaimTable, Runs
from clear_nb.reports.tables import across_cells, mean_table, missing_table, read_paper
from clear_nb.studies.file import _FILE_KEYS, _Grid, read_study
from clear_nb.studies.results import load_results
from clear_nb.studies.rows import COLUMNS, add_row, read_rows
from clear_nb.studies.slurm import require_slurm, sbatch_options
from clear_nb.worlds.distractions import REVISIONS

ROOT = Path(__file__).parent.parent
PLAIN = """tasks = ["cheetah-run"]
methods = ["open", "state"]
seeds = [3]
[variants.open]
method = "clear"
model.mask_bias = 0.0
"""
START = 'task = "cheetah-run"\nmethod = "clear"\n'


@pytest.fixture
def cells(tmp_path):
    def read(text):
        (tmp_path / "study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_study(tmp_path / "study.toml").cells

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace('tasks = ["cheetah-run"]', "Task = 'cheetah-run'  # one"),
        PLAIN.replace("seeds = [3]", "seed = 3"),
        PLAIN.replace("[3]", "[3, 3,]\nclips = 4\ndata-seed = 0"),
        PLAIN.replace("model.mask_bias = 0.0", '"model.mask_bias" = 0'),
        PLAIN.replace("model.mask_bias = 0.0", '[variants.open.model]\nmask_bias = "0"'),
        PLAIN.replace("model.mask_bias", "settings.model.mask_bias"),
        "[grid]\n" + PLAIN,
        "version = 1\n[[grid]]\n" + PLAIN,
    ],
)
def test_other_spellings_give_the_same_runs(cells, text):
    assert cells(text) == cells(PLAIN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no tasks"),
        (START.encode("utf-16"), "Save it as UTF-8"),
        ("task = “cheetah-run”", "line 1.*straight quotes"),
        (START + "version = 2", "format version 2"),
        (START + "distractons = 'grid'", "Did you mean 'distractions'"),
        (START + "distraction = 'video'", "Unknown distraction 'video'"),
        (START.replace("-", "_"), "Unknown task 'cheetah_run'"),
        (START.replace("clear", "clear, rssm"), "Unknown method 'clear, rssm'"),
        (START + "methods = ['rssm']", "given twice"),
        (START + "seeds = 3", r"such as \[0, 1, 2\]"),
        (START + "seeds = []", "Bad seeds"),
        (START + "seeds = [-1]", "Bad seeds -1"),
        (START + "preset = 'fast'", "Unknown preset"),
        (START + "size = 9000", "frame size"),
        (START + "training.updates = 5", r"settings\.training\.NAME"),
        (START + "settings.updates = 5", "Did you mean training.updates"),
        (START + "settings.training.updates = 2026-01-01", "A setting is a number"),
        (START + "distraction = 'grid'\nclips = 2", "clips applies to multi-video"),
        (START + "videos = 'nowhere'", "nowhere does not exist"),
        (START + "unseen = true\npolicy = false", "cannot go with"),
        (START + "imports = 'mine.py'", "mine.py does not exist"),
        (START + "imports = 'no_such_module'", "Cannot import"),
        (START + "include = 'study.toml'", "includes itself"),
        (START + "[[grid]]\nimports = 'mine.py'", "belongs at the top"),
        (START + "[variants.clear]\nmethod = 'rssm'", "has a method's name"),
        (PLAIN.replace('method = "clear"', ""), "needs a line such as"),
        pytest.param(START + f"seeds = {list(range(20_001))}", "limit is 20,000", id="size"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(cells, text, message):
    with pytest.raises(UserError, match=f"study.toml: .*{message}"):
        cells(text)


@pytest.mark.parametrize("number", range(1, 8))
def test_the_shipped_studies_cover_the_papers_tables(number):
    paper = read_paper([ROOT / f"results/paper-table-{number}.csv"]).fillna({"clips": 0})
    wanted = set(paper[["task", "distraction", "clips", "method"]].itertuples(False, None))
    for preset, seeds in [("quick", 3), ("paper", 3 if number == 7 else 5)]:
        cells = read_study(ROOT / f"studies/{preset}/table-{number}.toml").cells
        cells = [cell for cell in cells if cell.method not in ("blind", "state")]
        found = {
            (c.data.task, c.data.distraction, c.data.resolved.get("clips", 0), c.variant)
            for c in cells
        }
        assert found == wanted and len(cells) == seeds * len(wanted)
        assert {cell.data.preset for cell in cells} == {preset}


def test_the_reference_names_every_key_and_its_examples_work(cells):
    page = json.loads((ROOT / "nbs/reference/studies.ipynb").read_bytes())
    text = "".join(page["cells"][0]["source"])
    assert not [
        key
        for key in (*_Grid.model_fields, *_FILE_KEYS, *COLUMNS, "resolved")
        if f"`{key}`" not in text
    ]
    assert [len(cells(one)) for one in re.findall("```toml(.*?)```", text, re.S)] == [15, 15]


@pytest.fixture
def results(cells, tmp_path):
    """A study and rows for it: `state` returns 200, and the others 50 or 100, plus their seed."""
    text = 'task = "cheetah-run"\ndistractions = ["clean", "grid"]\nseeds = [0, 1, 2]\n'
    for cell in cells(text + 'methods = ["clear", "rssm", "state"]'):
        value = {"clear": 100.0 + cell.seed, "rssm": 50.0 + cell.seed, "state": 200.0}[cell.method]
        if (cell.method, cell.data.distraction) != ("rssm", "grid"):
            row = cell.columns | {"return_mean": value}
            add_row(tmp_path / "results.csv", row)
    return tmp_path / "results.csv", tmp_path / "study.toml"


def test_tables_show_what_is_missing(results):
    rows = load_results(*results)
    table = mean_table(rows, "score", read_paper([ROOT / "results/paper-table-1.csv"]))
    assert table.loc["cheetah-run", "grid"].to_dict("index") == {
        "clear": {"ours": "50.5 ± 0.3 (3)", "the paper": "79.1 ± 4.2"},
        "rssm": {"ours": "not run", "the paper": ""},
        "state": {"ours": "", "the paper": ""},
    }
    found = across_cells(rows, "score", "clear")
    assert (found["clear"]["cells"], found["rssm"]["cells"]) == (2, 1)
    assert found["rssm"]["P(clear is better)"].value == 1
    assert missing_table(rows).loc["cheetah-run", "grid"].to_dict() == {
        "current": "3 of 6",
        "missing": "rssm [0, 1, 2]",
    }


def test_a_claim_is_judged_by_its_parts(results):
    claims = ClaimTable(load_results(*results), read_paper([ROOT / "results/paper-table-1.csv"]))
    clean, grid, video = (
        (Runs("clear", level), Runs("rssm", level)) for level in ("clean", "grid", "multi-video")
    )
    assert claims.above("lead", [clean]).iloc[0].to_dict() == {
        "seeds": "3 and 3",
        "ours [95%]": "25.0 [23.9, 26.1]",
        "verdict": "holds",
    }
    assert claims.above("same", [(clean[0], grid[0])])["the paper"].item() == "17.4"
    claims.above("reversed", [clean[::-1], grid])
    claims.above("within 30", [clean[::-1]], margin=30)
    claims.above("missing", [clean, grid])
    claims.above("unplanned", [clean, video])
    assert claims.summary()["verdict"].to_dict() == {
        "lead": "holds",
        "same": "cannot be told from noise",
        "reversed": "fails",
        "within 30": "holds",
        "missing": "not run yet in full",
        "unplanned": "holds where tested",
    }


def test_rows_made_under_other_defaults_are_stale(results, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], settings={"training.muon": 7}))
    for rows in (load_results(results[0]), load_results(*results)):
        assert set(rows["method"][rows["status"] == "current"]) == {"state"}  # it trains no model
        old = rows[rows["method"] == "clear"]
        assert old["score"].tolist() == pytest.approx((old["return_mean"] / 2).tolist())
        assert old["variant"].str.contains("training.muon was 10.0 and is 7.0").all()
    rows = load_results(*results, stale=False)
    assert rows["return_mean"][rows["method"] == "clear"].isna().all()
    assert mean_table(rows, "score").loc[("cheetah-run", "clear"), ("grid", "ours")] == "stale"


def test_rows_made_on_other_data_are_stale(results, monkeypatch):
    monkeypatch.setitem(PRESETS["quick"].data, "episodes", 9)
    assert set(load_results(results[0])["status"]) == {"stale"}


def test_a_stale_ceiling_normalises_nothing(results):
    table = pd.read_csv(results[0], dtype=str)
    state = table["method"] == "state"
    table.loc[state, "resolved"] = table["resolved"].str.replace(
        '"revision.suite": 1', '"revision.suite": 0'
    )
    table.to_csv(results[0], index=False)
    rows = load_results(*results).query("method != 'state'")
    assert rows["return_mean"].notna().any() and rows["score"].isna().all()


def test_results_survive_a_spreadsheet_and_being_joined(results):
    before, text = load_results(*results), results[0].read_text()
    results[0].write_bytes(("\ufeff" + text + ",,,\n \n\n" + text).replace("\n", "\r\n").encode())
    pd.testing.assert_frame_equal(load_results(*results), before)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("\n2,", "\n3,"), "format version 3.*Upgrade"),
        (lambda text: text[:-20], "line 13: its 'resolved' is cut short"),
        (lambda text: text[: text.rindex(",h")], "line 13: it has the wrong number"),
        (lambda text: text.replace(",101,", ",lots,"), "line 6: could not convert"),
        (lambda text: text + ",total,,,,,,3" + "," * 17, "line 14: it lacks a version"),
        (lambda text: text.replace(",", ";"), "separated by commas"),
    ],
)
def test_damaged_results_are_refused_and_left_alone(results, damage, message):
    results[0].write_text(text := damage(results[0].read_text()))
    with pytest.raises(UserError, match=message):
        load_results(results[0])
    with pytest.raises(UserError, match=message):
        add_row(results[0], {})
    assert results[0].read_text() == text


def test_results_of_format_version_1_still_open():
    rows = read_rows(ROOT / "tests/examples/results-1.csv")
    assert [(row["method"], row["seed"]) for row in rows] == [("state", 0), ("clear", 0)]
    assert rows[1]["return_mean"] == 0.0543662 and rows[1]["clips"] == "4"
    assert len(load_results(ROOT / "tests/examples/results-1.csv")) == 2


@pytest.mark.parametrize("name", ["100%j", "a\nb", "a\\b"])
def test_a_folder_that_slurm_would_misread_is_refused(name):
    with pytest.raises(UserError, match="Choose a folder"):
        require_slurm({}, Path(name))


@pytest.mark.parametrize("option", [{"comment": "a\nb"}, {"a b": "c"}, {"array": "0-9"}])
def test_a_slurm_option_cannot_rewrite_the_script(option):
    with pytest.raises(UserError, match="Slurm option"):
        sbatch_options(option, "cpu", data=False)


def test_a_new_setting_stales_nothing(results, monkeypatch):
    @dataclass(frozen=True)
    class Wider(ClearConfig):
        unused: int = 3

    monkeypatch.setattr(Clear, "Config", Wider)
    assert "stale" not in {*load_results(results[0])["status"], *load_results(*results)["status"]}


def test_a_new_default_for_a_new_setting_is_a_difference(results, monkeypatch):
    @dataclass(frozen=True)
    class Deeper(ClearConfig):
        depth: int = 2

    monkeypatch.setitem(ADDED, "model.depth", 1)
    monkeypatch.setattr(Clear, "Config", Deeper)
    assert set(load_results(results[0])["differs"]) == {"", "model.depth was 1 and is 2"}


@pytest.mark.parametrize(
    ("part", "current"),
    [("method", {"rssm", "state"}), ("learner", set()), ("distraction", {"state"})],
)
def test_a_raised_revision_stales_its_rows_and_gives_new_folders(
    part, current, results, monkeypatch
):
    before = read_study(results[1]).cells[0].name
    if part == "distraction":
        monkeypatch.setitem(REVISIONS, "clean", 2)
        monkeypatch.setitem(REVISIONS, "grid", 2)
    else:
        monkeypatch.setattr(Clear if part == "method" else TD3BC, "revision", 2)
    rows = load_results(*results)
    assert set(rows["method"][rows["status"] == "current"]) == current
    assert rows["differs"][0] == f"revision.{part} was 1 and is 2"
    assert read_study(results[1]).cells[0].name != before


def test_stale_rows_stay_readable_and_are_never_pooled(results, monkeypatch):
    monkeypatch.setattr(Clear, "revision", 2)
    add_row(results[0], read_study(results[1]).cells[0].columns | {"return_mean": 900.0})
    rows = load_results(results[0]).query("method == 'clear'")
    assert rows.groupby("variant")["return_mean"].mean().to_dict() == {
        "clear": 900,
        "clear (revision.method was 1 and is 2)": 101,
    }


def test_files_with_other_columns_are_joined_and_own_cells_keep_their_text(results):
    head, *lines = results[0].read_text().splitlines()
    notes = ["=A1*2", "'quoted", " 007", "-1"]
    first = [
        f"{head},mine,,",
        *(f"{line},{note},a,b" for line, note in zip(lines, notes, strict=False)),
    ]
    results[0].write_text("\n".join([*first, f"\ufeff{head}", *lines[4:]]) + "\n")
    add_row(results[0], read_study(results[1]).cells[0].columns | {"seconds": 5.0})
    written = list(csv.reader(results[0].read_text().splitlines()))
    assert written[0][-3:] == ["mine", "", ""] and len(load_results(results[0])) == 12
    assert [line[-3:] for line in written[1:5]] == [[note, "a", "b"] for note in notes]


@pytest.mark.parametrize("distraction", REVISIONS)
def test_a_study_can_make_the_data_of_every_distraction(distraction, cells, tmp_path):
    (cell,) = cells(f"{START}preset = 'tiny'\nseed = 0\ndistraction = '{distraction}'")
    assert cell.data.make(tmp_path).origin["distraction"] == distraction


def divisors_of(cells, tmp_path, text):
    """`state` returns 200 by default, and otherwise less. Each seed adds its number."""
    for cell in cells('task = "cheetah-run"\nmethods = ["clear", "state"]\n' + text):
        policy = cell.settings.policy
        value = 200 - 100 * (policy.algorithm != "td3bc") - 50 * (policy.updates != 10_000)
        add_row(tmp_path / "results.csv", cell.columns | {"return_mean": float(value + cell.seed)})
    rows = load_results(tmp_path / "results.csv", tmp_path / "study.toml")
    return set(rows[["state_return", "state_seeds", "state_changes"]].fillna(0).itertuples(False))


def test_no_sweep_moves_the_divisor_and_every_seed_counts(cells, tmp_path):
    sweep = 'settings.policy.algorithm = ["bc", "td3bc"]\n'
    assert divisors_of(cells, tmp_path, sweep) == {(200, 1, "")}
    assert divisors_of(cells, tmp_path, "seeds = [0, 4]") == {(202, 2, "")}
    assert divisors_of(cells, tmp_path, "seed = 2\n" + sweep) == {(202, 3, "")}
    assert divisors_of(cells, tmp_path, "settings.policy.updates = 9") == {(202, 3, "")}


def test_without_a_default_state_only_what_all_runs_share_may_differ(cells, tmp_path):
    shared = 'settings.policy.updates = 9\nsettings.policy.algorithm = ["bc", "td3bc"]'
    assert divisors_of(cells, tmp_path, shared) == {(150, 1, '{"policy.updates": 9}')}
    assert divisors_of(cells, tmp_path, "settings.policy.updates = [8, 9]") == {(200, 1, "")}


def test_an_old_rows_change_that_did_nothing_is_passed_over(cells, tmp_path):
    (cell,) = cells('task = "cheetah-run"\nmethod = "clear-lens"')
    resolved = json.dumps(cell.resolved | {"model.networks": "conv"})
    old = {"changes": '{"model.networks": "conv"}', "resolved": resolved, "return_mean": 5.0}
    add_row(tmp_path / "results.csv", cell.columns | old)
    rows = load_results(tmp_path / "results.csv", tmp_path / "study.toml")
    assert rows[["status", "return_mean"]].to_numpy().tolist() == [["current", 5]]
