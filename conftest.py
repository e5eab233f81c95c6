"""Make nbval run the notebooks as `nbdev_test` does."""

import os

import pytest

os.environ["IN_TEST"] = "1"  # nbdev_test sets this too; it selects the `tiny` preset
os.environ["CLEAR_NB_DEVICE"] = "cpu"  # only a CPU repeats bit for bit; test_gpu.py names its own


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if cell := getattr(item, "cell", None):
            cell.execution_count = 1  # nbval refuses stored outputs that have no count
