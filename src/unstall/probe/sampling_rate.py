"""How often to sample: quickly at a pace of the job's that is new, and ever more rarely at one that is known."""

from __future__ import annotations

SHORTEST_INTERVAL_S = 0.01
LONGEST_INTERVAL_S = 0.1
# The interval is the time that the job has spent at its present pace, divided by this.
SAMPLES_PER_AGE = 1500
# A pace is taken over so much time and so many steps, unless they are this many times overdue.
WINDOW_S = 2.0
WINDOW_STEPS = 4
OVERDUE = 3.0
# The sampler slows down when it uses more than this share of a core: at a new pace, and at a known one.
EARLY_CPU_SHARE = 0.02
LATER_CPU_SHARE = 0.005
MAX_BACK_OFF = 4.0
_NO_STEPS = -2


class SamplingRate:
    def __init__(self, start: float, seed: int) -> None:
        self._since, self._steps = start, 0  # as the open window began
        self._step_s = 0.0
        self._seconds_at: dict[int, float] = {}  # by pace
        self._age = 0.0  # at the pace of the last window
        self._back_off = 1.0
        self._random = seed

    def next_interval(self, time: float) -> float:
        interval = min(LONGEST_INTERVAL_S, max(SHORTEST_INTERVAL_S, self._for_age(time)) * self._back_off)
        # Jitter, so as not to fall in step with the loop. `random` is the job's to seed.
        self._random = (self._random * 1103515245 + 12345) % 2**31
        return interval * (0.5 + self._random / 2**31)

    def note_cost(self, time: float, share_of_a_core: float) -> None:
        allowed = LATER_CPU_SHARE if self._for_age(time) > SHORTEST_INTERVAL_S else EARLY_CPU_SHARE
        self._back_off = min(MAX_BACK_OFF, max(1.0, self._back_off * (1.25 if share_of_a_core > allowed else 0.8)))

    def note_steps(self, time: float, steps: int) -> None:
        """Each pace is remembered, so a job that takes turns at training and evaluating settles too."""
        seconds, done = time - self._since, steps - self._steps
        if done < 0 or (steps and not self._steps):  # they have begun, or are now counted by another kind of span
            self._since, self._steps, self._age = time, steps, 0.0
        elif steps and seconds >= WINDOW_S and (done >= WINDOW_STEPS or self._is_overdue(seconds)):
            self._step_s = seconds / done if done else self._step_s
            # In quarters of an octave.
            pace = int((1e6 * self._step_s) ** 4).bit_length() if done else _NO_STEPS
            self._seconds_at[pace] = self._seconds_at.get(pace, 0.0) + seconds
            self._age = sum(self._seconds_at.get(near, 0.0) for near in (pace - 1, pace, pace + 1))
            self._since, self._steps = time, steps

    def _is_overdue(self, seconds: float) -> bool:
        return 0 < OVERDUE * WINDOW_STEPS * self._step_s < seconds

    def _for_age(self, time: float) -> float:
        return (self._age + time - self._since) / SAMPLES_PER_AGE
