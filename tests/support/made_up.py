"""Made-up trials on a fake clock. A candidate's variable names what it does, and its value is its gain in the loop."""

import math
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from unstall.diagnosis.report import Report, ReportedFinding
from unstall.findings.rule import Finding
from unstall.probe.trial.trainer import _is_marked
from unstall.proof import fixing, offers, trials
from unstall.proof.arrays import Fingerprint
from unstall.proof.figures import read_lines
from unstall.proof.pace import Mark
from unstall.proof.saved import Content
from unstall.proof.training import Trainer, Training
from unstall.proof.trial import Trial
from unstall.remedies.speedups.speedup import Offer
from unstall.source import Candidate


def candidate(name, gain, **fields):
    return Candidate(name, environment={name: str(gain)}, **fields)


def marks_of(times, epoch=10**9):
    """`times` are those of every pass."""
    boundaries = np.cumsum(np.diff(times, prepend=times[0]) * (np.arange(len(times)) % epoch == 0))
    wanted = [n for n in range(len(times)) if _is_marked(n) or n == len(times) - 1]
    return [Mark(n, float(times[n]), n // epoch + 1, float(boundaries[n])) for n in wanted]


@dataclass
class MadeUp:
    passes: int = 200
    step_s: float = 0.06
    startup_s: float = 3.0
    epoch: int = 10**9
    noise: float = 0.01
    seed: int = 0
    cold: tuple = ()
    disturbed: tuple = ()  # the first trial of each of these takes twice as long
    strays: dict = field(default_factory=dict)  # by name, a factor on the losses of its short trials
    together: float = 1.0
    length_is_known: bool = True
    clock: float = 0.0
    order: list = field(default_factory=list)  # of (name, cut)

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)

    def run_trial(self, sandbox, patch, settings, timeout_s, tick):
        gains = {**patch.environment, **patch.imposed}
        name = "+".join(gains) or "original"
        is_cold = name in self.cold and name not in self.names
        steps = np.full(self.passes, self.step_s * (self.together if "+" in name else 1))
        for key, gain in gains.items():
            steps[self.passes // 2 if "late" in key else 0 : self.passes // 4 if "early" in key else None] /= float(
                gain
            )
        if "borrows" in name:
            steps += self.step_s * 0.05 * np.where(np.arange(self.passes) < self.passes // 2, -1, 1)
        times = (self.startup_s + 40 * is_cold + np.cumsum(steps)) * math.exp(self.rng.normal(0, self.noise))
        times *= 2 if name in self.disturbed and name not in self.names else 1
        cut = int(settings.get("UNSTALL_TRIAL_PASSES", 0))
        if "UNSTALL_TRIAL_SECONDS" in settings:
            cut = int(np.searchsorted(times - times[0], float(settings["UNSTALL_TRIAL_SECONDS"])))
        cut = cut if 0 < cut < self.passes else None
        self.order.append((name + "".join(f" {key[14:]}" for key in settings if "SEED" in key), cut))
        times = times[: cut and cut + 1]
        self.clock += min(times[-1], timeout_s)
        if times[-1] > timeout_s:
            return Trial(timeout_s, "did not end", timed_out=True)
        if "crashes" in name or ("fails-at-the-end" in name and not cut):
            return Trial(times[-1], "exited with status 1", "KeyError: 7")
        training = self.training(name, settings, cut, times)
        marks = marks_of(times, self.epoch)
        return Trial(times[-1], None, "", is_cold, cut, 1e9, training, self.diagnosis, elapsed_s=times[-1], marks=marks)

    def training(self, name, settings, cut, times):
        seed = int(settings.get("UNSTALL_TRIAL_SEED_OFFSET", 0))
        losses = 1 + 2 * np.exp(-np.arange(self.passes) / 50) + np.random.default_rng(seed).normal(0, 0.2, self.passes)
        shifted = "changes" in name or ("shifts" in name and "UNSTALL_TRIAL_RESEED" not in settings)
        shifted |= "drifts" in name and not cut
        losses *= self.strays.get(name, 1) if cut else 1
        losses = (losses * (1.002 if shifted else 0.7 if "leaks" in name else 1))[:cut].tolist()
        weights, epochs = [Fingerprint((1,), "d", (1.0, 1.0))], (len(losses) - 1) // self.epoch + 1
        trainer = Trainer(passes=len(losses), losses=losses, weights=weights, epochs=epochs, cut_s=cut and times[-1])
        printed = ["val 0.9", "val 0.9" if "stale" in name else "val 0.7", "val 0.5"][:: 1 + ("thins" in name)]
        return Training([trainer], contents={"stdout": [Content("the output", read_lines(printed))]})

    @property
    def names(self):
        return [name for name, _ in self.order]

    def search(self, monkeypatch, causes=(), speedups=None, severity="major", recorded=False, **options):
        """Each cause is a list of candidates. With `speedups`, one candidate each, it is `tune`."""
        names = [f"rule-{number}" for number in range(len(causes))]
        self.diagnosis = SimpleNamespace(
            report=Report(findings=[ReportedFinding(name, "gc", severity, "", "", "", 1.0, []) for name in names]),
            findings=[Finding("", "", "", 1.0, "bound") for _ in causes],
            job=SimpleNamespace(sources=SimpleNamespace(statements={})),
        )
        patches = {name: (lambda *_, own=own: own) for name, own in zip(names, causes, strict=True)}
        offered = {each.summary: (lambda *_, own=each: Offer([own])) for each in speedups or ()}
        monkeypatch.setattr(offers, "PATCHES", patches)
        monkeypatch.setattr(offers, "all_speedups", lambda: offered)
        monkeypatch.setattr(trials, "run_trial", self.run_trial)
        monkeypatch.setattr(trials, "passes_of_the_whole_job", lambda *_: self.length_is_known and self.passes)
        monkeypatch.setattr(trials, "time", SimpleNamespace(monotonic=lambda: self.clock))
        sandbox = SimpleNamespace(copy=None, isolation="overlay", online=False, can_patch=bool, allow=lambda _: False)
        runner = trials.Trials(sandbox, trials.Options(**options), print)
        runner.recorded = self.diagnosis if recorded else None
        self.proof = fixing.fix(runner, ["job"], speedups is not None).proof
        return {each.summary: each for each in self.proof.fixes}
