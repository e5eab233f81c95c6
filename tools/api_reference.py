"""Write nbs/reference/names.ipynb from the exported code. It reads the code and imports nothing."""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

PAGE = Path("nbs/reference/names.ipynb")
OPENING = """# API reference

> Every public name, with a link to the page that builds it.

This page is generated from the code by `make export`. What is listed here keeps working in later \
releases. Anything that is not listed is internal, and may change. \
Most work needs only the first section, which [the Python interface](api.ipynb) shows in use. \
The import paths of earlier releases, such as `clear_nb.experiments.results`, still work."""

# The modules whose names are promised. The others serve the package's own layers.
PUBLIC = """
    agents.offline.base agents.offline.td3bc agents.online.base agents.policy cli course
    data.transitions data.windows evaluation.probes evaluation.rollouts evaluation.statistics
    exercises.checker
    information.elbo information.exopomdp information.joint information.outcomes
    information.regulariser information.superfluous methods.base methods.clear
    methods.single_latent methods.two_latents nets.images nets.layers nets.learner nets.rssm plots
    reports.run runs.run runs.settings runs.train testing training.loop training.update
    worlds.camera worlds.distractions worlds.environment worlds.suites worlds.tasks
""".split()


def notebook_of(source: str) -> dict[str, str]:
    """For each cell of a module's notebook, a link to the section that it is in."""
    [name] = re.findall(r"File to edit: \S*?nbs/(\S+)\.\"?\n", source)
    cells, links, anchor = json.loads(Path("nbs", name).read_bytes())["cells"], {}, ""
    title = cells[0]["source"][0].removeprefix("# ").strip()
    for cell in cells:
        if cell["cell_type"] == "markdown":
            for heading in re.findall(r"^##+ (.+)", "".join(cell["source"]), re.MULTILINE):
                anchor = "#" + quote(heading.replace("`", "").replace(" ", "-"))  # as JupyterLab
        links[cell["id"]] = f"[{title}](../{name}{anchor})"
    return links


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
        if isinstance(node, ast.FunctionDef) and (node.name == "__call__" or node.name[0] != "_"):
            is_property = any("property" in ast.unparse(one) for one in node.decorator_list)
            shown = node.name if is_property else call(node.name, node)
            yield f"- `.{shown}` {said(node)}".rstrip()


def entry(name: str, node: ast.stmt, link: str) -> str:
    head, words, lines = name, "", []
    if isinstance(node, ast.FunctionDef):
        head, words = call(name, node), said(node)
    elif isinstance(node, ast.ClassDef):
        words, lines = said(node), list(members(node))
        fields = [one for one in node.body if isinstance(one, ast.AnnAssign)]
        bases = [ast.unparse(base) for base in node.bases]
        if made := next((one for one in node.body if getattr(one, "name", "") == "__init__"), None):
            head = call(name, made)
        elif node.decorator_list or "NamedTuple" in bases:
            texts = [
                re.sub(r"^(\w+): .*?(?: (=) (.*))?$", r"\1\2\3", ast.unparse(f)) for f in fields
            ]
            texts = ["..."] * bool(bases and node.decorator_list) + texts  # inherited fields
            head = f"{name}({', '.join(text for text in texts if text[0] != '_')})"
            head = head.replace("field(default_factory=dict)", "{}")
            head = re.sub(r"added\((.*?), legacy=.*?\)", r"\1", head)
        if bases and bases != ["NamedTuple"]:
            words += f" Extends `{'` and `'.join(bases)}`."
    about = f"{words} Built in {link}.".strip()
    return "\n".join([f"## {name}", "", f"`{head}`", "", about, "", *lines]).strip()


def entries(path: Path) -> dict[str, str]:
    source = path.read_text("utf-8")
    links, found = notebook_of(source), {}
    for cell, code in re.findall(r"\.ipynb #(\S+)\n(.*?)(?=\n# %%|\Z)", source, re.DOTALL):
        for node in ast.parse(code).body:
            targets = ast.walk(ast.Tuple(node.targets)) if isinstance(node, ast.Assign) else [node]
            for name in (getattr(one, "name", getattr(one, "id", "_")) for one in targets):
                if name[0] != "_":
                    found[name] = entry(name, node, links[cell])
    return found


def sections() -> Iterator[tuple[str, list[str]]]:
    package = Path("clear_nb")
    front = (package / "__init__.py").read_text("utf-8")
    homes = ast.literal_eval(re.findall(r"_HOMES = (\{.*?\})", front, re.DOTALL)[0])
    found = {home: entries(package / f"{home.replace('.', '/')}.py") for home in homes.values()}
    yield "clear_nb", [found[homes[name]][name] for name in sorted(homes, key=str.lower)]
    for home in PUBLIC:
        listed = entries(package / f"{home.replace('.', '/')}.py")
        rest = [text for name, text in listed.items() if homes.get(name) != home]
        if rest:
            yield f"clear_nb.{home}", rest


texts = [OPENING, *("\n\n".join([f"# {module}", *found]) for module, found in sections())]
cells = [
    {"cell_type": "markdown", "id": f"names-{n}", "metadata": {}, "source": text.splitlines(True)}
    for n, text in enumerate(texts)
]
notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
PAGE.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", "utf-8")
