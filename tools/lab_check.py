"""Run the course in JupyterLab, top to bottom, and time it: `lab_check.py FOLDER [NOTEBOOK...]`.

FOLDER must be new. It gets a clone of the last commit, an empty cache, and `course.csv`.
Name notebooks to run only those. They import the `clear_nb` that this Python has.
"""

import csv
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

from browser import open_page
from glossary import PARTS
from playwright.sync_api import Page

RUN_ALL = """async (path) => {
  const app = window.jupyterapp, panel = await app.commands.execute("docmanager:open", { path });
  await panel.sessionContext.ready;
  await app.commands.execute("notebook:clear-all-cell-outputs");
  await app.commands.execute("notebook:run-all-cells");
  await panel.context.save();
  const cells = panel.content.model.toJSON().cells;
  await panel.sessionContext.shutdown();
  panel.dispose();
  return cells.filter((cell) => cell.cell_type == "code");
}"""


def run(page: Page, path: str) -> float:
    start = time.monotonic()
    cells = page.evaluate(RUN_ALL, path)
    errors = [out for cell in cells for out in cell["outputs"] if out["output_type"] == "error"]
    if errors or not all(cell["execution_count"] for cell in cells):
        sys.exit(f"{path} did not run through: {[(e['ename'], e['evalue']) for e in errors]}")
    return time.monotonic() - start


def main(folder: Path, chosen: list[str]) -> None:
    folder.mkdir(parents=True)
    subprocess.run(["git", "clone", "-q", ".", clone := folder / "clone"], check=True)
    token, runtime = secrets.token_hex(), folder / "runtime"
    env = os.environ | {"CLEAR_NB_CACHE": str(folder / "cache"), "JUPYTER_TOKEN": token}
    env |= {"JUPYTER_RUNTIME_DIR": str(runtime), "JUPYTERLAB_WORKSPACES_DIR": str(runtime)}
    command = [Path(sys.executable).with_name("jupyter-lab"), "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--expose-app-in-browser", "--log-level=WARN"]
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(command, cwd=clone, env=env)
    try:
        while not (launchers := list(runtime.glob("jpserver-*-open.html"))):
            if server.poll() is not None:
                sys.exit("JupyterLab did not start.")
            time.sleep(1)
        with open_page() as page, (folder / "course.csv").open("w", 1, newline="") as file:
            page.goto(launchers[0].as_uri())
            page.wait_for_selector(".jp-Launcher", timeout=120_000)
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["version", "notebook", "seconds"])
            course = [path for part in PARTS for path in clone.glob(f"nbs/{part}/*.ipynb")]
            course.sort(key=lambda path: path.name)
            for name in chosen or [path.relative_to(clone).as_posix() for path in course]:
                seconds = round(run(page, name))
                table.writerow([1, name, seconds])
                print(f"{name}: {seconds} s", flush=True)
    finally:
        server.terminate()


if len(sys.argv) < 2 or Path(sys.argv[1]).exists():
    sys.exit(__doc__)
main(Path(sys.argv[1]).resolve(), sys.argv[2:])
