"""What the fork server imports, once, for all of its children."""

import gc
from importlib import import_module

import shortcuts
from matplotlib.backends import backend_registry

# Not dm_control's renderer, which opens a display that a child could not use.
SLOW = """
    clear_nb.cli clear_nb.workflows torch._dynamo mujoco OpenGL.GL seaborn skimage.data av pytest
    execnb.shell matplotlib_inline.backend_inline IPython.core.magics.execution absl.logging
    lxml.etree gymnasium.envs.mujoco torch.export._trace
"""
for name in SLOW.split():
    import_module(name)
shortcuts.take_all()
backend_registry.list_all()  # reads every installed package's metadata
gc.freeze()
