"""The site reaches a notebook only through its sidebar."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_sidebar_names_every_notebook_once():
    sidebar = (ROOT / "_quarto.yml").read_text("utf-8").split("sidebar:")[1]
    notebooks = [*ROOT.glob("nbs/*.ipynb"), *ROOT.glob("nbs/[!.]*/*.ipynb")]
    expected = sorted(path.relative_to(ROOT).as_posix() for path in notebooks)
    assert sorted(re.findall(r"nbs/\S+\.ipynb", sidebar)) == expected
