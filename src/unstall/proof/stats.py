"""When alternating runs have shown enough.

The logarithms of the two sides' times get a two-sample t interval. Because the sides alternate, a machine that
drifts widens that interval and does not move it. The interval is looked at after every pair, so each look uses a
level so strict that all of them together call a useless patch proven less than 2.5% of the time.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from .report import Verdict

MIN_PAIRS = 3  # to call a patch useless, unless it is plainly slower
MAX_PAIRS = 12
LEVEL_PER_LOOK = 0.005
# A few runs may agree more closely by luck than any machine does.
LEAST_NOISE = 0.01
# A gain must exceed the first, which the probe's own cost could explain. One below the second is not worth a patch.
LEAST_PROVEN = 1.01
LEAST_WORTHWHILE = 1.05


@dataclass(frozen=True)
class Ratio:
    estimate: float
    interval: tuple[float, float] | None  # None after a single pair


def speedup(original: Sequence[float], patched: Sequence[float], chosen_from: int = 1) -> Ratio:
    """`chosen_from` is the number of patches of which this one had the best first run."""
    before, after = [math.log(s) for s in original], [math.log(s) for s in patched]
    gain = statistics.fmean(before) - statistics.fmean(after)
    if len(before) < 2:
        return Ratio(math.exp(gain), None)
    noise = max(LEAST_NOISE, math.sqrt((statistics.variance(before) + statistics.variance(after)) / 2))
    margin = t_quantile(LEVEL_PER_LOOK / chosen_from, 2 * len(before) - 2) * noise * math.sqrt(2 / len(before))
    return Ratio(math.exp(gain), (math.exp(gain - margin), math.exp(min(gain + margin, 50))))


def decide(ratio: Ratio, pairs: int) -> Verdict | None:
    """None asks for another pair. Giving up early can only lower the rate of false proofs."""
    if ratio.interval is not None and ratio.interval[0] > LEAST_PROVEN:
        return "proven"
    if pairs < MIN_PAIRS or ratio.interval is None:
        return "no-gain" if ratio.estimate < (0.7 if pairs == 1 else 0.9) else None
    if ratio.interval[1] < LEAST_WORTHWHILE or ratio.estimate < LEAST_PROVEN:
        return "no-gain"
    return "inconclusive" if pairs >= MAX_PAIRS else None


def pairs_needed(gain: float, noise: float) -> int:
    """To prove this gain, if it holds, where one run's logarithm varies by `noise`."""
    for pairs in range(MIN_PAIRS, MAX_PAIRS):
        if t_quantile(LEVEL_PER_LOOK, 2 * pairs - 2) * noise * math.sqrt(2 / pairs) < math.log(gain / LEAST_PROVEN):
            return pairs
    return MAX_PAIRS


@cache
def t_quantile(tail: float, freedom: float) -> float:
    """The value that Student's t exceeds with probability `tail`, which is below a half.

    With t = sqrt(freedom) / tan(angle), the angle's density is proportional to sin(angle) ** (freedom - 1).
    """
    nodes, weights = np.polynomial.legendre.leggauss(100)
    whole = math.sqrt(math.pi) * math.exp(math.lgamma(freedom / 2) - math.lgamma((freedom + 1) / 2))
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        below = angle / 2 * weights @ np.sin(angle / 2 * (nodes + 1)) ** (freedom - 1)
        low, high = (angle, high) if below < tail * whole else (low, angle)
    return math.sqrt(freedom) / math.tan(angle)
