"""Record a release's defaults: `freeze_defaults.py FILE.json`. It never writes over a file."""

import json
import sys
from itertools import product

from clear_nb._base.hashing import short_hash
from clear_nb._base.legacy import identity
from clear_nb.presets import EDITION, PRESETS, resolve_preset
from clear_nb.runs.catalogue import AGENTS, METHODS
from clear_nb.runs.settings import resolve_settings
from clear_nb.runs.transfer_settings import resolve_transfer_settings

TASKS = ("hopper-hop", "walker-walk", "cheetah-run")  # those of the paper's Table 10
ORIGINS = list(product(TASKS, ("clean", "single-video", "multi-video", "grid")))


def hashes(preset: str, methods: list[str], agents: list[str]) -> dict[str, dict]:
    """A preset's data, and a hash of the settings that it gives each method and agent."""
    origins = [{"task": task, "distraction": distraction} for task, distraction in ORIGINS]
    found = {"data": resolve_preset(preset).data, "methods": {}, "agents": {}}
    for name in methods:
        settings = [resolve_settings(name, preset, None, origin) for origin in origins]
        found["methods"][name] = short_hash([identity(one) for one in settings])
    for name in agents:
        found["agents"][name] = short_hash(identity(resolve_transfer_settings(name, preset)))
    return found


if __name__ == "__main__":
    presets = {name: hashes(name, list(METHODS), list(AGENTS)) for name in PRESETS}
    with open(sys.argv[1], "x", encoding="utf-8") as file:
        json.dump({"edition": EDITION, "presets": presets}, file, indent=1)
