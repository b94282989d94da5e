"""Says where each of the process's threads is, when the launcher asks because no step has ended for a while.

The launcher asks by touching a file, and the sampler answers with notes. While native code keeps the GIL the sampler
cannot, so the launcher sends it a signal on which `faulthandler` writes the stacks to a file in memory.
"""

from __future__ import annotations

import os
import sys
from _weakref import ref

from . import events, likeness, linux, session, threads, wrapping
from .events import get_ident, guarded, note, reraise_if_the_jobs
from .importing import when_imported
from .stacks import here, sift
from .untouched import stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .format import RawStack

# Holds the path of the file to watch.
REQUEST_VARIABLE = "UNSTALL_WHEREABOUTS"
REQUEST_FILE = "whereabouts"
DUMP_NAME = "unstall-stacks"
# Far above those that a job gets first, and below 64, where the kernel would have to enlarge its table.
DUMP_DESCRIPTORS = range(63, 58, -1)
MAX_THREADS = 64
MAX_ENDED = 4

# Each gets the training thread's open kind of span, and returns fields for the answer.
reporters: list[Callable[[int], dict[str, object]]] = []


class _Started:
    """A thread of the job's, remembered beyond its end. It keeps neither the thread nor what that was given."""

    def __init__(self, thread: Any) -> None:
        self.thread = ref(thread)
        self.name = _name(thread)
        self.started_at = here()
        self.error: str | None = None
        target: Any = stored(thread, "_target")
        target = type(thread).run if target is None else target
        target = target.__func__ if type(target) is _Method else target
        entries = [target.__code__] if type(target) is likeness.Function else []
        self.stack = sift([(code, 0, code.co_firstlineno) for code in (*entries, type(thread)._bootstrap.__code__)])

    def is_over(self, living: dict[int, Any]) -> bool:
        thread = self.thread()
        ident = stored(thread, "_ident")
        return thread is None or (ident is not None and living.get(ident) is not thread)

    def keep_error(self) -> None:
        kind, _, traceback = sys.exc_info()
        positions = []
        while traceback is not None:
            positions.append((traceback.tb_frame.f_code, traceback.tb_lasti, traceback.tb_lineno))
            traceback = traceback.tb_next
        self.error, self.stack = getattr(kind, "__name__", None), sift(positions[::-1])


_Method = type(_Started.is_over.__get__(0))
_request = ""
_answered = 0
_main = get_ident()
_started: dict[int, _Started] = {}
# The parent's other threads as it forked. They do not exist here, and what they held is never released.
_left_behind: list[tuple[str, RawStack]] = []
_about_to_be_left: list[tuple[str, RawStack]] = []


def install(request: str) -> None:
    global _request
    _request = request
    events.at_flush.append(_answer_if_asked)
    session.before_fork.append(_before_fork)
    session.on_fork.append(_after_fork)
    when_imported("threading", _watch_threads)
    guarded(_arm_dump)


def _arm_dump() -> None:
    if not threads.DUMP_SIGNALS:
        return
    import faulthandler

    free = [number for number in DUMP_DESCRIPTORS if not linux.exists(f"self/fd/{number}")]
    try:
        memory = linux.file_in_memory(DUMP_NAME)
        if memory is None:
            return
        try:
            for number in free[:1]:
                faulthandler.register(min(threads.DUMP_SIGNALS), os.dup2(memory, number, inheritable=False))
        finally:
            os.close(memory)
    except OSError as error:  # a sandbox or a low limit on open files: a call that keeps the GIL stays unnamed
        reraise_if_the_jobs(error)


def _watch_threads(threading: Any) -> None:
    wrapping.patch(threading.Thread, "start", _remember)


def _remember(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    thread = args[0]
    report_error = stored(thread, "_invoke_excepthook")
    if report_error is None or stored(thread, "_ident") is not None:
        return
    if len(_started) >= 4 * MAX_THREADS:
        _started.pop(next(iter(_started.copy())), None)
    _started.pop(id(thread), None)  # the newest comes last, even at an old one's address
    started = _started[id(thread)] = _Started(thread)

    def keep_and_report_error(failed: Any) -> None:
        """`threading.excepthook` is the job's to replace."""
        try:
            started.keep_error()
        finally:
            report_error(failed)

    vars(thread)["_invoke_excepthook"] = keep_and_report_error


def _living() -> dict[int, Any]:
    return dict(getattr(sys.modules.get("threading"), "_active", {}))


def _with_start(stack: RawStack, thread: Any) -> RawStack:
    """The call that started a thread continues its stack, as a fork's does that of the child."""
    started = _started.get(id(thread))
    return stack + started.started_at if started and started.thread() is thread else stack


def _name(thread: Any) -> str:
    """Without addresses, settings and long words, which may be secrets."""
    words = str.__str__(stored(thread, "_name", "")).split()
    return " ".join(word for word in words if len(word) <= 30 and set(word).isdisjoint("=:/@"))[:80]


def _before_fork() -> None:
    living = _living()
    stacks = threads.other_stacks(MAX_THREADS) if len(living) > 1 else {}
    _about_to_be_left[:] = [(_name(living.get(i)), _with_start(stack, living.get(i))) for i, stack in stacks.items()]


def _after_fork() -> None:
    global _main, _answered
    _main, _answered = get_ident(), 0
    _left_behind[:] = _about_to_be_left
    _started.clear()


def _answer_if_asked() -> None:
    global _answered
    try:
        asked = os.stat(_request).st_mtime_ns
    except OSError as error:
        reraise_if_the_jobs(error)
        return
    if asked != _answered:
        _answered = asked
        _answer()


def _answer() -> None:
    sampler, living = session.sampler, _living()
    if sampler is None:
        return
    training, kind = sampler.training
    for ident, stack in threads.other_stacks(MAX_THREADS).items():
        thread = living.get(ident)
        note(
            "thread",
            _with_start(stack, thread),
            name=_name(thread),
            tid=os.getpid() if ident == _main else stored(thread, "_native_id"),
            trains=ident == training,
            daemon=stored(thread, "_daemonic") is True,
        )
    for name, stack in _left_behind:
        note("thread", stack, name=name, state="left-behind")
    ended = [each for each in _started.copy().values() if each.is_over(living)]
    ended = [each for each in ended if each.error or any(line for _, _, line in each.stack)]
    for each in sorted(ended, key=lambda each: each.error is not None)[-MAX_ENDED:]:
        note("thread", each.stack + each.started_at, name=each.name, state="ended", error=each.error)
    fields: dict[str, object] = {}
    for reporter in reporters:
        fields.update(guarded(reporter, kind) or {})
    note("answer", (), kind=kind, **fields)
    guarded(sampler.flush)
