"""The renderers, alone and together, and machines whose OpenGL is missing or different."""

import gc
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import gymnasium
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import clear_nb
from clear_nb import UserError
from clear_nb.data.world_file import WORLD_FILE, load_world
from clear_nb.worlds.camera import Camera
from clear_nb.worlds.clips import load_clips, unseen_clips
from clear_nb.worlds.distractions import REVISIONS, World, make_world
from clear_nb.worlds.opengl import share_opengl
from clear_nb.worlds.suites import SUITES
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
        make_world("walker-walk", look, 32).open_renderer() for look in (name, "clean")
    )
    renderer.begin(seed=0)
    pose = renderer.camera.simulator.pose
    frames, plain = [renderer.draw(pose) for _ in range(40)], clean.camera.shoot(pose)
    offsets = np.reshape([frame.distractor for frame in frames], (40, -1, 3)) - np.divide(
        centre, 10
    )
    np.testing.assert_allclose([offsets.min((0, 1)), -offsets.max((0, 1))], -0.2, atol=1e-6)
    assert not np.array_equal(offsets[:, 0], offsets[:, 1])  # each material for itself
    changed = np.any([frame.pixels != plain.colour for frame in frames], (0, 3))
    assert changed[plain.agent == 255].all() and not changed[plain.solid == 0].any()


def test_a_camera_that_sees_no_sky_still_shows_the_video():
    renderer = make_world("reacher-easy", "single-video", 32).open_renderer()
    renderer.begin(seed=0)
    assert renderer.draw(renderer.camera.simulator.pose).distractor_mask.mean() > 0.5


def test_training_sets_are_nested_and_unlike_the_test_set():
    training, test = load_clips(16, 25), unseen_clips(16)
    assert np.array_equal(load_clips(16, 4), training[:4])
    assert len({clip.tobytes() for clip in training + test}) == 33


def change_reference(folder, change):
    path = folder / WORLD_FILE
    arrays, notes = load_file(path), safe_open(path, "np").metadata()
    save_file(arrays | {"reference": change(arrays["reference"]).astype(np.uint8)}, path, notes)


def test_a_run_is_tested_only_in_the_pictures_that_it_was_trained_on(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run", ignore=shutil.ignore_patterns("metrics*"))
    noise = np.random.default_rng(0).integers(-2, 3, (24, 24, 3))
    change_reference(
        folder, lambda old: (0.9 * old + 0.1 * np.roll(old, 1, 1) + noise).clip(0, 255)
    )
    load_world(folder, compare=True)  # another driver's rounding and smoothing
    change_reference(folder, lambda old: old // 2)
    for options in ({"episodes": 1}, {"unseen": True}, {"data": run.dataset().path}):
        with pytest.raises(UserError, match="reference frame.*make the data again"):
            clear_nb.evaluate(folder, **options)


@pytest.mark.parametrize("part", ["suite", "distraction"])
def test_a_revised_world_is_not_the_folders(part, data, run, monkeypatch):
    if part == "suite":
        monkeypatch.setitem(SUITES, "dm_control", replace(SUITES["dm_control"], revision=2))
    else:
        monkeypatch.setitem(REVISIONS, "multi-video", 2)
    with pytest.raises(UserError, match=f"revisions.{part} is 1 there and 2 here"):
        clear_nb.make_dataset("cheetah-run", out=data.path, preset="tiny")
    with pytest.raises(UserError, match=f"revision 1 of its {part}"):
        clear_nb.evaluate(run, episodes=1)


def test_a_folder_keeps_its_scale_but_is_not_another_presets(data, monkeypatch):
    tiny = clear_nb.presets.PRESETS["tiny"]
    longer = replace(tiny, data={**tiny.data, "steps": 25})
    monkeypatch.setitem(clear_nb.presets.PRESETS, "tiny", longer)
    assert clear_nb.make_dataset("cheetah-run", out=data.path, preset="tiny").digest == data.digest
    for options in ({"preset": "quick"}, {"preset": "tiny", "episodes": 5}):
        with pytest.raises(UserError, match="episodes is 4 there"):
            clear_nb.make_dataset("cheetah-run", out=data.path, **options)


def test_a_fall_is_stored_as_a_terminal_state(tmp_path):
    options = {"preset": "tiny", "quality": "random", "episodes": 1, "jobs": 1}
    data = clear_nb.make_dataset("gymnasium.InvertedPendulum-v5", "clean", out=tmp_path, **options)
    assert data.lengths[0] < 20 and data[0].terminated


SCENE = """<mujoco><visual><quality shadowsize="0" offsamples="0"/>
<global offwidth="32" offheight="32"/></visual><worldbody><light pos="0 -2 2"/>
<camera pos="0 -2.5 0.2" xyaxes="1 0 0 0 0 1"/>
<site name="goal" pos="-0.5 0 0.6" size="0.2" rgba="1 0 0 1"/>
<body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.2" rgba="0 1 0 1"/></body>
</worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""


@pytest.fixture
def ball(tmp_path):
    """The class of a task in which a green ball goes where it is told, under a red goal."""
    share_opengl()
    from gymnasium.envs.mujoco import MujocoEnv

    (tmp_path / "scene.xml").write_text(SCENE)

    class Ball(MujocoEnv):
        metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}

        def __init__(self):
            space = gymnasium.spaces.Box(-1, 1, (1,), float)
            super().__init__(str(tmp_path / "scene.xml"), 1, space, "rgb_array", 32, 32, 0)

        def reset_model(self):
            return self.step([0])[0]

        def step(self, action):
            self.set_state(np.array(action, float), np.zeros(1))
            return self.data.qpos.copy(), 0.0, False, False, {}

    return Ball


def open_renderer(kind, ball):
    """A function from the ball's place to a picture, and one that closes the renderer."""
    import mujoco
    from dm_control.mujoco import Physics

    env = clear_nb.VideoDistraction(ball(), 32) if kind == "ours" else ball()
    physics = Physics.from_xml_string(SCENE) if kind == "dm_control" else None
    plain = mujoco.Renderer(env.unwrapped.model, 32, 32) if kind == "mujoco" else None
    env.reset(seed=0)

    def draw(place):
        seen, *_ = env.step([place])
        if physics:
            physics.data.qpos[0] = place
            physics.forward()
            return physics.render(32, 32, 0).copy()
        if plain:
            plain.update_scene(env.data, 0)
            return plain.render()
        return seen if kind == "ours" else env.render().copy()

    return draw, physics.free if physics else plain.close if plain else env.close


def test_any_two_renderers_open_draw_and_close_in_any_order(no_shortcuts, ball):
    kinds = ["ours", "gymnasium", "dm_control", "mujoco"]
    alone = {}
    for kind in kinds:
        draw, close = open_renderer(kind, ball)
        alone[kind] = [draw(place) for place in (-0.5, 0, 0, 0.5)]
        assert not np.array_equal(*alone[kind][:2])
        close()
    for pair in [*permutations(kinds, 2), ("gymnasium", "gymnasium")]:
        (kept, close_kept), (other, close_other) = (open_renderer(kind, ball) for kind in pair)
        for step, place in enumerate((-0.5, 0)):
            assert np.array_equal(other(place), alone[pair[1]][step]), pair
            assert np.array_equal(kept(place), alone[pair[0]][step]), pair
        close_other()
        kept(0)
        del other, close_other
        gc.collect(1)
        assert np.array_equal(kept(0.5), alone[pair[0]][3]), pair
        close_kept()


def goal_side(frame, info):
    red = (frame[..., 0] > 80) & (frame[..., 1:].max(-1) < 20) & ~info["distractor_mask"]
    return None if not red.any() else "left" if red.nonzero()[1].mean() < 16 else "right"


def test_video_shows_the_goal_wherever_and_whenever_the_task_puts_it(ball):
    class PlacesWhenDrawn(ball):
        goal = 0.5

        def render(self):
            self.model.site_pos[0, 0] = self.goal
            return super().render()

    task = PlacesWhenDrawn()
    env = clear_nb.VideoDistraction(task, 32)
    assert goal_side(*env.reset(seed=0)) == "right"
    task.goal = -0.5
    assert goal_side(*env.step([0])[::4]) == "left"
    task.model.site_rgba[0, 3] = 0
    assert goal_side(*env.step([0])[::4]) is None
    assert task.mujoco_renderer.viewer is None and task.render().shape == (32, 32, 3)


def test_a_suite_that_cannot_draw_a_moving_goal_says_so(ball, monkeypatch, tmp_path):
    class Moves(ball):
        def step(self, action):
            self.model.site_pos[0, 0] += 0.1
            return super().step(action)

    spec = gymnasium.envs.registration.EnvSpec("Moves-v0", Moves, disable_env_checker=True)
    monkeypatch.setitem(gymnasium.registry, "Moves-v0", spec)
    options = {"preset": "tiny", "quality": "random", "jobs": 1}
    with pytest.raises(UserError, match="moves its scenery"):
        clear_nb.make_dataset("gymnasium.Moves-v0", "clean", out=tmp_path / "data", **options)


def test_the_video_wrapper_is_rebuilt_from_its_spec():
    env = clear_nb.VideoDistraction(gymnasium.make("Hopper-v5"), 24, clips=2, camera={"azimuth": 9})
    again = gymnasium.make(gymnasium.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    assert np.array_equal(env.reset(seed=3)[0], again.reset(seed=3)[0])


def test_rendering_needs_no_configuration_and_exits_cleanly():
    done = python("from clear_nb.cli import main; main(['doctor'])", DISPLAY="")
    assert (done.returncode, done.stderr) == (0, "")
    assert "frames a second" in done.stdout


def test_without_opengl_rendering_gives_the_fix(tmp_path):
    arguments = ["make-data", "cheetah-run", "--preset", "tiny", "--out", str(tmp_path)]
    done = python(f"from clear_nb.cli import main; main({arguments})", MUJOCO_GL="off")
    assert done.returncode == 1 and "apt-get install" in done.stderr
    assert "Traceback" not in done.stderr


def test_training_and_studies_need_no_simulator_and_no_video_library(data, tmp_path):
    """A stock PyTorch image lacks `av` and `h5py`, and `make gpu-wheels` does not pack them."""
    done = python(
        "import sys; sys.modules.update(dm_control=None, mujoco=None, OpenGL=None)\n"
        "sys.modules.update(av=None, h5py=None)\n"
        "import clear_nb, clear_nb.cli; assert 'torch' not in sys.modules\n"
        "import clear_nb.workflows\n"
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
