"""The stages, and machines whose OpenGL is missing or different."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from clear_nb.data.world_file import WORLD_FILE, load_world
from clear_nb.worlds.camera import Camera
from clear_nb.worlds.clips import load_clips, unseen_clips
from clear_nb.worlds.distractions import World, make_world
from clear_nb.worlds.tasks import TASKS, Simulator


def python(code, **environment):
    inherited = {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "PYOPENGL_PLATFORM")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def test_the_grid_has_the_papers_layout():
    renderer = make_world("cheetah-run", "grid", 84).open_renderer()
    renderer.begin(seed=0)
    frame = renderer.draw(renderer.camera.simulator.pose)
    assert not frame.pixels[41:43].any() and frame.pixels[[40, 43], :41].any(-1).all()
    assert frame.agent_mask[:41, :41].sum() == frame.agent_mask.sum() > 0
    tiles = frame.distractor_mask.reshape(2, 42, 2, 42).any((1, 3))
    assert tiles.tolist() == [[False, True], [True, True]]


def test_episodes_vary_the_clip_the_start_and_the_direction():
    ramp = np.arange(5, dtype=np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    renderer, seen = (
        World("cheetah-run", "multi-video", 16, [ramp, ramp + 100]).open_renderer(),
        set(),
    )
    for seed in range(70):
        renderer.begin(seed)
        seen.add(tuple(int(renderer.draw(np.zeros(9)).pixels[0, 0, 0]) for _ in range(2)))
    forwards = {(base + t, base + t + 1) for base in (0, 100) for t in range(4)}
    assert seen == forwards | {pair[::-1] for pair in forwards}


def test_the_grids_other_agents_never_repeat():
    renderer, seen = make_world("cartpole-swingup", "grid", 16).open_renderer(), set()
    for seed in range(4):
        renderer.begin(seed)
        states = [renderer.draw(np.zeros(2)).distractor for _ in range(10)]
        seen |= {agent.tobytes() for agent in np.reshape(states, (30, -1))}
    assert len(seen) == 4 * 30


def test_the_grids_other_agents_last_a_whole_episode():
    renderer = make_world("cartpole-swingup", "grid", 16).open_renderer()
    renderer.begin(seed=0)
    assert len({renderer.draw(np.zeros(2)).distractor.tobytes() for _ in range(501)}) == 501


@pytest.mark.parametrize(("name", "centre"), [("colors", (7, 3, 5)), ("colors-b", (5, 7, 3))])
def test_colours_flicker_in_their_box_and_leave_the_sky(name, centre):
    renderer, clean = (
        make_world("walker-walk", one, 32).open_renderer() for one in (name, "clean")
    )
    renderer.begin(seed=0)
    pose = renderer.camera.simulator.pose
    frames, plain = [renderer.draw(pose) for _ in range(40)], clean.camera.shoot(pose)
    offsets = np.reshape([one.distractor for one in frames], (40, -1, 3)) - np.divide(centre, 10)
    np.testing.assert_allclose([offsets.min((0, 1)), -offsets.max((0, 1))], -0.2, atol=1e-6)
    assert not np.array_equal(offsets[:, 0], offsets[:, 1])  # each material for itself
    changed = np.any([one.pixels != plain.colour for one in frames], (0, 3))
    assert changed[plain.agent == 255].all() and not changed[plain.solid == 0].any()


def test_a_camera_that_sees_no_sky_still_shows_the_video():
    renderer = make_world("reacher-easy", "single-video", 32).open_renderer()
    renderer.begin(seed=0)
    assert renderer.draw(renderer.camera.simulator.pose).distractor_mask.mean() > 0.5


def test_training_sets_are_nested_and_unlike_the_test_set():
    training, test = load_clips(16, 25), unseen_clips(16)
    assert np.array_equal(load_clips(16, 4), training[:4])
    assert len({clip.tobytes() for clip in training + test}) == 33


def test_a_changed_renderer_is_noticed(data, tmp_path):
    path = shutil.copy(data.path / WORLD_FILE, tmp_path)
    arrays, notes = load_file(path), safe_open(path, "np").metadata()
    save_file(arrays | {"reference": arrays["reference"] // 2}, path, notes)
    with pytest.warns(UserWarning, match="reference frame"):
        load_world(tmp_path, compare=True)


def test_rendering_needs_no_configuration_and_exits_cleanly():
    done = python("from clear_nb.cli import main; main(['doctor'])", DISPLAY="")
    assert (done.returncode, done.stderr) == (0, "")
    assert "frames a second" in done.stdout


def test_without_opengl_rendering_gives_the_fix(tmp_path):
    arguments = ["make-data", "cheetah-run", "--preset", "tiny", "--out", str(tmp_path)]
    done = python(f"from clear_nb.cli import main; main({arguments})", MUJOCO_GL="off")
    assert done.returncode == 1 and "apt-get install" in done.stderr
    assert "Traceback" not in done.stderr


def test_training_needs_no_simulator(data, tmp_path):
    done = python(
        "import sys; sys.modules.update(dm_control=None, mujoco=None, OpenGL=None)\n"
        "import clear_nb, clear_nb.cli; assert 'torch' not in sys.modules\n"
        f"print(clear_nb.train({str(data.path)!r}, preset='tiny', out={str(tmp_path)!r}))"
    )
    assert done.stdout == "Run(clear, tiny, seed 0)\n", done.stderr


@pytest.mark.parametrize("task", [*TASKS, "reacher-easy"])
def test_the_shortcuts_change_no_pixel_and_no_state(task):
    stepped, moved = Simulator(task), Simulator(task)
    stepped.reset(3)
    moved.reset(3)
    with_sky, bare = Camera(task, 23), Camera(task, 48, sky=False)
    bare.glance(stepped.pose)
    bare.make_room_for_video()
    for action in np.random.default_rng(0).uniform(-1, 1, (40, stepped.action_size)):
        assert np.array_equal(stepped.step(action)[0], moved.move(action))
        for camera in (with_sky, bare):
            fast, slow = camera.glance(moved.pose), camera.shoot(moved.pose)
            assert np.array_equal(fast.colour, slow.colour)
            assert np.array_equal(fast.agent, slow.agent)
        assert np.array_equal(fast.solid, slow.solid)
    assert not with_sky._needs_two_passes and not bare._needs_two_passes


def test_a_translucent_shape_still_gets_its_mask():
    camera = Camera("cheetah-run", 32, sky=False)
    camera.simulator.physics.model.mat_rgba[:, 3] = 0.5
    pose = camera.simulator.pose
    for _ in range(2):
        assert np.array_equal(camera.glance(pose).agent, camera.shoot(pose).agent)
