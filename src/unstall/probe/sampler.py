"""The probe's thread: samples stacks, drains the buffers and writes the recording."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys
import time
from _thread import allocate_lock, get_ident, get_native_id, start_new_thread  # gevent replaces these later
from itertools import starmap

from . import events, gc_headroom, linux, threads, vitals
from .events import guarded, now
from .format import Kind
from .sampling_rate import SHORTEST_INTERVAL_S, SamplingRate
from .stacks import StackTable
from .timeline import Timeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .format import RawStack
    from .journal import Journal

FLUSH_S = 0.4
PATIENCE_S = 5.0

# Called last of all for each sample, with its stack and its kind of span.
after_sample: list[Callable[[RawStack, int], None]] = []


class _SamplerThread:
    """One thread of the sampler, which is stopped for each fork. The flags hold its state and the locks only wake
    whoever waits, since a signal handler of the job's may raise between any two lines."""

    def __init__(self, previous: _SamplerThread | None) -> None:
        self.previous = previous
        self.ident: list[int] = []  # empty until it has been started
        self.ending = self.ended = False
        self.native_id = 0
        self.wake_sampler, self.wake_job = allocate_lock(), allocate_lock()
        self.wake_sampler.acquire()
        self.wake_job.acquire()


class Sampler:
    def __init__(self, journal: Journal, start: float) -> None:
        self.switch_interval = threads.SwitchInterval()
        self.others_at_work = not threads.CAN_SEE_OTHERS  # for all that is known
        self.gc_seconds_in_loop = 0.0
        self._journal = journal
        self._main_thread = get_ident()
        self._stacks = StackTable()
        self._timeline = Timeline(self._stacks, self._main_thread, start)
        self._sampled = self._flushed = start
        self._due = start + SHORTEST_INTERVAL_S
        self._stack_reader = threads.StackReader()
        self._cpu_clock = linux.cpu_clock(self._main_thread)
        self._cpu_seen = time.thread_time()
        self._own_cpu = self._own_cpu_seen = 0.0
        self._rate = SamplingRate(start, seed=os.getpid())
        self._patience = PATIENCE_S
        self._has_sampled = False
        self._thread: _SamplerThread | None = None
        if not threads.CAN_SEE_OTHERS:
            events.note("no_stacks")

    @property
    def training(self) -> tuple[int, int]:
        """The thread that trains, and its open kind of span."""
        return self._timeline.thread, self._timeline.open_kind

    def start(self) -> None:
        if self._thread is None or self._thread.ending:
            self._thread = _SamplerThread(self._thread)
        if self._thread.ident:
            return
        # Asked for first: the call that blocks may also run a handler that raises, and then returns nothing.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
        try:
            # The new thread inherits the mask; it must not take a signal that the job waits for with sigwait.
            _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals() - threads.DUMP_SIGNALS)
            self._thread.ident.extend(starmap(start_new_thread, [(self._run, (self._thread,))]))  # in one instruction
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def pause(self) -> bool:
        """End the thread. False if it is stuck, say on a file system, and still owns the buffers."""
        if self._thread is not None and not self._thread.ident:
            self._thread = self._thread.previous
        thread = self._thread
        if thread is None:
            return True
        if not thread.ending:
            thread.ending = True
            thread.wake_sampler.release()
        if not thread.ended:
            thread.wake_job.acquire(True, self._patience)
        self._patience = PATIENCE_S if thread.ended else 0.0  # the job waits for a stuck one only once
        self.switch_interval.restore()
        if thread.ended and sys.version_info >= (3, 12):
            # `os.fork` counts the threads that the kernel knows, and this one is on its last instructions.
            deadline = now() + 1
            while linux.exists(f"self/task/{thread.native_id}") and now() < deadline:
                time.sleep(0.0001)
        return thread.ended

    def finish(self) -> None:
        if self.pause():
            guarded(self._timeline.replay, now())
            events.note("exit", environment=vitals.environment())
            self.flush(final=True)

    def _run(self, thread: _SamplerThread) -> None:
        try:
            thread.native_id = get_native_id()
            while thread.previous is not None and not thread.previous.ended:
                thread.previous.wake_job.acquire(True, SHORTEST_INTERVAL_S)
            thread.previous, self._own_cpu_seen = None, 0.0
            # Outside `_work`, nothing here makes an object that the collector counts: not even `max` does.
            while not thread.ending:
                # The time that is due outlives the thread, so a job that forks all the time is sampled too.
                wait = self._due - now()
                if wait <= 0 or not thread.wake_sampler.acquire(True, wait):
                    self._work()
            self._own_cpu += time.thread_time() - self._own_cpu_seen
        finally:
            thread.ended = True
            thread.wake_job.release()

    def _work(self) -> None:
        gc_headroom.make()
        try:
            self._has_sampled = True
            guarded(self._sample if threads.CAN_SEE_OTHERS else self._sample_without_stack)
            if now() - self._flushed >= FLUSH_S:
                self._meter_self()
                self._flushed = now()
                guarded(self.flush)
                self._rate.note_steps(self._flushed, self._journal.steps.done)
                for listener in events.at_flush:
                    guarded(listener)
            self._due = now() + self._rate.next_interval(self._sampled)
        finally:
            gc_headroom.give_back()

    def _sample(self) -> None:
        timeline = self._timeline
        thread = timeline.thread
        time_now, stack, others = self._stack_reader.snapshot(thread)
        timeline.replay(time_now)
        if not stack and thread == timeline.thread:
            timeline.follow(self._main_thread)
        timeline.sample(time_now, self._stacks.number(stack), self._training_cpu())
        for other in others[:4]:
            timeline.sample_background(self._sampled, time_now, self._stacks.number(other))
        for listener in events.at_sample:
            guarded(listener, stack, timeline.open_kind, time_now - self._sampled, self._stack_reader.offset)
        self._sampled = time_now
        self.others_at_work = bool(others)
        self.switch_interval.update(self.others_at_work)
        for follower in after_sample:
            guarded(follower, stack, timeline.open_kind)

    def _sample_without_stack(self) -> None:
        self._sampled = now()
        self._timeline.replay(self._sampled)
        self._timeline.sample(self._sampled, 0, self._training_cpu())

    def _training_cpu(self) -> float | None:
        if self._cpu_clock is None or self._timeline.thread != self._main_thread:
            return None
        seen, self._cpu_seen = self._cpu_seen, time.clock_gettime(self._cpu_clock)
        return self._cpu_seen - seen

    def _meter_self(self) -> None:
        seen, self._own_cpu_seen = self._own_cpu_seen, time.thread_time()
        self._own_cpu += self._own_cpu_seen - seen
        self._rate.note_cost(self._sampled, (self._own_cpu_seen - seen) / (now() - self._flushed))

    def _read_own_cpu(self) -> dict[str, float]:
        return {"probe_cpu_s": self._own_cpu}

    def flush(self, final: bool = False) -> None:
        # Each part is guarded, so that the note about its fault is still written.
        spans, samples = guarded(self._timeline.take, final) or ([], [])
        first_step = self._timeline.first_step
        if first_step is not None:
            self.gc_seconds_in_loop += sum(row[2] for row in samples if row[5] == Kind.GC and row[0] > first_step)
        gauges: dict[str, float] = {}
        # A process that ends before its first sample has used nothing worth reading.
        for reader in (self._read_own_cpu, vitals.read, *events.gauge_readers) if self._has_sampled else ():
            gauges.update(guarded(reader) or {})
        notes = []
        while events.notes:
            noted, topic, stack, fields = events.notes.popleft()
            if "stacks" in fields:  # a note with more than one
                fields["stacks"] = [guarded(self._stacks.number, each) or 0 for each in fields["stacks"]]
            notes.append((noted, topic, guarded(self._stacks.number, stack) or 0, fields))
        frames, self._stacks.unwritten = self._stacks.unwritten, []
        self._journal.write(now(), notes, frames, spans, samples, gauges, final)
