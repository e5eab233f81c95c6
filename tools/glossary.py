"""Link each of the glossary's terms where a chapter first uses it.

`tests/test_book.py` fails if running this would change a notebook.
"""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

NOTEBOOKS = Path(__file__).parents[1] / "nbs"
PARTS = ("course", "beyond", "diswm")
GLOSSARY = "../reference/glossary.ipynb"
# Words that also have an everyday use count only in these forms.
FORMS = {
    "Return": r"(?<=its )return|(?<=the )return|(?<=mean )return|(?<=high )return",
    "Value": r"(?<=the critic's )value",
    "Mask": r"(?<=the )mask|(?<=learned )mask|(?<=a )mask",
    "Setting": r"(?<=eight )settings",
    "State": r"(?<=true )state",
    "Score": r"(?<=A )score(?= is)|(?<=A \*)score",
    "Prior": r"(?<!exponential )priors?",
    "Discount": r"(?<=the )discount|discounted",
    "Policy": r"policy|policies",
}
# Formulas, code, links, headings, tables, HTML and quoted subtitles take no link.
PROTECTED = re.compile(
    r"\$\$.*?\$\$|\$.*?\$|```.*?```|`.*?`|!?\[[^\]]*\]\([^)]*\)|^[#>|<][^\n]*", re.S | re.M
)


def terms() -> Iterator[tuple[str, re.Pattern[str]]]:
    cells = json.loads((NOTEBOOKS / "reference/glossary.ipynb").read_bytes())["cells"]
    for term in re.findall(r"^## (.+)", "".join(cells[0]["source"]), re.M):
        plain = f"(?i:{re.escape(term)}s?)"
        yield term, re.compile(rf"(?<![\w-])(?:{FORMS.get(term, plain)})(?![\w-])")


def link_first(cells: list[dict[str, Any]], term: str, pattern: re.Pattern[str]) -> None:
    target = f"{GLOSSARY}#{term.replace(' ', '-')}"
    for cell in cells:
        text = "".join(cell["source"])
        free = PROTECTED.sub(lambda found: "\0" * len(found[0]), text)
        use = pattern.search(free)
        if f"({target})" in text[: use.start() if use else None]:
            return
        if use:
            text = f"{text[: use.start()]}[{use[0]}]({target}){text[use.end() :]}"
            cell["source"] = text.splitlines(True)
            return


def linked() -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each of the course's notebooks, with its links."""
    paths = sorted(path for part in PARTS for path in NOTEBOOKS.glob(f"{part}/*.ipynb"))
    longest_first = sorted(terms(), key=lambda pair: -len(pair[0]))
    for _, chapter in groupby(paths, lambda path: path.name[:2]):
        notebooks = {path: json.loads(path.read_bytes()) for path in chapter}
        cells = [cell for notebook in notebooks.values() for cell in notebook["cells"]]
        prose = [cell for cell in cells if cell["cell_type"] == "markdown"]
        for term, pattern in longest_first:
            link_first(prose, term, pattern)
        yield from notebooks.items()


if __name__ == "__main__":
    for path, notebook in linked():
        text = json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True)
        path.write_text(text + "\n", "utf-8")
