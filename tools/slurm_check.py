"""Run a tiny study on a real one-node Slurm, and pre-empt it: `slurm_check.py`, as root on Linux.

It needs the `slurm` extra and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. The
daemons get a temporary folder and a network of their own that has only loopback.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

CONFIGURATION = """
ClusterName=check
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
JobRequeue=0
KillWait=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
METHOD = """
import os
import time
from pathlib import Path

import clear_nb
from clear_nb.methods.single_latent import SingleLatent
from clear_nb._base import checkpoints

checkpoints.SECONDS_BETWEEN_SAVES = 0
HERE = Path(__file__).parent


class Patient(SingleLatent):
    '''Notes each update, and waits before it for as long as its gate is shut.'''

    def objectives(self, batch, update):
        with (HERE / "updates").open("a") as notes:
            print(update, os.environ.get("SLURM_STEP_GPUS", "none"), file=notes)
        while (HERE / f"gate-{update}").exists():
            time.sleep(0.1)
        return super().objectives(batch, update)


clear_nb.register_method("$(touch oops); '%j' é", Patient)
"""
STUDY = """
imports = "my method.py"
preset = "tiny"
task = "cheetah-run"
distractions = ["clean", "grid"]
method = "$(touch oops); '%j' é"
"""


def call(*words: str) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def wait_for(what: str, ready: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not ready():
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.5)


@contextmanager
def running(log: Path, *words: object) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, words)), stdout=output, stderr=output)
    try:
        yield process
    except BaseException:
        print(f"The end of {log.name}:\n{log.read_text()[-1500:]}")
        raise
    finally:
        process.terminate()
        process.wait()


@contextmanager
def cluster(home: Path) -> Iterator[None]:
    call("ip", "link", "set", "lo", "up")
    call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # or glibc thinks IPv4 is absent
    host = socket.gethostname().split(".")[0]
    (home / "slurm.conf").write_text(CONFIGURATION.format(host=host, home=home))
    (home / "gres.conf").write_text("Name=gpu File=/dev/null\n")  # a GPU in name only
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    home.chmod(0o755)
    call("mungekey", "--create", f"--keyfile={home}/munge.key-file")
    files = [f"--{name}={home}/munge.{name}" for name in ("socket", "key-file", "pid-file")]
    with ExitStack() as daemons:
        munge = ["munged", "--foreground", *files, f"--seed-file={home}/munge.seed"]
        daemons.enter_context(running(home / "munged.log", *munge))
        wait_for("munge", (home / "munge.socket").exists)
        for name in ("slurmctld", "slurmd"):
            daemons.enter_context(running(home / f"{name}.log", name, "-D"))
        wait_for("the node", lambda: call("sinfo", "-h", "-o", "%t") == "idle")
        try:
            yield
        finally:
            call("scancel", "--user=root")
            wait_for("an empty queue", lambda: not call("squeue", "-h"))


def check(home: Path) -> None:
    (home / "my method.py").write_text(METHOD)
    (home / "study.toml").write_text(STUDY)
    notes, out = home / "updates", home / "Zoë's $(touch oops) runs"
    for path in (notes, home / "gate-2", home / "gate-4"):
        path.touch()
    study = [Path(sys.executable).with_name("clear-nb"), "study", home / "study.toml", "--out"]
    command = [*study, out, "--slurm-set", "gres=gpu:1", "--slurm-set", "cpus-per-task=1"]

    def reach(*updates: int) -> None:
        expected = "".join(f"{update} 0\n" for update in updates)  # each with GPU number 0
        wait_for(f"updates {updates}", lambda: len(notes.read_text()) >= len(expected))
        assert notes.read_text() == expected, notes.read_text()

    with running(home / "first.log", *command):
        reach(0, 1, 2)
    queue = call("squeue", "-h", "-r", "-o", "%i %T", "--sort=i").splitlines()
    assert [line.split("_")[1] for line in queue] == ["0 RUNNING", "1 PENDING"], queue
    print("ok: the runs are an array, take turns on the one GPU, and outlive their command")

    with running(home / "second.log", *command) as second:
        wait_for("the command", lambda: "Waiting" in (home / "second.log").read_text())
        assert "Submitted" not in (home / "second.log").read_text()
        print("ok: repeating the command submits nothing twice")

        job, other = (line.split()[0] for line in queue)
        call("scontrol", "hold", other)
        urgent = ["--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"]
        call("sbatch", *urgent)
        reach(0, 1, 2, 2)
        print("ok: a pre-empted run resumes from its checkpoint")

        (home / "gate-2").unlink()
        reach(0, 1, 2, 2, 3, 4)
        call("scancel", "--signal=USR2", job)  # what Slurm sends as the time limit nears
        reach(0, 1, 2, 2, 3, 4, 4)
        print("ok: a run that is warned of its time limit queues itself again and resumes")

        (home / "gate-4").unlink()
        call("scontrol", "release", other)
        assert second.wait(300) == 0 and (out / "report.html").exists()

    scripts = {path.read_text() for path in out.glob("slurm/*.sh")}
    assert sorted("--gres=gpu:1" in script for script in scripts) == [False, True]
    assert all("--array=0-1" in script and "'%j'" not in script for script in scripts)
    assert not list(home.rglob("oops"))
    print("ok: rendering asks for no GPU, and no name was run as a command")

    with running(home / "local.log", *study, home / "local", "--jobs", "1") as local:
        assert local.wait(300) == 0
    there, here = (sorted(path.glob("runs/*/metrics.json")) for path in (out, home / "local"))
    assert len(here) == 2 and list(map(Path.read_text, there)) == list(map(Path.read_text, here))
    print("ok: the interrupted runs score exactly as local ones do")

    (home / "study.toml").write_text(STUDY.replace(', "grid"', "") + "seed = 1")
    with running(log := home / "refused.log", *study, out, "--slurm-set", "partition=no") as bad:
        assert bad.wait(300) and "Slurm refused" in log.read_text()
        assert "Traceback" not in log.read_text()
    with running(log := home / "cuda.log", *study, out, "--slurm", "--device", "cuda:99") as bad:
        assert bad.wait(300) and "Cannot use the device 'cuda:99'" in log.read_text()
    assert "TresPerNode=gres:gpu:1" in call("scontrol", "show", "job").split("JobId=")[-1]
    print("ok: --device cuda asks for a GPU, and refused or failed jobs are reported")


if __name__ == "__main__":
    if sys.argv[1:] != ["--inside"]:
        os.execvp("unshare", ["unshare", "--net", sys.executable, __file__, "--inside"])
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    os.environ |= {"LOKY_MAX_CPU_COUNT": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch, cluster(Path(scratch)):
        os.chdir(scratch)
        print(call("sinfo", "--version"))
        check(Path(scratch))
