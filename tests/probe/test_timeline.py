"""Replaying marks into spans and samples, on a fake clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unstall.probe import events
from unstall.probe.format import Kind
from unstall.probe.stacks import StackTable
from unstall.probe.timeline import Timeline

MAIN, OTHER, COLLECTOR = 1, 2, 0
KINDS = [Kind.BATCH, Kind.BACKWARD, Kind.OPTIMIZER, Kind.COLLECT, Kind.GC]


def replay(script):
    """Entries are (seconds later, thread, kind) for a mark and (seconds later, stack) for a sample."""
    timeline, time = Timeline(StackTable(), MAIN, 0.0), 0.0
    events.marks.clear()
    for later, *what in script:
        time += later
        if len(what) == 2:
            events.marks.append((time, *what, 0))
        else:
            timeline.replay(time)
            timeline.sample(time, what[0], None)
    timeline.replay(time)
    return time, *timeline.take(final=True)


def seconds_by(samples):
    totals = {}
    for _, _, seconds, _, stack, kind in samples:
        totals[stack, kind] = totals.get((stack, kind), 0) + seconds
    return totals


LATER = st.sampled_from([0, 0.001, 0.3, 3])
MARK = st.tuples(LATER, st.sampled_from([MAIN, MAIN, OTHER]), st.sampled_from(KINDS + [-kind for kind in KINDS]))
SPAN = st.tuples(LATER, LATER, st.sampled_from(KINDS)).map(lambda s: [(s[0], MAIN, s[2]), (s[1], MAIN, -s[2])])
SAMPLE = st.tuples(LATER, st.integers(0, 3))


@given(st.lists(SPAN | st.lists(MARK | SAMPLE, max_size=2), max_size=30))
def test_samples_add_up_to_the_wall_clock_whatever_the_marks(parts):
    wall, spans, samples = replay([entry for part in parts for entry in part])
    assert sum(seconds_by(samples).values()) == pytest.approx(wall)
    assert sum(row[2] for row in spans) <= wall + 1e-9
    assert all(start <= end and 0 <= seconds <= end - start + 1e-9 for start, end, seconds, *_ in spans)


def test_a_line_that_holds_the_gil_gets_all_the_time_since_the_last_sample():
    _, _, samples = replay([(0.01, 1), (0.01, 1), (0.5, 2), (0.01, 1)])
    assert seconds_by(samples) == pytest.approx({(1, Kind.NONE): 0.03, (2, Kind.NONE): 0.5})


def test_a_collection_is_not_charged_to_the_span_that_it_interrupted():
    collection = [(0.1, COLLECTOR, Kind.GC), (2, COLLECTOR, -Kind.GC)]
    _, spans, samples = replay([(0, MAIN, Kind.BATCH), *collection, (0.1, 5), (0, MAIN, -Kind.BATCH)])
    assert seconds_by(samples) == pytest.approx({(5, Kind.BATCH): 0.2, (5, Kind.GC): 2})
    assert {row[5]: row[2] for row in spans} == pytest.approx({Kind.BATCH: 0.2, Kind.GC: 2})


def test_every_step_has_its_own_exact_rows():
    step = [(1, MAIN, Kind.BACKWARD), (2, MAIN, -Kind.BACKWARD), (0, MAIN, Kind.OPTIMIZER), (1, MAIN, -Kind.OPTIMIZER)]
    _, spans, _ = replay(step * 2)
    assert [(*row[:3], row[5]) for row in spans] == [
        (1, 3, 2, Kind.BACKWARD),
        (3, 4, 1, Kind.OPTIMIZER),
        (5, 7, 2, Kind.BACKWARD),
        (7, 8, 1, Kind.OPTIMIZER),
    ]


def test_a_line_of_the_set_up_is_not_charged_for_the_loop():
    step = [(0.1, MAIN, Kind.BACKWARD), (0.1, MAIN, -Kind.BACKWARD)]
    _, _, samples = replay([(1, 9), *step * 5])
    assert seconds_by(samples)[9, Kind.NONE] == 1
