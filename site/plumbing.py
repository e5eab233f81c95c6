"""A last step of Quarto's: put each plumbing notebook on the site as text, for links to open."""

import json
import os
import re
import textwrap
from pathlib import Path

SITE = Path(os.environ["QUARTO_PROJECT_OUTPUT_DIR"])


def as_text(kind: str, source: str) -> str:
    """Code without nbdev's directives, or prose as a comment."""
    if kind == "code":
        return re.sub(r"(?m)^#\|.*\n?", "", source)
    prose = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", source)
    prose = re.sub(r"(?m)^(#+|>) ", "", prose)
    lines = [line for part in prose.splitlines() for line in textwrap.wrap(part, 98) or [""]]
    return "\n".join(f"# {line}".rstrip() for line in lines)


for path in Path("nbs/plumbing").rglob("*.ipynb"):
    if path.parent.name != ".ipynb_checkpoints":
        cells = json.loads(path.read_bytes())["cells"]
        texts = [as_text(cell["cell_type"], "".join(cell["source"])) for cell in cells]
        text = "\n\n".join([f"# {path.as_posix()}", *filter(None, texts)]) + "\n"
        (SITE / path).parent.mkdir(parents=True, exist_ok=True)
        # The mark at the start tells a browser the encoding, which a plain server does not.
        (SITE / path).with_suffix(".txt").write_text(text, "utf-8-sig")
