"""Write the figures in the README and on the home page, from results/studies.csv.

Each page has its figures between two markers. `tests/test_book.py` fails if they are out of date.
"""

import json
import re
from pathlib import Path

import pandas as pd

from clear_nb import load_results
from clear_nb.reports.tables import across_cells

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
HOME = ROOT / "nbs/index.ipynb"
LEADERS = ["clear-plus", "clear-lens", "clear"]
BLOCK = re.compile(r"(?<=<!-- figures: make results -->\n).*?(?=<!-- end of figures -->)", re.S)


def study(name: str) -> pd.DataFrame:
    return load_results(ROOT / "results/studies.csv", ROOT / f"studies/course/{name}.toml")


def markdown(header: list[str], lines: list[list[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def settings_table(rows: pd.DataFrame) -> str:
    means = rows.pivot_table("score", ["task", "distraction"], "variant")
    floors = means["blind"].xs("multi-video", level="distraction")
    lines = []
    for (task, distraction), scores in means.dropna(subset="clear-lens").iterrows():
        shown = [*scores[LEADERS], floors[task]]
        entries = ["–" if pd.isna(score) else f"{score:.0f}" for score in shown]
        lines.append([task, f"`{distraction}`", *entries])
    return markdown(["Task", "Distraction", *(f"`{name}`" for name in [*LEADERS, "blind"])], lines)


def ranking(rows: pd.DataFrame, distraction: str) -> str:
    """The cheetah's mean scores, best first."""
    cell = rows[(rows["task"] == "cheetah-run") & (rows["distraction"] == distraction)]
    means = cell.groupby("method")["score"].mean().sort_values(ascending=False)
    return ", ".join(f"`{name}` {score:.0f}" for name, score in means.items())


def figures() -> dict[Path, str]:
    """For each page, the text between its markers."""
    online = study("7-transfer").groupby("variant")["return_mean"]
    diswm = online.get_group("diswm")
    dreamer = online.get_group("dreamerv2")
    balancing = study("17-balancing").groupby("variant")["return_mean"].mean()
    rows = study("11-overview")
    eight = rows[rows["task"].isin(["cheetah-run", "walker-walk", "hopper-hop"])]
    found = across_cells(eight[eight["method"].isin(LEADERS)], "score", "clear")
    iqm = {name: measures["IQM"].value for name, measures in found.items()}

    lead = (
        f"Over {found['clear']['cells']} settings of the cheetah, the walker and the hopper, the "
        f"interquartile mean score is {iqm['clear-plus']:.0f} for `clear-plus`, "
        f"{iqm['clear-lens']:.0f} for `clear-lens` and {iqm['clear']:.0f} for CLEAR."
    )
    points = [
        lead,
        f"The cheetah under video: {ranking(rows, 'multi-video')}.",
        f"The clean cheetah, mostly with one seed: {ranking(rows, 'clean')}.",
        f"Online, from finger-spin to cartpole-swingup, DisWM's seeds return {diswm.min():.0f} to "
        f"{diswm.max():.0f}. Those of DreamerV2, which never sees the source task, return "
        f"{dreamer.min():.0f} to {dreamer.max():.0f}. With our outlines and a larger model, DisWM "
        f"averages {balancing['diswm-outlines']:.0f} and DreamerV2 "
        f"{balancing['dreamerv2-outlines']:.0f}.",
    ]
    bullets = "\n".join(f"- {point}" for point in points)
    return {README: f"\n{settings_table(rows)}\n\n{bullets}\n\n", HOME: f"\n{lead}\n\n"}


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
