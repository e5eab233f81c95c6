"""A report loses no published number, holds no local path, and leaves its caller alone."""

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest
import torch

import clear_nb
from clear_nb.reports.inspection import what_it_learned
from clear_nb.reports.tables import mean_table, read_paper

HEADER = "task,distraction,clips,method,measure,mean,error\n"
ROWS = pd.DataFrame(
    {"task": "My Arm", "distraction": "own", "clips": pd.array([None], "Int64"), "variant": "blind"}
).assign(preset="quick", data_options="", status="current", return_mean=1.0)


def read(folder, text):
    (folder / "paper.csv").write_text(text, "utf-8")
    return read_paper([folder / "paper.csv"], ROWS)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "My Arm,own,,blind,return_mean,43.2,2",
        HEADER + " my arm , Own,,Blind ,Return mean, 43.2,2\n,,,,,,\n",
        "\ufeffTable 1;;\n"
        + HEADER.title().replace(",", ";")
        + "My Arm;own;;blind;return_mean;43,2;2",
        HEADER + "My Arm,own,,blind,return_mean,43.2,2\nfish-swim,clean,,sac-ae,score,1,",
    ],
)
def test_a_paper_file_is_read_as_it_was_meant(text, tmp_path):
    table = mean_table(ROWS, "return_mean", read(tmp_path, text))
    assert table["own", "the paper"].item() == "43 ± 2"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("My Arm,own,,bilnd,score,1,1", "the study has 'blind'"),
        ("My Amr,own,,blind,score,1,1", "the study has 'my-arm'"),
        ("My Arm,clean,,blind,score,1,1", "the study has 'own'"),
        ("My Arm,own,,blind,scores,1,1", "Unknown measure"),
        ("My Arm,own,4,blind,score,1,1", "number of clips"),
        ("My Arm,own,,blind,score,,1", "plain number"),
        ('My Arm,own,,blind,score,"4,321",1', "ambiguous"),
        ("My Arm,own,,blind,score,4,3,1", "more cells"),
        ("a,clean,,bc,score,1,1\na,clean,,bc,score,2,1", "Line 3 .*different numbers"),
    ],
)
def test_a_mistyped_line_is_refused_by_its_number(line, message, tmp_path):
    with pytest.raises(clear_nb.UserError, match=f"Line 2 .*{message}"):
        read(tmp_path, HEADER + line)


def test_a_table_tells_environments_apart_without_their_paths():
    options = [f'{{"env": "/home/jo/{folder}/arm.py:make"}}' for folder in "ab"]
    table = mean_table(pd.concat([ROWS] * 2).assign(data_options=options), "return_mean")
    assert len(table.columns) == 2 and "arm.py" in str(table.columns)
    assert "home" not in str(table.columns)


def test_a_report_leaves_the_callers_style_and_generator_alone(run):
    def callers():
        colours = dict(matplotlib.colors.get_named_colors_mapping())
        style = dict(matplotlib.rcParams.copy())
        return style, colours, plt.get_fignums(), torch.get_rng_state().tolist()

    with matplotlib.rc_context({"font.size": 17}):
        before = callers()
        clear_nb.write_report(run.path)
        what_it_learned(clear_nb.load_run(run.path))
        assert callers() == before
