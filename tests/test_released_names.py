"""Programs written against a release keep working. The lists in `released/` are never remade."""

import importlib
import json
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FREEZER = runpy.run_path(str(ROOT / "tools/freeze_names.py"))
RELEASES = sorted((ROOT / "tests/released").glob("names-*.json"))


def broken_calls(old, new):
    """The ways in which a call that fitted the `old` parameters might not fit the `new` ones."""
    old, new = ([tuple(text.split()) for text in texts] for texts in (old, new))
    now = {name: (place, kind, need) for place, (name, kind, need) in enumerate(new)}
    for place, (name, kind, need) in enumerate(old):
        if name not in now:
            yield f"{name} is gone"
        elif kind.startswith("POSITIONAL") and now[name][:2] != (place, kind):
            yield f"{name} has moved"
        elif need == "optional" and now[name][2] == "required":
            yield f"{name} has lost its default"
    known = {name for name, *_ in old}
    for name, kind, need in new:
        if name not in known and need == "required" and not kind.startswith("VAR"):
            yield f"{name} is new and has no default"


def broken_promises(path, promised):
    module, name = path.split(":")
    value = getattr(importlib.import_module(module), name)
    calls = [(value, promised.get("parameters"))]
    calls += [(getattr(value, member), old) for member, old in promised.get("members", {}).items()]
    for function, old in calls:
        for fault in broken_calls(old, FREEZER["parameters"](function)) if old else []:
            yield f"{path}, {function.__name__}: {fault}"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_names_and_signatures_still_work(release):
    promised = {key: one for key, one in json.loads(release.read_text()).items() if ":" in key}
    assert "clear_nb.experiments.results:load_results" in promised
    assert [fault for item in promised.items() for fault in broken_promises(*item)] == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_commands_and_flags_still_work(release):
    promised = json.loads(release.read_text())
    today = FREEZER["flags"]()
    commands = [key for key in promised if key.startswith("clear-nb")]
    assert "clear-nb train" in commands
    for command in commands:
        old, new = promised[command], today[command.removeprefix("clear-nb").strip()]
        assert set(old) <= set(new)
        assert [w for w in new if w.endswith("required")] == [w for w in old if "required" in w]


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        (["a POSITIONAL_OR_KEYWORD required"], "b is gone"),
        (["a POSITIONAL_OR_KEYWORD required", "b KEYWORD_ONLY optional"], "b has moved"),
        (["a POSITIONAL_OR_KEYWORD required", "b POSITIONAL_OR_KEYWORD required"], "b has lost"),
    ],
)
def test_a_broken_signature_is_noticed(new, fault):
    old = ["a POSITIONAL_OR_KEYWORD required", "b POSITIONAL_OR_KEYWORD optional"]
    [found] = broken_calls(old, new)
    assert found.startswith(fault)
    assert list(broken_calls(old, [*old, "c KEYWORD_ONLY optional"])) == []
