#!/usr/bin/env python3
"""Quarto's notebook filter: drop nbdev's directives, fold solutions and anchor equations."""

import json
import re
import sys
from itertools import groupby
from typing import Any

Cell = dict[str, Any]
DIRECTIVE = re.compile(r"#\|\s*\w+( [\w. ]+)?\s*$")  # Quarto's own options have a colon
EQUATION = re.compile(r"\$\$.*?\$\$", re.DOTALL)
SOLUTION = re.compile(r"\*\*Solution\.\*\*\s*")


def markdown(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(True)}


def anchored(equation: re.Match[str]) -> str:
    """Let `#eqn-2` lead to the equation with `\\tag{2}`."""
    tags = re.findall(r"\\tag\{(\d+)\}", equation[0])
    return "".join(f"[]{{#eqn-{tag}}}" for tag in tags) + equation[0]


def visible(cell: Cell) -> bool:
    """Strip the cell's directives, and say whether anything is left to show."""
    lines = "".join(cell["source"]).splitlines(True)
    if cell["cell_type"] == "code":
        cell["source"] = [line for line in lines if not DIRECTIVE.match(line)]
    else:
        cell["source"] = EQUATION.sub(anchored, SOLUTION.sub("", "".join(lines))).splitlines(True)
    return bool(cell["source"]) and "#| hide\n" not in lines


def inline_tables(cell: Cell) -> Cell:
    """Pass HTML outputs as Markdown. For an HTML output, Quarto would load scripts from a CDN."""
    for output in cell.get("outputs", []):
        if html := output.get("data", {}).pop("text/html", None):
            output["data"]["text/markdown"] = [
                "```{=html}\n",
                *"".join(html).splitlines(True),
                "\n```",
            ]
    return cell


def is_solution(cell: Cell) -> bool:
    return "solution" in cell["metadata"].get("tags", [])


notebook = json.load(sys.stdin.buffer)
cells: list[Cell] = []
for folded, group in groupby(map(inline_tables, filter(visible, notebook["cells"])), is_solution):
    if folded:
        opening = markdown('::: {.callout-tip collapse="true" title="Solution"}\n')
        cells += [opening, *(cell | {"metadata": {}} for cell in group), markdown(":::\n")]
    else:
        cells += group

# A notebook opens with "# Title" and "> Subtitle".
if head := re.match(r"# (.+)\n\n> (.+)\n?", text := "".join(cells[0]["source"])):
    title, subtitle = (json.dumps(part, ensure_ascii=False) for part in head.groups())
    front = markdown(f"---\ntitle: {title}\nsubtitle: {subtitle}\n---\n") | {"cell_type": "raw"}
    cells[:1] = [front, markdown(text[head.end() :])]
json.dump(notebook | {"cells": cells}, sys.stdout)
