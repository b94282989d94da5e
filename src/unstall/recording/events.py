"""One type for each topic of a recording's notes. Ask for them with `process.events(Type)` or `process.last(Type)`.

A new topic is a subclass of `Event`, in any module. A field that is missing or null takes its default, so a field
that is added to a released topic needs one.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct


class Place(NamedTuple):
    file: str
    line: int


CallPath = tuple[Place, ...]  # the user's lines on the stack, outermost first


class Event(Struct, frozen=True, kw_only=True):
    topic: ClassVar[str] = ""
    time: float = 0.0
    stack: int = 0

    @classmethod
    def subtypes(cls) -> "Iterator[type[Event]]":
        for subtype in cls.__subclasses__():
            yield subtype
            yield from subtype.subtypes()


# Any process


class Started(Event, frozen=True):
    topic = "process"
    host: str = ""
    pid: int = 0
    ppid: int = 0
    cwd: str = ""
    python: str = ""
    cores: int | None = None  # that it may run on
    clock: int = 0  # tells monotonic clocks apart
    epoch_offset: float = 0.0  # calendar time less monotonic time
    environment: dict[str, str] = {}


class Exited(Event, frozen=True):
    topic = "exit"
    environment: dict[str, str] = {}


class Fault(Event, frozen=True):
    """A part of the probe or the launcher failed, and was switched off."""

    topic = "fault"
    part: str
    error: str


class MissingApi(Event, frozen=True):
    topic = "missing"
    api: str


class NoStacks(Event, frozen=True):
    topic = "no_stacks"


class SourceFile(Event, frozen=True):
    topic = "source"
    file: str
    checksum: int


class StepLimit(Event, frozen=True):
    topic = "step_limit"


# The launcher


class Launched(Event, frozen=True):
    topic = "launch"
    command: list[str] = []
    version: str = ""


class JobStarted(Event, frozen=True):
    topic = "job"
    pid: int


class JobEnded(Event, frozen=True):
    topic = "ended"
    exit_code: int | None = None
    signal: str | None = None


class JobStopped(Event, frozen=True):
    """By `--steps`, `--seconds` or `--hang-timeout`."""

    topic = "stopped"
    steps: int | None = None
    seconds: float | None = None
    hung_s: float | None = None


class Checked(Event, frozen=True):
    """Added by the reader to a launcher that has not said how the job ended."""

    topic = "checked"
    alive: bool | None = None  # None on another host
    reading_s: float = 0.0


class DiskFull(Event, frozen=True):
    topic = "disk_full"


class Outline(Event, frozen=True):
    topic = "outline"
    file: str
    statements: list[tuple[int, int, str, str, int]]  # as `sources.Statement`


class Machine(Event, frozen=True):
    topic = "machine"
    cores: int | None = None
    cpu: str | None = None  # the model's name
    cpu_limit: float | None = None
    memory_bytes: float | None = None
    linux: bool = True


class Card(Event, frozen=True):
    """A GPU, as NVML describes it."""

    topic = "card"
    uuid: str
    name: str | None = None
    max_clock_mhz: float | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    memory_bytes: float | None = None


class NvmlFailed(Event, frozen=True):
    topic = "nvml_failed"
    code: int | None = None


# The training loop


class Backward(Event, frozen=True):
    topic = "backward"


class StepMark(Event, frozen=True):
    topic = "step"


class RegionName(Event, frozen=True):
    topic = "region"
    number: int
    name: str


class Optimizer(Event, frozen=True):
    topic = "optimizer"
    number: int
    name: str = ""
    elements: int = 0


class Configured(Event, frozen=True):
    """A framework's object that owns the loop was set up."""

    topic = "configured"
    what: str
    settings: dict[str, Any] = {}


class TorchSettings(Event, frozen=True):
    topic = "torch"
    version: str = ""
    threads: int | None = None
    cuda: bool = False
    anomaly: bool = False
    profiler: bool = False
    tracemalloc: bool = False
    environment: dict[str, str] = {}


class ThreadsSet(Event, frozen=True):
    topic = "threads"


class DebugMode(Event, frozen=True):
    topic = "debug_mode"
    mode: str
    slowdown: float | None = None  # of plain Python


class Hooks(Event, frozen=True):
    topic = "hooks"
    count: int
    owner: str = ""
    hook: str | None = None


class Embedding(Event, frozen=True):
    topic = "embedding"
    shape: tuple[int | None, ...]  # None where the job gave a NumPy integer


# Input


class Loader(Event, frozen=True):
    topic = "loader"
    number: int
    workers: int = 0
    workers_unknown: bool = False  # a trace shows that there are workers, but not how many
    persistent: object = False  # this and `pin_memory` are as the job gave them: only their truth counts
    pin_memory: object = False
    start_method: str | None = None
    batch_size: int | None = None
    sampler: str = ""
    dataset: str = ""


class Worker(Event, frozen=True):
    topic = "worker"


class WorkerUsesCuda(Event, frozen=True):
    topic = "worker_uses_cuda"


class Opens(Event, frozen=True):
    """The files that one stack opened while opens were counted."""

    topic = "opens"
    written: bool
    opens: int
    files: int
    bytes: int


# Memory


class GcFrozen(Event, frozen=True):
    topic = "gc_frozen"


class ObjectType(Struct, frozen=True):
    name: str
    count: int
    cyclic: bool = False
    defined: Place | None = None


class YoungObjects(Event, frozen=True):
    topic = "young_objects"
    heap_blocks: int
    types: list[ObjectType]


# Inspected steps


class TracedLine(NamedTuple):
    file: str
    line: int
    hits: int
    builds_graph: bool


class ModuleCall(Struct, frozen=True):
    path: CallPath
    module: str = ""
    count: int = 1
    outermost: bool = False
    grad: bool = False
    elements: int = 0
    shape: tuple[int, ...] | None = None
    packed: bool = False
    padding: tuple[float, float] | None = None  # the share of positions, and the share beyond the longest row
    dense_table: tuple[int, ...] | None = None
    row_pairs: int = 0  # of a frozen module: pairs of input rows compared so far, and how many were equal
    row_matches: int = 0
    same_as: CallPath | None = None  # an earlier call with the same inputs and weights
    uses: int = 0  # of a parametrized module


class LossCall(Struct, frozen=True):
    path: CallPath
    scored_at: CallPath
    classes: int
    ignored: float  # the share of targets


class StepTrace(Event, frozen=True):
    topic = "step_trace"
    complete: bool
    lines: list[TracedLine]
    calls: list[ModuleCall]
    losses: list[LossCall] = []
    passes: int = 0


class UnusedGradients(Struct, frozen=True):
    tensors: int
    elements: int
    all_elements: int
    made_at: list[tuple[CallPath, int]]  # with the number of graph nodes
    gradient_passes_through: bool
    time_share: float | None = None  # of the backward pass; not measured on a device


class CarriedTensor(Struct, frozen=True):
    """Made by an earlier step, and taken into this step's graph."""

    used_at: CallPath
    made_at: CallPath | None = None


class Graph(Event, frozen=True):
    topic = "graph"
    nodes: int
    passes: int = 0
    carried: list[CarriedTensor] = []
    unused: UnusedGradients | None = None  # of parameters that no optimizer has


class DiscardedGradients(Event, frozen=True):
    """An optimizer's gradients that were cleared before it used them. The fields are those of `UnusedGradients`."""

    topic = "discarded_gradients"
    tensors: int
    elements: int
    all_elements: int
    made_at: list[tuple[CallPath, int]]
    gradient_passes_through: bool
    time_share: float | None = None


# Devices


class Device(Event, frozen=True):
    """A GPU, as the job's framework describes it."""

    topic = "device"
    name: str = ""
    uuid: str = ""
    capability: tuple[int, ...] = ()
    architectures: tuple[str, ...] = ()
    forces_ptx: bool = False
    no_ptx_cache: bool = False
    eager_loading: bool = False


class DeviceQueue(Event, frozen=True):
    """Times are seconds before the event."""

    topic = "device_queue"
    watched: list[float]
    busy: list[float]  # start, end, start, ...


class CudnnBenchmark(Event, frozen=True):
    topic = "cudnn_benchmark"


class NewShape(Event, frozen=True):
    topic = "new_shape"
    shapes: int  # so far
    shape: tuple[int, ...] = ()


class DataParallel(Event, frozen=True):
    topic = "data_parallel"
    devices: int


class ProfileRequested(Event, frozen=True):
    topic = "profile_requested"


class ProfileSkipped(Event, frozen=True):
    topic = "profile_skipped"


class Profile(Event, frozen=True):
    topic = "profile"
    file: str
    passes: int = 0


# Ranks


class Rank(Event, frozen=True):
    topic = "rank"
    rank: int
    world_size: int | None = None


class RankFailed(Event, frozen=True):
    topic = "rank_failed"
    pid: int
    status: int
    rank: int | None = None


class Ddp(Event, frozen=True):
    topic = "ddp"
    find_unused_parameters: object = False  # as the job gave it


# Builds and their caches


class Built(Event, frozen=True):
    """An extension was built or loaded, or an MXNet block hybridized. `time` is when that ended."""

    topic = "build"
    system: str
    seconds: float
    number: int = 0  # events thin out in a long run: the gaps tell how many each stands for
    id: str | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None
    forward: bool = True
    earlier_versions: int = 0
    reason: str = ""
    guard: tuple[str | None, int | None] = (None, None)
    failure: str | None = None
    cache: Literal["hit", "miss"] | None = None
    cache_hits: int | None = None
    cache_misses: int | None = None
    why: str | None = None
    detail: str | None = None
    folder: str | None = None
    waited: bool = False
    cacheable_s: float = 0.0
    saved_s: float | None = None
    # Of a hybridized MXNet block.
    nodes: int = 0
    convolutions: int = 0
    passes_s: float = 0.0
    imported: bool = False
    device: str = "cpu"
    fusion: bool = False
    autotune: bool = False


class Compiled(Built, frozen=True):
    """By torch.compile or jax.jit."""

    topic = "compile"


class BuildLine(Event, frozen=True):
    """Only there so that the recording keeps the text of its stack's line."""

    topic = "build_line"


class FreshFolder(Event, frozen=True):
    topic = "fresh_folder"
    folder: str


class ExtensionLoad(Event, frozen=True):
    topic = "extension"
    name: str


class LockWait(Event, frozen=True):
    topic = "lock_wait"
    path: str


class LockTakenOver(Event, frozen=True):
    topic = "lock_taken_over"
    path: str


class StaleLock(Event, frozen=True):
    topic = "stale_lock"
    path: str
    idle_s: float = 0.0
