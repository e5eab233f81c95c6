"""What the book says of itself must be true. `make site-check` tests the rendered pages."""

import importlib
import json
import re
import runpy
import tomllib
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

import clear_nb
from clear_nb.exercises._problems import PROBLEMS
from clear_nb.studies.file import read_study
from clear_nb.studies.results import load_results, unfinished
from clear_nb.studies.rows import read_rows

ROOT = Path(__file__).parents[1]
NOTEBOOKS = [path for path in ROOT.glob("nbs/**/*.ipynb") if path.parent.name[0] != "."]
NAMES = sorted(path.relative_to(ROOT).as_posix() for path in NOTEBOOKS)


def test_the_sidebar_names_every_page_once():
    pages = [name for name in NAMES if not name.startswith("nbs/plumbing/")]
    sidebar = (ROOT / "_quarto.yml").read_text("utf-8").split("sidebar:")[1]
    assert sorted(re.findall(r"nbs/\S+\.ipynb", sidebar)) == pages
    assert len(pages) <= 125


def test_the_thread_is_short_and_soon_reaches_its_first_idea():
    pages = sorted(ROOT.glob("nbs/course/*.ipynb"))
    early = [page for page in pages if page.name < "03"]
    cells = [cell for page in early for cell in json.loads(page.read_bytes())["cells"]]
    assert len(pages) <= 30
    assert 0 < sum(len(cell["source"]) for cell in cells if cell["cell_type"] == "code") <= 400


def test_each_chapter_opens_with_its_measured_time():
    times = pd.read_csv(ROOT / "results/course.csv")
    chapters = times.groupby(times["notebook"].str.extract(r"/(\d\d)")[0])
    assert set(chapters.groups) == set(
        re.findall(r"(?:course|beyond|diswm)/(\d\d)", " ".join(NAMES))
    )
    for _, pages in chapters:
        minutes = round(pages["seconds"].sum() / 60)
        opening = (ROOT / pages["notebook"].iloc[0]).read_text("utf-8")
        assert f"runs in about {'a minute' if minutes <= 1 else f'{minutes} minutes'}." in opening


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    assert targets and [name for name in targets if not (ROOT / name).exists()] == []


def test_no_page_would_show_a_stale_or_missing_row():
    """Pages read their rows through a study file, and every run of those must be current."""
    shown = set()
    for page in NOTEBOOKS:
        cells = json.loads(page.read_bytes())["cells"]
        code = "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        if "results/studies.csv" in code:
            studies = re.findall(r"studies/course/[\w-]+\.toml", code)
            assert studies, page
            shown.update(studies)
    assert len(shown) >= 5
    rows = read_rows(ROOT / "results/studies.csv")
    for study in shown:
        assert [str(cell) for cell in unfinished(read_study(ROOT / study).cells, rows)] == []


def test_a_variant_means_the_same_in_every_study_at_quick():
    """Their rows share one table, in which a reader knows a variant by its name."""
    meanings = {}
    for path in [*ROOT.glob("studies/course/*.toml"), *ROOT.glob("studies/quick/*.toml")]:
        for name, variant in tomllib.loads(path.read_text("utf-8")).get("variants", {}).items():
            assert meanings.setdefault(name, variant) == variant, f"{name} in {path.name}"
    assert meanings


def test_our_rows_are_all_current_and_keep_their_settings():
    assert set(load_results(ROOT / "results/studies.csv")["status"]) == {"current"}
    assert all(row["resolved"] for row in read_rows(ROOT / "results/studies.csv"))


def test_the_readme_and_the_home_page_show_the_rows_figures():
    tool = runpy.run_path(str(ROOT / "tools/headlines.py"))
    for path, block in tool["figures"]().items():
        assert "nan" not in block
        assert tool["rewritten"](path, block) == path.read_text("utf-8"), "Run `make results`."
        assert tool["rewritten"](path, "other\n") != path.read_text("utf-8")


def prose(path):
    cells = json.loads(path.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def test_links_lead_to_notebooks_that_exist():
    for path in NOTEBOOKS:
        for page in re.findall(r"\]\(([^)\s]+\.ipynb)", prose(path)):
            assert (path.parent / page).exists(), f"{path} links to {page}"


def names_that_users_are_shown():
    """Each as `module:name`. A cell whose code the site leaves out shows nothing."""
    pages = [*ROOT.glob("nbs/howto/*.ipynb")]
    pages += [ROOT / "nbs/reference/api.ipynb", ROOT / "nbs/reference/cli.ipynb"]
    cells = ["".join(c["source"]) for page in pages for c in json.loads(page.read_bytes())["cells"]]
    text = "\n".join(cell for cell in cells if not re.search(r"#\| (hide|echo: false)", cell))
    text += (ROOT / "README.md").read_text("utf-8")
    for module, names in re.findall(r"from (clear_nb\S*) import (\([^)]*|.*)", text):
        yield from (f"{module}:{name}" for name in re.findall(r"\w+", names.split("#")[0]))
    yield from (f"clear_nb:{name}" for name in re.findall(r"clear_nb\.(\w+)\b(?!\.| import)", text))


def test_the_api_reference_lists_what_users_are_shown_and_no_more():
    listed = set()
    for section in prose(ROOT / "nbs/reference/names.ipynb").split("\n# ")[1:]:
        listed |= {f"{section.split()[0]}:{name}" for name in re.findall(r"\n## (.+)", section)}
    shown = set(names_that_users_are_shown())
    assert {"clear_nb:train", "clear_nb.testing:check_method"} <= shown
    assert listed == shown | {f"clear_nb:{name}" for name in clear_nb.__all__}
    for module, name in (entry.split(":") for entry in listed):
        assert hasattr(importlib.import_module(module), name), f"{module} has no {name}"


def test_links_name_headings_as_jupyterlab_spells_them():
    """Lab keeps a heading's case and punctuation. The site's filter respells the links."""
    texts = {path: prose(path) for path in NOTEBOOKS}
    links = 0
    for path, text in texts.items():
        for page, heading in re.findall(r"\]\(([^)\s]*\.ipynb|)#([^)\s]+)", text):
            target = texts[(path.parent / page).resolve() if page else path]
            headings = re.findall(r"^#+ (.+)", target.replace("`", ""), re.MULTILINE)
            assert unquote(heading) in [words.replace(" ", "-") for words in headings], path
            links += 1
    assert links > 300


def test_each_chapter_links_a_term_where_it_first_uses_it():
    linked = dict(runpy.run_path(str(ROOT / "tools/glossary.py"))["linked"]())
    assert str(linked).count("glossary.ipynb#") > 100
    for path, notebook in linked.items():
        assert notebook == json.loads(path.read_bytes()), "Run tools/glossary.py."


def test_each_chapter_has_a_summary_a_function_to_write_and_further_reading():
    for number in range(1, 15):
        pages = [
            ROOT / name for name in NAMES if re.search(f"(course|beyond|diswm)/{number:02}", name)
        ]
        text = "".join(page.read_text("utf-8") for page in pages)
        assert "## Summary" in text and "## Further reading" in text, number
        assert any(f"assert check({name})" in text for name in PROBLEMS), number


def test_the_sidebars_stars_are_the_short_path():
    starred = re.findall(r"nbs/(\S+), icon: star", (ROOT / "_quarto.yml").read_text("utf-8"))
    path = prose(ROOT / "nbs/index.ipynb").split("## The short path")[1].split("##")[0]
    assert starred and re.findall(r"\((course/[^)]+)\)", path) == starred
