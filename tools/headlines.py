"""Write the figures in the README and on the home page, from results/studies.csv.

Each page has its figures between two markers. `tests/test_book.py` fails if they are out of date.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from clear_nb import load_results
from clear_nb.evaluation.statistics import interquartile_mean
from clear_nb.reports.tables import across_cells, read_paper

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
HOME = ROOT / "nbs/index.ipynb"
LEADERS = ["clear-plus", "clear"]
BLOCK = re.compile(r"(?<=<!-- figures: make results -->\n).*?(?=<!-- end of figures -->)", re.S)


def study(name: str) -> pd.DataFrame:
    return load_results(ROOT / "results/studies.csv", ROOT / f"studies/course/{name}.toml")


def markdown(header: list[str], lines: list[list[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def lens_scores() -> pd.DataFrame:
    """For each setting, the scores of `clear-lens`'s seeds and the paper's mean for CLEAR."""
    rows = study("clear-lens").query("method == 'clear-lens'")
    table = rows.groupby(["task", "distraction"])["score"].agg(list).to_frame("seeds")
    paper = read_paper(ROOT / f"results/paper-table-{n}.csv" for n in (1, 7))
    paper = paper.query("method == 'clear' and measure == 'score'")
    return table.assign(paper=paper.set_index(["task", "distraction"])["mean"])


def settings_table(scores: pd.DataFrame) -> str:
    lines = []
    for (task, distraction), (seeds, paper) in scores.iterrows():
        ours = ", ".join(f"{score:.0f}" for score in seeds)
        lines.append([task, f"`{distraction}`", ours, "–" if pd.isna(paper) else f"{paper:.0f}"])
    return markdown(["Task", "Distraction", "`clear-lens`, each seed", "The paper's CLEAR"], lines)


def ranking(rows: pd.DataFrame, distraction: str) -> str:
    """The cheetah's mean scores, best first."""
    cell = rows[(rows["task"] == "cheetah-run") & (rows["distraction"] == distraction)]
    means = cell.groupby("method")["score"].mean().sort_values(ascending=False)
    return ", ".join(f"`{name}` {score:.0f}" for name, score in means.items())


def figures() -> dict[Path, str]:
    """For each page, the text between its markers."""
    online = study("transfer").groupby("variant")["return_mean"]
    diswm = online.get_group("diswm")
    dreamer = online.get_group("dreamerv2")
    balancing = study("balancing").groupby("variant")["return_mean"].mean()
    rows = study("overview")
    eight = rows[rows["task"].isin(["cheetah-run", "walker-walk", "hopper-hop"])]
    found = across_cells(eight[eight["method"].isin(LEADERS)], "score", "clear")
    iqm = {name: measures["IQM"].value for name, measures in found.items()}

    scores = lens_scores()
    shared = scores.loc[["cheetah-run", "walker-walk", "hopper-hop"]].dropna()
    ours = interquartile_mean([np.array(seeds) for seeds in shared["seeds"]]).value
    theirs = interquartile_mean([np.array([mean]) for mean in shared["paper"]]).value
    lead = (
        f"Over {len(shared)} settings of the cheetah, the walker and the hopper, the interquartile "
        f"mean score of `clear-lens` is {ours:.0f}. That of the paper's own means for CLEAR is "
        f"{theirs:.0f}, on other data, other backgrounds and larger frames."
    )
    equal = study("equal-data").query("variant == 'clear' and seed == 1")
    clear = interquartile_mean([np.array([score]) for score in equal["score"]]).value
    points = [
        lead,
        f"On the same data, with one seed in each setting, that of our CLEAR is {clear:.0f}.",
        "The full comparison has 160 episodes in place of 444, and `start_weight=1`. There the "
        f"same settings give {iqm['clear-plus']:.0f} for `clear-plus` and {iqm['clear']:.0f} for "
        "our CLEAR.",
        f"On those episodes, the cheetah under video: {ranking(rows, 'multi-video')}.",
        f"The clean cheetah, mostly with one seed: {ranking(rows, 'clean')}.",
        f"Online, from finger-spin to cartpole-swingup, DisWM's seeds return {diswm.min():.0f} to "
        f"{diswm.max():.0f}. Those of DreamerV2, which never sees the source task, return "
        f"{dreamer.min():.0f} to {dreamer.max():.0f}. With our outlines and a larger model, DisWM "
        f"averages {balancing['diswm-outlines']:.0f} and DreamerV2 "
        f"{balancing['dreamerv2-outlines']:.0f}.",
    ]
    bullets = "\n".join(f"- {point}" for point in points)
    return {README: f"\n{settings_table(scores)}\n\n{bullets}\n\n", HOME: f"\n{lead}\n\n"}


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
