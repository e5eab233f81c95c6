"""Pack the wheels that a stock PyTorch image lacks, for `tools/gpu.py --wheels`.

The image must have NumPy, SciPy, pandas, seaborn, scikit-image, Typer, pytest and the like.
"""

import argparse
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

NAMES = """
mujoco mujoco-core dm_control dm-env dm-tree glfw PyOpenGL gymnasium Farama-Notifications
pydantic pydantic_core annotated-types typing-inspection typing_extensions platformdirs
""".split()

# The parts of dm_control that the suite does not load.
UNUSED = {"locomotion", "manipulation", "entities", "third_party", "dog_assets"}
UNUSED |= {"testing", "test_assets", "blender", "all_domains.png"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path(".tools/gpu-wheels"))
parser.add_argument("--python", default="3.12", help="the version on the other machine")
options = parser.parse_args()

platforms = [f"--platform=manylinux{kind}_x86_64" for kind in ("_2_28", "_2_27", "2014")]
target = ["--only-binary=:all:", "--python-version", options.python, *platforms]
download = ["pip", "download", "-q", "--no-deps", "-c", "constraints.txt", "-d", options.out]
subprocess.run([sys.executable, "-m", *download, *target, *NAMES], check=True)

for wheel in options.out.glob("dm_control-*.whl"):
    trimmed = wheel.with_suffix(".part")
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(trimmed, "w") as new:
        for member in old.infolist():
            if not UNUSED & set(member.filename.split("/")):
                new.writestr(member, old.read(member))
    shutil.move(trimmed, wheel)
size = sum(wheel.stat().st_size for wheel in options.out.glob("*.whl"))
print(f"{size / 1e6:.0f} MB in {options.out}.")
