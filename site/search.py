"""A last step of Quarto's: take TeX out of the search index, and add the numbered equations."""

import json
import os
import re
from itertools import groupby
from pathlib import Path
from typing import Any

SITE = Path(os.environ["QUARTO_PROJECT_OUTPUT_DIR"])
INDEX = SITE / "search.json"
FORMULA = re.compile(r'<span class="math \w+">(.*?)</span>', re.DOTALL)
Entry = dict[str, Any]


def page_of(entry: Entry) -> str:
    return str(entry["href"].split("#")[0])


def improved(page: str, entries: list[Entry]) -> list[Entry]:
    """One page's entries."""
    source = (SITE / page).read_text("utf-8")
    # The index keeps &lt; and &gt; as they are.
    formulas = [found.strip().replace("&amp;", "&") for found in FORMULA.findall(source)]
    formulas = [formula for formula in formulas if re.search(r"[\\_^]", formula)]
    paper = "DisWM: " if "/diswm/" in page else ""
    entries = [entry for entry in entries if "#eqn-" not in entry["href"]]  # of an earlier render
    for entry in entries:
        entry["title"] = paper + entry["title"].removeprefix(paper)
        for formula in sorted(formulas, key=len, reverse=True):
            entry["text"] = entry["text"].replace(formula, "…")
    first = entries[0]
    for number in re.findall(r'id="eqn-(\d+)"', source):
        href = f"{page}#eqn-{number}"
        name = f"{paper}Equation {number}"
        words = {"title": name, "section": name, "text": first["title"]}
        entries.append(first | words | {"objectID": href, "href": href})
    return entries


pages = groupby(sorted(json.loads(INDEX.read_bytes()), key=page_of), page_of)
index = [entry for page, entries in pages for entry in improved(page, list(entries))]
INDEX.write_text(json.dumps(index, ensure_ascii=False), "utf-8")
