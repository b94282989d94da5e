"""One model of a run, whatever it was read from. Times are seconds since the launch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..probe.format import Kind
from .device import DeviceTimeline
from .events import Checked, Event, Exited, JobStopped, Place, Started, TorchSettings
from .sources import Sources

__all__ = ["SAMPLE", "SPAN", "Frame", "Gauges", "Kind", "Note", "Place", "Process", "Rows", "Run", "Stacks"]

Rows = NDArray[Any]
_E = TypeVar("_E", bound=Event)

# A row with a count above 1 sums that many spans between its start and end.
SPAN = np.dtype(
    {
        "names": ["start", "end", "seconds", "count", "site", "kind", "parent", "raised"],
        "formats": ["<f8", "<f8", "<f4", "<u4", "<u4", "u1", "u1", "u1"],
        "itemsize": 32,
    }
)
# Leaving out Kind.BACKGROUND, a process's samples add up to its lifetime.
SAMPLE = np.dtype(
    {
        "names": ["start", "end", "seconds", "cpu", "stack", "kind"],
        "formats": ["<f8", "<f8", "<f4", "<f4", "<u4", "u1"],
        "itemsize": 32,
    }
)


def select(rows: Rows, kept: Rows) -> Rows:
    """As `rows[kept]`, which copies field by field and takes several times as long."""
    return rows.take(np.flatnonzero(kept))


def is_among(kinds: Rows, wanted: Iterable[int]) -> Rows:
    """As `np.isin`, for a column of kinds."""
    return np.asarray(reduce(np.logical_or, (kinds == kind for kind in wanted), np.zeros(len(kinds), bool)))


class Frame(NamedTuple):
    """A library's frame has line 0, and a file name that starts at its package."""

    file: str
    function: str
    line: int = 0
    text: str = ""
    expression: str = ""  # the part of the line that was running, where Python tells
    operation: str = ""  # what its instruction was running, such as "time.sleep", ".item" or "in"; from format 2

    @property
    def is_user(self) -> bool:
        return self.line > 0

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)


class Stacks:
    """A tree of frames, decoded on first use. Stack 0, and any that was lost, is empty."""

    MAX_DEPTH = 1000

    def __init__(self, nodes: Callable[[], Iterable[tuple[int, int, Frame]]] = tuple) -> None:
        """`nodes` yields (number, parent's number, frame)."""
        self._decode = nodes
        self._known: dict[int, tuple[Frame, ...]] = {0: ()}

    @cached_property
    def nodes(self) -> dict[int, tuple[int, Frame]]:
        return {number: (parent, frame) for number, parent, frame in self._decode() if 0 <= parent < number}

    @cached_property
    def have_operations(self) -> bool:
        """False in format 1, a trace and an attach, where an empty `Frame.operation` says nothing."""
        return any(frame.operation for _, frame in self.nodes.values())

    def __getitem__(self, stack: int) -> tuple[Frame, ...]:
        """Outermost frame first."""
        inner: list[Frame] = []
        node = stack
        while node not in self._known and node in self.nodes and len(inner) < self.MAX_DEPTH:
            node, frame = self.nodes[node]
            inner.append(frame)
        frames = self._known[stack] = (self._known.get(node, ()) + tuple(reversed(inner)))[-self.MAX_DEPTH :]
        return frames

    def add(self, frames: Iterable[Frame], node: int = 0) -> int:
        """The number of a stack, for runs that are built rather than read. It continues the stack `node`."""
        for frame in frames:
            if (node, frame) not in self._numbers:
                self._numbers[node, frame] = len(self.nodes) + 1
                self.nodes[len(self.nodes) + 1] = node, frame
            node = self._numbers[node, frame]
        return node

    @cached_property
    def _numbers(self) -> dict[tuple[int, Frame], int]:
        return {node: number for number, node in self.nodes.items()}


class Gauges:
    """Readings over time, decoded on first use."""

    def __init__(self, readings: Callable[[], Iterable[tuple[float, dict[str, float | None]]]] = tuple) -> None:
        self._decode = readings

    @cached_property
    def series(self) -> dict[str, tuple[Rows, Rows]]:
        """Name to (times, values)."""
        points: dict[str, list[tuple[float, float]]] = {}
        for time, values in self._decode():
            for name, value in values.items():
                if value is not None:
                    points.setdefault(name, []).append((time, value))
        tables = {name: np.array(sorted(pairs)) for name, pairs in points.items()}
        return {name: (table[:, 0], table[:, 1]) for name, table in tables.items()}

    def last(self, name: str) -> float | None:
        return float(self.series[name][1][-1]) if name in self.series else None

    def rise(self, name: str, start: float, end: float) -> float | None:
        """How much a counter rose between two times; None if it was not read."""
        if name not in self.series:
            return None
        before, after = np.interp([start, end], *self.series[name])
        return float(after - before)


@dataclass(frozen=True)
class Note:
    """An event as it is stored. Read it through `Process.events`."""

    time: float
    topic: str
    stack: int = 0
    fields: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, event: Event) -> "Note":
        fields = msgspec.to_builtins(event)
        return cls(fields.pop("time"), event.topic, fields.pop("stack"), fields)

    def decode(self, kind: type[_E]) -> _E:
        given = {name: value for name, value in self.fields.items() if value is not None}
        return msgspec.convert({**given, "time": float(self.time), "stack": int(self.stack)}, kind)


@dataclass(eq=False)
class Process:
    """A Python process of the job, or a launcher."""

    host: str = ""
    pid: int = 0
    ppid: int = 0
    start: float = 0.0
    end: float = 0.0
    spans: Rows = field(default_factory=lambda: np.zeros(0, SPAN))  # by end time
    samples: Rows = field(default_factory=lambda: np.zeros(0, SAMPLE))  # by end time
    notes: list[Note] = field(default_factory=list)
    stacks: Stacks = field(default_factory=Stacks)
    gauges: Gauges = field(default_factory=Gauges)
    device: DeviceTimeline | None = None  # where a profiler trace gave one
    problems: list[str] = field(default_factory=list)  # the reader gives it the run's own list

    def events(self, kind: type[_E]) -> list[_E]:
        """In the order written. A note that does not fit the type is left out, and named in `problems`."""
        if kind not in self._events:
            decoded = []
            for note in self._by_topic.get(kind.topic, ()):
                try:
                    decoded.append(note.decode(kind))
                except msgspec.ValidationError as error:
                    problem = f'A damaged "{kind.topic}" event was left out'
                    if not any(known.startswith(problem) for known in self.problems):
                        self.problems.append(f"{problem}: {str(error)[:200]}.")
            self._events[kind] = decoded
        return self._events[kind]

    def last(self, kind: type[_E]) -> _E | None:
        return next(reversed(self.events(kind)), None)

    def decode_events(self) -> None:
        """Finds the damaged notes now, rather than when they are first asked for."""
        for kind in Event.subtypes():
            if kind.topic in self._by_topic:
                self.events(kind)

    @cached_property
    def _events(self) -> dict[type[Event], list[Any]]:
        return {}

    def spans_of(self, *kinds: int) -> Rows:
        return select(self.spans, is_among(self.spans["kind"], kinds))

    @cached_property
    def _by_topic(self) -> dict[str, list[Note]]:
        topics: dict[str, list[Note]] = {}
        for note in self.notes:
            topics.setdefault(note.topic, []).append(note)
        return topics

    @cached_property
    def environment(self) -> dict[str, str]:
        """The documented variables, as last seen: some launchers set them in a process that is already running."""
        readings = self.events(Started) + self.events(TorchSettings) + self.events(Exited)
        return {name: value for reading in readings for name, value in reading.environment.items()}


@dataclass(eq=False)
class Run:
    wall_s: float
    processes: list[Process] = field(default_factory=list)
    launchers: list[Process] = field(default_factory=list)  # one per `unstall run`; their gauges are the machine's
    sources: Sources = field(default_factory=Sources)
    command: list[str] = field(default_factory=list)
    cwd: str = ""
    exit_code: int | None = None
    signal: str | None = None
    # A trace or an attach covers a short window, not the whole job.
    origin: Literal["recording", "trace", "attach"] = "recording"
    # Sentences for the user on what is missing or damaged.
    problems: list[str] = field(default_factory=list)
    # The few steps of a recording that were also taken with torch.profiler.
    profile: "Run | None" = None

    @property
    def is_running(self) -> bool:
        """Some launcher has not said that the job ended, and is not known to be dead."""
        return any(check.alive is not False for launcher in self.launchers for check in launcher.events(Checked))

    @property
    def stopped(self) -> Literal["steps", "seconds", "hang-timeout"] | None:
        """Which flag of `unstall run` ended the job."""
        stops = [stop for launcher in self.launchers for stop in launcher.events(JobStopped)]
        if not stops:
            return None
        first = min(stops, key=lambda stop: stop.time)
        return "hang-timeout" if first.hung_s else "steps" if first.steps else "seconds"
