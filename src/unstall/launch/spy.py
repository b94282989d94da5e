"""Samples a running process and its children with py-spy, which reads their memory and never pauses them."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import UnstallError
from ..probe import linux
from ..probe.vitals import RECORDED_VARIABLES
from ..recording.model import Run
from ..recording.spied import Target, read_spied
from ..recording.whereabouts import ProcessRow
from .standing import add_whereabouts
from .tasks import read_processes

SAMPLES_PER_S = 50
# A long look needs no more than this many.
MAX_SAMPLES = 30_000
PATIENCE_S = 60.0


def sample(pid: int, seconds: int) -> Run:
    """Ctrl-C ends the sampling early, and keeps what was seen."""
    targets, before = _describe(pid), _look(pid)
    with tempfile.TemporaryDirectory(prefix="unstall-") as scratch:
        output = Path(scratch, "samples.json")
        rate = max(1, min(SAMPLES_PER_S, MAX_SAMPLES // seconds))
        options = ["--subprocesses", "--idle", "--nonblocking", "--full-filenames", "--format", "chrometrace"]
        limits = ["--pid", str(pid), "--duration", str(seconds), "--rate", str(rate), "--output", str(output)]
        said = _run([_find_py_spy(), "record", *options, *limits], seconds + PATIENCE_S)
        after = _look(pid)
        with suppress(UnstallError):
            targets = _describe(pid) | targets
        run = read_spied(output.read_bytes(), targets, pid) if output.exists() else None
    if run is None:
        raise explain_failure(pid, said)
    dump = [_find_py_spy(), "dump", "--json", "--nonblocking", "--full-filenames", "--pid"]
    add_whereabouts(run, (before, after), lambda each: _run([*dump, str(each)], PATIENCE_S))
    return run


def _look(pid: int) -> list[ProcessRow]:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        return read_processes([root, *root.children(recursive=True)])
    return []


def explain_failure(pid: int, said: str) -> UnstallError:
    if any(words in said.lower() for words in ("permission denied", "operation not permitted")):
        return _no_permission(pid)
    if not psutil.pid_exists(pid):
        return UnstallError(f"Process {pid} ended before it could be sampled.", "Record the next run: `unstall run`.")
    reason = next((line.strip() for line in said.splitlines() if line.startswith("Error")), "no Python was seen")
    return UnstallError(
        f"py-spy got no samples from process {pid} or its children ({reason[:200]}).",
        "Name a Python process or its launcher. If its Python is newer than py-spy, upgrade py-spy.",
    )


def _no_permission(pid: int) -> UnstallError:
    return UnstallError(
        f"Reading the memory of process {pid} needs ptrace permission.",
        f'Run `sudo env "PATH=$PATH" unstall attach {pid}`, or allow it for your own processes with '
        "`sudo sysctl kernel.yama.ptrace_scope=0`. A container needs `--cap-add SYS_PTRACE` (in Kubernetes, the "
        "capability SYS_PTRACE).",
    )


def _find_py_spy() -> str:
    """pipx puts only unstall itself on the PATH."""
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", "")]
    found = shutil.which("py-spy", path=os.pathsep.join(folders))
    if found is None:
        raise UnstallError("py-spy is not installed.", "Install it beside unstall: pip install py-spy")
    return found


def _run(command: list[str], patience_s: float) -> str:
    # In a session of its own, so that a Ctrl-C reaches it once, from here.
    spy = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )
    try:
        try:
            return spy.communicate(timeout=patience_s)[0]
        except (KeyboardInterrupt, subprocess.TimeoutExpired):
            spy.send_signal(signal.SIGINT)
            return spy.communicate(timeout=PATIENCE_S)[0]
    except subprocess.TimeoutExpired:
        return "Error: it did not end"
    finally:
        spy.kill()
        spy.wait()


def _describe(pid: int) -> dict[int, Target]:
    try:
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
    except psutil.AccessDenied:
        raise _no_permission(pid) from None
    except (psutil.Error, OverflowError):
        raise UnstallError(f"There is no process {pid}.", "Find the job's id with `pgrep -af python`.") from None
    targets = {}
    for process in family:
        with suppress(psutil.Error):
            facts = process.as_dict(["ppid", "cmdline", "cwd", "environ"])
            variables = {name: value for name, value in (facts["environ"] or {}).items() if name in RECORDED_VARIABLES}
            told = facts["ppid"] or 0, facts["cmdline"] or [], facts["cwd"] or ""
            targets[process.pid] = Target(*told, variables, _trains_on_device(process))
    return targets


def _trains_on_device(process: psutil.Process) -> bool:
    """Autograd has a thread for each device, which works only in a backward pass there."""
    for thread in process.threads():
        name = linux.read(f"{process.pid}/task/{thread.id}/comm")
        if name.startswith(b"pt_autograd_") and thread.user_time + thread.system_time > 0:
            return True
    return False
