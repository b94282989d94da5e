"""The words that every rendering of a proof shares."""

import shlex

from ..analysis.units import count, duration, size
from ..proof.report import Fix, Proof
from .summary import verdict

MAX_NOT_COMPARED = 4
_OUTCOMES = {"proven": "proven", "no-gain": "no gain", "inconclusive": "not proven", "rejected": "rejected"}


def _factor(value: float) -> str:
    return f"{value:.2f}" if value < 1.5 else f"{value:.1f}"


def claim(fix: Fix) -> str:
    """For instance "1.9x faster (1.7 to 2.1), losses and weights identical"."""
    if fix.verdict == "rejected" or fix.speedup is None:
        return f"{_OUTCOMES[fix.verdict]}: {fix.reason}"
    interval = "one pair" if fix.patched_s else "in the search"
    if fix.interval:
        interval = f"{_factor(fix.interval[0])} to {_factor(fix.interval[1])}"
    if fix.verdict == "proven" and not fix.patched_s:
        return f"proven with the others (alone, {_factor(fix.speedup)}x in the search), {fix.results_detail}"
    if fix.verdict == "proven":
        return f"{_factor(fix.speedup)}x faster ({interval}), {fix.results_detail}"
    return f"{_OUTCOMES[fix.verdict]}: {_factor(fix.speedup)}x ({interval}), {fix.results_detail}"


def selected(proof: Proof) -> Fix | None:
    """What stands for the whole of `proof.patch`."""
    return next((fix for fix in (proof.together, *proof.fixes) if fix and fix.selected), None)


def conclusion(proof: Proof) -> str:
    winner = selected(proof) or next((fix for fix in proof.fixes if fix.verdict == "proven"), None)
    if winner is not None:
        return f"{claim(winner)}."
    hopeful = [fix for fix in (proof.together, *proof.fixes) if fix and fix.verdict == "inconclusive" and fix.speedup]
    hopeful = [fix for fix in hopeful if fix.rule != "larger-batch"]  # it is never applied
    if best := max(hopeful, key=lambda fix: fix.speedup or 0.0, default=None):
        return f"Nothing was proven. The best so far, at {_factor(best.speedup or 0.0)}x: {best.summary}."
    if proof.fixes:
        return "Nothing was proven."
    if proof.tuned and not proof.untried and proof.not_tried:
        return "None of the standard speed-ups fits this job."
    return verdict(proof.report) if proof.report and not proof.untried else "No patch to try: see the remedies below."


def not_compared(fix: Fix) -> str:
    shown, more = fix.not_compared[:MAX_NOT_COMPARED], len(fix.not_compared) - MAX_NOT_COMPARED
    return f"Not compared: {'; '.join(shown)}{f'; and {more:,} more' if more > 0 else ''}." if shown else ""


def method(proof: Proof) -> str:
    sentences = [f"{count(proof.runs, 'run')} in {duration(proof.elapsed_s)}."]
    if proof.noise is not None:
        sentences.append(f"The original's time varies by {proof.noise:.0%}.")
    if proof.deterministic is not None:
        sentences.append(f"Its results {'repeat' if proof.deterministic else 'do not repeat'} bit for bit when seeded.")
    if proof.recording:
        sentences.append(f"The diagnosis is that of {proof.recording}.")
    if proof.cut_at:
        sentences.append(f"Trials were cut after {_passes(proof.cut_at)}.")
    if proof.short_cut_at:
        sentences.append(f"Short trials ran {_passes(proof.short_cut_at)}, and their times are projected from those.")
    if proof.isolation == "copy":
        sentences.append("The network and writes outside the scratch copy were not contained.")
    return " ".join(sentences)


def _passes(number: int) -> str:
    return count(number, "backward pass", "backward passes")


def projection(proof: Proof) -> str:
    """For a job that was too long to run to its end."""
    winner, whole = selected(proof), proof.projection
    if whole is not None:
        times = f"{duration(whole.original_s)} as it is, {duration(whole.patched_s)} patched"
        return f"Projection for the whole run of {_passes(whole.passes)}: {times}."
    if winner and winner.projected_speedup:
        hour = duration(3600 / winner.projected_speedup)
        return f"Projection from the loop alone, whose length is not known: each hour of it would take {hour}."
    return ""


def settings(fix: Fix) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in fix.environment.items())


def how_to_start(fix: Fix) -> list[str]:
    """What no patch file can hold."""
    steps = [f"Set this where you start the job: {settings(fix)}"] if fix.environment else []
    return steps + ([f"Start it with: {shlex.join(fix.command)}"] if fix.command else [])


def remarks(fix: Fix) -> list[str]:
    """Below its claim."""
    pays = f"With the time to compile, it pays from backward pass {fix.pays_from:,} on." if fix.pays_from else ""
    is_in_claim = fix.verdict == "rejected" or fix.speedup is None
    left_out = f"Left out: {fix.reason}." if fix.reason and not is_in_claim else ""
    return [text for text in (not_compared(fix), pays, left_out, fix.by_hand) if text]


def table(proof: Proof) -> list[tuple[str, str, str, str, str]]:
    """What, its gain, its peak memory, its results and its verdict; the original first."""
    on_device = bool(proof.device_memory_bytes)

    def memory(of: Fix | Proof) -> str:
        peak = of.device_memory_bytes if on_device else of.memory_bytes
        return size(peak) if peak else ""

    rows = [("The original", "", memory(proof), "", "")]
    for fix in sorted(proof.fixes, key=lambda fix: -(fix.speedup or 0.0)) + [proof.together] * bool(proof.together):
        assert fix is not None
        gain = f"{_factor(fix.speedup)}x" if fix.speedup else ""
        outcome = "not run" if fix.results is None and fix.verdict == "inconclusive" else _OUTCOMES[fix.verdict]
        rows.append((fix.summary, gain, memory(fix), fix.results or "", "chosen" if fix.selected else outcome))
    return rows


def table_heads(proof: Proof) -> tuple[str, str, str, str, str]:
    return "Tried", "Gain", "Device memory" if proof.device_memory_bytes else "Peak memory", "Results", ""
