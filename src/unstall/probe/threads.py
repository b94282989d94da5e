"""Looks at the job's threads from the sampler's, without changing how they behave."""

from __future__ import annotations

import gc
import sys
from _functools import partial  # type: ignore[import-not-found]
from _operator import attrgetter, methodcaller
from itertools import accumulate, chain, islice, repeat, takewhile

from . import linux
from .events import get_ident, now
from .stacks import capture, sift

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .format import RawStack

MAX_OTHER_THREADS = 32
SHORT_SWITCH_S = 0.0001
# How long the usual interval stays after a sign that threads are at work.
HOLD_OFF_S = 0.25

# Without the GIL, reading a frame while its thread runs crashes the interpreter. An extension's import may switch the
# GIL on for a moment only, so what counts is whether the user has asked for it.
CAN_SEE_OTHERS = "t" not in getattr(sys, "abiflags", "") or getattr(sys.flags, "gil", None) == 1
# The sampler's thread blocks all signals but this one, with which the launcher asks for `whereabouts`.
DUMP_SIGNALS = {linux.SPARE_SIGNAL} if linux.SPARE_SIGNAL and CAN_SEE_OTHERS else set()

_call = methodcaller("__call__")
_position = attrgetter("f_code", "f_lasti", "f_lineno")


def _plans_to_fill(frames: dict[int, Any]) -> dict[bool, tuple[Any, ...]]:
    """What to call, by whether the collector is on. `StackReader` says why."""
    look = partial(next, map(frames.update, iter(sys._current_frames, None)))
    return {True: (gc.disable, look, gc.enable, now), False: (int, look, int, now)}


def other_stacks(most: int) -> dict[int, RawStack]:
    """Those of the oldest threads but the caller's."""
    frames: dict[int, Any] = {}
    if not CAN_SEE_OTHERS:
        return {}
    try:
        list(map(_call, chain.from_iterable(map(_plans_to_fill(frames).__getitem__, map(_call, (gc.isenabled,))))))
        del frames[get_ident()]
        return {thread: capture(frames[thread]) for thread in list(frames)[-most:]}
    finally:
        frames.clear()


class StackReader:
    """Takes the training thread's stack and the time in one chain of C callables.

    No bytecode runs within the chain, so the GIL cannot change hands: the stack is not torn, it belongs to the span
    that is open at that time, and switching the collector off cannot race with the job's own `gc.disable()`. The
    collector must be off because on Python 3.11 a collection that starts inside `_current_frames` can deadlock.
    """

    def __init__(self) -> None:
        self._frames: dict[int, Any] = {}
        self._plans = _plans_to_fill(self._frames)
        self.offset = -1  # of the innermost frame in the last snapshot; a stack keeps only those of the user's
        self._idle: dict[int, tuple[tuple[int, int, int], RawStack]] = {}

    def snapshot(self, thread: int) -> tuple[float, RawStack, list[RawStack]]:
        """The time, the thread's stack, and those of other threads that are in the user's code."""
        frames = self._frames
        plan = chain.from_iterable(map(self._plans.__getitem__, map(_call, (gc.isenabled,))))
        outwards = accumulate(chain(map(frames.pop, (thread,), (None,)), repeat("f_back")), getattr)
        try:
            taken: list[Any] = list(chain(map(_call, plan), map(_position, takewhile(bool, outwards))))
            del outwards, frames[get_ident()]
            self.offset = taken[4][1] if len(taken) > 4 else -1
            return taken[3], sift(taken[4:]), self._others() if frames else []
        finally:
            frames.clear()  # a frame that is kept keeps its tensors

    def _others(self) -> list[RawStack]:
        """Most threads of libraries stand where they stood, and need not be walked again."""
        before, self._idle = self._idle, {}
        for thread, frame in islice(self._frames.items(), MAX_OTHER_THREADS):
            place = id(frame), id(frame.f_code), frame.f_lasti
            known = before.get(thread)
            if known is None or known[0] != place or known[1]:
                stack = capture(frame)
                known = place, stack if any(entry[2] for entry in stack) else ()
            self._idle[thread] = known
        return [stack for _, stack in self._idle.values() if stack]


class SwitchInterval:
    """Work that holds the GIL for under the switch interval (5 ms) is charged to the next line that lets go.

    A short interval corrects that, but could expose races in a threaded program. So it is short only while no
    other thread is in the user's code, and never once the job has chosen an interval itself.
    """

    def __init__(self) -> None:
        self._usual = sys.getswitchinterval()
        self._short: float | None = None
        self._held_until = 0.0

    def update(self, others_at_work: bool) -> None:
        if others_at_work:
            self.hold_off()
        elif now() >= self._held_until and sys.getswitchinterval() == self._usual:
            sys.setswitchinterval(SHORT_SWITCH_S)
            self._short = sys.getswitchinterval()

    def hold_off(self) -> None:
        self._held_until = now() + HOLD_OFF_S
        self.restore()

    def restore(self) -> None:
        if sys.getswitchinterval() == self._short:
            sys.setswitchinterval(self._usual)
