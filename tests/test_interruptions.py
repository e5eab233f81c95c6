"""Commands that are killed, that fill the disk, or that have less memory than data.

Each runs in a real process. A fork server has imported PyTorch for them, to save seconds a process.
"""

import json
import os
import random
import resource
import signal
import sys

import numpy as np
import psutil
import pytest
import torch
from shortcuts import FORKS

import clear_nb
from clear_nb._base import checkpoints
from clear_nb._base.checkpoints import load_tree
from clear_nb.cli import main
from clear_nb.data import writer
from clear_nb.data.windows import Windows
from clear_nb.runs import watching


def child(command, out, log, *, at=None, stop=signal.SIGKILL, largest=None, full=False):
    """Run a command that saves as often as it can, and give it one kind of trouble.

    It sends itself `stop` as it opens or renames its file number `at`. Or no file may pass
    `largest` bytes: the write that would is cut short, and then fails if `full`, or else kills.
    """
    writer._COMMIT_SECONDS = checkpoints.SECONDS_BETWEEN_SAVES = 0
    watching.curve_figure = lambda curves: None
    touched = []

    def watch(event, arguments):
        if event in ("open", "os.rename") and str(arguments[0]).startswith(str(out)):
            touched.append(arguments[0])
            if len(touched) == at:
                os.kill(os.getpid(), stop)

    sys.addaudithook(watch)
    if largest:
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN if full else signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
    with open(os.devnull, "w") as sys.stdout, open(os.devnull, "w") as sys.stderr:
        try:
            main([*map(str, command), "--out", str(out)])
        except BaseException as end:
            status = end.code if isinstance(end, SystemExit) else repr(end)
            log.send((status, len(touched)))


def start(command, out, **trouble):
    ours, theirs = FORKS.Pipe()
    (process := FORKS.Process(target=child, args=(command, out, theirs), kwargs=trouble)).start()
    return process, ours


def attempt(command, out, **trouble):
    """The exit value and the count of files touched, or minus the signal that ended it."""
    process, log = start(command, out, **trouble)
    process.join()
    return log.recv() if process.exitcode == 0 else (process.exitcode, None)


def contents(folder):
    """Every file's content, hidden ones too, but for timings and provenance."""
    found = {}
    varying = {folder / name for name in (".lock", "provenance.json", "features.json")}
    for path in sorted(set(folder.iterdir()) - varying):
        if path.name == "world.safetensors":  # its header's keys come in any order
            found[path.name] = sorted(path.read_bytes())
        elif path.suffix == ".safetensors":
            tree = load_tree(path)
            tensors = tree.pop("weights")
            found[path.name] = tree | {k: v.numpy().tobytes() for k, v in tensors.items()}
            del found[path.name]["seconds"]
        else:
            found[path.name] = path.read_bytes()
    return found


def finished_work(folder):
    """The episodes or updates that the folder holds. It fails if their record is damaged."""
    if (index := folder / "index.json").exists():
        return len(json.loads(index.read_text())["lengths"])
    return sum(load_tree(path)["update"] for path in folder.glob("[rp]*.safetensors"))


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("mes données"), np.random.default_rng(0)
    for number in range(12):
        frames = rng.integers(256, size=(9, 16, 16, 3), dtype=np.uint8)
        arrays = {"frames": frames, "actions": rng.random((8, 2)), "rewards": rng.random(8)}
        np.savez(home / f"{number}.npz", **arrays)
    data = clear_nb.import_dataset(home, tmp_path_factory.mktemp("data"))
    drawn = "cartpole-swingup --distraction colors --preset tiny --episodes 8 --jobs 1"
    return {
        "make-data": ["make-data", *drawn.split()],
        "import": ["import", home],
        "train": ["train", data.path, "--preset", "tiny", "--device", "cpu"],
    }


@pytest.mark.parametrize("name", ["make-data", "import", "train"])
def test_a_command_survives_kills_and_a_full_disk(name, commands, tmp_path):
    command, calm, out = commands[name], tmp_path / "calm", tmp_path / "troubled"
    status, files = attempt(command, calm)
    assert status == 0
    rng, size = random.Random(name), max(path.stat().st_size for path in calm.iterdir())

    def kill(share):
        return {"at": rng.randint(files // share // 2, files // share)}, -signal.SIGKILL

    torn = {"largest": rng.randint(size // 3, size // 2)}, -signal.SIGXFSZ
    full = {"largest": rng.randint(size // 2, 2 * size // 3), "full": True}, None
    troubles = [kill(4), torn, full, kill(4), *[kill(3), kill(3)] * (name == "train")]
    done = [0]
    for trouble, end in troubles:
        status, _ = attempt(command, out, **trouble)
        assert status == end if end else "Make room" in status and str(out) in status, trouble
        done.append(finished_work(out))
    assert done == sorted(done) and 0 < done[-1] < finished_work(calm)

    status, rest = attempt(command, out)
    assert status == 0 and rest < 0.85 * files  # it did not begin again
    assert contents(out) == contents(calm)


@pytest.mark.parametrize("name", ["import", "train"])
def test_a_second_writer_is_refused_until_the_first_dies(name, commands, cli, tmp_path):
    first, _ = start(commands[name], tmp_path, at=12, stop=signal.SIGSTOP)
    try:
        while first.is_alive() and psutil.Process(first.pid).status() != psutil.STATUS_STOPPED:
            first.join(0.02)
        assert "Another process is writing" in cli(*commands[name], "--out", tmp_path)[0]
    finally:
        first.kill()
        first.join()
    assert attempt(commands[name], tmp_path)[0] == 0


def train_with_little_memory(data, out, spare):
    limit = psutil.Process().memory_info().data + spare
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    with pytest.raises(MemoryError):
        np.array(clear_nb.load_dataset(data).columns["frames"])
    torch.set_num_threads(1)  # each thread's stack would count
    clear_nb.train(data, preset="tiny", device="cpu", out=out, policy=False)
    windows = Windows(small := clear_nb.load_dataset(data), batch=8, length=8)
    windows._firsts = windows._firsts[: small.lengths[0]]  # read few pages, and many times
    assert sum(windows().frames.nbytes for _ in range(3000)) > 3 * spare


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's own memory")
def test_training_reads_more_data_than_it_may_hold(tmp_path):
    episode = clear_nb.Episode(np.zeros((501, 48, 48, 3), np.uint8), np.ones((500, 2)))
    data, copies = clear_nb.write_dataset([episode], tmp_path / "data").path, 300  # 1 GB
    index = json.loads((data / "index.json").read_text())
    longer = {key: index[key] * copies for key in ("lengths", "terminated", "hashes")}
    (data / "index.json").write_text(json.dumps(index | longer))
    os.truncate(data / "frames.bin", episode.frames.nbytes * copies)  # zeros take no room on disk
    (data / "actions.bin").write_bytes((data / "actions.bin").read_bytes() * copies)
    process = FORKS.Process(
        target=train_with_little_memory, args=(data, tmp_path / "run", 4 * 10**8)
    )
    process.start()
    process.join()
    (data / "frames.bin").unlink()
    assert process.exitcode == 0
