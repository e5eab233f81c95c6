"""Install a wheel and a git URL of the last commit, each in a clean environment, and use them.

`install_check.py [PRESET]`. At `quick`, the README's example and the demo run exactly as written.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT, PRESET = Path.cwd(), sys.argv[1] if sys.argv[1:] else "tiny"
[EXAMPLE] = re.findall(r"```python\n(.*?)```", Path("README.md").read_text("utf-8"), re.DOTALL)
os.environ["CLEAR_NB_PRESET"] = PRESET
if PRESET != "quick":
    EXAMPLE = EXAMPLE.replace("out=", f"preset={PRESET!r}, out=")


def call(*command: str | Path, cwd: Path) -> float:
    start = time.monotonic()
    subprocess.run(command, cwd=cwd, check=True)
    return time.monotonic() - start


def open_lessons(home: Path) -> None:
    """Two notebooks must run by themselves, far from the clone, with only Jupyter added."""
    call(home / "env/bin/pip", "install", "-q", "nbclient", "ipykernel", cwd=home)
    for name in ("00_first_look.ipynb", "05d_one_page.ipynb"):
        shutil.copy(ROOT / "nbs/course" / name, home)
        call(home / "env/bin/jupyter-execute", name, cwd=home)


def use(source: str | Path, home: Path) -> None:
    home.mkdir()
    call(sys.executable, "-m", "venv", "env", cwd=home)
    python, command = home / "env/bin/python", home / "env/bin/clear-nb"
    call(python, ROOT / "tools/install.py", source, cwd=home)
    (home / "example.py").write_text(EXAMPLE)
    call(python, "example.py", cwd=home)
    call(command, "demo", "--preset", PRESET, cwd=home)
    assert (home / "runs/demo/report.html").exists()
    open_lessons(home)
    helping = call(command, "--help", cwd=home)
    importing = call(python, "-c", "import clear_nb", cwd=home)
    print(f"{source} works. --help took {helping:.2f} s, and the import {importing:.2f} s.")


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    call("git", "clone", "-q", ROOT, "clone", cwd=scratch)
    call(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./clone", cwd=scratch)
    use(next(scratch.glob("*.whl")), scratch / "from-wheel")
    use(f"git+{ROOT.as_uri()}", scratch / "from-git")
