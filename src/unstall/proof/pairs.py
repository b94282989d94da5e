"""Runs the original and one patch in turn, until the patch has a verdict."""

import math
import statistics
from collections.abc import Sequence

from . import stats
from .entry import Entry
from .pace import pace_of
from .quality import check_quality, with_other_seed
from .results import check_repetition, check_results, original_repeats, survived
from .trial import Trial
from .trials import OutOfTime, Trials

# How well short trials must tell the first pair's gain: a fixed part of its logarithm, and a share of it.
AGREEMENT, AGREEMENT_SHARE = 0.05, 0.2
# A first run that starts this much slower than the next read its libraries from the disk.
MOST_START_UP = 1.15
NOT_BORNE_OUT = "its pairs did not bear out the search"


def prove_in_pairs(trials: Trials, entry: Entry, chosen_from: int = 1, fallback: float = 0.0) -> None:
    """The first pair is full, and shows the results. The others are short, if that pair shows that they may be.

    A full trial of the search is used again. It was then the best of `chosen_from`, which widens the interval.
    `fallback` is the gain of what would be tried next, for which the time may be better spent.
    """
    known = next((trial for trial in entry.screened if trial.cut_at == trials.cut_at), None)
    first = _first_pair(trials, entry, known)
    if first is None:
        return
    original, patched = first
    cut, scales = _shorten(trials, original, patched)
    pairs = [first]
    entry.fix.original_s, entry.fix.patched_s = [], []
    while True:
        _weigh(trials, entry, pairs, scales if len(pairs) > 1 else (1.0, 1.0), chosen_from if known else 1)
        if not entry.decided and len(pairs) > 1 and (entry.fix.speedup or 0.0) < math.sqrt(fallback):
            entry.close("inconclusive", NOT_BORNE_OUT)
        if entry.decided:
            break
        trials.require(trials.cost_s(cut) * (1 + 1 / (entry.fix.speedup or 1.0)))
        pairs.append(_next_pair(trials, entry, len(pairs) + 1, cut))
        if not survived(trials, entry, pairs[-1][1]):
            return
        check_repetition(trials, entry, pairs[-1][1], cut)
        if entry.decided:
            return
    if entry.fix.verdict == "proven" and _needs_seeds(trials, entry):
        try:
            check_quality(trials, entry, patched, fallback and trials.cost_s() / fallback + 4 * trials.cost_s(cut))
        except OutOfTime:
            entry.close("inconclusive", "it is faster, but the time budget ended before its losses could be judged")
            raise


def _first_pair(trials: Trials, entry: Entry, known: Trial | None) -> tuple[Trial, Trial] | None:
    # The run that made the diagnosis was watched more closely and had cold caches, so its time is never compared.
    first = trials.first
    is_spare = trials.recorded is not None and trials.runs == 1
    patched = known or trials.patched(entry, f"pair 1: {entry.fix.summary}")
    if not survived(trials, entry, patched):
        return None
    is_spare = is_spare and _start_up_s(first) <= MOST_START_UP * _start_up_s(patched)
    try:
        original = trials.originals[None][-1] if known or is_spare else _full_original(trials, entry)
    except OutOfTime:
        check_results(trials, entry, patched)
        raise
    return (original, patched) if check_results(trials, entry, patched) else None


def _start_up_s(trial: Trial) -> float:
    return trial.marks[0].seconds if trial.marks else trial.seconds


def _full_original(trials: Trials, entry: Entry) -> Trial:
    """Where a run with another seed will be needed anyway, it serves here too, if it does the same work."""
    if _needs_seeds(trials, entry) and original_repeats(trials):
        seeded = with_other_seed(trials, 1)
        same_work = seeded.training.total("passes") == trials.first.training.total("passes")
        if same_work and not seeded.failure and not seeded.cold:
            return seeded
    return trials.original("pair 1: the original")


def _next_pair(trials: Trials, entry: Entry, number: int, cut: int | None) -> tuple[Trial, Trial]:
    """The order turns round each time, so that a machine which drifts favours neither side."""
    label = f"pair {number}: the original"
    original = trials.original(label, cut) if number % 2 == 0 else None
    patched = trials.patched(entry, f"pair {number}: {entry.fix.summary}", cut)
    return original or (patched if patched.failure else trials.original(label, cut)), patched


def _shorten(trials: Trials, original: Trial, patched: Trial) -> tuple[int | None, tuple[float, float]]:
    """The earliest cut at which this pair shows its whole gain, and the factors that the projections lack."""
    if original.training.total("passes") != patched.training.total("passes"):
        return None, (1.0, 1.0)
    for cut in trials.cuts(original):
        before, after = (math.log(trials.seconds(t) / trials.seconds(t, cut=cut)) for t in (original, patched))
        gain = math.log(trials.seconds(original) / trials.seconds(patched))
        if abs(before - after) <= AGREEMENT + AGREEMENT_SHARE * abs(gain):
            # Where the short trial flatters the patch, each side is corrected by itself. The other way it might be
            # only this pair's luck, which must not pass into the later ones.
            middle = (before + after) / 2
            return cut, (math.exp(min(before, middle)), math.exp(max(after, middle)))
    return None, (1.0, 1.0)


def _weigh(
    trials: Trials, entry: Entry, pairs: list[tuple[Trial, Trial]], scales: Sequence[float], chosen_from: int
) -> None:
    fix, (original, patched) = entry.fix, pairs[-1]
    fix.original_s.append(round(scales[0] * trials.seconds(original), 4))
    fix.patched_s.append(round(scales[1] * trials.seconds(patched, entry), 4))
    ratio = stats.speedup(fix.original_s, fix.patched_s, chosen_from)
    fix.speedup = round(ratio.estimate, 3)
    fix.interval = ratio.interval and (round(ratio.interval[0], 3), round(ratio.interval[1], 3))
    paces = [[pace_of(trial.marks, by_epoch=False) for trial in pair] for pair in pairs] if trials.cut_at else []
    if loops := [before.step_s / after.step_s for before, after in paces if before and after and after.step_s]:
        fix.projected_speedup = round(statistics.geometric_mean(loops), 3)
    if verdict := stats.decide(ratio, len(pairs)):
        entry.close(verdict, "the gain is within the noise of this machine" if verdict == "inconclusive" else "")


def _needs_seeds(trials: Trials, entry: Entry) -> bool:
    """The user's own patch may mean to train differently, and one that skips work has passed a stricter test."""
    other_training = entry.sameness is not None and entry.sameness.trains_differently
    return other_training and trials.options.allow_changed and bool(entry.candidates) and not entry.skips
