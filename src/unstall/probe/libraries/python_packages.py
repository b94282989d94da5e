"""Notes the folder that each top-level package was imported from, and the files of the user's own modules.

The launcher looks up the versions of the first and takes checksums of the second.
"""

from __future__ import annotations

import os
import sys

from .. import events, session
from ..stacks import is_user

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_OWN_FILES = 500  # in one note
_Module = type(sys)
_STDLIB = os.path.dirname(os.__file__)
_NOT_INSTALLED = (_STDLIB, os.path.join(_STDLIB, "lib-dynload"))
# Lazy modules load everything when they are asked for an attribute, some even for `__dict__`.
_namespace_of = vars(_Module)["__dict__"].__get__

_seen: set[str] = set()
_without_file: set[str] = set()  # namespace packages such as `google`, whose parts are installed one by one
_own: set[str] = set()
_modules_at_last_look = 0


def install(_: Any) -> None:
    events.at_flush.append(_look_if_grown)
    session.on_exit.append(_look_if_grown)


def _look_if_grown() -> None:
    if len(sys.modules) != _modules_at_last_look:
        _look()


def _look() -> None:
    global _modules_at_last_look
    names = list(sys.modules)
    _modules_at_last_look = len(names)
    folders: dict[str, list[str]] = {}
    own_files = []
    # A parent sorts before its parts.
    for name in sorted([name for name in names if type(name) is str and name not in _seen]):
        _seen.add(name)
        parent = name.rpartition(".")[0]
        is_top_level = not parent or (parent in _without_file and "." not in parent)
        if not is_top_level and name.partition(".")[0] not in _own:
            continue
        file = _file_of(sys.modules.get(name))
        if file is None:
            _without_file.add(name)
            continue
        if os.path.isabs(file) and is_user[file]:
            _own.add(name.partition(".")[0])
            own_files.append(file)
        folder = _imported_from(name, file) if is_top_level else None
        if folder and folder not in _NOT_INSTALLED:
            folders.setdefault(folder, []).append(name)
    if folders or own_files:
        paths = [entry for entry in list(sys.path) if type(entry) is str and entry.endswith("-packages")]
        events.note("imported", folders=folders, site_packages=paths, own_files=own_files[:MAX_OWN_FILES])


def _file_of(module: object) -> str | None:
    file = _namespace_of(module).get("__file__") if issubclass(type(module), _Module) else None
    return file if type(file) is str else None


def _imported_from(name: str, file: str) -> str | None:
    folder, base = os.path.split(file)
    stem = base.partition(".")[0]
    path = folder if stem == "__init__" else os.path.join(folder, stem)
    ending = os.sep + name.replace(".", os.sep)
    # Otherwise it is another name for some module, as `__main__` is.
    return path[: -len(ending)] if path.endswith(ending) else None
