"""Run notebooks in fresh kernels and store their outputs: `refresh.py NOTEBOOK...`."""

import os
import sys
import time

import nbformat
from nbclient import NotebookClient

os.environ["TQDM_DISABLE"] = "1"
os.environ["PYTHONWARNINGS"] = "ignore:IProgress not found"  # from DINOv2's download library
os.environ.pop("IN_TEST", None)

for path in sys.argv[1:]:
    notebook, start = nbformat.read(path, as_version=4), time.perf_counter()
    folder = {"metadata": {"path": os.path.dirname(path)}}
    client = NotebookClient(notebook, resources=folder, record_timing=False, coalesce_streams=True)
    client.execute()
    notebook.metadata.pop("language_info", None)
    nbformat.write(notebook, path)
    print(f"{path}: {time.perf_counter() - start:.0f} s", flush=True)
