"""Make sure that this machine can render: install OpenGL if we may, or say how to."""

import os
import shutil
import subprocess
import sys

from clear_nb.worlds.opengl import FIX, _works, choose_backend

if os.environ.get("MUJOCO_GL") or choose_backend() != "off":
    sys.exit()

sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
if shutil.which("apt-get") and (not sudo or shutil.which("sudo")):
    print("Installing an OpenGL library.", flush=True)
    subprocess.run([*sudo, "apt-get", "update", "-qq"])
    subprocess.run([*sudo, *FIX.removeprefix("sudo ").split(), "-qq"])
if not _works("egl"):
    sys.exit(f"Rendering needs an OpenGL library. On Debian or Ubuntu, run:\n\n    {FIX}\n")
