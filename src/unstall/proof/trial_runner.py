"""The process that runs one trial. It enters the sandbox, puts the patch in place, and leaves nothing running.

It lives in a session of its own, and ends the trial when its standard input closes: also if unstall is killed.
"""

import os
import pickle
import select
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ..errors import UnstallError
from ..probe import linux
from . import kernel, network

CANNOT_CONTAIN = 3
MISSED_NETWORK = "missed-network"
OUT_OF_MEMORY = "out-of-memory"
POLL_S = 0.05
# With less than this left, the system is about to end some process, and it might be none of the trial's.
LEAST_FREE_BYTES = 300e6
# How long other ranks get to reach the cut.
CUT_GRACE_S = 20.0


@dataclass
class Orders:
    scratch: str
    layers: dict[str, str]  # none in a plain copy
    online: bool
    cwd: str = "/"
    command: list[str] = field(default_factory=list)  # none only tests the sandbox
    environment: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes | None] = field(default_factory=dict)  # None removes


def start_command(orders: Path) -> list[str]:
    """With our own module path: the job's folder must not shadow what the trial runner imports."""
    code = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main(sys.argv[1])"
    path = [entry for entry in map(os.path.abspath, sys.path) if entry != os.getcwd()]
    return [sys.executable, "-c", code, str(orders), *path, str(Path(__file__).parents[2])]


def main(orders_file: str) -> None:
    folder = Path(orders_file).parent
    orders: Orders = pickle.loads(Path(orders_file).read_bytes())
    try:
        if orders.layers:
            kernel.enter_overlay(orders.scratch, orders.layers)
        if not orders.online:
            network.leave_network(Path(orders.scratch))
        for name, content in orders.files.items():
            _put(Path(name), content)
    except OSError as error:
        print(error, file=sys.stderr)
        sys.exit(CANNOT_CONTAIN)
    if orders.command:
        _run(orders, folder)


def _put(path: Path, content: bytes | None) -> None:
    before = path.stat() if path.exists() else None
    path.unlink(missing_ok=True)
    if content is None:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if before is not None:
        path.chmod(before.st_mode)
        # Python trusts a cached module of the same size and second.
        if int(path.stat().st_mtime) == int(before.st_mtime):
            os.utime(path, (before.st_atime, before.st_mtime + 1))


def _run(orders: Orders, folder: Path) -> None:
    from ..launch import supervise  # only now: a process with threads cannot enter a user namespace

    kernel.adopt_orphans()
    with suppress(OSError):  # if the system is quicker than `_watch`, it ends the trial first
        Path(linux.PROC, "self/oom_score_adj").write_text("1000")
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_watch, args=(lifeline, folder), daemon=True).start()
    try:
        os.chdir(orders.cwd)
        status = supervise.record(orders.command, folder / "recording", {**os.environ, **orders.environment})
    except UnstallError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        _end_descendants()
    if not orders.online and network.was_missed():
        (folder / MISSED_NETWORK).touch()
    (folder / "status").write_text(str(status))


def _watch(lifeline: int, folder: Path) -> None:
    first_stop, least_free = None, min(LEAST_FREE_BYTES, psutil.virtual_memory().available / 4)
    while not select.select([lifeline], [], [], POLL_S)[0]:
        if psutil.virtual_memory().available < least_free:
            (folder / OUT_OF_MEMORY).touch()
            break
        names = os.listdir(folder)
        began, stopped, done = (sum(n.endswith(end) for n in names) for end in (".began", ".stopped", ".json"))
        if stopped:
            first_stop = first_stop or time.monotonic()
            if done >= began or time.monotonic() - first_stop > CUT_GRACE_S:
                break
    while True:  # the job may not have been started yet
        _end_descendants()
        time.sleep(POLL_S)


def _end_descendants() -> None:
    """Stopped first, so that none of them reacts to another's end."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        alive = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.suspend()
                    alive.append(process)
        if not alive:
            return
        for process in alive:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
