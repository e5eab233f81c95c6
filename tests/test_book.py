"""What the book says of itself must be true. `make site-check` tests the rendered pages."""

import re
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
NOTEBOOKS = [*ROOT.glob("nbs/*.ipynb"), *ROOT.glob("nbs/[!.]*/*.ipynb")]
NAMES = sorted(path.relative_to(ROOT).as_posix() for path in NOTEBOOKS)


def test_the_sidebar_names_every_notebook_once():
    sidebar = (ROOT / "_quarto.yml").read_text("utf-8").split("sidebar:")[1]
    assert sorted(re.findall(r"nbs/\S+\.ipynb", sidebar)) == NAMES


def test_each_chapter_opens_with_its_measured_time():
    times = pd.read_csv(ROOT / "results/course.csv")
    chapters = times.groupby(times["notebook"].str.extract(r"/(\d\d)")[0])
    assert set(chapters.groups) == set(re.findall(r"(?:course|diswm)/(\d\d)", " ".join(NAMES)))
    for _, pages in chapters:
        minutes = round(pages["seconds"].sum() / 60)
        opening = (ROOT / pages["notebook"].iloc[0]).read_text("utf-8")
        assert f"runs in about {'a minute' if minutes <= 1 else f'{minutes} minutes'}." in opening


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    assert targets and [one for one in targets if not (ROOT / one).exists()] == []
