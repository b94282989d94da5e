"""How far a device lagged behind its host, at each of the probe's marks."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...probe.libraries._device_queue import Mark
from ...recording import events
from ...recording.device_marks import DeviceMarks
from ...recording.intervals import Intervals
from ...recording.model import SAMPLE, Kind, Process, Rows

ROUNDING_S = 5e-6


class NextMark(NamedTuple):
    delay: Rows  # infinite where there is none
    backlog: Rows
    follows_sample: Rows


class Backlog:
    def __init__(self, process: Process) -> None:
        notes = [note for note in process.events(DeviceMarks) if len(note.marks) >= 3]
        tables = [np.reshape(note.marks[: len(note.marks) // 3 * 3], (-1, 3)).astype(float) for note in notes]
        began = np.array([note.time - note.age for note in notes])
        table = np.concatenate([np.zeros((0, 3)), *tables])
        # Rounding must not turn their order round.
        self._recorded = np.maximum.accumulate(np.repeat(began, [len(each) for each in tables]) + table[:, 0] / 1e6)
        self._backlogs, self._kinds = np.maximum(table[:, 1], 0) / 1e6, table[:, 2]
        self._done = np.maximum.accumulate(self._recorded + self._backlogs)
        self._stacks = np.array(
            [
                stack
                for note, own in zip(notes, tables, strict=True)
                for stack in [*note.stacks, *[0] * len(own)][: (own[:, 2] == Mark.AFTER_EXCHANGE).sum()]
            ]
        )
        self._exchanged = process.gauges.series.get("device_exchange_s") if notes else None
        self._last_step = float(process.spans_of(Kind.BACKWARD)["end"].max(initial=0.0)) if notes else 0.0
        self.has_marks = bool(notes)

        # Earlier versions noted only these two.
        queues = process.events(events.DeviceQueue)
        watched = _stretches([queue.time - before for queue in queues for before in queue.watched])
        busy = _stretches([queue.time - before for queue in queues for before in queue.busy])
        until = began + [each[-1, 0] / 1e6 for each in tables]
        self.watched = Intervals(
            np.append(watched[:, 0], began), np.append(watched[:, 1], until + ROUNDING_S), bridge=1e-3
        )
        # When the queue is known to have held work.
        self.busy = Intervals(busy[:, 0], busy[:, 1]) | Intervals(self._recorded, self._recorded + self._backlogs)

    def after(self, times: Rows) -> NextMark:
        if not self.has_marks:
            return NextMark(np.full(len(times), np.inf), np.zeros(len(times)), np.zeros(len(times), bool))
        index = np.minimum(np.searchsorted(self._recorded, times), len(self._recorded) - 1)
        known = self.watched.holds(times) & (self._recorded[index] >= times)
        delay = np.where(known, self._recorded[index] - times, np.inf)
        return NextMark(delay, self._backlogs[index] * known, known & (self._kinds[index] == Mark.SAMPLE))

    def device_clock(self, times: Rows) -> Rows:
        """When the device had done all that the host had queued by each of these rising times."""
        if not self.has_marks:
            return times
        latest = np.searchsorted(self._recorded, times, side="right") - 1
        done = np.where(latest >= 0, self._done[latest], -np.inf)
        # The loop's own mark comes straight after a pass or an update, unless the launch queue holds it up.
        of_loop = np.append(np.flatnonzero(np.isin(self._kinds, (Mark.LOOP, Mark.AFTER_EXCHANGE))), -1)
        own = of_loop[np.searchsorted(self._recorded[of_loop[:-1]], times - ROUNDING_S)]
        is_behind = (own >= 0) & (self._backlogs[own] > 0) & self.watched.holds(times)
        return np.asarray(np.maximum.accumulate(np.maximum(times, np.where(is_behind, self._done[own], done))))

    @cached_property
    def exchanges(self) -> Rows:
        """When the training stream stood in a collective, or waited for one. Each row has its stack, or 0."""
        ends = np.flatnonzero(self._kinds == Mark.AFTER_EXCHANGE)
        begins = np.flatnonzero(self._kinds == Mark.BEFORE_EXCHANGE)
        if not len(begins) or not len(ends):
            return np.zeros(0, SAMPLE)
        begin = begins[np.maximum(np.searchsorted(begins, ends) - 1, 0)]
        rows = np.zeros(len(ends), SAMPLE)
        rows["start"], rows["end"], rows["stack"] = self._done[begin], self._done[ends], self._stacks
        rows["seconds"], rows["kind"] = rows["end"] - rows["start"], Kind.RANK_WAIT
        first, last = (self.watched.index(self._recorded[each] - 1e-7) for each in (begin, ends))
        return np.asarray(rows[(begin < ends) & (first == last)])  # else a note between the two was thinned out

    @cached_property
    def all_exchanges(self) -> Rows:
        """With a sum for each stretch of a long run whose marks were not kept."""
        if self._exchanged is None or not len(self.exchanges):
            return self.exchanges
        unwatched = Intervals(self.watched.starts[:1], [self._last_step]) - self.watched
        sums = np.zeros(len(unwatched), SAMPLE)
        sums["start"], sums["end"], sums["kind"] = unwatched.starts, unwatched.ends, Kind.RANK_WAIT
        sums["seconds"] = np.interp(unwatched.ends, *self._exchanged) - np.interp(unwatched.starts, *self._exchanged)
        rows = np.concatenate([self.exchanges, sums])
        return np.asarray(rows[np.argsort(rows["end"], kind="stable")])


def _stretches(times: list[float]) -> Rows:
    return np.reshape(times[: len(times) // 2 * 2], (-1, 2))


_known: WeakKeyDictionary[Process, Backlog] = WeakKeyDictionary()


def backlog_of(process: Process) -> Backlog:
    if process not in _known:
        _known[process] = Backlog(process)
    return _known[process]
