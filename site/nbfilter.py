#!/usr/bin/env python3
"""Quarto's notebook filter: drop nbdev's directives, fold solutions, and respell links."""

import json
import re
import sys
from html import escape
from itertools import groupby
from typing import Any
from urllib.parse import quote, unquote

Cell = dict[str, Any]
DIRECTIVE = re.compile(r"#\|\s*\w+( [\w. ]+)?\s*$")  # Quarto's own options have a colon
ALTERNATIVE = re.compile(r'#\| fig-alt: "(.*)"')
EQUATION = re.compile(r"\$\$.*?\$\$", re.DOTALL)
LINK = re.compile(r'\[([^\]]*)\]\(([^)\s]*\.ipynb|)#([^)\s]+)(?: "([^"]*)")?\)')
PLUMBING = re.compile(r'\]\(([^)\s]*plumbing/[^)\s]*)\.ipynb(?:#([^)\s]+))?(?: "([^"]*)")?\)')
PICTURE = re.compile(r"^!\[(.+)\]\(\S+\)$", re.MULTILINE)
SOLUTION = re.compile(r"\*\*Solution\.\*\*\s*")


def markdown(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(True)}


def anchored(equation: re.Match[str]) -> str:
    """Let `#eqn-2` lead to the equation with `\\tag{2}`."""
    tags = re.findall(r"\\tag\{(\d+)\}", equation[0])
    return "".join(f"[]{{#eqn-{tag}}}" for tag in tags) + equation[0]


def site_link(link: re.Match[str]) -> str:
    """Notebooks link to a heading as JupyterLab spells it. The site has Pandoc's spelling.

    A link whose text or title is "Equation N" goes to the equation itself.
    """
    text, page, heading, title = link.groups()
    anchor = re.sub(r"[^\w.-]", "", unquote(heading).lower())
    if equation := re.fullmatch(r"Equation (\d+)", title or text):
        anchor = f"eqn-{equation[1]}"
    return f"[{text}]({page}#{anchor})"


def code_link(link: re.Match[str]) -> str:
    """A plumbing notebook is on the site as plain text, which `plumbing.py` writes.

    The browser scrolls to the link's title, such as "def train", or else to its heading.
    """
    notebook, heading, title = link.groups()
    words = title or (heading and "# " + unquote(heading).replace("-", " "))
    place = f"#:~:text={quote(words).replace('-', '%2D')}" if words else ""
    return f"]({notebook}.txt{place})"


def visible(cell: Cell) -> bool:
    """Strip the cell's directives, and say whether anything is left to show."""
    lines = "".join(cell["source"]).splitlines(True)
    if cell["cell_type"] == "code":
        cell["source"] = [line for line in lines if not DIRECTIVE.match(line)]
    else:
        text = SOLUTION.sub("", "".join(lines))
        text = LINK.sub(site_link, PLUMBING.sub(code_link, text))
        text = PICTURE.sub(r'\g<0>{fig-alt="\1"}', text)  # Quarto makes the text a caption only
        cell["source"] = EQUATION.sub(anchored, text).splitlines(True)
    return bool(cell["source"]) and "#| hide\n" not in lines


def inline_outputs(cell: Cell) -> Cell:
    """Pass HTML and GIFs as Markdown. Quarto would load scripts from a CDN, and drop the GIFs."""
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        html = "".join(data.pop("text/html", ""))
        if gif := "".join(data.pop("image/gif", "")):
            alt = escape("".join(ALTERNATIVE.findall("".join(cell["source"]))))
            html = f'<img class="img-fluid" alt="{alt}" src="data:image/gif;base64,{gif}">'
        if html:
            data["text/markdown"] = f"```{{=html}}\n{html}\n```".splitlines(True)
    return cell


def is_solution(cell: Cell) -> bool:
    return "solution" in cell["metadata"].get("tags", [])


notebook = json.load(sys.stdin.buffer)
cells: list[Cell] = []
for folded, group in groupby(map(inline_outputs, filter(visible, notebook["cells"])), is_solution):
    if folded:
        opening = markdown('<details class="solution"><summary>Solution</summary>\n')
        cells += [opening, *(cell | {"metadata": {}} for cell in group), markdown("</details>\n")]
    else:
        cells += group

# A notebook opens with "# Title" and "> Subtitle".
if head := re.match(r"# (.+)\n\n> (.+)\n?", text := "".join(cells[0]["source"])):
    title, subtitle = (json.dumps(part, ensure_ascii=False) for part in head.groups())
    front = markdown(f"---\ntitle: {title}\nsubtitle: {subtitle}\n---\n") | {"cell_type": "raw"}
    cells[:1] = [front, markdown(text[head.end() :])]
json.dump(notebook | {"cells": cells}, sys.stdout)
