"""A later stage of a run can change without repeating an earlier one."""

import json

import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb._base.checkpoints import load_tree
from clear_nb.presets import PRESETS


@pytest.fixture
def train(data, tmp_path, quick_figures):
    def call(name, settings=None, **options):
        options = {"preset": "tiny", "device": "cpu", "settings": settings} | options
        return clear_nb.train(data, "rssm", out=tmp_path / name, **options)

    return call


def saved(run, stage):
    return load_tree(run.path / f"{stage}.safetensors")


def same(first, second, stage):
    one, other = (saved(run, stage)["weights"] for run in (first, second))
    return all(torch.equal(one[name], other[name]) for name in one)


def test_the_policys_settings_are_free_until_it_begins(train):
    seconds = saved(train("run", policy=False), "representation")["seconds"]
    changes = {"policy.alpha": 2, "evaluation.episodes": 3}
    run = train("run", changes)
    assert saved(run, "representation")["seconds"] == seconds
    assert same(run, train("fresh", changes), "policy")
    assert clear_nb.load_run(run.path).settings.policy.alpha == 2
    with pytest.raises(UserError, match="policy.alpha is 2.0 there and 1.0 here"):
        train("run", {"policy.alpha": 1})
    with pytest.raises(UserError, match="policy.alpha is 2.0 there and 0.5 here"):
        train("run")
    clear_nb.evaluate(train("run", changes | {"evaluation.episodes": 1}))
    with pytest.raises(UserError, match="evaluation.episodes is 1 there"):
        train("run", changes)


def test_a_new_default_leaves_a_begun_run_alone(train, monkeypatch):
    train("run", policy=False)
    monkeypatch.setitem(PRESETS["tiny"].settings, "training.batch", 2)
    with pytest.warns(UserWarning, match="keeps the settings.*training.batch is 4 there and 2"):
        assert train("run").settings.training.batch == 4


def test_a_run_takes_the_stages_that_it_shares_with_another(train):
    first = train("first", {"model.state_kl_weight": 2})
    other = train("other", {"policy.alpha": 2}, start_from=first)
    assert saved(other, "representation")["seconds"] == saved(first, "representation")["seconds"]
    fresh = train("fresh", {"policy.alpha": 2, "model.state_kl_weight": 2})
    assert same(other, fresh, "policy") and not same(other, first, "policy")


@pytest.mark.parametrize(("stage", "key"), [("representation", "training"), ("policy", "policy")])
def test_a_finished_run_is_the_start_of_a_longer_one(stage, key, train, cli, data):
    short = train("short")
    before = (short.path / f"{stage}.safetensors").read_bytes()
    out = short.path.with_name("long")
    words = ["--method", "rssm", "--preset", "tiny", "--set", f"{key}.updates=30", "--out", out]
    assert cli("train", data.path, *words, "--start-from", short.path)[0] == 0
    long = clear_nb.load_run(out)
    assert long.curves(stage)["update"].tolist() == list(range(1, 31))
    assert long.curves(stage)[: len(short.curves(stage))].equals(short.curves(stage))
    assert not same(long, short, "policy") and same(long, short, "representation") == (
        key == "policy"
    )
    assert (short.path / f"{stage}.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"training.updates": 3}}, "training.updates is 6 there and 3 here"),
        ({"settings": {"model.embedding_size": 8}}, "model.embedding_size is 16 there"),
        ({"seed": 1}, "seed is 0 there"),
    ],
)
def test_an_unfit_start_is_refused_before_anything_is_written(options, message, train, tmp_path):
    with pytest.raises(UserError, match=f"Cannot start from .*{message}"):
        train("new", start_from=train("old", policy=False), **options)
    assert not (tmp_path / "new").exists()


def test_evaluate_takes_episodes_and_a_seed(run, cli):
    own = clear_nb.evaluate(run)
    assert clear_nb.evaluate(run, episodes=2, seed=0)["return_mean"] == own["return_mean"]
    assert clear_nb.evaluate(run, episodes=1)["return_std"] == 0
    other = json.loads(cli("evaluate", run.path, "--seed", 5, "--episodes", 3)[1])
    assert other["return_mean"] != own["return_mean"] and clear_nb.evaluate(run) == own
    assert (
        json.loads((run.path / "metrics-multi-video-3-episodes-seed-5.json").read_text()) == other
    )
    assert "at least 1" in cli("evaluate", run.path, "--episodes", 0)[0]


def test_a_study_of_policies_trains_the_representation_once(tmp_path):
    (tmp_path / "study.toml").write_text("""
        preset = "tiny"
        task = "cartpole-swingup"
        methods = ["rssm", "bold", "longer"]
        variants.bold = {method = "rssm", policy.alpha = 5}
        variants.longer = {method = "rssm", policy.updates = 20}
    """)
    clear_nb.run_study(tmp_path / "study.toml", tmp_path / "out", jobs=2, device="cpu")
    runs = [clear_nb.load_run(path) for path in tmp_path.glob("out/runs/[!.]*")]
    assert len({saved(run, "representation")["seconds"] for run in runs}) == 1
    policies = {(run.settings.policy.alpha, saved(run, "policy")["update"]) for run in runs}
    assert policies == {(0.5, 10), (5, 10), (0.5, 20)}
    assert len({run.curves("policy")["critic"][5] for run in runs}) == 3  # none began as another


def test_only_our_own_files_are_dropped(train):
    run = train("run")
    mine = ["policy.mp4", "features.txt", "metrics-notes.json", "representation.pdf"]
    for name in mine:
        (run.path / name).write_text("mine")
    (run.path / "representation.safetensors").unlink()
    train("run")
    assert [(run.path / name).read_text() for name in mine] == ["mine"] * 4
