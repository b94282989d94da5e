"""Ways to read and remember the job's objects that run none of their code."""

from __future__ import annotations

import sys
from _functools import partial  # type: ignore[import-not-found]
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def stored(owner: Any, name: str, default: Any = None) -> Any:
    """An instance's own attribute, without its properties or its `__getattr__`."""
    try:
        return object.__getattribute__(owner, "__dict__").get(name, default)
    except AttributeError:
        return default


def members(container: Any) -> Iterator[Any]:
    """What a list, a tuple or a dict holds, whatever its subclass overrides. Nothing for other objects."""
    kind = type(container)
    if issubclass(kind, dict):
        return iter(dict.values(container))
    if issubclass(kind, list):
        return list.__iter__(container)
    return tuple.__iter__(container) if issubclass(kind, tuple) else iter(())


def plain_path(path: Any) -> str | None:
    """None for a path object of the job's own: its `__fspath__` may download the file."""
    kind, pathlib = type(path), sys.modules.get("pathlib")
    if kind is bytes:
        return str(path, sys.getfilesystemencoding(), "surrogateescape")
    if issubclass(kind, str):
        return str.__str__(path)
    return str(path) if pathlib and kind.__module__.partition(".")[0] == "pathlib" else None


class Known:
    """Objects with a value each, held weakly. Unlike `weakref`'s containers it never hashes or compares them.

    Not for tensors: `torch.utils.swap_tensors` refuses one that has a weak reference.
    """

    def __init__(self) -> None:
        self.entries: dict[int, tuple[Any, Any]] = {}  # by id: a weak reference, and the value

    def add(self, owner: Any, value: Any = None) -> None:
        self.entries[id(owner)] = ref(owner, partial(self.entries.pop, id(owner))), value

    def get(self, owner: Any, default: Any = None) -> Any:
        entry = self.entries.get(id(owner))
        return default if entry is None else entry[1]

    def clear(self) -> None:
        self.entries.clear()

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Any]:
        owners = [reference() for reference, _ in self.entries.copy().values()]
        return iter([owner for owner in owners if owner is not None])
