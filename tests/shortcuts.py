"""Work that libraries repeat, and that no test is about. Leaving it out changes no number."""

import copy
import gc
import io
import multiprocessing
import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import joblib

from clear_nb.worlds.opengl import choose_backend

STARTUP = Path(__file__).with_name("startup")
FORKS = multiprocessing.get_context("forkserver")  # new processes that need import nothing


def prepare_processes():
    """Set up this process, and so all that it starts."""
    runpy.run_path(str(STARTUP / "sitecustomize.py"))
    paths = [STARTUP, STARTUP.parent, *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    choose_backend()  # or each process would try the backends again
    FORKS.set_forkserver_preload(["preloaded"])


def share_one_fake_mode():
    """Recording a graph makes a new `FakeTensorMode` for each tensor, just to note its shape."""
    from torch._guards import TracingContext, tracing
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental import proxy_tensor

    shared = TracingContext(FakeTensorMode(allow_fallback_kernels=True))
    extract_val = proxy_tensor.extract_val

    def extract_in_shared_mode(*arguments, **options):
        with tracing(TracingContext.try_get() or shared):
            return extract_val(*arguments, **options)

    proxy_tensor.extract_val = extract_in_shared_mode


def draw_each_kind_of_curve_once():
    """Drawing its loss curves is most of a tiny run's time. So a figure of loss curves with the
    same panels and lines as an earlier one is saved as that one's picture.
    """
    from matplotlib.figure import Figure

    pictures, savefig = {}, Figure.savefig

    def save_once(figure, file, **options):
        if {axis.get_xlabel() for axis in figure.axes} != {"update"} or not hasattr(file, "write"):
            return savefig(figure, file, **options)
        panels = [(axis.get_title(), axis.get_yscale()) for axis in figure.axes]
        kind = repr([panels, [line.get_label() for line in figure.axes[0].lines], options])
        if kind not in pictures:
            savefig(figure, picture := io.BytesIO(), **options)
            pictures[kind] = picture.getvalue()
        file.write(pictures[kind])

    Figure.savefig = save_once


def skip_figure_layout():
    """To arrange its panels, a figure is drawn twice. Once shows that it can be drawn."""
    from matplotlib.figure import Figure

    Figure.get_layout_engine = lambda figure: None


def remember_pictures():
    """Many tests ask for the same built-in clips, and for the same starts drawn with shadows."""
    from clear_nb.data.foreign import _likeness
    from clear_nb.worlds import clips

    def remembering(function):
        results = {}

        def call(*arguments):
            key = joblib.hash(arguments)
            if key not in results:
                results[key] = function(*arguments)
            return copy.deepcopy(results[key])

        return call

    clips._camera_move = remembering(clips._camera_move)
    _likeness._starts = remembering(_likeness._starts)


def reuse_opengl_contexts():
    """A software renderer compiles its shaders anew in each context, which takes most of the time
    that opening a camera does. So a camera gets the context of one that has been freed.
    """
    from clear_nb.worlds.camera import Camera

    spare, open_camera = [], Camera.__init__

    def give_back(context):
        if context._context:
            spare.append(context._context)
        context._context = None

    def open_first_camera(*arguments, **options):  # only then is dm_control worth importing
        from dm_control._render.pyopengl.egl_renderer import EGLContext

        create = EGLContext._platform_init

        def take(context, *size):
            if not spare:
                gc.collect()
            if spare:
                context._context = spare.pop()
            else:
                create(context, *size)

        EGLContext._platform_init = take
        EGLContext._platform_free = give_back
        Camera.__init__ = open_camera
        open_camera(*arguments, **options)

    if choose_backend() == "egl":
        Camera.__init__ = open_first_camera


def take_all():
    """The shortcuts that the tests and the fork server's children both take."""
    share_one_fake_mode()
    draw_each_kind_of_curve_once()
    skip_figure_layout()
    remember_pictures()
    reuse_opengl_contexts()
    gc.freeze()  # what has been imported stays, so the collector need not look at it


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
