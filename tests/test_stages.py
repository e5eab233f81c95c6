"""A later stage of a run can change without repeating an earlier one."""

import json
from pathlib import Path

import pytest
import torch

import clear_nb
from clear_nb import UserError
from clear_nb._base.checkpoints import load_tree
from clear_nb.agents.offline.td3bc import TD3BC
from clear_nb.methods.single_latent import SingleLatent
from clear_nb.presets import PRESETS
from clear_nb.testing import check_method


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


def test_a_study_of_policies_trains_the_representation_once(tmp_path, quick_study):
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


def test_a_start_never_joins_one_runs_encoder_to_anothers_policy(train):
    longer = {"training.updates": 12}
    in_two_goes = train("two", longer, start_from=train("short", policy=False))
    alone = train("alone", longer, policy=False)
    with pytest.raises(UserError, match="has a representation of its own"):
        train("alone", longer, start_from=in_two_goes)
    assert not list(alone.path.glob("features.*")) and not alone.has_policy
    assert same(
        train("two", longer, start_from=alone.path.with_name("short")), in_two_goes, "policy"
    )


def test_an_edited_preset_is_the_users_choice(train):
    clear_nb.register_preset("edited", "tiny", settings={"training.updates": 3})
    train("run", preset="edited", policy=False)
    for settings in ({"training.updates": 4}, {}):
        clear_nb.register_preset("edited", "tiny", settings=settings)
        with pytest.raises(UserError, match="training.updates is 3 there"):
            train("run", preset="edited", policy=False)


@pytest.mark.parametrize(("kind", "part"), [(SingleLatent, "method"), (TD3BC, "learner")])
def test_other_codes_work_is_neither_resumed_nor_run(kind, part, train, monkeypatch):
    path = train("run").path
    monkeypatch.setattr(kind, "revision", 2)
    for use in (lambda: train("run"), lambda: clear_nb.load_run(path).policy()):
        with pytest.raises(UserError, match=f"revision 1 of its {part}"):
            use()


@pytest.fixture
def staged(data, tmp_path, quick_figures):
    """Train the how-to's method, which has a teacher before its representation."""
    page = json.loads((Path(__file__).parents[1] / "nbs/howto/own_method.ipynb").read_bytes())
    [source] = [text for c in page["cells"] if "class Student" in (text := "".join(c["source"]))]
    exec(source, {"__name__": "__main__"})

    def call(name, settings=None, **options):
        options = {"preset": "tiny", "device": "cpu", "settings": settings} | options
        return clear_nb.train(data, "student", out=tmp_path / name, **options)

    return call


@pytest.mark.parametrize("stage", ["teacher", "representation", "policy"])
def test_each_declared_stage_resumes(stage, staged, monkeypatch):
    def stop(name, row):
        if (name, row["update"]) == (stage, 4):
            raise KeyboardInterrupt

    monkeypatch.setattr("clear_nb._base.checkpoints.SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        staged("stopped", callback=stop)
    rows = []
    resumed = staged("stopped", callback=lambda name, row: rows.append((name, row["update"])))
    assert rows[0] == (stage, 4) and same(resumed, staged("whole"), "policy")


def test_a_declared_stage_has_its_own_schedule_and_is_reused(staged):
    first = staged("first", {"teacher.updates": 3}, policy=False)
    assert [len(first.curves(stage)) for stage in ("teacher", "representation")] == [3, 6]
    taught = saved(first, "teacher")["weights"]
    assert all(map(torch.equal, first.model.teacher.state_dict().values(), taught.values()))

    trained = set()
    options = {"start_from": first, "callback": lambda name, row: trained.add(name)}
    other = staged("other", {"model.embedding_size": 8}, **options)
    assert trained == {"representation", "policy"} and same(first, other, "teacher")
    with pytest.raises(UserError, match="Cannot start from .*teacher.batch"):
        staged("refused", {"teacher.batch": 2}, start_from=first)

    (other.path / "teacher.safetensors").unlink()
    staged("other", {"model.embedding_size": 8, "teacher.updates": 2}, policy=False)
    assert not other.has_policy and not same(first, other, "teacher")


def test_a_method_with_stages_passes_the_shared_checks(staged):
    assert {"resumes", "learns", "reopens"} <= set(check_method("student"))
