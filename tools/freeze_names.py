"""Record a release's public names, signatures and flags: `freeze_names.py FILE.json`.

Run it once for each release, with that release installed, in its checkout. It records the modules
that the API reference lists, and never writes over a file.
"""

import importlib
import inspect
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from clear_nb import cli


def parameters(function: Callable[..., Any]) -> list[str]:
    """Each as `NAME KIND required|optional`."""
    found = []
    for one in inspect.signature(function).parameters.values():
        need = "required" if one.default is one.empty else "optional"
        found.append(f"{one.name} {one.kind.name} {need}")
    return found


def is_ours(value: Any) -> bool:
    return getattr(value, "__module__", "").startswith("clear_nb")


def members(kind: type) -> dict[str, list[str] | None]:
    """What a class has from our code. An attribute has no parameters, and is given as None."""
    names = {name for parent in kind.__mro__ if is_ours(parent) for name in vars(parent)}
    found = {}
    for name in sorted(names):
        if name == "__call__" or not name.startswith("_"):
            member = getattr(kind, name)
            found[name] = parameters(member) if is_ours(member) and callable(member) else None
    return found


def describe(value: Any) -> dict[str, Any]:
    if inspect.isfunction(value):
        return {"parameters": parameters(value)}
    if not (inspect.isclass(value) and is_ours(value)):
        return {}
    described: dict[str, Any] = {"members": members(value)}
    if not issubclass(value, Exception):
        described["parameters"] = parameters(value)
    return described


def public_names() -> dict[str, Any]:
    reference = Path("nbs/reference/names.ipynb").read_text("utf-8")
    names = {}
    for path in re.findall(r"## (clear_nb[\w.]*)", reference):
        module = importlib.import_module(path)
        for name in getattr(module, "__all__", []):
            names[f"{path}:{name}"] = describe(getattr(module, name))
    return names


def flags() -> dict[str, list[str]]:
    """For each command: its arguments in order, and each option with how many values it takes."""
    program: Any = typer.main.get_command(cli._app)
    found = {}
    for name, command in {"": program, **program.commands}.items():
        found[name] = []
        for one in command.params:
            takes = 0 if getattr(one, "is_flag", False) else one.nargs
            need = "required" if one.required else "optional"
            found[name] += [f"{word} {takes} {need}" for word in one.opts + one.secondary_opts]
    return found


if __name__ == "__main__":
    entries = public_names() | {f"clear-nb {name}".strip(): one for name, one in flags().items()}
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    with open(sys.argv[1], "x", encoding="utf-8") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
