"""Calls back when the job has imported a module. The probe never imports a library itself."""

from __future__ import annotations

import sys

from .events import guarded
from .untouched import stored
from .wrapping import hide, keep_from_dynamo, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    is_half_made = name in _waiting and stored(stored(sys.modules.get(name), "__spec__"), "_initializing")
    if sys.modules.get(name) is not None and not is_half_made:
        guarded(callback, sys.modules[name])
        return
    _waiting.setdefault(name, []).append(callback)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def stop_waiting() -> None:
    _waiting.clear()
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _Finder]


class _Finder:
    """Finds nothing itself: it asks the other finders, then listens to the loader that they chose."""

    searching: set[str] = set()  # noqa: RUF012

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        # Other hooks of this sort ask all the finders in turn too, this one included.
        if name not in _waiting or name in cls.searching:
            return None
        cls.searching.add(name)
        try:
            for finder in sys.meta_path:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    guarded(_listen, spec.loader, name)
                    return spec
            return None
        finally:
            cls.searching.discard(name)


def _listen(loader: Any, name: str) -> None:
    if not hasattr(loader, "exec_module") or not hasattr(loader, "__dict__") or isinstance(loader, type):
        return

    def loaded(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        if getattr(args[0], "__name__", None) != name:
            return  # one loader may serve many modules
        vars(loader).pop("exec_module", None)
        for callback in _waiting.pop(name, ()):
            guarded(callback, sys.modules.get(name, args[0]))

    loader.exec_module = wrap(loader.exec_module, after=loaded)


hide(_Finder.find_spec.__func__)  # type: ignore[attr-defined]
keep_from_dynamo(_Finder.find_spec.__code__)
