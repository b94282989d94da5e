"""The sampler's rate and its count of steps, on a fake clock."""

import random

import pytest

from unstall.probe.format import Kind
from unstall.probe.sampler import FLUSH_S
from unstall.probe.sampling_rate import SamplingRate
from unstall.probe.step_count import StepCount


class Job:
    def __init__(self):
        self.rate, self.time, self.steps = SamplingRate(0.0, seed=1), 0.0, 0.0

    def run(self, seconds, step_s=float("inf"), share_of_a_core=0.001):
        """Samples a second at the end."""
        for _ in range(round(seconds / FLUSH_S)):
            self.time += FLUSH_S
            self.steps += FLUSH_S / step_s
            self.rate.note_cost(self.time, share_of_a_core)
            self.rate.note_steps(self.time, int(self.steps))
        return 500 / sum(self.rate.next_interval(self.time) for _ in range(500))


@pytest.mark.parametrize("step_s", [0.0002, 0.01, 0.3, 5.0])
def test_it_falls_at_a_steady_pace_rises_when_that_changes_and_falls_again(step_s):
    job = Job()
    job.run(40)
    assert job.run(12, step_s) == pytest.approx(100, rel=0.1)
    assert job.run(300, step_s) == pytest.approx(10, rel=0.1)
    assert max(job.run(2, 1.8 * step_s) for _ in range(40)) > (90 if step_s < 1 else 30)
    assert job.run(300, 1.8 * step_s) == pytest.approx(10, rel=0.1)


def test_it_rises_when_the_steps_stop():
    job = Job()
    job.run(300, 0.01)
    assert job.run(6) == pytest.approx(100, rel=0.1)


def test_noise_and_a_recurring_evaluation_do_not_keep_it_high():
    job, noise = Job(), random.Random(0)

    def epoch():
        return [job.run(2, 0.01 * noise.uniform(0.9, 1.1)) for _ in range(15)] + [job.run(2) for _ in range(4)]

    for _ in range(40):
        epoch()
    rates = [rate for _ in range(10) for rate in epoch()]
    assert sum(rates) / len(rates) < 15


def test_it_falls_while_sampling_costs_too_much():
    job = Job()
    rates = [job.run(4, 0.01, share) for share in (0.005, 0.1, 0.005)]
    assert rates == pytest.approx([100, 25, 100], rel=0.1)


@pytest.mark.parametrize("seed", range(40))
def test_steps_count_the_same_in_bulk_as_row_by_row(seed):
    rng = random.Random(seed)
    limit = rng.choice([0, 50, 400])
    in_bulk, by_row = StepCount(limit), StepCount(limit)
    kinds = [Kind.BATCH, Kind.BACKWARD]
    for flush in range(30):
        kinds += rng.choices([Kind.OPTIMIZER, Kind.STEP], k=rng.random() < 0.1)
        parents = [Kind.NONE] * 8 + kinds
        spans = [
            (0.0, flush + row / 100, 0.0, rng.choice([1, 1, 8]), flush // 12, rng.choice(kinds), parent, False)
            for row, parent in enumerate(rng.choices(parents, k=rng.randrange(40)))
        ]
        in_bulk.add(spans)
        by_row._add_each(spans)
        assert (in_bulk.done, in_bulk.limit_reached_at) == (by_row.done, by_row.limit_reached_at)
