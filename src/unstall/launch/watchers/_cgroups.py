"""The memory controller of a job's control group, in version 1 or 2."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from ...probe import linux

PROC = Path(linux.PROC)
# Version 1 writes "no limit" as a number near 2**63.
NO_LIMIT = 2**60


class MemoryGroup:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._membership: list[str] = []
        self._folders: list[Path] = []  # its own, then its ancestors: Slurm and Kubernetes limit one of those
        self._kills: dict[Path, list[float]] = {}  # of each group that the job has been in: at first, and now
        self.follow("self")
        self.follow()

    def follow(self, process: str | None = None) -> None:
        """`systemd-run` and `cgexec` move the job to another group."""
        membership = _lines(PROC / (process or str(self._pid)) / "cgroup")
        if membership and membership != self._membership:
            self._membership, folders = membership, memory_folders(membership, _lines(PROC / "self/mountinfo"))
            # In version 1 a process that is ending shows as a member of the root.
            self._folders = folders if len(folders) > 1 or not self._folders else self._folders

    def limit(self) -> float:
        return min((limit for _, limit in self._limits()), default=float("inf"))

    def tightest(self) -> tuple[float, float] | None:
        """The free bytes under the limit that has fewest, and that limit. The cache of files counts as free."""
        return min(((max(0.0, limit - _in_use(folder)), limit) for folder, limit in self._limits()), default=None)

    def kills(self) -> float | None:
        """By the out-of-memory killer, since the job began. The root has no counter in version 2."""
        for folder in {*self._kills, *self._folders[:1]}:
            counters = read_counters(folder / "memory.events") or read_counters(folder / "memory.oom_control")
            if "oom_kill" in counters:
                self._kills.setdefault(folder, [counters["oom_kill"]] * 2)[1] = counters["oom_kill"]
        return sum(now - first for first, now in self._kills.values()) if self._kills else None

    def _limits(self) -> list[tuple[Path, float]]:
        words = (
            read_words(each / "memory.max") or read_words(each / "memory.limit_in_bytes") for each in self._folders
        )
        return [
            (folder, float(word[0]))
            for folder, word in zip(self._folders, words, strict=True)
            if word and word[0].isdecimal() and int(word[0]) < NO_LIMIT
        ]


def memory_folders(membership: list[str], mounts: list[str]) -> list[Path]:
    """From the lines of /proc/PID/cgroup and of mountinfo. A container may see only its own part of the tree."""
    groups = {name: row[2] for line in membership if len(row := line.split(":", 2)) == 3 for name in row[1].split(",")}
    is_first_version = "memory" in groups
    group = PurePosixPath(groups.get("memory", groups.get("", "/")))
    for line in mounts:
        place, kind = (part.split() for part in line.partition(" - ")[::2])
        if len(place) < 5 or len(kind) < 3 or kind[0] != ("cgroup" if is_first_version else "cgroup2"):
            continue
        if not is_first_version or "memory" in kind[2].split(","):
            inside = group.relative_to(place[3]) if group.is_relative_to(place[3]) else PurePosixPath()
            inside = PurePosixPath() if ".." in inside.parts else inside
            return [Path(place[4], part) for part in (inside, *inside.parents)]
    return []


def _in_use(folder: Path) -> float:
    """What the kernel cannot drop: the processes' own memory, and what lies in /dev/shm."""
    counters = read_counters(folder / "memory.stat")
    return sum(counters.get(name, 0.0) for name in ("anon", "shmem") if "anon" in counters) or sum(
        counters.get(name, 0.0) for name in ("total_rss", "total_shmem")
    )


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(errors="replace").splitlines()
    return []


def read_words(path: Path) -> list[str]:
    return " ".join(_lines(path)).split()


def read_counters(path: Path) -> dict[str, float]:
    words = read_words(path)
    try:
        return dict(zip(words[::2], map(float, words[1::2]), strict=False))
    except ValueError:
        return {}
