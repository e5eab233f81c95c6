"""Fail unless the tree holds exactly what `make export` writes. Nothing in it is changed."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def modules(root: Path) -> dict[Path, bytes]:
    paths = (p for p in root.glob("clear_nb/**/*.py") if ".ipynb_checkpoints" not in p.parts)
    paths = [*paths, root / "nbs/reference/names.ipynb"]
    return {path.relative_to(root): path.read_bytes() for path in paths}


with tempfile.TemporaryDirectory() as scratch:
    shutil.copytree("nbs", Path(scratch) / "nbs")
    shutil.copy("settings.ini", scratch)
    shutil.copy("README.md", scratch)
    subprocess.run([Path(sys.executable).with_name("nbdev_export")], cwd=scratch, check=True)
    reference = Path(__file__).resolve().with_name("api_reference.py")
    subprocess.run([sys.executable, reference], cwd=scratch, check=True)
    fresh, kept = modules(Path(scratch)), modules(Path())

if stale := sorted(str(path) for path in fresh.keys() | kept if fresh.get(path) != kept.get(path)):
    sys.exit(f"Stale: {', '.join(stale)}. Run `make export`, and delete what no notebook exports.")
print(f"The export is current: {len(fresh)} files.")
