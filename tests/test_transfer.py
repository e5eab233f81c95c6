"""Online agents, from the command line to a study's report."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import clear_nb
from clear_nb._base import checkpoints
from clear_nb._base.checkpoints import load_tree
from clear_nb.data.replay import Replay
from clear_nb.data.windows import Spec
from clear_nb.methods.base import Method
from clear_nb.runs.catalogue import AGENTS
from clear_nb.runs.settings import resolve_transfer_settings
from clear_nb.runs.transfer import train_transfer
from clear_nb.studies.file import read_study
from clear_nb.studies.results import load_results
from clear_nb.studies.slurm import _is_made
from clear_nb.training import online
from clear_nb.worlds.suites import SUITES

PAIR = ("finger-spin", "cartpole-swingup")
BRIEF = {"training.episodes": 2, "evaluation.episodes": 1}


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    for name in ("curve_figure", "_returns_figure"):
        monkeypatch.setattr(f"clear_nb.reports.transfer.{name}", lambda _: None)
    monkeypatch.setattr("clear_nb.reports.transfer.png_bytes", lambda figure: b"png")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return tmp_path_factory.mktemp("sources")


@pytest.fixture
def transfer(tmp_path, sources):
    def call(method="diswm", name="run", pair=PAIR, report=False, **options):
        train = clear_nb.transfer if report else train_transfer
        shared = {"preset": "tiny", "sources": sources, "device": "cpu"}
        return train(*pair, method, out=tmp_path / name, **shared | options)

    return call


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def stop_after_two_episodes(train, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    recall = Replay.recall

    def stop(replay, episodes):  # the third episode is stored, and the checkpoint is behind it
        if episodes == 3:
            raise KeyboardInterrupt
        recall(replay, episodes)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Replay, "recall", stop)
        train()


@pytest.mark.parametrize("method", AGENTS)
def test_a_stopped_run_ends_like_an_unbroken_one(method, transfer, monkeypatch):
    whole = transfer(method, "whole")
    stop_after_two_episodes(lambda: transfer(method), monkeypatch)
    with pytest.raises(clear_nb.UserError, match="unfinished"):
        clear_nb.load_transfer(whole.path.with_name("run")).policy()
    resumed = transfer(method, report=True)
    assert same(whole.agent.state_dict(), resumed.agent.state_dict())
    assert whole.replay().digest == resumed.replay().digest
    assert whole.learning_curve().equals(resumed.learning_curve())
    seen = getattr(whole.replay()[0], whole.agent.observes)
    assert whole.policy().act(seen[0]).shape == (1,)


@pytest.mark.parametrize("method", ["diswm", "apv", "dreamerv3", "contextwm"])
def test_acting_sees_the_states_that_training_does(method, transfer):
    run = transfer(method, settings=BRIEF)
    episode = run.replay()[0]
    frames, actions = (torch.tensor(x[None]) for x in (episode.frames, episode.actions))
    torch.testing.assert_close(
        Method.encode(run.agent, frames, actions), run.agent.world.encode(frames, actions)
    )


def test_the_rates_fall_in_the_last_episodes_and_a_stopped_run_keeps_to_them(transfer, monkeypatch):
    settings = {"training.cool_down": 3}
    whole = transfer("dreamerv2", "whole", settings=settings)
    assert [whole.settings.training.rate_share(n) for n in range(4)] == [1, 0.75, 0.5, 0.25]
    assert not same(whole.agent.state_dict(), transfer("dreamerv2", "steady").agent.state_dict())
    stop_after_two_episodes(lambda: transfer("dreamerv2", settings=settings), monkeypatch)
    resumed = transfer("dreamerv2", settings=settings)
    assert same(whole.agent.state_dict(), resumed.agent.state_dict())


def test_the_teacher_is_the_video_models_encoder_to_the_end(transfer):
    run = transfer(settings=BRIEF)
    video = load_tree(run.path / "video.safetensors")["weights"]
    encoder = {k.removeprefix("encoder."): v for k, v in video.items() if k.startswith("encoder.")}
    assert same(run.agent.world.teacher.state_dict(), encoder)
    assert not same(run.agent.world.encoder.state_dict(), encoder)


def test_an_untrained_teacher_does_not_depend_on_the_source(transfer):
    def teacher(source, updates):
        settings = BRIEF | {"source.updates": updates}
        run = transfer(name=f"{source}{updates}", pair=(source, PAIR[1]), settings=settings)
        return run.agent.world.teacher.state_dict()

    assert same(teacher("finger-spin", 0), teacher("reacher-easy", 0))
    assert not same(teacher("finger-spin", 3), teacher("reacher-easy", 3))


def test_the_teachers_weight_decays_during_practice(transfer):
    steady, decaying = (
        transfer(name=str(count), settings={"model.distil_decisions": count}).agent
        for count in (10**9, 10)
    )
    assert not same(steady.state_dict(), decaying.state_dict())


def test_the_colours_change_halfway_on_the_target_only(transfer, sources):
    def greens(run):
        return [bool(one.distractors[:, 1::3].mean() > 0.5) for one in run.replay()]

    assert greens(transfer()) == [False, False, True, True]
    source_run = next(sources.glob("finger-spin-*/transfer.json")).parent
    assert not any(greens(clear_nb.load_transfer(source_run)))


@pytest.mark.parametrize(
    "pair",
    [
        ("cheetah-run", "walker-walk"),
        ("reacher-easy", "cheetah-run"),
        ("cheetah-run", "hopper-stand"),
        ("finger-spin", "reacher-easy"),
        ("walker-walk", "cheetah-run"),
        ("walker-walk", "humanoid-walk"),
    ],
)
def test_the_papers_pairs_train(pair, transfer):
    run = transfer(pair=pair, settings={"evaluation.episodes": 1})
    curves = run.curves().to_dict("records")
    assert curves[-1]["reconstruction"] < curves[0]["reconstruction"]
    assert run.replay()[-1].actions.shape[1] == run.agent.spec.action_size


@pytest.mark.parametrize("method", AGENTS)
def test_the_paper_presets_networks_take_a_step(method, tmp_path):
    settings = resolve_transfer_settings(method, "paper")
    agent = AGENTS[method][0](Spec(64, 64, [-1], [1], state_size=2), settings.model)
    frames = np.random.default_rng(0).integers(256, size=(5, 64, 64, 3), dtype=np.uint8)
    replay = Replay(tmp_path)
    replay.add(clear_nb.Episode(frames, np.ones((4, 1)), np.ones(4), states=np.ones((5, 2))))
    replay.recall(1)
    terms = online.OnlineUpdate(agent)(agent.sample_batch(replay, 2, 2), 0)
    assert "critic" in terms and all(term.isfinite() for term in terms.values())


def test_the_command_prints_metrics_and_refuses_mistakes(cli, tmp_path):
    def call(*words, out="é run"):
        return cli("transfer", *words, "--preset", "tiny", "--out", tmp_path / out)

    code, printed = call(*PAIR, "--method", "curl")
    assert not code and json.loads(printed)["return_mean"] >= 0
    assert "random policy" in (tmp_path / "é run/report.html").read_text()
    assert "method is 'curl' there" in call(*PAIR)[0]
    for words, message in [
        ((*PAIR, "--method", "clear"), "Choose from: diswm"),
        (("finger-spun", PAIR[1]), "Unknown task 'finger-spun'"),
        ((*PAIR, "--set", "training.hold=5"), "whole number"),
        ((*PAIR, "--set", "source.episodes=1"), "source.episodes"),
        ((*PAIR, "--set", "model.code_size=none"), "distil_weight must be 0"),
    ]:
        assert message in call(*words, out="bad")[0]
        assert not (tmp_path / "bad").exists()


def test_a_source_is_run_only_if_it_is_used_and_can_follow_the_seed(transfer, tmp_path):
    def source_seeds():
        runs = tmp_path.glob("own/*/transfer.json")
        return sorted(clear_nb.load_transfer(path.parent).seed for path in runs)

    transfer(name="alone", sources=tmp_path / "own", settings={"model.distil_weight": 0})
    assert source_seeds() == []
    transfer(seed=7, sources=tmp_path / "own", settings={"source.seed": "none"})
    assert source_seeds() == [7]


def test_an_episode_stops_when_its_task_ends_it(transfer):
    run = transfer("dreamerv2", pair=(PAIR[0], "gymnasium.InvertedPendulum-v5"), report=True)
    data = run.replay()
    assert data[0].terminated and data.lengths[0] < 6
    assert run.learning_curve()["steps"].iloc[-1] == 4 * data.lengths.sum()
    assert "success_rate" not in run.metrics()


def test_pusher_ends_at_its_own_time_limit():
    env = online.OnlineEnv("gymnasium.Pusher-v5", online.OnlineConfig(size=16))
    episode = env.play(env.at_random(0), "colors", 0)
    assert len(episode.actions) == 13 and not episode.terminated  # 100 steps, 8 at a time


def test_a_drawer_has_a_success_rate_and_is_tested_on_a_third_texture(transfer, monkeypatch):
    looks = set()
    play = online.OnlineEnv.play

    def noting(env, act, colours, seed, *rest):
        looks.add((colours, seed % 2))
        return play(env, act, colours, seed, *rest)

    monkeypatch.setattr(online.OnlineEnv, "play", noting)
    run = transfer("curl", pair=(PAIR[0], "metaworld.drawer-open"), report=True, settings=BRIEF)
    assert looks == {("colors", 0), ("colors-b", 0), ("colors-test", 1)}
    assert run.metrics()["success_rate"] == run.metrics()["still_success_rate"] == 0
    assert "It succeeds in <b>0%</b>" in (run.path / "report.html").read_text()


STUDY = 'source = "finger-spin"\ntask = "cartpole-swingup"\npreset = "tiny"\n'


def test_a_study_shares_the_source_and_keeps_the_curves(tmp_path):
    (file := tmp_path / "study.toml").write_text(STUDY + 'methods = ["diswm", "dv2-finetune"]')
    clear_nb.run_study(file, tmp_path / "out", jobs=1, device="cpu")
    rows = load_results(tmp_path / "out/results.csv", file)
    assert rows["status"].tolist() == ["current"] * 2
    assert [steps for steps, _ in rows["curve"][0]] == [48, 96]
    assert len(list(tmp_path.glob("out/sources/*/transfer.json"))) == 1
    assert (tmp_path / "out/report/learning.png").exists()
    assert rows["return_after_switch"].notna().all() and rows["still_return"].notna().all()
    assert "drop at the change" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("table", "ab")
def test_the_files_for_diswms_tables_run(table, tmp_path):
    """One seed at `tiny`, without the file's own counts of episodes."""
    root = Path(__file__).parents[1]
    text = (root / f"studies/paper/diswm-table-{table}.toml").read_text().split("[settings]")[0]
    text = text.replace('"paper"', '"tiny"').replace("[0, 1, 2]", "[0]")
    (file := tmp_path / "study.toml").write_text(text.replace("../..", root.as_posix()))
    clear_nb.run_study(file, tmp_path / "out", jobs=1, device="cpu")
    rows = load_results(tmp_path / "out/results.csv", file)
    assert len(rows) == {"a": 8, "b": 6}[table] and rows["return_mean"].notna().all()
    assert rows["success_rate"].notna().all() == (table == "b")


def test_slurm_is_asked_for_no_dataset(tmp_path):
    (file := tmp_path / "study.toml").write_text(STUDY + 'method = "diswm"')
    [cell] = read_study(file).cells
    assert _is_made(cell.data, tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY + 'method = "clear"', "Choose from: diswm"),
        (STUDY + 'method = "diswm"\ndistraction = "grid"', "distractions does not apply"),
        ('task = "cheetah-run"\nmethod = "diswm"', "source ="),
    ],
)
def test_a_study_that_mixes_the_two_kinds_is_refused(text, message, tmp_path):
    (file := tmp_path / "study.toml").write_text(text)
    with pytest.raises(clear_nb.UserError, match=message):
        read_study(file)


def test_a_behaviour_policy_trains_on_a_gymnasium_task(cli, tmp_path):
    settings = ["--set", "random_episodes=1", "--set", "capacity=50", "--set", "struggle=0.5"]
    cli("train-behaviour", "gymnasium.Pusher-v5", "--episodes", 2, "--out", tmp_path, *settings)
    assert len((tmp_path / "curve.csv").read_text().splitlines()) == 3


def test_a_behaviour_policy_knows_that_nothing_follows_a_fall(cli, tmp_path):
    settings = ["--set", "random_episodes=1", "--set", "capacity=5"]
    task = "gymnasium.InvertedPendulum-v5"
    cli("train-behaviour", task, "--episodes", 3, "--out", tmp_path, *settings)
    replay = load_tree(tmp_path / "checkpoint.safetensors")["replay"]
    assert replay[-1, -1].isnan() and not replay[-2].isnan().any()


def test_a_transfer_is_not_handed_back_for_other_code(transfer, monkeypatch):
    before = torch.get_rng_state()
    path = transfer("curl", report=True).path
    assert torch.equal(torch.get_rng_state(), before)
    with monkeypatch.context() as patch:
        patch.setitem(SUITES, "dm_control", replace(SUITES["dm_control"], revision=2))
        with pytest.raises(clear_nb.UserError, match="revision 1 of its suite"):
            transfer("curl")
    monkeypatch.setattr(AGENTS["curl"].kind, "revision", 2)
    for use in (lambda: transfer("curl"), lambda: clear_nb.load_transfer(path).policy()):
        with pytest.raises(clear_nb.UserError, match="revision 1 of its method"):
            use()
