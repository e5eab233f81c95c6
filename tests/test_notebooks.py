"""Every notebook runs from top to bottom, alone in a new process, at the `tiny` preset.

`nbdev_test` and nbval can run any of them too, and `make test` shows that on a few. But the first
shares a process between notebooks, and the second imports PyTorch again for each.
"""

import json
import os
import re
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest
from shortcuts import FORKS

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(path for path in ROOT.glob("nbs/**/*.ipynb") if path.parent.name[0] != ".")


def code_of(notebook):
    cells = json.loads(notebook.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def only_exports(cells):
    return all(re.search(r"(?m)^#\| export$|\A#\| default_exp \S+\Z", cell) for cell in cells)


def run_cells(cells, folder, environment):
    from execnb.shell import CaptureShell
    from IPython.core.pylabtools import select_figure_formats
    from matplotlib_inline.config import InlineBackend

    os.environ.update(environment)
    tempfile.tempdir = None  # read TMPDIR again
    os.chdir(folder)
    shell = CaptureShell(folder, mpl_format="png")
    InlineBackend.instance().print_figure_kwargs = small = {"bbox_inches": None, "dpi": 40}
    select_figure_formats(shell, "png", **small)
    errors = []  # those of showing a result too, such as a figure that cannot be drawn
    shell.showtraceback = lambda *_, **__: errors.append(traceback.format_exc())
    for cell in cells:
        error = shell.run_cell(cell).exception
        if error or errors:
            return f"{cell}\n\n{''.join(errors) or repr(error)}"


def fault_in(cells, folder, scratch):
    """The first cell that fails and its traceback, or None."""
    environment = {**os.environ, "TMPDIR": str(scratch), "CLEAR_NB_PRESET": "tiny"}
    with ProcessPoolExecutor(1, FORKS) as process:
        return process.submit(run_cells, cells, folder, environment).result()


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_a_notebook_runs(notebook, tmp_path):
    cells = code_of(notebook)
    if only_exports(cells):  # then its module is all of its code
        for module in re.findall(r"default_exp (\S+)", "\n".join(cells)):
            import_module(f"clear_nb.{module}")
    elif fault := fault_in(cells, notebook.parent, tmp_path):
        pytest.fail(fault, pytrace=False)


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("assert number == 2", "AssertionError"),
        ("number number", "SyntaxError"),
        ("import matplotlib.pyplot as plt; plt.title('$x^$');", "ParseSyntaxException"),
    ],
)
def test_a_faulty_cell_is_noticed(cell, fault, tmp_path):
    cells = ["#| export\nnumber = 1", cell]
    assert only_exports(cells[:1]) and not only_exports(cells)
    assert fault in fault_in(cells, tmp_path, tmp_path)
