"""Put runs in the site's explorer: `explorer.py RUN...`.

It takes the finished `quick` runs that draw pictures and have their method's own settings.
For each task, distraction and method it keeps the lowest seed, so nothing is picked for its looks.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import clear_nb
from clear_nb.plots import _as_rgb
from clear_nb.reports.run import _panels
from clear_nb.runs.settings import resolve_settings

FOLDER, PREFIX = Path("site/explorer"), "const RUNS = "
FIRST, FRAMES = 200, 32  # by then the agent has reached its pace
LIST = FOLDER / "runs.js"  # a script and not JSON, so that the page also works from a file


def is_standard(run: clear_nb.Run) -> bool:
    origin = run.dataset().origin
    clips = {"multi-video": 4, "camera": 4, "single-video": 1, "wild": 32}
    clips = clips.get(origin["distraction"], 0)
    usual_data = not origin["footage"] and len(origin["clips"]) == clips
    usual_settings = run.settings == resolve_settings(run.method, run.preset, origin=origin)
    is_quick = run.preset == "quick"
    return is_quick and usual_data and usual_settings and run.model.observes == "frames"


def add(run: clear_nb.Run, entries: dict[str, dict]) -> None:
    data = run.dataset()
    entry = {key: data.origin[key] for key in ("task", "distraction")} | {"method": run.method}
    if run.seed > entries.get(name := "_".join(entry.values()), {}).get("seed", run.seed):
        return
    episode, end = data[data.held_out[-1]], FIRST + FRAMES
    parts = run.try_separate(episode.frames[:end], episode.actions[: end - 1])
    if parts is None:
        return
    panels = _panels(episode.frames[:end], parts)
    sheet = np.vstack(
        [np.hstack([_as_rgb(frame) for frame in clip[FIRST:]]) for clip in panels.values()]
    )
    Image.fromarray(sheet).save(FOLDER / f"{name}.webp", quality=95)
    scores = {key: round(value, 2) for key, value in clear_nb.evaluate(run).items()}
    entries[name] = entry | {"seed": run.seed, "name": name, "layers": list(panels), **scores}


stored = json.loads(LIST.read_text().removeprefix(PREFIX)) if LIST.exists() else []
entries = {entry["name"]: entry for entry in stored}
for path in map(Path, sys.argv[1:]):
    if (path / "run.json").exists() and (path / "metrics.json").exists():
        if is_standard(run := clear_nb.load_run(path)):
            add(run, entries)
lines = (json.dumps(entries[name]) for name in sorted(entries))
LIST.write_text(PREFIX + "[\n" + ",\n".join(lines) + "\n]\n")
print(f"The explorer has {len(entries)} runs.")
