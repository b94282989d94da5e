"""What Linux says of a job's processes and threads. None of it needs ptrace, or the GIL."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from ..probe.linux import PROC
from ..probe.threads import DUMP_SIGNALS
from ..probe.whereabouts import DUMP_DESCRIPTORS, DUMP_NAME
from ..recording.whereabouts import ProcessRow, TaskRow

MAX_PROCESSES = 512
MAX_TASKS = 512
DUMP_PATIENCE_S = 2.0
MAX_DUMP_BYTES = 1_000_000

_FIELD = re.compile(r"^(\w+):\s*(\S*)", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")


def read_processes(processes: Iterable[psutil.Process]) -> list[ProcessRow]:
    """Empty on other systems."""
    rows = []
    for process in list(processes)[:MAX_PROCESSES]:
        with suppress(OSError, ValueError, LookupError, psutil.Error):
            rows.append(_process(process))
    return rows


def _process(process: psutil.Process) -> ProcessRow:
    tasks, probe = [], None
    for tid in sorted(map(int, os.listdir(f"{PROC}/{process.pid}/task")))[:MAX_TASKS]:
        folder = Path(f"{PROC}/{process.pid}/task/{tid}")
        with suppress(OSError, ValueError, LookupError):  # it has ended
            fields = dict(_FIELD.findall(_read(folder / "status") + _read(folder / "io")))
            moved = int(fields.get("rchar", 0)) + int(fields.get("wchar", 0))
            wakes = int(fields.get("voluntary_ctxt_switches", 0))
            channel = _read(folder / "wchan").partition(".")[0].removeprefix("0")
            tasks.append(TaskRow(tid, fields["State"], channel, _cpu_seconds(folder), wakes, moved))
            probe = tid if _is_the_probes(fields) else probe
    return ProcessRow(process.pid, process.ppid(), process.name(), process.memory_info().rss, tasks, probe)


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def _cpu_seconds(folder: Path) -> float:
    nanoseconds = int(_read(folder / "schedstat").partition(" ")[0] or 0)
    if nanoseconds:
        return nanoseconds / 1e9
    return sum(map(int, _read(folder / "stat").rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


def _is_the_probes(status: dict[str, str]) -> bool:
    """It alone blocks the neighbours of the signal that its process catches for the launcher."""
    blocked, caught = (int(status.get(name, "0"), 16) for name in ("SigBlk", "SigCgt"))
    return any(blocked >> (number - 2) & 0b111 == 0b101 and caught >> (number - 1) & 1 for number in DUMP_SIGNALS)


def dump_stacks(process: ProcessRow) -> list[list[tuple[str, str, int]]]:
    """(file, function, line) of each Python thread, outermost first; the oldest thread first.

    The signal goes to the probe's thread, so it interrupts no call of the job's. The frames are read without the GIL,
    which is safe only while its holder runs native code. So nothing is taken if the probe's thread has read or written
    since `process` was read, as it does several times a second whenever it can get the GIL.
    """
    rows = [process]
    with suppress(psutil.Error):
        rows += read_processes([psutil.Process(process.pid)])
    moved = [task.moved_bytes for row in rows for task in row.tasks if task.tid == process.probe]
    if len(moved) < 2 or moved[0] != moved[1]:
        return []
    for descriptor in DUMP_DESCRIPTORS if process.probe else ():
        link = f"{PROC}/{process.pid}/fd/{descriptor}"
        with suppress(OSError):
            if os.readlink(link).startswith(f"/memfd:{DUMP_NAME}"):  # the job may have closed it, and reused the number
                return parse_dump(_dump(process, link))
    return []


def _dump(process: ProcessRow, link: str) -> str:
    import ctypes

    with open(link, "rb", buffering=0) as memory:
        memory.seek(0, os.SEEK_END)  # forked processes share it
        number, library = min(DUMP_SIGNALS), ctypes.CDLL(None)
        if hasattr(library, "tgkill"):
            library.tgkill(process.pid, process.probe, number)
        else:
            os.kill(process.probe or process.pid, number)  # Linux prefers the thread that was named
        text, deadline = b"", time.monotonic() + DUMP_PATIENCE_S
        while time.monotonic() < deadline:
            time.sleep(0.1)
            more = memory.read(MAX_DUMP_BYTES)
            if text and not more:
                break
            text += more
    return text.decode("ascii", "replace")


def parse_dump(text: str) -> list[list[tuple[str, str, int]]]:
    def plain(name: str) -> str:
        return _ESCAPE.sub(lambda found: chr(min(int(found[1][1:], 16), 0x10FFFF)), name)

    others = [part for part in text.split("\n\n") if part.startswith("Thread ")]  # the current one is the probe's
    stacks = [[(plain(file), plain(name), int(line)) for file, line, name in _FRAME.findall(part)] for part in others]
    return [stack[::-1] for stack in reversed(stacks)]
