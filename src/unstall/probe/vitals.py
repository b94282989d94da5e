"""What a process is, and what it uses."""

from __future__ import annotations

import os
import sys
import time
import zlib

from . import linux
from .events import now, reraise_if_the_jobs

# The only environment variables whose values a recording holds. docs/recording-format.md lists them too.
RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)
SETTING_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "CUDA_LAUNCH_BLOCKING",
    "TORCH_DISTRIBUTED_DEBUG",
    "PYTHONTRACEMALLOC",
)
RECORDED_VARIABLES = (
    *(name for pair in RANK_VARIABLES for name in pair),
    "LOCAL_RANK",
    "NODE_RANK",
    "TORCHELASTIC_RESTART_COUNT",
    *SETTING_VARIABLES,
)
_BOOT = linux.read("sys/kernel/random/boot_id")


def host() -> str:
    return os.environ.get("UNSTALL_HOST") or os.uname().nodename


def file_name_of_host() -> str:
    return "".join(letter if letter.isalnum() or letter in "-." else "_" for letter in host())


def identity() -> dict[str, object]:
    try:
        folder = os.getcwd()
    except OSError as error:
        reraise_if_the_jobs(error)
        folder = ""
    return {
        "host": host(),
        "pid": os.getpid(),
        "ppid": os.getppid(),
        "cwd": folder,
        "python": sys.version.split()[0],
        "cores": cores(),
        "clock": clock(),
        "epoch_offset": time.time() - now(),
        "environment": environment(),
    }


def cores() -> int:
    return len(linux.allowed_cores() or ()) or os.cpu_count() or 1


def clock() -> int:
    """Tells monotonic clocks apart: hosts may share a name, a reboot starts the clock again, a container shifts it."""
    return zlib.crc32(_BOOT + linux.read("self/timens_offsets"))


def environment() -> dict[str, str]:
    return {name: os.environ[name] for name in RECORDED_VARIABLES if name in os.environ}


def _numbers(name: str) -> list[int]:
    return [int(word) for word in linux.read(name).split() if word.isdigit()]


def _rlimit_gauges(all_pages: int, data_pages: int) -> dict[str, float]:
    """Of the tighter of `ulimit -v` and `ulimit -d`. Read each time, since a job may set its own."""
    table = linux.read("self/limits", 4096)
    words = [table.partition(name)[2].split(None, 1)[:1] for name in (b"Max address space", b"Max data size")]
    limits = [int(word[0]) if word and word[0].isdigit() else None for word in words]
    page = os.sysconf("SC_PAGE_SIZE")
    left = [(limit - used * page, limit) for limit, used in zip(limits, (all_pages, data_pages)) if limit]
    return dict(zip(("rlimit_free_bytes", "rlimit_bytes"), min(left))) if left else {}


def read() -> dict[str, float]:
    gauges = {"cpu_s": time.process_time()}
    pages = _numbers("self/statm")
    if len(pages) > 2:
        # Without the pages of mapped files: reading through a memory-mapped data set is no leak.
        gauges["memory_bytes"] = (pages[1] - pages[2]) * os.sysconf("SC_PAGE_SIZE")
    if len(pages) > 5:
        gauges.update(_rlimit_gauges(pages[0], pages[5]))
    scheduling = _numbers("self/schedstat")
    if len(scheduling) > 1:
        gauges["cpu_queue_s"] = scheduling[1] / 1e9
    return gauges
