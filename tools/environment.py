"""Make a new `.venv` on a Python that works, whichever Python runs this.

dm_control needs labmaze, which has no wheel beyond 3.12. uv finds a Python that suits, or
downloads one.
"""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

UV = "uv==0.13.15"
TOOLS = Path(__file__).resolve().parents[1] / ".tools" / "uv"
WANTED = ">=3.11,<3.13"


def find_uv() -> str:
    """The project's own uv, which the first call installs."""
    scripts = str(TOOLS / ("Scripts" if sys.platform == "win32" else "bin"))
    if not shutil.which("uv", path=scripts):
        venv.create(TOOLS, clear=True, with_pip=True, symlinks=sys.platform != "win32")
        pip = str(shutil.which("pip", path=scripts))
        subprocess.run([pip, "install", "--quiet", UV], check=True)
    return str(shutil.which("uv", path=scripts))


if __name__ == "__main__":
    python = sys.executable if (3, 11) <= sys.version_info < (3, 13) else WANTED
    command = [find_uv(), "venv", "--quiet", "--clear", "--seed", "--no-project"]
    if subprocess.run([*command, "--python", python, ".venv"]).returncode:
        sys.exit("Install Python 3.11 or 3.12, and repeat the command.")
