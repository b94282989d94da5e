"""The one way to what only Linux has. Elsewhere its folders hold nothing and its functions give None.

Namespaces, which only trials need, are in `proof/kernel.py`, and are used only if `PRESENT`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys
import time

from .events import reraise_if_the_jobs

PRESENT = sys.platform == "linux" and not os.environ.get("UNSTALL_NO_LINUX")
# Nothing lies below the null device, so a file there is missing like any other.
PROC = "/proc" if PRESENT else os.devnull
CGROUPS = "/sys/fs/cgroup" if PRESENT else os.devnull
# A real-time signal that jobs are unlikely to use.
SPARE_SIGNAL: int | None = _signal.SIGRTMAX - 5 if PRESENT else None


def read(name: str, most: int = 256) -> bytes:
    """The start of a file in /proc. Empty if there is none."""
    try:
        descriptor = os.open(f"{PROC}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, most)
        finally:
            os.close(descriptor)
    except OSError as error:
        reraise_if_the_jobs(error)
        return b""


def exists(name: str) -> bool:
    # Not `os.path.exists`: it would swallow a TimeoutError from one of the job's signal handlers.
    return os.access(f"{PROC}/{name}", os.F_OK)


def allowed_cores() -> set[int] | None:
    return os.sched_getaffinity(0) if PRESENT else None


def cpu_clock(thread: int) -> int | None:
    """One that other threads can read."""
    return time.pthread_getcpuclockid(thread) if PRESENT else None


def file_in_memory(name: str) -> int | None:
    """A Python that was built for an old C library has no such call."""
    return os.memfd_create(name) if PRESENT and hasattr(os, "memfd_create") else None
