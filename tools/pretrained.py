"""Pack runs into the package, for `load_pretrained`: `pretrained.py RUN...`."""

import sys
import tempfile
from pathlib import Path

import clear_nb
from clear_nb.runs.pretrained import SHIPPED, pack_run, unpack_run

SHIPPED.mkdir(exist_ok=True)
for run in map(clear_nb.load_run, sys.argv[1:]):
    file = SHIPPED / f"{run.request['origin']['task']}_{run.method}.safetensors"
    pack_run(run, file)
    with tempfile.TemporaryDirectory() as scratch:
        metrics = clear_nb.evaluate(unpack_run(file, Path(scratch)), data=run.dataset().path)
    pack_run(run, file, metrics)
    before = clear_nb.evaluate(run)["return_mean"]
    print(f"{file.name}: return {metrics['return_mean']:.0f}, and {before:.0f} before packing.")
