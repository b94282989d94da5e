"""Closes the gaps that each system leaves in a kept cache: what it stores elsewhere, and what a kill breaks.

All of this acts only on folders within the one that `--cache` names.
"""

from __future__ import annotations

import os
import time

from .. import linux
from ..events import guarded, note, reraise_if_the_jobs
from ..importing import when_imported
from ..wrapping import hide, replace, resemble
from ._builds import is_kept

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

OWNER_FILE = ".unstall-builder"
ORPHANS_S = 600.0

_held: dict[str, int] = {}


def install() -> None:
    when_imported("torch.utils.file_baton", _survive_kills)
    when_imported("torch._inductor.codecache", _keep_headers)
    when_imported("torch._inductor.cpu_vec_isa", _keep_processor_checks)
    when_imported("jax._src.lru_cache", _write_whole_entries)


def _override(owner: Any, name: str, method: Callable[..., Any]) -> None:
    """`method` gets the original first."""
    original = getattr(owner, name, None)
    if original is None:
        return

    def overridden(*args: Any, **kwargs: Any) -> Any:
        return method(original, *args, **kwargs)

    hide(overridden)
    replace(owner, name, resemble(overridden, original))


def _survive_kills(module: Any) -> None:
    """torch's lock is a file that outlives a killed builder. A lock of the kernel's beside it does not."""

    def try_acquire(original: Any, baton: Any) -> Any:
        lock = os.path.abspath(baton.lock_file_path)
        owner = guarded(_own, lock) if is_kept(lock) else None
        if owner is None:
            return original(baton)
        acquired = False
        try:
            acquired = original(baton) or bool(guarded(_take_over, baton, owner))
        finally:
            if acquired:
                _held[lock] = owner
                guarded(_sign, lock, owner)
            else:
                os.close(owner)
        return acquired

    def release(original: Any, baton: Any) -> None:
        try:
            original(baton)
        finally:
            owner = _held.pop(os.path.abspath(baton.lock_file_path), None)
            if owner is not None:
                os.close(owner)

    _override(module.FileBaton, "try_acquire", try_acquire)
    _override(module.FileBaton, "release", release)


def _own(lock: str) -> int | None:
    """None if a builder is alive, or the file system has no locks."""
    fcntl = __import__("fcntl")
    owner = None
    try:
        owner = os.open(os.path.join(os.path.dirname(lock), OWNER_FILE), os.O_RDWR | os.O_CREAT, 0o666)
        fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if owner is not None:
            os.close(owner)
        reraise_if_the_jobs(error)
        return None
    return owner


def _identity(lock: str) -> bytes:
    status = os.stat(lock)
    return b"%24d %24d" % (status.st_ino, status.st_mtime_ns)


def _sign(lock: str, owner: int) -> None:
    os.pwrite(owner, _identity(lock), 0)


def _take_over(baton: Any, owner: int) -> bool:
    """Only a lock that its dead owner signed. It stays in place: waiters would take its going for a finished build."""
    lock = baton.lock_file_path
    try:
        if os.pread(owner, 64, 0) != _identity(lock):
            return False
        deadline = time.monotonic() + ORPHANS_S
        while _compiler_runs_in(os.path.dirname(lock)) and time.monotonic() < deadline:
            time.sleep(0.2)
        baton.fd = os.open(lock, os.O_RDONLY)
    except OSError as error:
        reraise_if_the_jobs(error)
        return False
    note("lock_taken_over", path=lock)
    return True


def _compiler_runs_in(folder: str) -> bool:
    """Killing Python leaves its ninja running."""
    folder = os.path.realpath(folder)
    for pid in filter(str.isdigit, os.listdir(linux.PROC) if linux.exists("self") else ()):
        try:
            if os.readlink(f"{linux.PROC}/{pid}/cwd") == folder and "ninja" in os.readlink(f"{linux.PROC}/{pid}/exe"):
                return True
        except OSError as error:
            reraise_if_the_jobs(error)
    return False


def _keep_headers(codecache: Any) -> None:
    """Inductor precompiles its C++ header into the temporary folder whatever its variable says, even on a hit."""
    folder = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or ""
    if is_kept(folder) and hasattr(codecache, "_HEADER_DIR"):
        replace(codecache, "_HEADER_DIR", os.path.join(folder, "precompiled_headers"))
        replace(codecache, "_HEADER_LOCK_DIR", os.path.join(folder, "precompiled_headers", "locks"))


def _keep_processor_checks(module: Any) -> None:
    """Inductor tries each instruction set in a new Python that imports torch. A kept folder is for one processor."""

    def probe_load(original: Any, isa: Any, library: str) -> Any:
        passed = library + ".loads"
        if is_kept(library) and os.access(passed, os.F_OK):
            return True
        loads = original(isa, library)
        if loads and is_kept(library):
            guarded(_write, passed, b"")
        return loads

    _override(module.VecISA, "_probe_load", probe_load)


def _write_whole_entries(module: Any) -> None:
    """JAX writes an entry in place and never again, so other ranks can read half of one, and a kill leaves it so."""

    def put(original: Any, cache: Any, key: str, value: bytes) -> Any:
        if cache.eviction_enabled or not is_kept(str(cache.path)):
            return original(cache, key, value)
        return _write(os.path.join(cache.path, key + module._CACHE_SUFFIX), value)

    if hasattr(module, "_CACHE_SUFFIX"):
        _override(module.LRUCache, "put", put)


def _write(path: str, content: bytes) -> None:
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    with open(partial, "wb") as file:
        file.write(content)
    os.replace(partial, path)
