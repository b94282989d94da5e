"""Passes each signal on to the job exactly once."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

from ..probe import linux

# With those that schedulers send as a warning of the time limit.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGURG")
FORWARDED = tuple(signal.Signals[name] for name in _NAMES)
# A scheduler signals the processes of a job one by one.
BROADCAST_WAIT_S = 0.05
# Python runs handlers in the order of their numbers, so the witness may tell of a signal before its handler does.
HANDLER_LAG_S = 1.0

# When each signal last reached this process, for the recording.
received_at: dict[int, float] = {}


class _Witness:
    """An idle process in our group, with the signals blocked so that they stay pending where we can see them.

    A terminal, `kill -PGID` and schedulers signal the whole group, and then the job has had its own copy. So has it
    after `pkill -f train.py`, which is why the witness has the job's words on its command line.
    """

    def __init__(self, command: Sequence[str]) -> None:
        self._arguments = ["cat", "-", f"{os.devnull}/ {' '.join(command)[:4000]}"]  # a file that cannot exist
        self._process: subprocess.Popen[bytes] | None = None
        self._start()

    def _start(self) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
        try:
            with suppress(OSError, ValueError):
                self._process = subprocess.Popen(
                    self._arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def take(self, expected: int) -> set[int]:
        """The signals that it has had since the last time."""
        try:
            if expected not in self._pending():
                time.sleep(BROADCAST_WAIT_S)
            seen = self._pending()
        except IndexError:  # they cannot be seen here
            return {signal.SIGINT, signal.SIGQUIT} if os.isatty(0) else set()
        if seen:
            self.close()  # a pending signal cannot be cleared from outside
            self._start()
        return seen

    def _pending(self) -> set[int]:
        status = linux.read(f"{self._process.pid if self._process else 0}/status", 100_000).decode("latin-1")
        bits = int(status.partition("ShdPnd:")[2].split()[0], 16)
        return {number for number in FORWARDED if bits >> (number - 1) & 1}

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


class Forwarder:
    def __init__(self, command: Sequence[str]) -> None:
        self.witness = _Witness(command)
        self._job: subprocess.Popen[bytes] | None = None
        self._received: list[int] = []
        self._busy = False
        self._awaited: dict[int, float] = {}

    def forward_to(self, job: subprocess.Popen[bytes]) -> None:
        """Signals that came while it was being started are its own too."""
        if self._received:
            self.witness.take(self._received[0])
        early, self._received, self._job = self._received, [], job
        for number in early:
            job.send_signal(number)

    def receive(self, number: int, frame: FrameType | None) -> None:
        self._received.append(number)
        received_at[number] = time.monotonic()
        # A handler can interrupt a handler.
        while self._received and self._job is not None and not self._busy:
            self._busy = True
            try:
                self._pass_on(self._job)
            finally:
                self._busy = False

    def _pass_on(self, job: subprocess.Popen[bytes]) -> None:
        fresh = time.monotonic() - HANDLER_LAG_S
        broadcast = {number for number, seen in self._awaited.items() if seen > fresh}
        broadcast |= self.witness.take(self._received[0])
        received, self._received = self._received, []
        self._awaited = {n: self._awaited.get(n, time.monotonic()) for n in broadcast.difference(received)}
        for number in received:
            with suppress(OSError):
                if number not in broadcast:
                    job.send_signal(number)
                elif job.returncode is None and os.getpgid(job.pid) == job.pid:
                    os.killpg(job.pid, number)  # it has left our group, as `timeout` does


@contextmanager
def forwarding(command: Sequence[str]) -> Iterator[Forwarder]:
    """Begin before the job starts."""
    forwarder = Forwarder(command)
    # One that is ignored, as under nohup, stays so for the job.
    before = {n: signal.signal(n, forwarder.receive) for n in FORWARDED if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield forwarder
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        forwarder.witness.close()


def exit_by_signal(number: int) -> NoReturn:
    """Die as the job died, so that a shell or a scheduler sees the same."""
    import resource

    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    sys.exit(128 + number)
