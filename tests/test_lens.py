"""`wild` never repeats, and `clear-lens` is shown in training what it is shown when it acts."""

import numpy as np
import pytest
import torch
from PIL import Image

import clear_nb
from clear_nb._base.seeds import episode_seed, evaluation_seed
from clear_nb.data.windows import Spec
from clear_nb.methods.clear_lens import EndToEnd, EndToEndConfig
from clear_nb.methods.control import find_region
from clear_nb.methods.lens import changes, labels, standing
from clear_nb.worlds.distractions import World, make_world

CPU = torch.device("cpu")


def first_frames(world, seeds):
    renderer = world.open_renderer()
    for seed in seeds:
        renderer.begin(seed)
        yield renderer.draw(renderer.camera.simulator.pose)


def test_wild_keeps_its_last_sources_for_test_episodes():
    """Training sources are flat and the test source is not, however they are recoloured."""
    flat = np.full((1, 48, 48, 3), 128, np.uint8)
    stripes = flat.copy()
    stripes[:, :, np.arange(48) % 16 < 8] = 0
    world = World("cheetah-run", "wild", 24, [flat, flat, flat, stripes])
    for seed_of, is_flat in [(episode_seed, True), (evaluation_seed, False)]:
        for frame in first_frames(world, [seed_of(0, number) for number in range(8)]):
            assert (frame.pixels[:6].std((0, 1)).max() < 8) == is_flat


def test_wild_is_a_function_of_the_seed_and_has_the_true_masks():
    first, other, again = first_frames(make_world("cheetah-run", "wild", 24), [2, 4, 2])
    (video,) = first_frames(make_world("cheetah-run", "multi-video", 24), [2])
    assert np.array_equal(first.pixels, again.pixels)
    assert (first.pixels != other.pixels).mean() > 0.8
    assert np.array_equal(first.agent_mask, video.agent_mask)
    assert np.array_equal(first.distractor_mask, video.distractor_mask)


def test_wild_takes_footage_of_two_clips_or_more(tmp_path):
    def add_clip(name, shade):
        (tmp_path / "videos" / name).mkdir(parents=True)
        Image.new("RGB", (40, 30), (shade,) * 3).save(tmp_path / "videos" / name / "0.png")

    options = {"preset": "tiny", "videos": tmp_path / "videos", "jobs": 1}
    add_clip("a", 40)
    with pytest.raises(clear_nb.UserError, match="has only one"):
        clear_nb.make_dataset("cheetah-run", "wild", out=tmp_path / "data", **options)
    add_clip("b", 200)
    data = clear_nb.make_dataset("cheetah-run", "wild", out=tmp_path / "data", **options)
    run = clear_nb.train(data, "clear-lens", out=tmp_path / "run", preset="tiny")
    assert clear_nb.evaluate(run, unseen=True)["return_mean"] == pytest.approx(
        clear_nb.evaluate(run)["return_mean"]
    )
    with pytest.raises(clear_nb.UserError, match="Give --videos"):
        clear_nb.evaluate(run, distraction="multi-video")


def two_bars(folder, joined, size=20):
    """The actions light the left bar. The right one flickers alone, and may touch it."""
    rng = np.random.default_rng(0)
    episodes = []
    for _ in range(6):
        actions = rng.uniform(-1, 1, (80, 1)).astype("f4")
        frames = np.zeros((81, size, size, 3), np.uint8)
        frames[1:, 4:12, 2:6] = 128 + 100 * actions[:, :, None, None]
        frames[:, 4:12, 6 if joined else 12 : 18] = rng.integers(256, size=(81, 1, 1, 1))
        episodes.append(clear_nb.Episode(frames, actions, np.ones(80, "f4")))
    return clear_nb.write_dataset(episodes, folder)


@pytest.mark.parametrize(("joined", "size"), [(False, 20), (True, 20), (False, 70)])
def test_the_region_drops_only_what_moves_apart_from_the_agent(joined, size, tmp_path):
    data = two_bars(tmp_path, joined, size)
    region = find_region(data, Spec.of(data))
    assert region.shape == (size, size) and region[4:12, 2:6].all()
    assert region[4:12, 12:18].all() if joined else not region[4:12, 12:18].any()


def test_the_encoder_trains_on_the_features_that_it_acts_on(tmp_path):
    data = two_bars(tmp_path, joined=False)
    torch.manual_seed(0)
    model = EndToEnd(Spec.of(data), EndToEndConfig(embedding_size=8)).requires_grad_(False)
    batch = model.batches(data, 200, 0, CPU)()
    drawn = torch.cat([model.encoder(batch.patches)[:, 0], batch.between.flatten(1)], 1)

    frames = torch.tensor(np.stack([data[i].frames for i in data.training]))
    actions = torch.tensor(np.stack([model.spec.to_unit(data[i].actions) for i in data.training]))
    acted = model.encode(frames, actions)[:, :-1]
    rows = (batch.action - actions.flatten()).abs().argmin(1)  # no two actions are alike
    assert (rows % 80 < 3).any()
    assert torch.allclose(drawn, acted.flatten(0, 1)[rows], atol=1e-4)


def test_labels_keep_a_background_that_the_teacher_holds_still():
    torch.manual_seed(0)
    pixels, agent, background = torch.rand(3, 50, 3, 2, 2)
    background[..., 0] = 0.3
    cut_outs = labels(pixels, agent, background, mask=torch.zeros(50, 1, 2, 2))
    assert torch.equal(cut_outs[:, :3, :, 0], pixels[..., 0])
    assert cut_outs[..., 1].abs().max() == 0


def test_a_goal_that_stands_still_is_kept_and_the_video_is_not(tmp_path):
    rng = np.random.default_rng(0)
    episodes = []
    for place in (3, 9, 15):
        frames = rng.integers(256, size=(21, 1, 1, 3), dtype=np.uint8).repeat(24, 1).repeat(24, 2)
        frames[:, 16:] = 10 * place  # a table
        frames[:, 6:8, place : place + 2] = (255, 0, 0)
        episodes.append(clear_nb.Episode(frames, rng.uniform(-1, 1, (20, 1))))
    data = clear_nb.write_dataset(episodes, tmp_path)
    rows = data.starts[:-1, None] + np.arange(1, 20)
    pixels = torch.tensor(data.columns["frames"][rows.ravel()]).movedim(-1, 1) / 255
    kept = standing(pixels, changes(data, rows).flatten(0, 1).movedim(-1, 1))[:, 0]
    is_goal = (pixels == torch.tensor([1, 0, 0])[:, None, None]).all(1)
    assert kept[is_goal].mean() > 0.95 and kept[:, 16:].min() == 1
    assert kept[:, :16][~is_goal[:, :16]].mean() < 0.01


def test_keypoints_are_read_from_the_whole_picture_of_each_frame():
    torch.manual_seed(0)
    config = EndToEndConfig(keypoints=3, history=2, chunk=2)
    model = EndToEnd(Spec(16, 24, [-1.0], [1.0]), config)
    frames = torch.randint(256, (3, 16, 24, 3), dtype=torch.uint8)
    points = model.encoder(frames / 255 - 0.5)
    wanted = torch.stack([points[[0, 0, 1]], points], -1).flatten(1)
    assert torch.allclose(model.encode(frames[None], torch.zeros(1, 2, 1))[0], wanted, atol=1e-6)


def test_a_shift_moves_the_whole_picture_across_its_patches(tmp_path):
    frames = np.zeros((9, 16, 24, 3), np.uint8)
    frames[:, 7, 8] = (1, 2, 3)
    data = clear_nb.write_dataset([clear_nb.Episode(frames, np.eye(8, 1))] * 2, tmp_path)
    model = EndToEnd(Spec.of(data), EndToEndConfig(zoom=False, shift=1, history=1))
    torch.manual_seed(0)
    drawn = model.batches(data, 100, 2, CPU)().patches[:, 0]
    steps = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    moved = model.patches(torch.tensor(np.stack([np.roll(frames[0], s, (0, 1)) for s in steps])))
    assert torch.equal(drawn.unique(dim=0), moved.unique(dim=0))
