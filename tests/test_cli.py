"""The commands, as a user types them."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import typer
from filelock import FileLock
from PIL import Image

import clear_nb
from clear_nb.cli import _app
from clear_nb.reports.run import _MEASURES
from clear_nb.runs.catalogue import METHODS

INSTALLED = Path(sys.executable).with_name("clear-nb")


def test_from_data_to_metrics(cli, tmp_path):
    data, run = tmp_path / "my data", tmp_path / "my run"
    options = "--distraction single-video --preset tiny --episodes 3 --size 20 --jobs 1".split()
    assert cli("make-data", "cheetah-run", "--out", data, *options)[0] == 0
    status, text = cli("info", data)
    assert status == 0 and "3 (1 held out)" in text and "20 x 20" in text

    options = "--method clear-elbo --preset tiny --device cpu --set training.updates=3".split()
    assert cli("train", data, "--out", run, *options)[0] == 0
    assert len(clear_nb.load_run(run).curves()) == 3 and (run / "representation.png").exists()
    status, text = cli("evaluate", run)
    assert status == 0 and json.loads(text) == json.loads((run / "metrics.json").read_text())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("make-data cheetah --out OUT", "Unknown task 'cheetah'"),
        ("make-data cheetah-run --distraction video --out OUT", "Unknown distraction"),
        ("make-data cheetah-run --distraction grid --videos DATA --out OUT", "--videos applies"),
        ("make-data cheetah-run --episodes 0 --out OUT", "at least 1"),
        ("make-data cheetah-run --size 3 --out OUT", "from 16 to 512"),
        ("make-data cheetah-run --preset tiny --seed 5 --out DATA", "seed is 0 there and 5 here"),
        ("make-data cheetah-run --episodes 1000000000 --out OUT", "limit of 100,000"),
        ("--import absent.py train DATA --out OUT", "absent.py does not exist"),
        ("import DATA --out OUT", "a clear_nb dataset already"),
        ("export DATA --out OUT", "not a clear_nb run"),
        ("info OUT", "does not exist"),
        ("evaluate DATA", "not a clear_nb run"),
        ("train DATA --method clearer --out OUT", "Unknown method"),
        ("train DATA --preset slow --out OUT", "Unknown preset"),
        ("train DATA --device tpu --out OUT", "Cannot use the device"),
        ("train DATA --set updates --out OUT", "KEY=VALUE"),
        ("train DATA --set training.update=5 --out OUT", "Did you mean training.updates"),
        ("train DATA --set training.window=99 --out OUT", "Most of the training data"),
        ("train DATA --out DATA", "not a run"),
        ("demo --videos nowhere --out OUT", "does not exist"),
        ("train-behaviour cheetah-run --target medium=fast --out OUT", "Bad setting"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(cli, data, tmp_path, command, message):
    places = {"OUT": tmp_path / "out", "DATA": data.path}
    status, _ = cli(*(places.get(word, word) for word in command.split()))
    assert status.startswith("Error: ") and message in status
    assert not places["OUT"].exists() and len(clear_nb.load_dataset(data.path)) == 4


MINE = """
import clear_nb


class Brightness(clear_nb.Method):
    feature_size = 3

    def step(self, memory, action, frame):
        return frame.float().mean((1, 2)), None


clear_nb.register_method("from-a-file", Brightness)
"""


def test_a_users_method_is_imported_from_a_file(cli, episodes, tmp_path, quick_figures):
    data = clear_nb.write_dataset(episodes(5, 5), tmp_path / "data")
    (file := tmp_path / "ma méthode.py").write_text(MINE)
    train = "train", data.path, "--method", "from-a-file", "--preset", "tiny", "--no-policy"
    assert cli("--import", file, *train, "--out", tmp_path / "run")[0] == 0

    del METHODS["from-a-file"]  # as in a new process
    assert "`--import FILE.py`" in cli("evaluate", tmp_path / "run")[0]
    file = file.rename(tmp_path / "moved.py")
    assert cli("--import", file, "evaluate", tmp_path / "run")[0] == 0


def test_the_reference_names_every_command_option_method_and_metric():
    cells = json.loads((Path(__file__).parents[1] / "nbs/reference/cli.ipynb").read_bytes())
    page = "".join(line for cell in cells["cells"] for line in cell["source"])
    group = typer.main.get_command(_app)
    params = [p for command in [group, *group.commands.values()] for p in command.params]
    options = [(p.secondary_opts if p.default is True else p.opts)[0] for p in params]
    options = [option for option in options if option.startswith("--")]
    named = set(re.findall(r"`([\w-]+)", page))
    wanted = {*group.commands, *options, *METHODS.built_in, *_MEASURES}
    assert wanted - named == set()


def test_the_demo_reports_and_the_installed_command_resumes_it_quietly(cli, tmp_path, recwarn):
    (videos := tmp_path / "<b>clips").mkdir()
    for number in range(3):
        Image.new("RGB", (30, 30), (60 * number, 0, 0)).save(videos / f"{number}.png")
    out = tmp_path / "demo"
    command = "demo", "--preset", "tiny", "--out", out, "--videos", videos
    assert cli(*command, "--jobs", 1)[0] == 0
    assert [str(w.message) for w in recwarn if w.category in (UserWarning, RuntimeWarning)] == []

    metrics, page = (
        json.loads((out / "metrics.json").read_text()),
        (out / "report.html").read_text(),
    )
    assert list(metrics) == ["clear", "clear-lens", "rssm", "blind", "expert_return"]
    assert "mask_on_agent" in metrics["clear"] and "mask_on_agent" not in metrics["rssm"]
    assert "return_mean" in metrics["clear"] and "return_mean" not in metrics["blind"]
    assert f"{metrics['blind']['state_r2']:.2f}" in page and "&lt;b&gt;clips" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 9
    assert page.count("data:image/") == 9
    assert Image.open(out / "first_look.png").height > 100

    made = [*out.glob("*/[rp]*.safetensors"), *out.glob("*/features.npy"), *out.glob("data/*.bin")]
    stamps = {path: path.stat().st_mtime_ns for path in made if path.parent.name != "rssm"}
    shutil.rmtree(out / "rssm")  # real workers, with no shortcut, make it again
    done = subprocess.run([INSTALLED, *command, "--jobs", "2"], capture_output=True, text=True)
    assert done.returncode == 0 and "Warning" not in done.stderr
    assert {path: path.stat().st_mtime_ns for path in stamps} == stamps and len(made) == 18
    assert json.loads((out / "metrics.json").read_text()) == metrics
    assert Image.open(out / "rssm/representation.png").height > 100


def test_a_killed_make_data_resumes(tmp_path):
    options = "--preset tiny --episodes 120 --jobs 2".split()
    command = [INSTALLED, "make-data", "cheetah-run", *options]
    with subprocess.Popen([*command, "--out", tmp_path / "killed"]) as process:
        while process.poll() is None and not (tmp_path / "killed" / "index.json").exists():
            time.sleep(0.01)
        process.kill()
    FileLock(tmp_path / "killed" / ".lock").acquire(timeout=30).lock.release()
    digests = {
        clear_nb.make_dataset(
            "cheetah-run", out=tmp_path / name, preset="tiny", episodes=120, jobs=1
        ).digest
        for name in ("killed", "calm")
    }
    assert len(digests) == 1


def test_behaviour_policies_train_and_make_data(cli, tmp_path):
    options = "--set width=8 --set batch=8 --set update_every=50 --set random_episodes=1".split()

    def train(name, episodes):
        targets = "--target", "medium=1", "--target", "expert=999"
        out = "--out", tmp_path / name, "--episodes", episodes
        return cli("train-behaviour", "cartpole-swingup", *targets, *out, *options)

    assert "not reached" in train("calm", 2)[1]
    options = {"preset": "tiny", "quality": "medium", "policies": tmp_path / "calm", "jobs": 1}
    data = clear_nb.make_dataset("cartpole-swingup", out=tmp_path / "data", **options)
    assert data[0].actions.shape == (20, 1)
