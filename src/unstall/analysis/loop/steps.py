"""Cuts a process's nested spans into steps."""

from dataclasses import dataclass

import numpy as np

from ...recording import events
from ...recording.model import Kind, Process, Rows, is_among, select


@dataclass(frozen=True)
class Steps:
    """Stretch `i` runs from `edges[i]` to `edges[i + 1]` and holds `counts[i]` steps: one, until rows are summed."""

    edges: Rows
    counts: Rows
    trains: bool = True  # False for a loop that only takes batches

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def seconds_each(self) -> Rows:
        return np.asarray(np.diff(self.edges) / self.counts)

    def done_by(self, times: Rows | float) -> Rows:
        """How many steps were done at each time, with a fraction for the one under way."""
        return np.asarray(np.interp(times, self.edges, np.concatenate([[0], np.cumsum(self.counts)])))

    def time_of(self, done: Rows | float) -> Rows:
        return np.asarray(np.interp(done, np.concatenate([[0], np.cumsum(self.counts)]), self.edges))


def step_ends(process: Process) -> tuple[Rows, bool]:
    """The spans that each end a step, and whether those steps train."""
    marked = process.spans_of(Kind.STEP)
    if len(marked):
        return _main_sites(marked), True
    updates = process.spans_of(Kind.OPTIMIZER)
    # A subclass calls its parent's step, and an optimizer may run inside the backward pass, once per parameter.
    updates = select(updates, ~is_among(updates["parent"], (Kind.OPTIMIZER, Kind.BACKWARD)) & (updates["raised"] == 0))
    if len(updates):
        return _main_sites(updates), True
    passes = outer_backward(process)
    if len(passes):
        return passes, True
    batches = process.spans_of(Kind.FIRST_BATCH, Kind.BATCH)
    return batches[batches["raised"] == 0], False


def outer_backward(process: Process) -> Rows:
    """Calls of `backward()`; or of `autograd.grad()`, in a program that has none."""
    passes = process.spans_of(Kind.BACKWARD)
    passes = select(passes, (passes["parent"] != Kind.BACKWARD) & (passes["raised"] == 0))
    return select(passes, passes["site"] == 1) if passes["site"].any() else passes


def passes_per_step(process: Process) -> float:
    passes, steps = (int(rows["count"].sum()) for rows in (outer_backward(process), step_ends(process)[0]))
    return passes / steps if passes and steps else 1.0


def optimizers_of_a_step(process: Process) -> list[events.Optimizer]:
    """The optimizer that steps most and those that take turns with it: not those of earlier or later models."""
    updates = process.spans_of(Kind.OPTIMIZER)
    optimizers = process.events(events.Optimizer)
    if len(optimizers) < 2 or not len(updates):
        return optimizers
    sites, of_row = np.unique(updates["site"], return_inverse=True)
    main = updates[updates["site"] == sites[np.bincount(of_row, updates["count"]).argmax()]]
    meanwhile = updates[(updates["end"] >= main["start"][0]) & (updates["start"] <= main["end"][-1])]
    return [optimizer for optimizer in optimizers if optimizer.number in meanwhile["site"]]


def _main_sites(spans: Rows) -> Rows:
    """Of optimizers that take turns within a step, one counts; of those that follow one another, all do."""
    if (spans["site"] == spans["site"][0]).all():
        return spans
    sites = []
    for site in np.unique(spans["site"])[:512]:
        own = select(spans, spans["site"] == site)
        sites.append((int(own["count"].sum()), float(own["end"][-1]), float(own["start"][0]), site))
    chosen: list[tuple[int, float, float, int]] = []
    for candidate in sorted(sites, reverse=True):
        if all(candidate[1] <= other[2] or candidate[2] >= other[1] for other in chosen):
            chosen.append(candidate)
    return spans[np.isin(spans["site"], [site for *_, site in chosen])]


def cut(ends: Rows, start: float, trains: bool) -> Steps:
    summed = ends["count"] > 1
    if summed.any():
        # An outlier that was kept whole lies inside its window, whose other steps are not known one by one.
        window_starts = np.minimum.accumulate(np.where(summed, ends["start"], np.inf)[::-1])[::-1]
        closes = summed | (ends["end"] <= window_starts)
    else:
        closes = np.ones(len(ends), bool)
    done = np.cumsum(ends["count"], dtype=np.int64)[closes]
    edges = np.concatenate([[min(start, float(ends["start"][0]))], ends["end"][closes]])
    return Steps(edges, np.maximum(np.diff(done, prepend=0), 1), trains)
