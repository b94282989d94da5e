"""Which folders a trial may write to through an overlay, and what is kept of its writes."""

import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..probe import linux

_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr/bin", "/usr/lib")
_ABSOLUTE = re.compile(r"""(?<![\w/.:~}\])])(?:/[\w.@+-]+)+""")
_NAMES_A_FOLDER = re.compile(r"(^|_)(DIR|HOME|ROOT|CACHE|TMPDIR|SCRATCH|OUT|OUTPUT)$")
_SETTINGS = (".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".gin")
_CACHE = re.compile(r"\.cache|\.triton|\.nv|torch_extensions|torchinductor_.*")
CACHE_VARIABLES = ("TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
MAX_FILES_SEARCHED = 300
MAX_LAYERS = 64


def paths_in(text: str) -> list[Path]:
    return [Path(found) for found in _ABSOLUTE.findall(text)]


def likely_written(project: Path, command: Iterable[str], environment: Mapping[str, str]) -> list[Path]:
    """The usual places, and the absolute paths in the command, the environment and the project's settings."""
    paths = [project, Path.home(), Path(tempfile.gettempdir()), Path("/tmp"), Path("/var/tmp")]
    for word in command:
        paths += paths_in(word) + [project / part for part in word.split("=") if part.startswith("..")]
    paths += [path for name, value in environment.items() if _NAMES_A_FOLDER.search(name) for path in paths_in(value)]
    for _, entry in zip(range(MAX_FILES_SEARCHED), _entries(project), strict=False):
        with suppress(OSError):
            if entry.is_symlink():
                paths.append(entry)
            elif entry.stat().st_size < 200_000:
                paths += paths_in(entry.read_text(errors="replace"))
    return paths


def _entries(project: Path, depth: int = 2) -> Iterator[Path]:
    with suppress(OSError), os.scandir(project) as listing:
        entries = [entry for _, entry in zip(range(2000), listing, strict=False) if not entry.name.startswith(".")]
        yield from (Path(e) for e in entries if e.is_symlink() or (e.name.endswith(_SETTINGS) and e.is_file()))
        for entry in entries:
            if depth and entry.is_dir(follow_symlinks=False) and not os.path.exists(f"{entry.path}/pyvenv.cfg"):
                yield from _entries(Path(entry), depth - 1)


def folders_to_overlay(paths: Iterable[Path]) -> list[Path]:
    mounts = _mount_points()
    found: dict[Path, None] = {}
    for path in dict.fromkeys(paths):
        real = Path(os.path.realpath(path))
        folder = next(p for p in (real, *real.parents) if os.path.isdir(p))
        if folder != folder.parent and not any(folder.is_relative_to(system) for system in _SYSTEM):
            found.update(dict.fromkeys(_around_mounts(folder, mounts)))
    writable = [folder for folder in found if os.access(folder, os.W_OK)]
    return [f for f in writable if not any(_reaches(outer, f) for outer in writable)][:MAX_LAYERS]


def _mount_points() -> list[Path]:
    rows = Path(linux.PROC, "self/mountinfo").read_bytes().splitlines()
    names = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in rows)
    return [Path(os.fsdecode(name)) for name in names]


def _around_mounts(folder: Path, mounts: list[Path]) -> Iterator[Path]:
    """An overlay would hide what is mounted below it, so such a folder's subfolders get one each."""
    if not any(folder in mount.parents for mount in mounts):
        yield folder
        return
    with suppress(OSError):
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.is_symlink():
                yield from _around_mounts(child, mounts)


def _reaches(outer: Path, inner: Path) -> bool:
    """An overlay copies each folder on the way to a write, and without privileges it can copy only one's own."""
    between = [folder for folder in (inner, *inner.parents) if outer in folder.parents]
    owner = os.geteuid(), os.getegid()
    return bool(between) and (not owner[0] or all((f.stat().st_uid, f.stat().st_gid) == owner for f in between))


def written(upper: Path, lower: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each path that a trial wrote, with its own version; None where it removed what was there."""
    with suppress(OSError):
        upper.chmod(upper.stat().st_mode | 0o700)
    for entry in upper.iterdir() if upper.is_dir() else ():
        mode = entry.lstat().st_mode
        if stat.S_ISDIR(mode):
            yield from written(entry, lower / entry.name)
        else:
            yield lower / entry.name, None if stat.S_ISCHR(mode) else entry


def is_cache(path: Path, project: Path) -> bool:
    # The project may itself lie in a folder with such a name.
    parts = path.relative_to(project).parts if path.is_relative_to(project) else path.parts
    named = (os.path.realpath(os.environ[name]) for name in CACHE_VARIABLES if os.environ.get(name))
    return any(map(_CACHE.fullmatch, parts)) or any(map(path.is_relative_to, named))


def keep_only_caches(upper: Path, lower: Path, project: Path) -> int:
    """Undo a trial's writes, except to compile caches. Returns the bytes that those have gained on the real ones."""
    gained = 0
    with suppress(OSError):
        upper.chmod(upper.stat().st_mode | 0o700)
    for entry in list(upper.iterdir()) if upper.is_dir() else ():
        real, about = lower / entry.name, entry.lstat()
        if stat.S_ISDIR(about.st_mode):
            gained += keep_only_caches(entry, real, project)
            if not any(entry.iterdir()):
                entry.rmdir()
        elif not is_cache(real, project) or entry.suffix == ".pyc" or entry.name == "lock":
            entry.unlink()  # a trial that was killed may have left a build's lock
        elif not os.path.lexists(real):
            gained += about.st_size
    return gained
