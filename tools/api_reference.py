"""Write nbs/reference/names.ipynb: the names that the pages for users show, as the code has them.

It reads the code and imports nothing.
"""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from urllib.parse import quote

PAGE = Path("nbs/reference/names.ipynb")
OPENING = """# API reference

> Every name that keeps working in later releases, with a link to its code.

These are the names that `import clear_nb` offers, and those that the README, the how-tos and the \
pages on [Python](api.ipynb) and [the command line](cli.ipynb) show. What those pages do with a \
result, such as `run.policy().act(frame)`, keeps working too. Everything else is internal and may \
change, even if a chapter builds it. Most work needs only the first section."""


def cells_of(notebook: Path) -> list[dict[str, str]]:
    cells = json.loads(notebook.read_bytes())["cells"]
    return [cell | {"source": "".join(cell["source"])} for cell in cells]


def shown_to_users() -> str:
    """The prose and the visible code of the pages that make the promise."""
    pages = [*Path("nbs/howto").glob("*.ipynb"), *map(PAGE.with_stem, ["api", "cli"])]
    sources = [cell["source"] for page in pages for cell in cells_of(page)]
    visible = [source for source in sources if not re.search(r"#\| (hide|echo: false)", source)]
    return "\n".join([Path("README.md").read_text("utf-8"), *visible])


SHOWN = shown_to_users()
SHOWN_MEMBERS = {"__call__", "forward", *re.findall(r"(?:\.|`|def )([a-z]\w*)", SHOWN)}


def link_to(notebook: Path, cell_id: str, node: ast.stmt) -> str:
    """A link to the section that holds a cell. On the site, its title finds the very line."""
    cells, anchor = cells_of(notebook), ""
    for cell in cells[: [cell["id"] for cell in cells].index(cell_id)]:
        if cell["cell_type"] == "markdown":
            for heading in re.findall(r"^##+ (.+)", cell["source"], re.MULTILINE):
                anchor = "#" + quote(heading.replace("`", "").replace(" ", "-"))  # as JupyterLab
    title = cells[0]["source"].splitlines()[0].removeprefix("# ")
    line = re.search(r"(?m)^(def |class )?\w+", ast.unparse(node))[0]
    return f'[{title}](../{notebook.relative_to("nbs").as_posix()}{anchor} "{line}")'


def call(name: str, function: ast.FunctionDef) -> str:
    """The function as one would call it, without `self` and the annotations."""
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{name}({re.sub(r'^(self|cls)(, )?', '', ast.unparse(function.args))})"


def said(node: ast.FunctionDef | ast.ClassDef) -> str:
    words = " ".join((ast.get_docstring(node) or "").split())
    return re.sub(r"(`[^`]*`)|([\\$*_<\[|])", lambda m: m[1] or "\\" + m[2], words)


def members(kind: ast.ClassDef) -> Iterator[str]:
    for node in kind.body:
        if isinstance(node, ast.FunctionDef) and node.name in SHOWN_MEMBERS:
            is_property = any("property" in ast.unparse(mark) for mark in node.decorator_list)
            shown = node.name if is_property else call(node.name, node)
            yield f"- `.{shown}` {said(node)}".rstrip()


def defined_by(node: ast.stmt) -> list[str]:
    targets = ast.walk(ast.Tuple(node.targets)) if isinstance(node, ast.Assign) else [node]
    return [getattr(target, "name", getattr(target, "id", "")) for target in targets]


def entry(name: str, node: ast.stmt, link: str) -> str:
    head, words, lines = name, "", []
    if isinstance(node, ast.FunctionDef):
        head, words = call(name, node), said(node)
    elif isinstance(node, ast.ClassDef):
        words, lines = said(node), list(members(node))
        fields = [part for part in node.body if isinstance(part, ast.AnnAssign)]
        bases = [ast.unparse(base) for base in node.bases]
        if made := next((part for part in node.body if "__init__" in defined_by(part)), None):
            head = call(name, made)
        elif node.decorator_list or "NamedTuple" in bases:
            texts = [
                re.sub(r"^(\w+): .*?(?: (=) (.*))?$", r"\1\2\3", ast.unparse(f)) for f in fields
            ]
            if bases and node.decorator_list:
                texts.insert(0, "...")  # inherited fields
            head = f"{name}({', '.join(text for text in texts if text[0] != '_')})"
            head = head.replace("field(default_factory=dict)", "{}")
        if bases and bases != ["NamedTuple"]:
            words += f" Extends `{'` and `'.join(bases)}`."
    about = f"{words} Its code is in {link}.".strip()
    return "\n".join([f"## {name}", "", f"`{head}`", "", about, "", *lines]).strip()


def describe(module: str, name: str) -> str:
    source = Path(*module.split(".")).with_suffix(".py").read_text("utf-8")
    cells = re.findall(r"(nbs/\S+\.ipynb) #(\S+)\n(.*?)(?=\n# %%|\Z)", source, re.DOTALL)
    for notebook, cell_id, code in cells:
        for node in ast.parse(code).body:
            if name in defined_by(node):
                return entry(name, node, link_to(Path(notebook), cell_id, node))
            if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
                home = resolve_name("." * node.level + node.module, module.rpartition(".")[0])
                return describe(home, name)
    raise SystemExit(f"Users are shown {module}.{name}, which does not exist.")


def sections() -> Iterator[tuple[str, list[str]]]:
    front = Path("clear_nb/__init__.py").read_text("utf-8")
    homes = ast.literal_eval(re.findall(r"_HOMES = (\{.*?\})", front, re.DOTALL)[0])
    names = sorted(homes, key=str.lower)
    yield "clear_nb", [describe(f"clear_nb.{homes[name]}", name) for name in names]
    imported = defaultdict(set)
    for module, names in re.findall(r"from (clear_nb\.\S+) import (\([^)]*|[\w, ]+)", SHOWN):
        imported[module].update(re.findall(r"\w+", names))
    for module, names in sorted(imported.items()):
        yield module, [describe(module, name) for name in sorted(names)]


texts = [OPENING, *("\n\n".join([f"# {module}", *found]) for module, found in sections())]
cells = [
    {"cell_type": "markdown", "id": f"names-{n}", "metadata": {}, "source": text.splitlines(True)}
    for n, text in enumerate(texts)
]
notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
PAGE.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", "utf-8")
