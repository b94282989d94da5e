"""Finds the fastest combination of candidates by short trials, then proves it in pairs."""

import math
import statistics
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from . import stats
from .entry import Entry, entry_of
from .length import shows_within
from .offers import NO_SAFE_EDIT
from .pace import break_even, pace_of
from .pairs import NOT_BORNE_OUT, prove_in_pairs
from .report import Verdict
from .results import check_results, survived
from .trial import Trial
from .trials import OutOfTime, Trials

# What a patch must gain to be added: one that keeps the results, one that changes them, and one that changes the
# training and gives up something more, such as the order of the batches.
LEAST_GAIN, LEAST_GAIN_IF_CHANGED, LEAST_GAIN_IF_REORDERED = 1.04, 1.07, 1.20
# What a candidate that seems to gain nothing may gain in its second trial.
HOPED_FOR_GAIN = 1.3
TRIALS_PER_ORIGINAL = 5
# Until repeated trials have shown the machine's own.
LIKELY_NOISE = 0.05
# A trial that takes this many times the original's time, and this much more, is ended.
SLOWEST, SLOWEST_EXTRA_S = 2.0, 10.0
# Of a gain after one trial; and of a trial's time over the fastest of its kind.
PLAINLY_SLOWER, DISTURBED = 0.6, 1.25
MOST_ATTEMPTS = 3
MOST_SCREENINGS = 3
OUT_OF_TIME = "the time budget ended first"
NOT_ALLOWED = "it changes the results: accept that with --allow changed"


class Search:
    def __init__(self, trials: Trials, groups: Sequence[Sequence[Entry]], command: Sequence[str]) -> None:
        """The entries of a group are alternatives. Earlier groups are tried first."""
        self._trials, self._command = trials, command
        self._groups = [[entry for entry in group if not entry.is_only_measured] for group in groups]
        self._usable = [entry for group in self._groups for entry in group]
        self._entries = [entry for group in groups for entry in group]
        self._combinations: dict[frozenset[Entry], Entry | None] = {}
        self._since_original = 0
        self.winner: Entry | None = None  # the last that went into pairs
        self.members: list[Entry] = []

    def run(self) -> None:
        """Leaves each entry with its verdict, and the winner and its members `selected` if it may be applied."""
        ranked = sorted(((n, entry) for group in self._groups for n, entry in enumerate(group)), key=lambda x: x[0])
        usable = [entry for _, entry in ranked]
        with suppress(OutOfTime):
            if len(usable) > 1 or any(entry.compiles for entry in usable):
                self._screen_all(sorted(usable, key=lambda entry: entry.compiles))
            self._prove_best()
        with suppress(OutOfTime):
            for entry in self._entries:
                if entry.is_only_measured:
                    self._screen(entry)
        self._conclude()

    def _screen_all(self, entries: list[Entry]) -> None:
        for entry in entries:
            if self._has_room(entry):
                self._screen(entry)
        for entry in sorted(self._open(entries), key=self._gain, reverse=True):
            if self._is_doubtful(entry) and self._has_room(entry, 2 * max(0, len(self._worthy()) - 1)):
                self._screen(entry)

    def _is_doubtful(self, entry: Entry) -> bool:
        """Near the least gain; or the only hope of its group, and no slower than a busy machine could have made it."""
        lead = math.log(self._gain(entry) / _least_gain(entry))
        group = next(group for group in self._groups if entry in group)
        is_only_hope = entry is max(self._open(group), key=self._gain) and self._gain(entry) > PLAINLY_SLOWER
        return lead < 2 * self._noise and (lead > -self._noise or is_only_hope)

    def _screen(self, entry: Entry) -> None:
        trials, cut = self._trials, self._cut_for(entry)
        if not self._baseline(cut) or self._since_original >= TRIALS_PER_ORIGINAL:
            trials.original("the original", cut)
            self._since_original = 0
        self._since_original += 1
        compiles = entry.compiles or "compile" in trials.observe().report.ledger
        timeout_s = None if compiles else SLOWEST * trials.cost_s(cut) + SLOWEST_EXTRA_S
        trial = trials.patched(entry, entry.fix.summary, cut, timeout_s=timeout_s)
        if trial.timed_out and timeout_s:
            entry.close("no-gain", "it took over twice as long as the original, and was ended")
            return
        if not survived(trials, entry, trial):
            return
        entry.screened.append(trial)
        entry.fix.speedup = round(self._gain(entry), 3)
        # Checking a patch that skips work may take further full runs, which a loser is not worth.
        if entry.sameness is None and (entry.fix.speedup >= stats.LEAST_PROVEN or cut):
            check_results(trials, entry, trial, cut)
        before, after = pace_of(trials.originals[cut][-1].marks), pace_of(trial.marks)
        if entry.compiles and before and after:
            entry.fix.pays_from = break_even(before, after, entry.cold_s)

    def _cut_for(self, entry: Entry) -> int | None:
        """A patch that keeps work for later may gain nothing until the second epoch, so it gets full trials."""
        first = self._trials.first
        has_epochs = any(1 < trainer.epochs < trainer.passes for trainer in first.training.trainers)
        if has_epochs and any(candidate.skips for candidate in entry.candidates):
            return None
        return self._cut

    @cached_property
    def _cut(self) -> int | None:
        """The earliest that shows every finding's cost."""
        trials = self._trials
        job, claims = trials.observe().job, [entry.claims for entry in self._entries if entry.claims.seconds]
        cuts = (cut for cut in trials.cuts(trials.first) if all(shows_within(job, costs, cut) for costs in claims))
        return next(cuts, None)

    def _baseline(self, cut: int | None) -> list[Trial]:
        trials = self._trials
        return [each for each in trials.originals.get(cut, ()) if each is not trials.first or trials.recorded]

    def _gain(self, entry: Entry) -> float:
        """Against the originals on either side of each trial, since a machine drifts."""
        seconds, originals, gains = self._trials.seconds, self._baseline(self._cut_for(entry)), []
        for trial in entry.screened:
            before = [each for each in originals if each.number < trial.number]
            nearest = before[-1:] + originals[len(before) :][:1]
            gains.append(statistics.geometric_mean(map(seconds, nearest)) / seconds(trial, entry))
        # Other work on the machine only ever slows a trial.
        return statistics.geometric_mean([gain for gain in gains if gain * DISTURBED >= max(gains)] or [1.0])

    @property
    def _noise(self) -> float:
        """Of one trial's logarithm."""
        series = [*map(self._baseline, self._trials.originals), *(entry.screened for entry in self._entries)]
        logs = [[math.log(self._trials.seconds(trial)) for trial in each] for each in series if len(each) > 1]
        squares = sum(statistics.variance(each) * (len(each) - 1) for each in logs)
        return math.sqrt((squares + LIKELY_NOISE**2) / (1 + sum(len(each) - 1 for each in logs)))

    def _has_room(self, entry: Entry, trials_more: int = 0, proofs: int = 1) -> bool:
        """For another trial, with enough left to prove what has been found."""
        trials, cut = self._trials, self._cut_for(entry)
        # A second trial is of use only if a proof can follow it, and a small gain takes many pairs.
        best = max(map(self._gain, self._worthy()), default=HOPED_FOR_GAIN if entry.screened else 0.0)
        pairs = stats.pairs_needed(best, self._noise) if entry.screened else stats.MIN_PAIRS
        proof_s = (trials.cost_s() + (pairs - 1) * trials.cost_s(cut)) * (1 + 1 / best) if best else 0.0
        return not trials.has_run_a_patch or trials.left_s > (1 + trials_more) * trials.cost_s(cut) + proofs * proof_s

    def _open(self, entries: Sequence[Entry]) -> list[Entry]:
        return [entry for entry in entries if not entry.decided and entry.screened]

    def _prove_best(self) -> None:
        """A patch may have been lucky in its short trial, or fail a full one. The next best then gets its turn."""
        for _ in range(MOST_ATTEMPTS):
            members = self._choose()
            winner = self._combine(members) if members else None
            if winner is None:
                return
            if not self._keep_their_word(members):
                continue
            self.winner, self.members = winner, members
            others = [each for each in self._worthy() if each not in members and self._trials.allows(each)]
            rival = max(map(self._gain, others), default=stats.LEAST_PROVEN * (len(members) > 1))
            prove_in_pairs(self._trials, winner, len(self._entries) + len(self._combinations), rival)
            is_barred = not self._trials.allows(winner)
            if winner.fix.verdict == "proven" and not is_barred:
                return
            if winner.fix.verdict == "proven":
                winner.fix.reason = NOT_ALLOWED
            if len(members) > 1 and (is_barred or winner.fix.verdict == "rejected" or winner.fix.within_seeds is False):
                self._blame(members, winner)
            elif not others:
                return
            elif len(members) > 1:
                members[0].close("inconclusive", NOT_BORNE_OUT)

    def _blame(self, members: list[Entry], together: Entry) -> None:
        """Takes out the member that spoilt a combination: one that fails a full trial alone, or changes most."""
        if not any(member.fix.results == "changed" for member in members):
            for member in members:
                if not self._check_fully(member) or not self._trials.allows(member):
                    return
        verdict: Verdict = "rejected" if together.fix.verdict == "rejected" else "inconclusive"
        max(reversed(members), key=_least_gain).close(verdict, f"with the others, {together.fix.reason or NOT_ALLOWED}")

    def _worthy(self) -> list[Entry]:
        return [entry for entry in self._open(self._usable) if self._gain(entry) >= _least_gain(entry)]

    def _choose(self) -> list[Entry]:
        """The best of each group, for as long as it adds to those before it. Another order of batches comes last."""
        left = [entry for entry in self._usable if not entry.decided]
        if len(left) == 1 and not left[0].screened and not self.winner:
            return left
        worthy = self._worthy()
        if not worthy and not self.winner:
            # A finding's cost was measured, which counts for more than one short trial without a gain.
            answers = [entry for entry in self._open(left) if entry.claims.seconds and self._gain(entry) > 0.9]
            # Alone, a small gain is judged by its own pairs. In a combination it would pass on the others' credit.
            small = [entry for entry in self._open(left) if self._gain(entry) >= LEAST_GAIN and not _reorders(entry)]
            answers = answers or [entry for entry in small if self._trials.allows(entry)]
            return [max(answers, key=self._merit)] if answers else []
        allowed = [entry for entry in worthy if self._trials.allows(entry)]
        members: list[Entry] = []
        for entry in sorted(allowed or worthy, key=lambda entry: (_reorders(entry), -self._merit(entry))):
            rivals = next(group for group in self._groups if entry in group)
            if any(member in rivals for member in members):
                entry.fix.reason = "another patch for the same cause did better"
            elif not members or (allowed and self._adds(members, entry)):
                members.append(entry)
        return members

    def _merit(self, entry: Entry) -> float:
        return self._gain(entry) / _least_gain(entry) ** 2

    def _adds(self, members: list[Entry], entry: Entry) -> bool:
        without, together = self._combine(members), self._combine([*members, entry])
        if without is None or together is None:
            entry.fix.reason = "it edits the same code as a faster patch"
            return False
        if not together.screened and not together.decided:
            # Another order of batches often leaves the spread over seeds, and the rest then needs a proof of its own.
            if not self._has_room(together, proofs=1 + _reorders(entry)):
                entry.fix.reason = OUT_OF_TIME
                return False
            self._screen(together)
            self._compare_again(together, without, _least_gain(entry))
        adds = not together.decided and self._gain(together) >= _least_gain(entry) * self._gain(without)
        entry.fix.reason = "" if adds else "it adds too little to the faster patches"
        if together.fix.verdict == "rejected":
            entry.fix.reason = f"with the faster patches, {together.fix.reason}"
        return adds

    def _compare_again(self, together: Entry, without: Entry, least: float) -> None:
        """While noise could decide whether a patch adds enough."""
        for each in (together, without) * (MOST_SCREENINGS - 1):
            margin = abs(math.log(self._gain(together) / self._gain(without) / least))
            if together.decided or margin > 2 * self._noise / math.sqrt(len(together.screened)):
                return
            if len(each.screened) < MOST_SCREENINGS and not each.decided and self._has_room(each):
                self._screen(each)

    def _combine(self, members: Sequence[Entry]) -> Entry | None:
        if len(members) == 1:
            return members[0]
        key = frozenset(members)
        if key not in self._combinations:
            candidates = [candidate for member in members for candidate in member.candidates]
            entry = entry_of("together", f"All {len(members)} patches together", candidates, self._command)
            if entry is not None:
                entry.cold_s = max(member.cold_s for member in members)
            self._combinations[key] = entry
        return self._combinations[key]

    def _keep_their_word(self, members: list[Entry]) -> bool:
        """Beside a patch that may change the results, one that claims not to could do so unseen."""
        if any(member.decided for member in members):
            return False
        if len(members) == 1 or all(member.exact and not member.gives_up for member in members):
            return True
        return all(self._check_fully(member) for member in members if member.exact or member.skips)

    def _check_fully(self, entry: Entry) -> bool:
        trials = self._trials
        return entry.is_fully_checked or check_results(trials, entry, trials.patched(entry, entry.fix.summary))

    def _conclude(self) -> None:
        winner = self.winner
        for entry in self._entries:
            if entry.screened and not entry.fix.patched_s and entry.fix.verdict != "rejected":
                entry.fix.speedup = round(self._gain(entry), 3)
            if not entry.decided:
                self._close(entry)
        if winner is None:
            return
        if not winner.decided:
            winner.close("inconclusive", OUT_OF_TIME)
        winner.fix.selected = winner.fix.verdict == "proven" and self._trials.allows(winner)
        for member in self.members if len(self.members) > 1 else ():
            if member.fix.verdict != "rejected":
                _share_verdict(member, winner, self.members)

    def _close(self, entry: Entry) -> None:
        gain = entry.fix.speedup or 1.0
        if entry is self.winner or not entry.screened:
            entry.close("inconclusive", OUT_OF_TIME)
        elif gain < LEAST_GAIN:
            entry.close("no-gain")
        elif entry.batch_factor > 1:
            entry.close("inconclusive", "that gain is for the same samples, and a larger batch is yours to decide on")
        elif gain < _least_gain(entry):
            entry.close("inconclusive", "it gains too little for what it changes")
        elif entry.is_only_measured:
            entry.close("inconclusive", NO_SAFE_EDIT)
        else:
            # A gain moves with each later run of the original.
            passed_over = "it seemed to gain too little when the choice was made" if self.winner else OUT_OF_TIME
            entry.close(
                "inconclusive", entry.fix.reason or (passed_over if self._trials.allows(entry) else NOT_ALLOWED)
            )


def _reorders(entry: Entry) -> bool:
    return bool(entry.gives_up and entry.sameness and entry.sameness.trains_differently)


def _least_gain(entry: Entry) -> float:
    if _reorders(entry):
        return LEAST_GAIN_IF_REORDERED
    return LEAST_GAIN_IF_CHANGED if entry.fix.results == "changed" else LEAST_GAIN


def _share_verdict(member: Entry, together: Entry, members: list[Entry]) -> None:
    """A member's own trial was short. Its results are no worse than those of all together, and one's are as bad."""
    own, whole = member.fix, together.fix
    own.selected, own.within_seeds = whole.selected, whole.within_seeds
    member.close("proven" if whole.verdict == "proven" else "inconclusive", whole.reason)
    if whole.results != "changed" or not any(m.sameness and m.sameness.results == "changed" for m in members):
        own.results, own.results_detail, own.not_compared = whole.results, whole.results_detail, whole.not_compared
