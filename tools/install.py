"""Install the pinned versions into this environment, with PyTorch's CPU build where no GPU is.

`install.py [WHAT]` takes what pip does. By default, this checkout with its tools for development.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from environment import find_uv

PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
PINS = Path(__file__).parents[1] / "constraints.txt"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"

print("Installing the pinned packages. This takes a minute or two, once.", flush=True)
if sys.platform == "linux" and not shutil.which("nvidia-smi"):
    # PyPI's Linux build brings gigabytes of CUDA libraries. Look for the CPU build in pip's own
    # sources, then in PyTorch's index. If neither has it, the last line installs PyPI's.
    [pin] = re.findall(r"^torch==.+", PINS.read_text(), re.MULTILINE)
    cpu_build = [*PIP, "--no-deps", f"{pin}+cpu"]
    if subprocess.run(cpu_build, capture_output=True).returncode:
        subprocess.run([*cpu_build, "--index-url", CPU_INDEX])
install = [find_uv(), "pip", "install", "--quiet", "--python", sys.executable, "-c", PINS]
sys.exit(subprocess.run([*install, *(sys.argv[1:] or ["-e", ".[dev]"])]).returncode)
