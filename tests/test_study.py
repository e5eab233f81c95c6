"""Studies that really run: sharing, skipping, failing, being killed, and what they report."""

import csv
import os
import random
import shutil
import sys
import time

import pandas as pd
import psutil
import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb.reports import study as study_report
from clear_nb.studies.file import import_all
from clear_nb.studies.results import load_results
from clear_nb.workflows import run_study

KILLS = int(os.environ.get("CLEAR_NB_KILLS", 1))  # each costs the start of two processes
METHODS = """
import os
import signal

import clear_nb


class Brightness(clear_nb.Method):
    feature_size = 3

    def step(self, memory, action, frame):
        return frame.float().mean((1, 2)), None


class Crashes(Brightness):
    def __init__(self, spec, config):
        os.kill(os.getpid(), signal.SIGKILL)


class Raises(Brightness):
    def __init__(self, spec, config):
        raise KeyError("<oops>")


clear_nb.register_method("brightness", Brightness)
clear_nb.register_method("crashes", Crashes)
clear_nb.register_method("raises", Raises)
"""
NO_CURVES = """
import os

from clear_nb.runs import watching

if os.getpid() != {}:  # drawing them is most of the time that a tiny run takes
    watching.curve_figure, watching.png_bytes = lambda curves: None, lambda figure: b"png"
"""
NAME = "=<b>50% & $x^$ é"
FIRST = f"""
imports = "no curves.py"
preset = "tiny"
task = "cheetah-run"
methods = ["state", "{NAME}"]
seeds = [0, 1]
unseen = true

[variants."{NAME}"]
method = "clear"
model.mask_bias = 0
"""
STUDY = """
name = "<script>études</script>"
include = "first.toml"
preset = "tiny"
task = "cheetah-run"

[[grid]]
methods = ["brightness", "crashes"]

[[grid]]
distraction = "clean"
methods = ["blind", "scripted", "state"]

[[grid]]
distraction = "single-video"
videos = "broken.mp4"
method = "rssm"

[[grid]]
distraction = "clean"
method = "raises"
policy = false
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("mes études")
    files = {"mes méthodes.py": METHODS, "no curves.py": NO_CURVES.format(os.getpid())}
    files |= {"broken.mp4": "not a video", "first.toml": FIRST, "study.toml": STUDY}
    for name, text in files.items():
        (home / name).write_text(text, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:  # a worker computes exactly as this process does
        patch.setenv("LOKY_MAX_CPU_COUNT", str(torch.get_num_threads()))
        yield home


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def kept(home):
    """The rows left by a study that was killed at seeded points, the last after its first row."""
    rng, out = random.Random(0), home / "out"
    code = "import sys, clear_nb; clear_nb.run_study(*sys.argv[1:], jobs=1, device='cpu')"
    for files in [*sorted(rng.sample(range(1, 28), KILLS - 1)), rng.randrange(28, 34)]:
        with psutil.Popen([sys.executable, "-c", code, home / "first.toml", out]) as process:
            for awaited in ("study.json", "*/*/[!.]*"):
                while len(list(out.glob(awaited))) < (files if "*" in awaited else 1):
                    assert process.poll() is None
                    time.sleep(0.01)
            workers = process.children()
            process.kill()
        while any(map(alive, workers)):
            time.sleep(0.05)
    return load_results(out / "results.csv")


@pytest.fixture(scope="module")
def finished(home, kept):
    """The killed study and more, with three runs that fail, and the error that it ends with."""

    class Scripted(clear_nb.Method):  # in no file that a worker could import
        feature_size = 1

        def step(self, memory, action, frame):
            return action[:, :1], None

    clear_nb.register_method("scripted", Scripted)
    import_all([str(home / "mes méthodes.py")])
    with pytest.raises(UserError) as caught:
        run_study(home / "study.toml", home / "out", jobs=1, device="cpu")
    return home, str(caught.value)


def test_failures_are_reported_and_cost_no_other_run(finished):
    home, message = finished
    assert "3 of 10 runs failed" in message
    assert "crashes cheetah-run multi-video, seed 0: Its process died (Killed)" in message
    assert "raises cheetah-run clean, seed 0: KeyError: '<oops>'" in message
    assert "Its dataset could not be made. --videos: cannot decode" in message
    rows = load_results(home / "out/results.csv", home / "study.toml")
    assert set(rows["method"][rows["status"] != "current"]) == {"crashes", "raises", "rssm"}
    [log] = home.glob("out/logs/*raises*.log")
    assert "mes méthodes.py" in log.read_text(encoding="utf-8")


def test_datasets_and_the_ceiling_are_shared(finished):
    home, _ = finished
    rows = load_results(home / "out/results.csv")
    assert len(list(home.glob("out/data/*"))) == 2
    state = rows[rows["method"] == "state"]
    assert state["seed"].tolist() == [0, 1] and set(state["distraction"]) == {"any"}
    expected = 100 * rows["return_mean"] / state["return_mean"].mean()
    assert rows["score"].tolist() == pytest.approx(expected.tolist())


def test_a_killed_study_keeps_its_rows(kept, finished):
    assert 0 < len(kept) < 4
    rows = load_results(finished[0] / "out/results.csv")
    assert len(kept.merge(rows, on=["method", "seed", "return_mean", "state_mse"])) == len(kept)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_resumed_row_is_what_train_and_evaluate_give(
    finished, data, seed, tmp_path, quick_figures
):
    run = clear_nb.train(
        data, preset="tiny", seed=seed, device="cpu", out=tmp_path, settings={"model.mask_bias": 0}
    )
    metrics = clear_nb.evaluate(run)
    metrics["unseen_return_mean"] = clear_nb.evaluate(run, unseen=True)["return_mean"]
    rows = load_results(finished[0] / "out/results.csv").set_index(["variant", "seed"])
    stored = {name: float(f"{value:.6g}") for name, value in metrics.items()}
    assert rows.loc[NAME, seed][list(metrics)].to_dict() == stored


def test_the_shift_is_zero_only_for_features_that_ignore_the_frames(finished):
    rows = load_results(finished[0] / "out/results.csv")
    shift = rows.groupby("method")["feature_shift"].mean()
    assert shift["blind"] == shift["scripted"] == 0 and shift["brightness"] > 0.3
    assert pd.isna(shift["state"])


def test_names_stay_text(finished):
    out = finished[0] / "out"
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "<b>50" not in page and "<oops>" not in page
    assert "=&lt;b&gt;50% &amp; $x^$ é" in page and "&lt;oops&gt;" in page
    latex = (out / "report/score.tex").read_text(encoding="utf-8")
    assert r"50\% \& \$x\textasciicircum \$ é" in latex
    with (out / "results.csv").open(encoding="utf-8") as file:
        assert f"'{NAME}" in {line["variant"] for line in csv.DictReader(file)}


def test_rows_alone_are_enough_to_skip_and_to_estimate(finished, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(study_report, "seed_figure", lambda *_: None)
    results = shutil.copy(finished[0] / "out/results.csv", tmp_path)
    start = 'preset = "tiny"\ntask = "cheetah-run"\ndistraction = "clean"\n'
    (file := tmp_path / "study.toml").write_text(start + 'methods = ["blind", "state"]')
    run_study(file, tmp_path / "out", results=results)
    assert "2 finished, 0 to do" in capsys.readouterr().out
    assert not (tmp_path / "out/data").exists() and (tmp_path / "out/report.html").exists()

    table = pd.read_csv(results, dtype=str).assign(seconds="90")
    table.to_csv(results, index=False)
    file.write_text(start + 'methods = ["blind", "rssm"]\nseeds = [0, 1, 2]')
    run_study(file, tmp_path / "out", results=results, dry_run=True)
    said = capsys.readouterr().out
    assert "Cost of 2 run(s), one after another: about 3.0 minutes" in said
    assert "Cost of 3 run(s) unknown: no row has timed rssm" in said

    table.assign(
        resolved=table["resolved"].str.replace('"policy.updates": 10', '"policy.updates": 9')
    ).to_csv(results, index=False)
    run_study(file, tmp_path / "out", results=results, dry_run=True)
    assert "0 finished, 6 to do. Of those, 1 have only a stale row" in capsys.readouterr().out


def test_a_folder_that_holds_something_else_is_refused(finished, data):
    with pytest.raises(UserError, match="not a study"):
        run_study(finished[0] / "study.toml", data.path)
