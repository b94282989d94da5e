"""DataLoaders: how each is set up, its iterators and batches, and its workers."""

from __future__ import annotations

import sys

from .. import journal, opens, progress, session, whereabouts, wrapping
from ..events import get_ident, guarded, marks, note, now
from ..format import Kind
from ..pipelines import note_pipelines
from ..progress import after_batch
from ..stacks import here
from ..untouched import Known, members, stored
from ..wrapping import drop_frame, patch, patch_directly
from ._torch_unseen import unseen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..format import RawStack

MAX_LOADERS = 128
_BATCH, _FIRST_BATCH = Kind.BATCH, Kind.FIRST_BATCH

loaders = Known()  # each with the stack that built it
_first_built_for: dict[int, RawStack] = {}
_numbers: dict[object, int] = {}
_unsized: set[int] = set()
_batches = 0


def install(torch: Any) -> None:
    data = torch.utils.data
    _numbers.clear()
    session.on_fork.append(_numbers.clear)
    session.on_fork.append(_unsized.clear)
    whereabouts.reporters.append(lambda kind: {"unsized_loaders": sorted(_unsized)})
    patch(data.DataLoader, "__init__", after=_after_building)
    patch(data.DataLoader, "__iter__", _before_iterating, _after_iterating)
    patch_directly(data.dataloader._BaseDataLoaderIter, "__next__", _time_batches)
    patch(data._utils.worker, "_worker_loop", before=_become_worker)


def _after_building(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    loader, stack = args[0], here()
    # Lightning and Accelerate build a copy of the user's loader. The line to edit is the original's.
    rebuilt = any(
        name in code.co_filename
        for code, _, _ in stack[: next((depth for depth, entry in enumerate(stack) if entry[2]), 0)]
        for name in ("accelerate", "lightning")
    )
    if len(_first_built_for) > MAX_LOADERS:
        _first_built_for.clear()
    if rebuilt:
        stack = _first_built_for.get(id(stored(loader, "dataset")), stack)
    else:
        _first_built_for[id(stored(loader, "dataset"))] = stack
    loaders.add(loader, stack)


def _before_iterating(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, RawStack]:
    if stored(args[0], "num_workers"):
        session.expect_workers()
    opens.watch()
    return Kind.ITERATOR, here()


def _after_iterating(args: tuple[Any, ...], kwargs: dict[str, Any], iterator: Any) -> None:
    loader = args[0]
    built = loaders.get(loader, ())
    sampler = stored(stored(loader, "batch_sampler"), "sampler", stored(loader, "sampler"))
    batch_size, workers = stored(loader, "batch_size"), stored(loader, "num_workers", 0)
    key = built, type(sampler), batch_size, workers, _rows(stored(sampler, "data_source"))
    if key not in _numbers and len(_numbers) < MAX_LOADERS:
        _numbers[key] = len(_numbers) + 1
        note(
            "loader",
            built,
            number=_numbers[key],
            workers=workers,
            persistent=stored(loader, "persistent_workers", False),
            start_method=_start_method(loader),
            batch_size=batch_size,
            pin_memory=stored(loader, "pin_memory", False),
            sampler=type(sampler).__name__,
            dataset=type(stored(loader, "dataset")).__name__,
        )
        if not _has_length(loader, sampler):
            _unsized.add(_numbers[key])
        guarded(note_pipelines, stored(loader, "dataset"), stored(loader, "collate_fn"))
    # Iterators cannot be pickled, so this attribute goes nowhere.
    iterator._unstall_loader = _numbers.get(key, 0)


def _has_length(loader: Any, sampler: Any) -> bool:
    source = stored(loader, "dataset") if type(sampler).__name__ == "_InfiniteConstantSampler" else sampler
    return any("__len__" in vars(base) for base in type(source).__mro__)


def _rows(dataset: Any) -> tuple[int, ...]:
    """The length of a data set that holds tensors. Asking any data set for it would run the user's code."""
    first = next(members(stored(dataset, "tensors")), None)
    with unseen():
        return tuple(first.shape[:1]) if type(first) is sys.modules["torch"].Tensor else ()  # type: ignore[union-attr]


def _start_method(loader: Any) -> str | None:
    context = stored(loader, "_DataLoader__multiprocessing_context")
    if context is not None:
        return str(context.get_start_method())
    # Without `allow_none`, asking would fix the method and make the job's own `set_start_method` fail.
    return sys.modules["multiprocessing"].get_start_method(allow_none=True)  # type: ignore[no-any-return]


def _time_batches(original: Any) -> Any:
    is_dynamo_compiling = wrapping.is_dynamo_compiling

    def next_batch(self: Any) -> Any:
        global _batches
        if is_dynamo_compiling():
            return original(self)
        fields, thread = self.__dict__, get_ident()
        kind = _BATCH if fields.get("_num_yielded") else _FIRST_BATCH
        try:
            marks.append((now(), thread, kind, fields.get("_unstall_loader", 0)))
            batch = original(self)
            marks.append((now(), thread, -kind, False))
        except BaseException as error:
            marks.append((now(), thread, -kind, True))
            drop_frame(error)
            raise
        if after_batch:
            _batches += 1
            progress.announce(after_batch, _batches, batch)
        return batch

    return next_batch


def _become_worker(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    journal.note_at_once("worker")
    fetch = sys.modules["torch.utils.data._utils.fetch"]
    for fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
        patch(fetcher, "fetch", lambda args, kwargs: (Kind.FETCH, 0), _after_fetch)
    opens.watch()


def _after_fetch(args: tuple[Any, ...], kwargs: dict[str, Any], batch: Any) -> None:
    opens.stop_if_due()
    if sys.modules["torch"].cuda.is_initialized() and "cuda" not in _numbers:
        _numbers["cuda"] = 0
        note("worker_uses_cuda")
