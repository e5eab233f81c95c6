"""Exported code imports only from its own layer and those to the left of it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import clear_nb

LAYERS = [
    "_errors _files _checkpoints _progress _workers",
    "information worlds plots",
    "data",
    "nets",
    "methods agents",
    "training evaluation",
    "experiments",
    "cli course testing _doctor _modidx __init__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
ROOT = Path(clear_nb.__file__).parent


def imports(path):
    """The full name of all that a module imports, inside its functions too."""
    package = ".".join(path.relative_to(ROOT.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


PAIRS = [
    (path.relative_to(ROOT).parts[0].removesuffix(".py"), name)
    for path in ROOT.rglob("*.py")
    for name in imports(path)
]


def test_imports_point_left():
    inner = {(owner, name.split(".")[1]) for owner, name in PAIRS if name.startswith("clear_nb.")}
    assert ("methods", "nets") in inner
    assert [(owner, other) for owner, other in inner if RANK[other] > RANK[owner]] == []


def test_only_worlds_touches_the_simulator():
    simulators = ("dm_control", "mujoco", "OpenGL")
    assert {owner for owner, name in PAIRS if name.startswith(simulators)} == {"worlds"}
