"""Every Python that the tests start runs this first. `shortcuts.py` says what it is for."""

import gc
import os

# By default the collector walks PyTorch's objects again and again while they are imported.
gc.set_threshold(50_000, 20, 100)
# Tests kill processes, and never cut the power, so nothing needs to reach the disk.
os.fsync = lambda descriptor: None
