"""The functions whose time moved, from the stack samples of both sides."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ... import frameworks
from ...analysis.job import Job
from ...analysis.loop.steady import NOT_OF_THE_STEPS, Steady, seconds_within
from ...analysis.time.costs import Cost
from ...analysis.time.frames import imported_package, is_named, is_standard, package_of
from ...analysis.time.phases import Phase
from ...frameworks import common, torch
from ...probe.sampling_rate import LONGEST_INTERVAL_S
from ...recording.model import Frame, Kind
from ..comparison import FunctionMoved, Stretch
from .attribution import MOST, Amount, Part, attribute
from .naming import FileNames, is_installed

# By how much unchanged code may differ between two runs, beyond the error of sampling.
DRIFT = 0.2
MAX_WORKERS_READ = 64
# Collections and the probe interrupt whichever function happens to be running.
_NO_FUNCTIONS_OWN = (Kind.GC, Kind.PROBE)


class Call(NamedTuple):
    """A function, or below it one of the user's lines. A line is known by its text, since edits change its number."""

    file: str
    function: str
    is_users: bool = False
    text: str | None = None


_Paths = dict[tuple[Call, ...], Amount]
_IMPORT = "import "
_COLLECTING = Call("<gc>", "garbage collection")


class FunctionChanges:
    def __init__(self, before: Sequence[Job], after: Sequence[Job]) -> None:
        self._sides = before, after
        self._names = {job: FileNames(job) for job in (*before, *after)}
        self._releases: tuple[dict[str, tuple[str, str] | None], ...] = {}, {}  # of each side, by file
        self._lines: dict[Call, int] = {}
        self._calls: dict[tuple[Job, Frame], tuple[Call, ...]] = {}
        self._may_answer = cache(self._is_specific)
        # Python tells a method's class only from 3.11.
        self._by_class = len({_has_classes(job) for job in self._names}) == 1

    def within(self, stretch: Stretch) -> list[FunctionMoved]:
        """The largest change first."""
        own: _Paths = defaultdict(Amount)
        waiting: _Paths = defaultdict(Amount)
        in_workers: _Paths = defaultdict(Amount)
        for is_after, jobs in enumerate(self._sides):
            for job in jobs:
                steady = job.lead.steady
                start, end = _bounds(stretch, job, steady)
                share = 1 / len(jobs) / (steady.steps if steady and stretch == "step" else 1)
                for cost in job.path.costs:
                    if cost.phase not in (NOT_OF_THE_STEPS if stretch == "step" else (Phase.PROBE,)):
                        paths = waiting if torch.AWAITING_WORKERS.within(cost.frames) else own
                        self._add(paths, job, cost, bool(is_after), (start, end), share)
                if stretch == "step" and job.loop:
                    for cost, scale in _worker_costs(job):
                        each = scale / len(jobs) / job.loop.steps.total
                        self._add(in_workers, job, cost, bool(is_after), (0, math.inf), each)

        # Workers overlap the loop. Their change matters as far as the wait for them changed, and then explains it.
        waited = sum(amount.change for amount in waiting.values())
        of_workers = list(self._rows(in_workers, stretch, in_worker=True))
        if not any((row.after_s - row.before_s) * waited > 0 for row in of_workers):
            for path, amount in waiting.items():
                own[path].add(amount)

        def weight(row: FunctionMoved) -> float:
            return min(abs(row.after_s - row.before_s), abs(waited) if row.in_worker else math.inf)

        return sorted([*self._rows(own, stretch), *of_workers], key=weight, reverse=True)

    def _add(
        self, paths: _Paths, job: Job, cost: Cost, is_after: bool, bounds: tuple[float, float], share: float
    ) -> None:
        seconds = seconds_within(cost.samples, *bounds)
        if seconds.any():
            # A longer row is a sum of many samples, or one call that was timed from end to end.
            variance = float((seconds * np.minimum(seconds, LONGEST_INTERVAL_S)).sum())
            paths[self._path(job, cost)].add_to_side(is_after, float(seconds.sum()) * share, variance * share**2)

    def _path(self, job: Job, cost: Cost) -> tuple[Call, ...]:
        if cost.kind in _NO_FUNCTIONS_OWN:
            return (_COLLECTING,)
        if package := imported_package(cost.frames):
            return (Call(package, _IMPORT + package),)
        calls = [call for frame in cost.frames for call in self._calls_of(job, frame)]
        # A framework does not answer for the user's code that it calls back.
        last_own = max((depth for depth, call in enumerate(calls) if call.is_users), default=-1)
        return tuple(call for depth, call in enumerate(calls) if call.is_users or depth > last_own)

    def _calls_of(self, job: Job, frame: Frame) -> tuple[Call, ...]:
        if (job, frame) not in self._calls:
            file = self._names[job][frame.file] if frame.is_user else frame.file
            self._releases[job in self._sides[1]][file] = self._names[job].release(frame.file)
            name = (frame.function if self._by_class else frame.name).replace("<locals>.", "")
            calls = [Call(file, name, frame.is_user and not is_installed(frame.file))]
            if calls[0].is_users:
                calls.append(calls[0]._replace(text=frame.text or str(frame.line)))
                self._lines[calls[1]] = frame.line  # the later side's counts
            self._calls[job, frame] = tuple(calls)
        return self._calls[job, frame]

    def _rows(self, paths: _Paths, stretch: Stretch, in_worker: bool = False) -> Iterator[FunctionMoved]:
        for call, part in attribute(paths, DRIFT, self._may_answer, self._choose):
            path = part.main_path(part.amount.change)
            above = path[: path.index(call) + 1]
            line = next((each for each in reversed(above) if each.text is not None), None)
            below_line = above[above.index(line) + 1 :] if line else above
            package, *versions = self._release(call)
            yield FunctionMoved(
                name=call.function,
                file=call.file,
                package=package,
                before_version=versions[0],
                after_version=versions[1],
                stretch=stretch,
                before_s=round(part.amount.before, 7),
                after_s=round(part.amount.after, 7),
                path=[each.function for each in dict.fromkeys(below_line) if self._may_answer(each)],
                called_from=f"{line.file}:{self._lines[line]}" if line else None,
                text=(line and line.text) or "",
                spends_in=self._general_callee(call, part),
                in_worker=in_worker,
            )

    def _release(self, call: Call) -> tuple[str | None, str | None, str | None]:
        """The package, and its version on each side."""
        for releases, jobs in zip(self._releases, self._sides, strict=True):
            if call.file not in releases:  # no sample of that side was in the file
                releases[call.file] = None if call.is_users else self._names[jobs[0]].release(call.file)
        before, after = (releases[call.file] for releases in self._releases)
        known = after or before
        is_library = not call.is_users and not call.file.startswith("<")
        package = known[0] if known else package_of(_frame(call)) if is_library else None
        return package, before[1] if before else None, after[1] if after else None

    def _was_upgraded(self, call: Call) -> bool:
        _, before, after = self._release(call)
        return bool(before and after and before != after)

    def _is_specific(self, call: Call) -> bool:
        """What everything is built on does as it is asked, unless it is itself what changed."""
        frame = _frame(call)
        if call.is_users or call == _COLLECTING or call.function.startswith(_IMPORT):
            return True
        if is_standard(frame) or not is_named(frame) or frameworks.MODULE_CALL.matches(frame):
            return False
        return self._was_upgraded(call) or not (common.FOUNDATIONS.matches(frame) or common.TOOLKITS.matches(frame))

    def _choose(self, calls: list[Call]) -> Call:
        """The deepest; but a package that changed answers for an unchanged one that it calls."""
        upgraded = [call for call in calls if not call.is_users and self._was_upgraded(call)]
        return (upgraded or calls)[-1]

    def _general_callee(self, call: Call, part: Part[Call]) -> str | None:
        changes: dict[Call, float] = defaultdict(float)
        for path, amount in part.paths.items():
            if callee := next(filter(self._is_general, path[path.index(call) + 1 :]), None):
                changes[callee] += amount.change / part.amount.change
        callee = max(changes, key=changes.__getitem__, default=None)
        if callee is None or changes[callee] < MOST:
            return None
        module = callee.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return f"{module if is_standard(_frame(callee)) else package_of(_frame(callee))}: {callee.function}"

    def _is_general(self, call: Call) -> bool:
        frame = _frame(call)
        return is_named(frame) and not self._may_answer(call) and not frameworks.MODULE_CALL.matches(frame)


def _frame(call: Call) -> Frame:
    return Frame(call.file, call.function)


def _has_classes(job: Job) -> bool:
    return any("." in frame.function for _, frame in job.lead.process.stacks.nodes.values())


def _bounds(stretch: Stretch, job: Job, steady: Steady | None) -> tuple[float, float]:
    if steady is None or stretch == "run":
        return 0.0, job.wall_s
    return {"startup": (0.0, steady.start), "step": (steady.start, steady.end), "rest": (steady.end, job.wall_s)}[
        stretch
    ]


def _worker_costs(job: Job) -> Iterator[tuple[Cost, float]]:
    """With a factor that stands for the workers that were not read, or not recorded."""
    views = job.workers[:MAX_WORKERS_READ]
    fetched = sum(int(view.process.spans_of(Kind.FETCH)["count"].sum()) for view in views)
    taken = sum(loader.batches for loader in job.lead.loaders if loader.workers)
    for view in views if fetched else ():
        yield from ((cost, taken / fetched) for cost in view.costs if cost.kind == Kind.FETCH)
