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

import clear_nb
from clear_nb import UserError
from clear_nb.experiments.results import load_results
from clear_nb.experiments.study import run_study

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
NAME = "=<b>50% & $x^$ é"
STUDY = f"""
name = "<script>études</script>"
imports = ["mes méthodes.py"]
preset = "tiny"
task = "cheetah-run"

[[grid]]
distraction = "multi-video"
methods = ["{NAME}", "brightness", "state"]
seeds = [0, 1]
unseen = true

[[grid]]
distraction = "clean"
methods = ["crashes", "blind", "scripted", "state"]

[[grid]]
distraction = "single-video"
videos = "broken.mp4"
method = "rssm"

[[grid]]
distraction = "clean"
method = "raises"
policy = false

[variants."{NAME}"]
method = "clear"
model.mask_bias = 0
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A study with three runs that fail, each in its own way, and the error that it ends with."""

    class Scripted(clear_nb.Method):  # in no file that a worker could import
        feature_size = 1

        def step(self, memory, action, frame):
            return action[:, :1], None

    clear_nb.register_method("scripted", Scripted)
    home = tmp_path_factory.mktemp("mes études")
    (home / "mes méthodes.py").write_text(METHODS)
    (home / "broken.mp4").write_text("not a video")
    (home / "study.toml").write_text(STUDY, encoding="utf-8")
    with pytest.raises(UserError) as caught:
        run_study(home / "study.toml", home / "out", jobs=1, device="cpu")
    return home, str(caught.value)


def test_failures_are_reported_and_cost_no_other_run(finished):
    home, message = finished
    assert "3 of 11 runs failed" in message
    assert "crashes cheetah-run clean, seed 0: Its process died (Killed)" in message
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


def test_a_row_is_what_train_and_evaluate_give(finished, data, tmp_path):
    home, _ = finished
    run = clear_nb.train(
        data, preset="tiny", seed=1, device="cpu", out=tmp_path, settings={"model.mask_bias": 0}
    )
    metrics = clear_nb.evaluate(run)
    metrics["unseen_return_mean"] = clear_nb.evaluate(run, unseen=True)["return_mean"]
    row = load_results(home / "out/results.csv").set_index(["variant", "seed"]).loc[NAME, 1]
    assert row[list(metrics)].to_dict() == pytest.approx(metrics, rel=1e-3)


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


def test_rows_alone_are_enough_to_skip_and_to_estimate(finished, tmp_path, capsys):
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


def test_a_folder_that_holds_something_else_is_refused(finished, data):
    with pytest.raises(UserError, match="not a study"):
        run_study(finished[0] / "study.toml", data.path)


def test_a_killed_study_keeps_its_rows_and_resumes(finished, tmp_path):
    home, out = finished[0], tmp_path / "out"
    (file := tmp_path / "study.toml").write_text(
        'preset = "tiny"\ntask = "cheetah-run"\nmethods = ["open", "state"]\nseeds = [0, 1]\n'
        '[variants.open]\nmethod = "clear"\nmodel.mask_bias = 0'
    )
    code = "import sys, clear_nb.experiments.study as s; s.run_study(*sys.argv[1:], jobs=1)"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    with psutil.Popen([sys.executable, "-c", code, file, out], env=environment) as process:
        while len(list(out.glob("runs/*"))) < 3:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(random.Random(0).uniform(0, 0.2))
        workers = process.children()
        process.kill()
    while any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in workers):
        time.sleep(0.05)
    kept = load_results(out / "results.csv")
    assert kept["seed"].tolist().count(0) == 2

    run_study(file, out, jobs=1, device="cpu")
    columns = ["return_mean", "state_mse", "feature_shift", "mask_on_agent"]
    resumed, whole = (load_results(p / "results.csv", file) for p in (out, home / "out"))
    assert set(resumed["status"]) == {"current"}
    pd.testing.assert_frame_equal(resumed[columns], whole[columns], check_exact=True)
