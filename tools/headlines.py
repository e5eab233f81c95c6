"""Write the figures in the README and on the home page, from results/studies.csv.

Each page has its figures between two markers. `tests/test_book.py` fails if they are out of date.
"""

import json
import re
from pathlib import Path

import pandas as pd

from clear_nb import load_results
from clear_nb.reports.overview import SETTING, mean_scores, overall
from clear_nb.reports.tables import read_paper

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
HOME = ROOT / "nbs/index.ipynb"
LEADERS = ["clear-lens", "clear"]
BLOCK = re.compile(r"(?<=<!-- figures: make results -->\n).*?(?=<!-- end of figures -->)", re.S)


def study(name: str) -> pd.DataFrame:
    return load_results(ROOT / "results/studies.csv", ROOT / f"studies/course/{name}.toml")


def markdown(header: list[str], lines: list[list[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def settings_table(means: pd.DataFrame, paper: pd.DataFrame) -> str:
    """Our two main methods in each setting, beside the paper's CLEAR."""
    lines = []
    for setting in means.loc["clear"].index:
        ours = [means.loc[(method, *setting)] for method in LEADERS]
        entries = [f"{cell['score']:.0f} ({cell['seeds']:.0f})" for cell in ours]
        theirs = f"{paper.loc[setting, 'score']:.0f}" if setting in paper.index else "–"
        lines.append([setting[0], f"`{setting[1]}`", *entries, theirs])
    header = ["Task", "Distraction", *(f"`{name}`" for name in LEADERS), "The paper's CLEAR"]
    return markdown(header, lines)


def ranking(means: pd.DataFrame) -> str:
    """The cheetah's mean scores under video, best first."""
    scores = means["score"].xs(("cheetah-run", "multi-video"), level=("task", "distraction"))
    ranked = scores.sort_values(ascending=False)
    return ", ".join(f"`{name}` {score:.0f}" for name, score in ranked.items())


def figures() -> dict[Path, str]:
    """For each page, the text between its markers."""
    cartpole = study("transfer").query("task == 'cartpole-swingup'")
    names = cartpole["variant"].str.split().str[0]  # without the list of settings
    online = cartpole.groupby(names)["return_mean"].mean()

    rows = study("comparison")
    means = mean_scores(rows)
    paper = read_paper([ROOT / "results/paper-table-1.csv"])
    paper = paper.query("method == 'clear' and measure == 'score'")
    paper = paper.rename(columns={"method": "variant", "mean": "score"})
    published = paper.set_index(SETTING)
    shared = means.loc["clear"].index.intersection(published.index)
    ours = overall(rows, shared)
    theirs = overall(paper, shared)
    lead = (
        f"Over {len(shared)} settings of the cheetah, the walker and the hopper, the interquartile "
        f"mean score is {ours['clear']:.0f} for our CLEAR and {ours['clear-lens']:.0f} for "
        "`clear-lens`. That of the paper's own means for CLEAR is "
        f"{theirs['clear']:.0f}, on other data, other backgrounds and larger frames."
    )
    points = [
        lead,
        f"The cheetah under `multi-video`, with three seeds or more: {ranking(means)}.",
        "Online, from finger-spin to cartpole-swingup, five seeds of DisWM average a return of "
        f"{online['diswm']:.0f}, and {online['untrained-teacher']:.0f} with an untrained teacher. "
        f"DreamerV2, which never sees the source task, averages {online['dreamerv2']:.0f}.",
    ]
    bullets = "\n".join(f"- {point}" for point in points)
    return {README: f"\n{settings_table(means, published)}\n\n{bullets}\n\n", HOME: f"\n{lead}\n\n"}


def rewritten(path: Path, block: str) -> str:
    """The page, with `block` between its markers."""
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        return BLOCK.sub(lambda _: block, text)
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        cell["source"] = BLOCK.sub(lambda _: block, "".join(cell["source"])).splitlines(True)
    return json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


if __name__ == "__main__":
    for path, block in figures().items():
        path.write_text(rewritten(path, block), "utf-8")
