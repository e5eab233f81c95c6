"""Imports point up the list of layers, form no cycle, and respect the underscore."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import clear_nb

LAYERS = [
    "_base",
    "presets plots",
    "information exercises",
    "worlds",
    "data",
    "nets",
    "methods",
    "agents",
    "training",
    "evaluation",
    "runs",
    "studies",
    "reports",
    "workflows",
    "_bench",
    "cli course testing _doctor _modidx __init__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
ROOT = Path(clear_nb.__file__).parent
PATHS = [path for path in ROOT.rglob("*.py") if ".ipynb_checkpoints" not in path.parts]
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PATHS
}


def imports(module, tree):
    """The full name of all that a module imports, inside its functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{home}.{alias.name}" for alias in node.names)


def layer(name):
    return name.split(".")[1]


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def private_imports(module, tree):
    for name in imports(module, tree):
        if name.startswith("clear_nb.") and layer(name) != layer(module):
            if any(map(is_private, name.split(".")[2:])):
                yield name


def private_members(trees):
    """`thing._member`, where no module of these defines such a member."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    used = [node for node in nodes if isinstance(node, ast.Attribute) and is_private(node.attr)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in used if isinstance(node.ctx, ast.Store)}
    own |= {ast.unparse(node.target) for node in nodes if isinstance(node, ast.AnnAssign)}
    pythons = {"_replace", "_asdict", "_exit"}
    dm_controls = {
        "_step_limit",
        "_platform_make_current",
    }  # the package requires one release of it
    return {node.attr for node in used} - own - pythons - dm_controls


PAIRS = [(module, name) for module, tree in TREES.items() for name in imports(module, tree)]
INNER = [(module, name) for module, name in PAIRS if name.startswith("clear_nb.")]


def test_imports_point_up():
    layers = {(layer(module), layer(name)) for module, name in INNER}
    assert ("methods", "nets") in layers
    assert [(owner, other) for owner, other in layers if RANK[other] > RANK[owner]] == []


def test_no_modules_import_each_other():
    graph = TopologicalSorter()
    for module, name in INNER:
        graph.add(module, name if name in TREES else name.rpartition(".")[0])
    order = list(graph.static_order())  # raises on a cycle, and names it
    assert order.index("clear_nb.data.store") < order.index("clear_nb.data.foreign.importing")


def test_no_private_name_is_imported_from_another_package():
    assert [name for item in TREES.items() for name in private_imports(*item)] == []


@pytest.mark.parametrize("package", RANK)
def test_no_private_member_is_used_from_another_package(package):
    assert private_members(tree for name, tree in TREES.items() if layer(name) == package) == set()


def test_a_private_use_is_noticed():
    tree = ast.parse("from ..data.store import _rows\nfrom ._near import x\nrun._request")
    assert list(private_imports("clear_nb.runs.new", tree)) == ["clear_nb.data.store._rows"]
    assert private_members([tree]) == {"_request"}


def test_only_worlds_touches_the_simulator():
    simulators = ("dm_control", "mujoco", "OpenGL")
    assert {layer(module) for module, name in PAIRS if name.startswith(simulators)} == {"worlds"}
    calls = [(name, node) for name, tree in TREES.items() for node in ast.walk(tree)]
    made = [
        name
        for name, node in calls
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Simulator"
    ]
    assert made == ["clear_nb.worlds.camera"]  # all the others ask the task's suite


def test_the_plumbing_mirrors_the_package():
    plumbing = Path(__file__).parents[1] / "nbs/plumbing"
    pages = [path for path in plumbing.rglob("*.ipynb") if path.parent.name[0] != "."]
    assert len(pages) > 50
    for page in pages:
        module = re.search(r"default_exp ([\w.]+)", page.read_text("utf-8"))[1]
        if module != "__init__":
            place = page.relative_to(plumbing).with_suffix("").parts
            assert place == tuple(part.lstrip("_") for part in module.split("."))
