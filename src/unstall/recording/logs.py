"""Each process's blocks, on its own clock. Nothing here runs code from a recording or opens a file that it names."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..probe.format import TAIL_SUFFIX, Block
from . import events
from .blocks import split
from .model import SAMPLE, SPAN, Frame, Gauges, Note, Process, Rows, Stacks, select
from .roles import is_worker
from .secrecy import frame_without_secrets, without_secrets

MAX_FILE_BYTES = 2_000_000_000
# Ten years: a time beyond it is damage.
MAX_SECONDS = 3.2e8
# Of a job with more files than this, samples and stacks stay on disk until they are asked for.
MAX_FILES_IN_MEMORY = 64
# These blocks tell when a process was last seen.
LAST_SAMPLES = 3

_NOTES = msgspec.json.Decoder(list[tuple[float, str, int, msgspec.Raw]])
_FIELDS = msgspec.json.Decoder(dict[str, Any])
_GAUGES = msgspec.json.Decoder(list[tuple[float, dict[str, float | None]]])
_UNREADABLE = (msgspec.MsgspecError, RecursionError, UnicodeError)

_Payloads = dict[int, list[bytes]]
_Stored = tuple[_Payloads, _Payloads]  # of the file itself, and of its tail
Clock = tuple[str, int]


class _FrameRow(msgspec.Struct, array_like=True):
    number: int
    parent: int
    file: str
    function: str
    line: int
    text: str
    expression: str
    operation: str = ""  # format 1 has none


_FRAMES = msgspec.json.Decoder(list[_FrameRow])


class Log:
    """`draft` has the process's notes, and its spans unless it is a worker, with the times that it wrote."""

    def __init__(
        self, file: Path, identity: events.Started, notes: list[Note], stored: Callable[[bool], _Stored]
    ) -> None:
        """`stored` is told whether all the samples are needed."""
        self.file, self.identity, self._stored = file, identity, stored
        self.clock: Clock = identity.host, identity.clock
        self.draft = Process(identity.host, identity.pid, identity.ppid, notes=notes)
        self.is_launcher = bool(self.draft.events(events.Launched))
        start = self.draft.start = identity.time
        payloads, tail = stored(False)
        self._readings = payloads.get(Block.GAUGES, []) + tail.get(Block.GAUGES, [])
        self._closed_until = _last_end(payloads, start)
        noted = (note.time for note in notes if note.time < start + MAX_SECONDS)
        self.draft.end = max(self._closed_until, _last_end(tail, start), *noted, start)
        if not is_worker(self.draft):
            self.draft.spans = self._rows(Block.SPANS, SPAN)

    def build(self, shift: float, problems: list[str], until: float = np.inf) -> Process:
        """The process with `shift` added to its times, and without what it did after `until`. Call it once."""
        draft, readings = self.draft, self._readings

        def spans() -> Rows:
            rows = _moved(self._rows(Block.SPANS, SPAN) if is_worker(draft) else draft.spans, shift)
            return _only(rows, np.where(rows["count"] > 1, rows["start"], rows["end"]) <= until + 1e-6)

        def samples() -> Rows:
            rows = _moved(self._rows(Block.SAMPLES, SAMPLE), shift)
            return _only(rows, rows["start"] < until)

        def frames() -> Iterator[tuple[int, int, Frame]]:
            rows = map(msgspec.structs.astuple, _decode(_FRAMES, self._stored(False)[0].get(Block.FRAMES, [])))
            return ((row[0], row[1], frame_without_secrets(Frame(*row[2:]))) for row in rows)

        process = _OnDemand(spans, samples)
        process.host, process.pid, process.ppid = draft.host, draft.pid, draft.ppid
        process.start = min(draft.start + shift, MAX_SECONDS)
        process.end = max(process.start, min(draft.end + shift, MAX_SECONDS))
        if process.start < until < process.end:
            process.end = max(until, float(process.samples["end"].max(initial=until)))
        process.notes = [
            Note(note.time + shift, note.topic, note.stack, note.fields)
            for note in draft.notes
            if abs(note.time + shift) < MAX_SECONDS
        ]
        process.problems = problems
        process.stacks = Stacks(frames)
        process.gauges = Gauges(lambda: ((time + shift, values) for time, values in _decode(_GAUGES, readings)))
        return process

    def _rows(self, block_type: int, layout: np.dtype[Any]) -> Rows:
        payloads, tail = self._stored(layout is SAMPLE)
        rows = _sane(payloads.get(block_type, []), layout, self.draft.start)
        if tail:
            # A window is written before its tail is removed.
            newer = _sane(tail.get(block_type, []), layout, self.draft.start)
            rows = np.concatenate([rows, newer[newer["end"] > self._closed_until]], dtype=layout)
        # A running job may have written more since this log was first read.
        rows = _only(rows, rows["end"] <= self.draft.end) if layout is SAMPLE else rows
        return rows if (np.diff(rows["end"]) >= 0).all() else rows[np.argsort(rows["end"], kind="stable")]


class _OnDemand(Process):
    def __init__(self, spans: Callable[[], Rows], samples: Callable[[], Rows]) -> None:
        super().__init__()
        del self.spans, self.samples
        self._spans, self._samples = spans, samples

    @cached_property
    def spans(self) -> Rows:  # type: ignore[override]
        return self._spans()

    @cached_property
    def samples(self) -> Rows:  # type: ignore[override]
        return self._samples()


def read_logs(files: list[Path], problems: list[str]) -> list[Log]:
    are_few = len(files) <= MAX_FILES_IN_MEMORY

    @lru_cache(maxsize=MAX_FILES_IN_MEMORY if are_few else 4)
    def contents(file: Path, all_samples: bool) -> tuple[dict[int, _Stored], str | None]:
        return _read_file(file, None if all_samples else LAST_SAMPLES)

    # Ranks run the same code, so most of their notes are the same.
    known_fields: dict[bytes, dict[str, Any] | None] = {}
    logs, nameless = [], 0
    for file in files:
        processes, problem = contents(file, are_few)
        problems += [problem] if problem else []
        for key, (payloads, _) in processes.items():
            notes = list(_notes(payloads, known_fields))
            started = Process(notes=notes).events(events.Started)
            if not started:
                nameless += 1
                continue

            def stored(all_samples: bool, file: Path = file, key: int = key) -> _Stored:
                return contents(file, are_few or all_samples)[0].get(key, ({}, {}))

            logs.append(Log(file, started[0], notes, stored))
    if nameless:
        problems.append(f"The first block of {nameless} process(es) is lost; they are left out.")
    return logs


def _read_file(file: Path, last_samples: int | None) -> tuple[dict[int, _Stored], str | None]:
    # The tail first: if its window closes meanwhile, the rows are read twice and not missed.
    tail = file.with_suffix(TAIL_SUFFIX)
    try:
        tails = split(tail.read_bytes(), tail.name).payloads if _is_plain(tail) else {}
    except OSError:
        tails = {}
    try:
        if not _is_plain(file):
            return {}, f"{file.name} is not a plain file of at most 2 GB, and was left out."
        blocks = split(file.read_bytes(), file.name, last_samples)
    except OSError as error:
        return {}, f"{file.name} could not be read ({error.strerror})."
    damage = f"{file.name} is damaged: {blocks.damaged_bytes} bytes were skipped." if blocks.damaged_bytes else None
    return {key: (payloads, tails.get(key, {})) for key, payloads in blocks.payloads.items()}, damage


def _is_plain(file: Path) -> bool:
    return file.is_file() and file.stat().st_size <= MAX_FILE_BYTES


def _notes(payloads: _Payloads, known: dict[bytes, dict[str, Any] | None]) -> Iterator[Note]:
    for time, topic, stack, raw in _decode(_NOTES, payloads.get(Block.NOTES, [])):
        text = bytes(raw)
        if text not in known:
            try:
                known[text] = without_secrets(_FIELDS.decode(text))
            except _UNREADABLE:
                known[text] = None
        fields = known[text]
        if fields is not None:
            yield Note(time, topic, stack, fields)


def _decode(decoder: msgspec.json.Decoder[list[Any]], payloads: list[bytes]) -> Iterator[Any]:
    for payload in payloads:
        try:
            yield from decoder.decode(payload)
        except _UNREADABLE:
            continue


def _last_end(payloads: _Payloads, start: float) -> float:
    return float(_sane(payloads.get(Block.SAMPLES, [])[-LAST_SAMPLES:], SAMPLE, start)["end"].max(initial=start))


def _sane(payloads: list[bytes], layout: np.dtype[Any], start: float) -> Rows:
    rows = np.frombuffer(bytearray().join(p for p in payloads if len(p) % layout.itemsize == 0), layout)
    with np.errstate(all="ignore"):
        sane = (rows["start"] > start - 1) & (rows["start"] <= rows["end"]) & (rows["end"] < start + MAX_SECONDS)
        sane &= (rows["seconds"] >= 0) & (rows["seconds"] < MAX_SECONDS)
    return _only(rows, sane & (rows["count"] > 0) if layout is SPAN else sane)


def _moved(rows: Rows, shift: float) -> Rows:
    with np.errstate(all="ignore"):
        rows["start"] += shift
        rows["end"] += shift
        return _only(rows, (rows["start"] > -1) & (rows["end"] < MAX_SECONDS))


def _only(rows: Rows, kept: Rows) -> Rows:
    return rows if kept.all() else select(rows, kept)
