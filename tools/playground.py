"""Pack what the playground downloads: the two engines, the robots, the clips and the agents."""

import gzip
import io
import json
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

import clear_nb
from clear_nb.nets.images import to_pixels
from clear_nb.runs.exporting import _Policy
from clear_nb.worlds.clips import load_clips, unseen_clips

FOLDER = Path("site/playground")
TASKS = ("walker-walk", "cheetah-run")
METHODS = ("clear-lens", "bc", "clear")
SIZE = 48


def as_bytes(pixels: Tensor) -> Tensor:
    return (255 * pixels).round().clamp(0, 255).to(torch.uint8)


class View(nn.Module):
    """A frame and the exported policy's memory -> what the method keeps, and what it draws."""

    def __init__(self, run: clear_nb.Run) -> None:
        super().__init__()
        self.has_lens = run.method == "clear-lens"
        self.policy = _Policy(run.model, run.policy().actor)

    def forward(self, frame: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        stepper = self.policy.step
        model = stepper.method
        if self.has_lens:
            kept = model.cut(frame)[:, :3].movedim(1, -1)
            return as_bytes(kept), frame.clone()
        state = stepper.unpack(memory[:, : stepper.size])
        exogenous, _ = model.exogenous(to_pixels(frame))
        layers = model.decoder(state, exogenous)
        return as_bytes(layers.mask * (layers.agent + 0.5)), as_bytes(layers.reconstruction + 0.5)


def view_graph(view: View) -> bytes:
    inputs = view.policy.examples(1)
    with warnings.catch_warnings(action="ignore"):  # they are about PyTorch's own internals
        made = torch.onnx.export(
            view.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["kept", "drawn"],
            verbose=False,
        )
    for node in made.model.graph:
        node.metadata_props.clear()  # they name the source files on this machine
    file = io.BytesIO()
    made.save(file)
    return file.getvalue()


def agents() -> Iterator[tuple[str, bytes]]:
    runs = {}
    for task, method in product(TASKS, METHODS):
        name = f"{task}_{method}"
        run = clear_nb.load_pretrained(task, method, device="cpu")
        with TemporaryDirectory() as folder:
            clear_nb.export_run(run, folder, features=False, onnx=True)
            yield f"{name}.onnx", Path(folder, "policy.onnx").read_bytes()
        view = View(run)
        runs[name] = {"memory": view.policy.start.numel(), "view": method != "bc"}
        if runs[name]["view"]:
            yield f"{name}_view.onnx", view_graph(view)
    yield "runs.json", json.dumps(runs).encode()


def world() -> Iterator[tuple[str, bytes]]:
    libraries = FOLDER / "node_modules"
    yield "mujoco.wasm", (libraries / "@mujoco/mujoco/mujoco.wasm").read_bytes()
    runtime = libraries / "onnxruntime-web/dist/ort-wasm-simd-threaded.wasm"
    yield "onnxruntime.wasm", runtime.read_bytes()

    suite = Path(find_spec("dm_control").origin).with_name("suite")
    files = [suite / "walker.xml", suite / "cheetah.xml", *sorted(suite.glob("common/*.xml"))]
    texts = {file.relative_to(suite).as_posix(): file.read_text("utf-8") for file in files}
    yield "robots.json", json.dumps(texts).encode()

    for kind, clips in {"training": load_clips(SIZE), "unseen": unseen_clips(SIZE)}.items():
        for number, clip in enumerate(clips):
            yield f"{kind}-{number}.clip", clip.tobytes()


def main() -> None:
    out = FOLDER / "dist"
    out.mkdir(exist_ok=True)
    sizes = {}
    for name, content in [*world(), *agents()]:
        sizes[name] = (out / f"{name}.packed").write_bytes(gzip.compress(content, 6, mtime=0))
    (out / "sizes.json").write_text(json.dumps(sizes), "utf-8")


if __name__ == "__main__":
    main()
