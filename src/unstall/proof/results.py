"""What a patch does to the job's results, with the further runs that it takes to tell."""

from dataclasses import replace

import numpy as np

from ..analysis.units import size
from . import failures
from .entry import Entry
from .sameness import RUNS_TO_KNOW_NOISE, Sameness, judge
from .training import is_identical, thin
from .trial import Trial
from .trials import OutOfTime, Trials

MOST_MEMORY_ADDED = 2e9
# A later batch may be larger than any that a trial met.
MOST_OF_THE_DEVICE = 0.92


def check_results(trials: Trials, entry: Entry, trial: Trial, cut: int | None = None) -> bool:
    """Fills in the entry's results and memory. False if that rejects it. `cut` is that of a short trial."""
    fix = entry.fix
    if not survived(trials, entry, trial):
        return False
    fix.memory_bytes, fix.device_memory_bytes = trial.memory_bytes or None, trial.device_memory_bytes or None
    fix.losses = thin(trial.training.curve)
    fix.ledger = trial.diagnosis.report.ledger if trial.diagnosis else {}
    try:
        _note(entry, _sameness(trials, entry, trial, cut))
        entry.is_fully_checked = cut is None
    except OutOfTime:
        _note(entry, _judge(trials, trial, cut))
        raise
    if entry.sameness and entry.sameness.rejected:
        entry.close("rejected", entry.sameness.detail)
    return not entry.decided


def survived(trials: Trials, entry: Entry, trial: Trial) -> bool:
    if trial.failure:
        entry.fix.results, entry.fix.results_detail = "changed", "no results"
        entry.close("rejected", failures.of_a_patch(trial, trials.sandbox.online))
    return not trial.failure


def check_repetition(trials: Trials, entry: Entry, trial: Trial, cut: int | None) -> None:
    """A later trial must bear out the full one. If that gave the same losses, so must each, but for noise."""
    again = _judge(trials, trial, cut)
    was_same = entry.sameness is not None and entry.sameness.trains_the_same
    if was_same and not _has_the_first_losses(trials, trial):
        if again.differs and original_repeats(trials):
            again = Sameness("changed", "its losses vary from run to run, and the original's do not", rejected=True)
        elif entry.fix.results == "identical":
            entry.fix.results, entry.fix.results_detail = "close", "results identical in one run, but not in every run"
    if again.rejected:
        _note(entry, again)
        entry.close("rejected", again.detail)
    elif cut is None and again.results == "changed" != entry.fix.results:
        check_results(trials, entry, trial)


def original_repeats(trials: Trials) -> bool | None:
    """Bit for bit, in losses and weights."""
    first = trials.first.training
    full = [trial.training for trial in trials.originals[None][1:]]
    short = [trial for cut, runs in trials.originals.items() if cut for trial in runs]
    agreed = [is_identical(first, other) for other in full]
    agreed += [_has_the_first_losses(trials, trial) for trial in short]
    return all(agreed) if agreed and len(first.losses) else None


def misses_epochs(trials: Trials) -> bool:
    trainers = trials.first.training.trainers
    return bool(trials.cut_at) and max((trainer.epochs for trainer in trainers), default=0) < 3


def _has_the_first_losses(trials: Trials, trial: Trial) -> bool:
    """Those of the original's first run, as far as this trial went."""
    curve = trial.training.curve
    return np.array_equal(curve, trials.first.training.curve[: len(curve)], equal_nan=True)


def _note(entry: Entry, sameness: Sameness) -> None:
    entry.sameness, fix = sameness, entry.fix
    fix.results, fix.results_detail, fix.not_compared = sameness.results, sameness.detail, sameness.not_compared


def _judge(trials: Trials, trial: Trial, cut: int | None) -> Sameness:
    return judge([original.training for original in trials.originals[cut]], trial.training)


def _sameness(trials: Trials, entry: Entry, trial: Trial, cut: int | None) -> Sameness:
    if entry.batch_factor > 1:
        return Sameness("changed", "other batches, so another optimisation")
    sameness = _judge(trials, trial, cut)
    while sameness.results == "changed" and _shows_too_little(trials, sameness, cut):
        trials.original("the original, to see what varies by itself", cut)
        sameness = _judge(trials, trial, cut)
    if sameness.rejected:
        return sameness
    if entry.skips and cut is None and (harm := _harm_of_skipping(trials, entry, sameness)):
        return Sameness("changed", harm, rejected=True)
    if sameness.differs and entry.exact:
        return Sameness("changed", f"it should not change the results, but {sameness.detail}", rejected=True)
    if too_much := _too_much_memory(entry, trial, trials.originals[cut]):
        return Sameness(sameness.results, too_much, rejected=True)
    if sameness.results == "changed":
        return sameness
    # Kept workers draw no new seed, which shifts the random stream only from the second epoch on.
    keeps_workers = trial.kept_loaders > trials.first.kept_loaders and misses_epochs(trials)
    unseen = "later epochs get other random numbers" if keeps_workers else None
    unreached = entry.unreached and f"it edits {entry.unreached}, which was not seen to run before the cut"
    if change := entry.gives_up or unreached or unseen:
        return replace(sameness, results="changed", detail=f"{sameness.training}, but {change}")
    return sameness


def _shows_too_little(trials: Trials, sameness: Sameness, cut: int | None) -> bool:
    """Of what varies by itself. A short trial only ranks a patch, so two runs do for it."""
    repeats = original_repeats(trials)
    if repeats and sameness.trains_differently:
        return False
    return len(trials.originals[cut]) < (RUNS_TO_KNOW_NOISE if repeats is False and not cut else 2)


def _too_much_memory(entry: Entry, trial: Trial, originals: list[Trial]) -> str | None:
    growth = trial.memory_bytes - max(original.memory_bytes for original in originals)
    if entry.exact and growth > MOST_MEMORY_ADDED:
        return f"it takes {size(growth)} more memory"
    grows = trial.device_memory_bytes > max(original.device_memory_bytes for original in originals)
    if entry.candidates and grows and trial.device_share > MOST_OF_THE_DEVICE:
        return f"it fills {trial.device_share:.0%} of the device's memory, which leaves no room for a larger input"
    return None


def _harm_of_skipping(trials: Trials, entry: Entry, sameness: Sameness) -> str | None:
    """Work may be left out only where that is shown not to reach the training, nor to falsify what is reported."""
    shown = _reseeded(trials, entry) if sameness.differs else sameness
    if not shown.trains_the_same:
        return f"it leaves out work, and that was not shown to keep the weights bit for bit: {shown.detail}"
    wrong = shown.misreports if entry.gives_up else shown.alters
    return f"it leaves out work that a result depends on: {wrong}" if wrong else None


def _reseeded(trials: Trials, entry: Entry) -> Sameness:
    """An evaluation may draw random numbers, and so shift the training's. These runs take that effect away."""
    if entry.reseeded is None:
        name = "UNSTALL_TRIAL_RESEED"
        patched = trials.patched(entry, "the patch with a seed for each step", settings={name: "1"}).training
        originals = []
        for number in (1, 2):
            originals.append(trials.variant(name, number, "the original with a seed for each step"))
            entry.reseeded = judge([original.training for original in originals], patched)
            if entry.reseeded.trains_the_same and not entry.reseeded.alters and not entry.reseeded.misreports:
                break
    assert entry.reseeded is not None
    return entry.reseeded
