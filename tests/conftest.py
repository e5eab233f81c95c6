import gc
import os

import numpy as np
import pytest
import shortcuts

import clear_nb
from clear_nb.cli import main

shortcuts.prepare_processes()


@pytest.fixture(scope="session", autouse=True)
def _shortcuts(tmp_path_factory):
    os.environ["TESTS_REMEMBER_IN"] = str(tmp_path_factory.mktemp("remembered"))
    shortcuts.take_all()
    shortcuts.fork_the_workers_of_studies()


@pytest.fixture(scope="module", autouse=True)
def _old_objects_stay():
    """So the collector need not look at them again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def no_shortcuts():
    """Figures are arranged and drawn, scenes are compiled, and OpenGL's contexts are destroyed."""
    shortcuts.TAKEN.undo()
    yield
    shortcuts.take_all()


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """`load_dataset` keeps what it converts. Keep that out of the user's cache."""
    monkeypatch.setenv("CLEAR_NB_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def quick_figures(monkeypatch):
    """Leave out the drawing of loss curves, which is most of the time that a tiny run takes."""
    for module in ("runs.watching", "reports.run"):
        monkeypatch.setattr(f"clear_nb.{module}.curve_figure", lambda curves: None)
        monkeypatch.setattr(f"clear_nb.{module}.png_bytes", lambda figure: b"png")
    monkeypatch.setattr("clear_nb.reports.run.pdf_bytes", lambda figure: b"pdf")


@pytest.fixture
def quick_study(monkeypatch):
    """A study's figures are plotted, and not drawn."""
    for name in ("png_bytes", "pdf_bytes"):
        monkeypatch.setattr(f"clear_nb.reports.study.{name}", lambda figure: b"picture")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    out = tmp_path_factory.mktemp("data")
    return clear_nb.make_dataset("cheetah-run", "multi-video", out=out, preset="tiny", jobs=1)


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    return clear_nb.train(data, "clear", preset="tiny", out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def episodes():
    """Random episodes of the given lengths: non-square, with actions in a robot's units."""

    def make(*lengths, rewards=True):
        rng = np.random.default_rng(0)
        return [
            clear_nb.Episode(
                frames=rng.integers(256, size=(steps + 1, 18, 27, 3), dtype=np.uint8),
                actions=rng.uniform([10, -90], [20, 90], (steps, 2)),
                rewards=rng.random(steps) if rewards else None,
            )
            for steps in lengths
        ]

    return make


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. Returns its exit value and what it printed."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, capsys.readouterr().out

    return call
