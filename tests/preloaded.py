"""What the fork server imports, once, for all of its children."""

from importlib import import_module

import shortcuts

from clear_nb.worlds.clips import load_clips

# Not dm_control's renderer, which opens a display that a child could not use.
SLOW = """
    clear_nb.cli clear_nb.workflows torch._dynamo mujoco OpenGL.GL seaborn skimage.data av pytest
    execnb.shell matplotlib_inline.backend_inline
"""
for name in SLOW.split():
    import_module(name)
shortcuts.take_all()
load_clips(24)  # the size at `tiny`
