"""Appends one process's blocks to the recording: every row at first, then sums over widening windows."""

from __future__ import annotations

import os
from itertools import starmap

from .events import latest_gauges, now, reraise_if_the_jobs
from .format import SAMPLE, SPAN, SUFFIX, TAIL_SUFFIX, Block, encode_block, encode_json
from .step_count import StepCount
from .window import Batch, Window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .timeline import SampleRow, SpanRow

DETAILED_ROWS = 24_000
# From this age on, rows go to the file in batches, since reading costs by the block.
BATCH_AFTER_S = 20.0
BATCHES_PER_AGE = 50
WINDOWS_PER_AGE = 100
WIDEST_WINDOW_S = 120.0
# Later on, every rank keeps the same few steps whole, each time the run has grown by a tenth.
BURST_STEPS = 32
BURST_ROWS = 2_000
# A file that outgrows this gets wider windows: 34 MB in a week.
ALLOWED_BYTES = 4_000_000
ALLOWED_BYTES_PER_S = 50
# 10 MB in a week, for all the workers of a rank.
ALLOWED_SHARED_BYTES_PER_S = 10
# Every note of a topic is kept up to this count; after that they thin out.
NOTES_PER_TOPIC = 256
MAX_UNWRITTEN_BYTES = 2_000_000

# Set by `unstall run --steps`, whose launcher looks for this file.
STEP_LIMIT_VARIABLE = "UNSTALL_STEP_LIMIT"
LIMIT_REACHED = "limit-reached"
TIME_LIMIT_VARIABLE = "UNSTALL_TIME_LIMIT"
STOPPING_FOLDER = "stopping"
CRASHES_VARIABLE = "UNSTALL_CRASHES"
# Set for processes on hosts where no launcher has made the folder.
MAKE_FOLDER_VARIABLE = "UNSTALL_MAKE_FOLDER"

# This process's own.
latest: Journal | None = None


def append(path: str, data: bytes) -> int:
    """Returns the file's size. Opens it anew each time: the job may close every descriptor and reuse ours."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    try:
        if os.write(descriptor, data) < len(data):
            raise OSError("the disk is full")
        return os.lseek(descriptor, 0, os.SEEK_CUR)
    finally:
        os.close(descriptor)


def note_at_once(topic: str, at: float | None = None, **fields: object) -> None:
    """From any thread, for what must be known of a process even if it does not live until the next flush."""
    if latest is not None and latest.pid == os.getpid():  # else it is a child that is not recorded
        latest.write_note(at or now(), topic, fields)


class Journal:
    def __init__(self, path: str, key: int, start: float, shared: bool = False) -> None:
        global latest
        latest = self
        self.path, self.pid = path, os.getpid()
        self._key = key
        self._start = start
        self.is_shared = shared
        # Holds the rows of the open window, so that a kill loses a moment and not the whole window.
        self._tail = None if shared else path[: -len(SUFFIX)] + TAIL_SUFFIX
        self._tail_in_use = False
        self._rows_left = DETAILED_ROWS // 8 if shared else DETAILED_ROWS
        self._open: Batch | Window | None = None
        self._last_window: Window | None = None
        limit = os.environ.get(STEP_LIMIT_VARIABLE, "")
        self.steps = StepCount(int(limit) if limit.isdecimal() else 0)
        self._burst_from = 0
        self._burst_rows_left = BURST_ROWS
        self._topics: dict[str, int] = {}
        self._unwritten = b""
        self._bytes = 0
        if os.environ.get(MAKE_FOLDER_VARIABLE):
            _attempt(os.makedirs, os.path.dirname(path), 0o777, True)

    def write(
        self,
        time: float,
        notes: Sequence[tuple[float, str, int, dict[str, Any]]] = (),
        frames: Sequence[object] = (),
        spans: Sequence[SpanRow] = (),
        samples: Sequence[SampleRow] = (),
        gauges: dict[str, float] | None = None,
        final: bool = False,
    ) -> None:
        latest_gauges.update(gauges or {})
        notes = [note for note in notes if self._keeps(note[1])]
        below_limit = self.steps.limit_reached_at is None
        self.steps.add(spans)
        reached_at = self.steps.limit_reached_at if below_limit else None
        if reached_at is not None:
            notes.append((reached_at, "step_limit", 0, {}))
        data = essential = self._json(Block.FRAMES, frames) + self._json(Block.NOTES, notes)

        whole = self._keeps_whole(len(spans) + len(samples) + 1) or reached_at is not None
        stale_tail = False
        if self._open is not None and whole != isinstance(self._open, Batch):
            data += self._rows(time, *self._open.close(), None)
            self._open, stale_tail = None, True
        if self._open is None:
            self._open = Batch(time) if whole else Window(time, self._last_window)
            self._last_window = self._open if isinstance(self._open, Window) else None
        self._open.add(spans, samples)
        if final or reached_at is not None or time - self._open.opened >= self._width(time - self._start, whole):
            data += self._rows(time, *self._open.close(), gauges)
            self._open, stale_tail = None, True
        self._append(data, essential)

        if self._tail and stale_tail and self._tail_in_use:
            _attempt(os.unlink, self._tail)
        self._tail_in_use = self._open is not None
        if self._tail and self._tail_in_use:
            _attempt(append, self._tail, self._rows(time, spans, samples, gauges))
        if reached_at is not None:
            _attempt(append, os.path.join(os.path.dirname(self.path), LIMIT_REACHED), b"")

    def write_note(self, time: float, topic: str, fields: dict[str, object]) -> None:
        _attempt(append, self.path, self._json(Block.NOTES, [(time, topic, 0, fields)]))

    def _keeps_whole(self, rows: int) -> bool:
        in_burst = self._burst_from <= self.steps.done > 0 and self._burst_rows_left > 0
        whole = in_burst or self._rows_left > 0
        self._rows_left -= rows
        self._burst_rows_left -= rows * in_burst
        while self.steps.done > self._burst_from + BURST_STEPS:
            self._burst_from += max(4 * BURST_STEPS, self._burst_from // 10)
            self._burst_rows_left = BURST_ROWS
        return whole

    def _width(self, age: float, whole: bool) -> float:
        if whole:
            return 0.0 if age < BATCH_AFTER_S else min(WIDEST_WINDOW_S, age / BATCHES_PER_AGE)
        width = min(WIDEST_WINDOW_S, age / WINDOWS_PER_AGE) * (16 if self.is_shared else 1)
        rate = ALLOWED_SHARED_BYTES_PER_S if self.is_shared else ALLOWED_BYTES_PER_S
        return width + max(0.0, (self._bytes - ALLOWED_BYTES) / rate - age)

    def _keeps(self, topic: str) -> bool:
        count = self._topics[topic] = self._topics.get(topic, 0) + 1
        return topic in ("source", "thread", "answer") or count % (1 << (count // NOTES_PER_TOPIC).bit_length()) == 0

    def _json(self, block_type: int, rows: Sequence[object]) -> bytes:
        return encode_block(block_type, self._key, encode_json(rows).encode()) if rows else b""

    def _rows(
        self, time: float, spans: Sequence[SpanRow], samples: Sequence[SampleRow], gauges: dict[str, float] | None
    ) -> bytes:
        data = self._json(Block.GAUGES, [(time, gauges)] if gauges else ())
        for block_type, layout, rows in ((Block.SPANS, SPAN, spans), (Block.SAMPLES, SAMPLE, samples)):
            if rows:
                data += encode_block(block_type, self._key, b"".join(starmap(layout.pack, rows)))
        return data

    def _append(self, data: bytes, essential: bytes) -> None:
        """A full disk or a lost folder costs rows. Frames and notes wait, since later rows refer to them."""
        if not data and not self._unwritten:
            return
        try:
            self._bytes = append(self.path, self._unwritten + data)
            self._unwritten = b""
        except OSError as error:
            reraise_if_the_jobs(error)
            if len(self._unwritten) < MAX_UNWRITTEN_BYTES:
                self._unwritten += essential


def _attempt(action: Any, *args: Any) -> None:
    try:
        action(*args)
    except OSError as error:
        reraise_if_the_jobs(error)
