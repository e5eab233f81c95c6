"""Install the pinned versions into this environment, with PyTorch's CPU build where no GPU is."""

import shutil
import subprocess
import sys

INSTALL = [sys.executable, "-m", "pip", "install", "--quiet", "-c", "constraints.txt"]

print("Installing the pinned packages. This takes a few minutes, once.", flush=True)
if sys.platform == "linux" and not shutil.which("nvidia-smi"):
    # PyPI's Linux build brings gigabytes of CUDA libraries. pip prefers a "+cpu" build of the same
    # version wherever it sees one, and uses PyPI's if this index cannot be reached.
    index = ["--extra-index-url", "https://download.pytorch.org/whl/cpu", "--retries", "1"]
    subprocess.run([*INSTALL, *index, "--no-deps", "torch"], check=False)
sys.exit(subprocess.run([*INSTALL, "-e", ".[dev]"]).returncode)
