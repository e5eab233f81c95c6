"""A user's learner, suite, agent and preset go all the way through, in a study's workers too."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb.data.windows import Spec
from clear_nb.runs.catalogue import LEARNERS
from clear_nb.runs.settings import resolve_settings
from clear_nb.training.graph import GraphUpdate
from clear_nb.training.update import Update

PAGE = Path(__file__).parents[1] / "nbs/howto/extending.ipynb"


@pytest.fixture(scope="module")
def page():
    """The how-to's definitions, in no file that a worker could import."""
    names = {"__name__": "__main__"}
    for cell in json.loads(PAGE.read_bytes())["cells"]:
        if cell["cell_type"] == "code" and "register_" in "".join(cell["source"]):
            exec("".join(cell["source"]), names)
    return names


def test_a_study_runs_what_its_caller_registered(page, tmp_path, quick_study):
    (file := tmp_path / "study.toml").write_text("""
        preset = "brief"

        [[grid]]
        task = "toy.slide"
        quality = "random"
        distraction = "grid"
        methods = ["rssm", "state"]
        settings.policy.algorithm = "rewarded"

        [[grid]]
        source = "finger-spin"
        task = "cartpole-swingup"
        method = "shooter"
    """)
    clear_nb.run_study(file, tmp_path / "out", jobs=1, device="cpu")
    rows = clear_nb.load_results(tmp_path / "out/results.csv", file)
    assert rows["status"].tolist() == ["current"] * 3 and rows["return_mean"].notna().all()
    run = clear_nb.load_run(next(tmp_path.glob("out/runs/*rssm*")))
    assert list(run.curves("policy")) == ["update", "cloning"] and len(run.dataset()) == 6


def test_a_suite_reaches_the_workers_that_render(page, tmp_path):
    options = {"preset": "tiny", "quality": "random"}
    alone, shared = (
        clear_nb.make_dataset("toy.slide", out=tmp_path / str(jobs), jobs=jobs, **options)
        for jobs in (1, 2)
    )
    assert alone.digest == shared.digest


def test_a_learner_has_its_own_settings(page, episodes, tmp_path, quick_figures):
    data = clear_nb.write_dataset(episodes(8, 8), tmp_path / "data")
    options = {"out": tmp_path / "run", "preset": "tiny"}
    with pytest.raises(UserError, match="no setting 'policy.alpha'"):
        clear_nb.train(
            data, settings={"policy.algorithm": "rewarded", "policy.alpha": 1}, **options
        )
    clear_nb.train(data, policy=False, **options)
    run = clear_nb.train(data, settings={"policy.algorithm": "rewarded"}, **options)
    assert run.settings.policy.sharpness == 3

    bare = clear_nb.write_dataset(episodes(8, 8, rewards=False), tmp_path / "bare")
    with pytest.raises(UserError, match="rewarded needs rewards"):
        clear_nb.train(bare, out=tmp_path / "other", settings={"policy.algorithm": "rewarded"})


def test_an_agent_that_plans_is_asked_for_every_action(page, tmp_path, monkeypatch):
    def act(self, memory, action, frame, explore):
        count = 1 if memory is None else memory + 1
        return torch.full_like(action, count / 10), count

    monkeypatch.setattr(page["Shooter"], "act", act)
    run = clear_nb.transfer(
        "finger-spin", "cartpole-swingup", "shooter", out=tmp_path, preset="tiny"
    )
    np.testing.assert_allclose(run.replay()[-1].actions[:, 0], np.arange(1, 7) / 10, atol=1e-6)


@pytest.mark.parametrize("name", ["iql", "rebrac", "bc"])
def test_a_learners_recorded_update_with_muon_is_its_plain_one(name, episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(8, 8, 8), tmp_path)
    config = resolve_settings("clear", "tiny", {"policy.algorithm": name, "policy.muon": 5}).policy
    weights = []
    for update_of in (Update, partial(GraphUpdate, backend="eager")):
        torch.manual_seed(0)
        agent = LEARNERS[name](4, 2, config)
        batches = agent.batches(data, torch.randn(27, 4))
        step = update_of(agent, config)
        for update in range(3):
            step(batches(), update)
        weights.append(agent.state_dict())
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)


def test_rebrac_is_given_the_action_that_was_played_from_its_later_frame(episodes, tmp_path):
    data = clear_nb.write_dataset(episodes(5, 9, 3), tmp_path)
    config = resolve_settings("clear", changes={"policy.algorithm": "rebrac"}).policy
    batch = LEARNERS["rebrac"](1, 2, config).batches(data, torch.arange(20.0)[:, None])()
    rows = batch.next_features[:, 0].long().numpy()
    rows = rows - np.isin(rows, data.starts - 1)  # no action leaves an episode's last frame
    np.testing.assert_allclose(
        batch.next_action, Spec.of(data).to_unit(data.columns["actions"][rows])
    )
