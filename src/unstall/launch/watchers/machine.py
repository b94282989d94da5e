"""What the machine has left for the job: cores, memory, and the limits of its control group."""

import math
import re
import warnings
from contextlib import suppress
from pathlib import Path

import psutil

from ...probe import linux, vitals
from . import Watched
from ._cgroups import MemoryGroup, read_counters, read_words

CGROUPS = Path(linux.CGROUPS)
# Free memory that has fallen to this share of its last written value is written at once.
FALL = 0.7


class Watcher:
    def __init__(self, job: Watched) -> None:
        self._job = job
        self._read_at = float("-inf")
        self._group = _control_group()
        self._cores = linux.allowed_cores()
        self._job_cpu = 0.0
        self._memory = MemoryGroup(job.pid)
        self._written: dict[str, float] = {}
        job.log.note(
            "machine",
            cores=vitals.cores(),
            cpu=_cpu_model(),
            linux=linux.PRESENT,
            cpu_limit=_cpu_limit(self._group),
            memory_bytes=min(psutil.virtual_memory().total, self._memory.limit()),
        )

    def poll(self) -> None:
        """A long run is read rarely, but not while memory runs short: the launcher may be killed with the job."""
        memory = self._read_memory()
        is_news = any(
            value != self._written.get(name) if name.endswith("kills") else value < FALL * self._written.get(name, 0)
            for name, value in memory.items()
        )
        if is_news or self._job.age - self._read_at >= self._job.reading_interval:
            self._read(memory)

    def finish(self) -> None:
        self._read(self._read_memory(), job_alive=False)

    def _read(self, memory: dict[str, float], job_alive: bool = True) -> None:
        self._read_at, self._written = self._job.age, memory
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # psutil warns where /proc is incomplete
            gauges = {"swapped_in_bytes": float(psutil.swap_memory().sin), **memory}
        if job_alive:
            gauges |= self._cpu()
        throttling = self._counters("cpu.stat") or self._counters("cpu/cpu.stat")
        if throttling.get("nr_periods"):
            gauges |= {"cpu_periods": throttling["nr_periods"], "cpu_periods_throttled": throttling["nr_throttled"]}
        self._job.log.gauges(gauges)

    def _read_memory(self) -> dict[str, float]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            machine = psutil.virtual_memory()
        self._memory.follow()
        gauges = {"free_bytes": float(machine.available)}
        tightest = self._memory.tightest()
        if tightest is not None and tightest[1] < machine.total and tightest[0] < machine.available:
            gauges["free_bytes"], gauges["cgroup_limit_bytes"] = tightest
        kills = {
            "oom_kills": read_counters(Path(linux.PROC, "vmstat")).get("oom_kill"),
            "cgroup_oom_kills": self._memory.kills(),
        }
        return gauges | {name: count for name, count in kills.items() if count is not None}

    def _cpu(self) -> dict[str, float]:
        used = 0.0
        with suppress(psutil.Error):
            root = psutil.Process(self._job.pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error):
                    used += sum(process.cpu_times()[:4])  # with the children that it has waited for
        self._job_cpu = max(self._job_cpu, used)
        every = psutil.cpu_times(percpu=True)
        ours = [every[core] for core in self._cores if core < len(every)] if self._cores else every
        return {
            "job_cpu_s": self._job_cpu,
            "busy_cpu_s": sum(core.user + core.nice + core.system for core in ours),
            "stolen_cpu_s": sum(getattr(core, "steal", 0.0) for core in ours),
        }

    def _counters(self, name: str) -> dict[str, float]:
        return read_counters(self._group / name)


def usable_cores() -> int:
    cores = vitals.cores()
    return min(cores, math.ceil(_cpu_limit(_control_group()) or cores))


def _cpu_model() -> str | None:
    found = re.search(r"^model name\s*: (.+)", linux.read("cpuinfo", 4096).decode(errors="replace"), re.MULTILINE)
    return " ".join(found[1].split()) if found else None


def _cpu_limit(group: Path) -> float | None:
    older = read_words(group / "cpu/cpu.cfs_quota_us") + read_words(group / "cpu/cpu.cfs_period_us")
    words = read_words(group / "cpu.max") or older
    return int(words[0]) / int(words[1]) if len(words) == 2 and words[0].isdigit() else None


def _control_group() -> Path:
    """Our group under cgroup v2; else the root, which inside a container is the container's."""
    with suppress(OSError):
        for line in Path(linux.PROC, "self/cgroup").read_text().splitlines():
            if line.startswith("0::") and (CGROUPS / line[3:].lstrip("/") / "cpu.stat").exists():
                return CGROUPS / line[3:].lstrip("/")
    return CGROUPS
