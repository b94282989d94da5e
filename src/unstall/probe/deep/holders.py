"""Finds the containers and arrays that have grown, among what the user's variables lead to. It keeps none of them.

The search is bounded, nearest first, and weighs a few items of each container. It is no census of the whole heap.
"""

from __future__ import annotations

import sys
from _collections import deque  # type: ignore[import-not-found]
from itertools import chain, islice

from ..events import note
from ..libraries._torch_unseen import unseen
from ..stacks import is_user
from . import arrays
from .adding import Alias, adding_statement, user_functions
from .objects import (
    Module,
    fields,
    first_members,
    is_code,
    is_container,
    is_model,
    is_scalar,
    is_users,
    length,
    library_type,
    name_of,
    text,
)
from .variables import can_read, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

MAX_VISITED = 3_000
MAX_WEIGHED = 16
MAX_PARTS_WEIGHED = 400
MAX_NOTED = 4
MAX_FIELDS = 100
MEMBERS_FOLLOWED = 12
ITEMS_WEIGHED = 5
LARGE_ARRAY = 100_000

# At the last census, both by address and by name: a list stays where it is, and a joined tensor keeps its name.
_lengths: dict[object, int] = {}


class _Holder:
    def __init__(self, value: Any, alias: Alias, items: int) -> None:
        self.value, self.aliases, self.items = value, [alias], items
        self.added: int | None = None
        if _lengths:
            is_array = arrays.is_array(value)
            # One that is new may always have been as it is, unless it is long.
            before = _lengths.get(alias.key, items if is_array or items <= MEMBERS_FOLLOWED else 0)
            self.added = items - (before if is_array else _lengths.get(id(value), before))


class _Weight:
    """Adds up what a value holds. Each array's memory counts once."""

    def __init__(self) -> None:
        self.has_graph = self.is_partial = False
        self._seen: set[int] = set()
        self._left = MAX_PARTS_WEIGHED

    def of(self, value: Any, depth: int = 8) -> tuple[float, float]:
        """Bytes on the host and on a device."""
        self._left -= 1
        if arrays.is_array(value):
            return self._of_array(value)
        if is_scalar(value) or type(value) is bytearray:
            return sys.getsizeof(value), 0
        if is_code(value) or id(value) in self._seen:
            return 0, 0
        self._seen.add(id(value))
        parts = value if is_container(value) else fields(value)
        self.is_partial |= not is_container(value)  # any object may have memory of its own in native code
        count = length(parts)
        if not depth or self._left <= 0 or not count:
            return 0, 0
        # A long container's items are alike. The median is that of items which share no memory with the first.
        is_long = count > MEMBERS_FOLLOWED and parts is value
        weights = [self.of(part, depth - 1) for part in _members(parts, ITEMS_WEIGHED if is_long else MAX_FIELDS)]
        host, device = (
            count * sorted(side)[len(side) // 2] if is_long else sum(side) for side in zip(*weights or [(0, 0)])
        )
        return host + 8 * count, device

    def _of_array(self, array: Any) -> tuple[float, float]:
        if not arrays.count(array):
            return 0, 0
        is_tensor = arrays.is_tensor(array)
        self.has_graph |= is_tensor and arrays.has_graph(array)
        if arrays.address(array) in self._seen:
            return 0, 0
        self._seen.add(arrays.address(array))
        if is_tensor:  # a view keeps all of its base
            held = array.untyped_storage().nbytes()
            return (held, 0) if array.device.type == "cpu" else (0, held)
        if arrays.is_opaque(array):
            return arrays.count(array) * (getattr(array.dtype, "itemsize", None) or array.dtype.size), 0
        while type(array.base) is type(array):
            array = array.base
        return (array.nbytes if array.base is None or arrays.is_tensor(array.base) else 0), 0


def note_holders(frames: list[FrameType]) -> None:
    """`frames` has the innermost first."""
    if not library_type("torch", "Tensor"):
        _note_holders(frames)
    elif sys.modules["torch"]._C._get_tracing_state() is None:  # `jit.trace` would record each question of size
        with unseen():
            _note_holders(frames)


def _note_holders(frames: list[FrameType]) -> None:
    own = [frame for frame in reversed(frames) if is_user[frame.f_code.co_filename]]
    namespaces = _namespaces(own)
    holders = _search(_roots(own, namespaces))
    is_first = not _lengths
    _lengths.clear()
    _lengths[None] = 0
    for holder in holders:
        _lengths.update(dict.fromkeys([id(holder.value), *(alias.key for alias in holder.aliases)], holder.items))
    candidates = [holder for holder in holders if is_first or (holder.added or 0) > 0]
    candidates.sort(key=lambda holder: -(holder.added or holder.items))
    weighed = []
    for are_arrays in (False, True):
        for holder in [each for each in candidates if arrays.is_array(each.value) == are_arrays][:MAX_WEIGHED]:
            weight = _Weight()
            weighed.append((*weight.of(holder.value), weight, holder))
    weighed.sort(key=lambda row: -max(row[0] + row[1], 1e6 * row[2].has_graph, 1e5 * row[2].is_partial))
    functions = user_functions([frame.f_code for frame in own], namespaces) if weighed else []
    for host, device, weight, holder in weighed[:MAX_NOTED]:
        stack, alias = adding_statement(holder.aliases, functions)
        note(
            "holder",
            stack,
            name=alias.name,
            type=name_of(type(holder.value)),
            items=holder.items,
            added=holder.added,
            host_bytes=host,
            device_bytes=device,
            has_graph=weight.has_graph,
            is_partial=weight.is_partial,
        )


def _namespaces(frames: list[FrameType]) -> list[dict[str, Any]]:
    """The globals of the user's modules."""
    found = {id(frame.f_globals): frame.f_globals for frame in frames if type(frame.f_globals) is dict}
    for module in list(sys.modules.values()):
        if type(module) is Module and (file := text(module.__dict__.get("__file__"))) and is_user[file]:
            found.setdefault(id(module.__dict__), module.__dict__)
    return list(found.values())


def _roots(frames: list[FrameType], namespaces: list[dict[str, Any]]) -> Iterator[tuple[Alias, Any]]:
    for frame in frames:
        if "ctypes" in sys.modules and "dis" in sys.modules and can_read(frame):
            for name, value in variables(frame)[0].items():
                yield Alias(frame.f_code, (name,)), value
    for namespace in namespaces:
        for name, value in list(namespace.items()):
            if text(name) and not name.startswith("__"):
                yield Alias(text(namespace.get("__file__")), (name,)), value


def _search(roots: Iterator[tuple[Alias, Any]]) -> list[_Holder]:
    holders: dict[int, _Holder] = {}
    seen: dict[int, Any] = {}  # with the objects, so that no address is given out again meanwhile
    pending = deque(root for root in roots if not is_scalar(root[1]))
    while pending and len(seen) < MAX_VISITED:
        alias, value = pending.popleft()
        if id(value) in holders:
            holders[id(value)].aliases.append(alias)
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if arrays.is_array(value):
            if arrays.count(value) >= LARGE_ARRAY:
                holders[id(value)] = _Holder(value, alias, arrays.count(value))
            continue
        if is_container(value) and length(value):
            holders[id(value)] = _Holder(value, alias, length(value))
        if len(pending) < MAX_VISITED:
            pending += [(alias.step(name), part) for name, part in _parts(value) if _may_hold(part)]
    return list(holders.values())


def _may_hold(value: Any) -> bool:
    return length(value) > 0 if is_container(value) else not is_scalar(value)


def _parts(value: Any) -> list[tuple[str | int, Any]]:
    """By attribute, or by position: a key may be the job's data."""
    if is_container(value):
        return list(enumerate(first_members(value, MEMBERS_FOLLOWED)))
    if issubclass(type(value), type):
        own = dict(vars(type)["__dict__"].__get__(value)) if is_users(value) else {}
    else:
        own = {} if is_code(value) else fields(value)
    named = list(islice(chain(dict.items(own)), MAX_FIELDS))
    if is_model(value) and issubclass(type(own.get("_modules")), dict):
        named += list(islice(chain(dict.items(own["_modules"])), MAX_FIELDS))
    return [(name, part) for name, part in named if text(name) and name not in ("_modules", "_parameters")]


def _members(container: Any, count: int) -> list[Any]:
    for kind in (deque, set, frozenset):
        if issubclass(type(container), kind):
            return list(islice(chain.from_iterable(map(kind.__iter__, (container,))), count))
    return first_members(container, count)
