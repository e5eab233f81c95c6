"""A change of behaviour must raise a revision."""

import json
import runpy
from pathlib import Path

import pytest

from clear_nb.methods.clear import Clear
from clear_nb.worlds import tasks

ROOT = Path(__file__).parents[1]
SUBJECTS = runpy.run_path(str(ROOT / "tools/fingerprints.py"))["subjects"]()
RECORDED = json.loads((ROOT / "tests/fingerprints.json").read_text())


def matches(subject, folder):
    close = {"abs": 1.0} if subject.startswith("distraction") else {"rel": 3e-4, "abs": 1e-5}
    return SUBJECTS[subject][1](folder) == pytest.approx(RECORDED[subject]["numbers"], **close)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_behaviour_is_that_of_its_revision(subject, tmp_path, quick_figures):
    revision = RECORDED.get(subject, {}).get("revision")
    assert SUBJECTS[subject][0] == revision, "Record the new revision: tools/fingerprints.py."
    assert matches(subject, tmp_path), f"The {subject} has changed. Raise its revision."


def test_flipping_the_adversarys_sign_is_noticed(tmp_path, monkeypatch, quick_figures):
    objectives = Clear.objectives

    def flipped(self, batch, update):
        for objective in objectives(self, batch, update):
            if "exogenous_inverse" in objective.weights:
                objective.weights["exogenous_inverse"] *= -1
            yield objective

    monkeypatch.setattr(Clear, "objectives", flipped)
    assert not matches("method clear", tmp_path)


def test_doubling_the_action_repeat_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "ACTION_REPEAT", 4)
    assert not matches("suite dm_control", tmp_path)
