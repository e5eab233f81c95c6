"""Work that libraries repeat, and that no test is about. Leaving it out changes no number.

A test that is about such work asks for the `no_shortcuts` fixture, or starts a new Python.
"""

import copy
import gc
import multiprocessing
import os
import runpy
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import joblib
import pytest

from clear_nb.worlds.opengl import choose_backend

STARTUP = Path(__file__).with_name("startup")
FORKS = multiprocessing.get_context("forkserver")  # new processes that need import nothing
TAKEN = pytest.MonkeyPatch()
SPARE_CONTEXTS = []


def prepare_processes():
    """Set up this process, and so all that it starts."""
    runpy.run_path(str(STARTUP / "sitecustomize.py"))
    paths = [STARTUP, STARTUP.parent, *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    choose_backend()  # or each process would try the backends again
    FORKS.set_forkserver_preload(["preloaded"])


def record_graphs_without_notes():
    """Half the time of recording an update goes to notes of shapes, which only exports read."""
    from torch._guards import detect_fake_mode
    from torch.fx.experimental import proxy_tensor

    note = proxy_tensor.set_meta

    def note_if_exporting(proxy, value):
        return note(proxy, value) if detect_fake_mode(value) else proxy

    TAKEN.setattr(proxy_tensor, "set_meta", note_if_exporting)


def draw_less():
    """A figure is drawn once, and not twice to arrange it. A stage's curves are only plotted."""
    TAKEN.setattr("matplotlib.figure.Figure.get_layout_engine", lambda figure: None)
    TAKEN.setattr("clear_nb.runs.watching.png_bytes", lambda figure: b"png")


def remember_models_and_pictures():
    """Many tests ask for the same scenes, the same clips, and the same starts with shadows."""
    from mujoco import MjModel

    from clear_nb.data.foreign import _likeness
    from clear_nb.worlds import clips

    remember = joblib.Memory(os.environ["TESTS_REMEMBER_IN"], verbose=0).cache
    compile_model = MjModel.from_xml_string

    @remember
    def compiled(xml, assets):
        return compile_model(xml, dict(assets))

    loaded = lru_cache(8)(compiled)

    def model(xml, assets=None):
        return copy.copy(loaded(xml, tuple(assets.items()))) if assets else compile_model(xml)

    TAKEN.setattr(MjModel, "from_xml_string", model)
    TAKEN.setattr(clips, "_camera_move", remember(clips._camera_move))
    TAKEN.setattr(_likeness, "_starts", remember(_likeness._starts))


def reuse_opengl_contexts():
    """A software renderer compiles its shaders anew in each context, which takes most of the time
    that opening a camera does. So a camera gets the context of one that has been freed.
    """
    from clear_nb.worlds.camera import Camera

    open_camera = Camera.__init__

    def give_back(context):
        if context._context:
            SPARE_CONTEXTS.append(context._context)
        context._context = None

    def open_first_camera(*arguments, **options):  # only then is dm_control worth importing
        from dm_control._render.pyopengl.egl_renderer import EGLContext

        create = EGLContext._platform_init

        def take(context, *size):
            if not SPARE_CONTEXTS:
                gc.collect()
            if SPARE_CONTEXTS:
                context._context = SPARE_CONTEXTS.pop()
            else:
                create(context, *size)

        TAKEN.setattr(EGLContext, "_platform_init", take)
        TAKEN.setattr(EGLContext, "_platform_free", give_back)
        TAKEN.setattr(Camera, "__init__", open_camera)
        open_camera(*arguments, **options)

    if choose_backend() == "egl":
        TAKEN.setattr(Camera, "__init__", open_first_camera)


def take_all():
    """The shortcuts that the tests and the fork server's children both take."""
    record_graphs_without_notes()
    draw_less()
    remember_models_and_pictures()
    reuse_opengl_contexts()


def serve_as_fork(environment, serve, pipe, module):
    import torch

    os.environ.update(environment)
    torch.set_num_threads(int(environment["OMP_NUM_THREADS"]))
    serve(pipe, os.getppid(), module)


def fork_the_workers_of_studies():
    """They are new processes all the same. A study in a process of its own starts real ones."""
    from clear_nb._base import workers

    loky = workers.get_context("loky")

    def process(target, args, env):
        pipe, _, module = args
        if not module.startswith("clear_nb."):
            return loky.Process(target=target, args=args, env=env)
        return FORKS.Process(target=serve_as_fork, args=(os.environ | env, target, pipe, module))

    workers.get_context = lambda name: SimpleNamespace(Pipe=loky.Pipe, Process=process)
