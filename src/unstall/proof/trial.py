"""One run of the job in the sandbox."""

import json
import os
import pickle
import re
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..analysis.time.costs import seconds_before
from ..analysis.time.phases import Phase
from ..diagnosis.diagnose import Diagnosis, diagnose
from ..errors import UnstallError
from ..probe.secrets import hide_secrets
from ..probe.trial.mapped import LARGE_BYTES, MAPPED
from ..recording.events import Loader
from ..recording.model import Kind
from ..recording.reader import read_recording
from . import products, trial_runner
from .pace import Mark
from .patches import Patch
from .sandbox import Sandbox
from .scratch import remove_tree
from .training import Training, read_processes

# More than this, added to a compile cache, shows that the run compiled something.
COLD_BYTES = 20_000
KEPT_OUTPUT_BYTES = 4_000_000
OUT_OF_MEMORY = "ran out of memory"
_NO_MEMORY = re.compile(r"MemoryError|out of memory|can(?:'t|not) allocate memory|ResourceExhausted", re.IGNORECASE)


@dataclass
class Trial:
    seconds: float
    failure: str | None = None
    errors: str = ""  # the end of its standard error
    cold: bool = False
    cut_at: int | None = None
    memory_bytes: float = 0.0  # the peak of its largest process
    training: Training = field(default_factory=Training)
    diagnosis: Diagnosis | None = None
    missed_network: bool = False
    mapped_read_only: bool = False
    copied_whole: list[str] = field(default_factory=list)
    reached: set[int] = field(default_factory=set)  # see `reach`
    elapsed_s: float = 0.0  # with setting it up and reading it
    timed_out: bool = False
    kept_loaders: int = 0  # those with persistent workers
    number: int = 0  # in the order of all trials
    marks: list[Mark] = field(default_factory=list)  # of its first trainer

    @property
    def device_memory_bytes(self) -> float:
        return max((trainer.device_memory_bytes for trainer in self.training.trainers), default=0.0)

    @property
    def device_share(self) -> float:
        return max((trainer.device_share for trainer in self.training.trainers), default=0.0)


def run_trial(
    sandbox: Sandbox, patch: Patch, settings: Mapping[str, str], timeout_s: float, tick: Callable[[], None]
) -> Trial:
    """`settings` are variables for the probe. `tick` is called a few times a second."""
    try:
        return _run(sandbox, patch, settings, timeout_s, tick)
    except OSError as error:
        raise UnstallError(
            f"A trial could not use its scratch folder ({error.strerror}: {error.filename or sandbox.scratch}).",
            "Nothing was changed. Point TMPDIR at a disk with room for what the job writes.",
        ) from None


def folder_of(sandbox: Sandbox) -> Path:
    return sandbox.scratch / "trial"


def _run(
    sandbox: Sandbox, patch: Patch, settings: Mapping[str, str], timeout_s: float, tick: Callable[[], None]
) -> Trial:
    folder, started = folder_of(sandbox), time.monotonic()
    (folder / "recording").mkdir(parents=True)
    seeding = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"), "UNSTALL_TRIAL": str(folder)}
    files = {path: after for path, (_, after) in patch.files.items()}
    imposing = {"UNSTALL_TRIAL_IMPOSE": json.dumps(dict(patch.imposed))} if patch.imposed else {}
    orders = sandbox.orders(files, {**seeding, **imposing, **settings, **patch.environment}, patch.command)
    (folder / "orders").write_bytes(pickle.dumps(orders))
    runner_status = _keep(folder, started + timeout_s, tick)
    trial = Trial(time.monotonic() - started, errors=_read_end(folder / "stderr", 8_000))
    trial.missed_network = (folder / trial_runner.MISSED_NETWORK).exists()
    trial.mapped_read_only = (folder / MAPPED).exists()
    trial.reached = {int(mark.stem) for mark in folder.glob("*.ran")}
    if runner_status is None:
        trial.failure, trial.timed_out = f"did not end within {timeout_s:.0f} s", True
    elif (folder / trial_runner.OUT_OF_MEMORY).exists():
        trial.failure, trial.errors = OUT_OF_MEMORY, "it was ended before the machine had none left"
    elif runner_status in (126, 127):
        raise UnstallError(last_line(trial.errors), exit_code=runner_status)
    elif not (folder / "status").exists():
        raise UnstallError(f"A trial could not be set up ({last_line(trial.errors)}).", "Nothing was changed.")
    else:
        _read(folder, trial)
    if not trial.failure:
        since_ns = (folder / "orders").stat().st_mtime_ns
        written = {path: own for path, own in sandbox.written(since_ns).items() if path not in files}
        products.collect(folder, sandbox.project, written, trial.training)
        # Several ranks also knock in vain while they wait for each other.
        if trial.missed_network and len(trial.training.trainers) <= 1:
            trial.training.not_compared.append("what it tries to send over the network")
        trial.copied_whole = products.copied_whole(written, LARGE_BYTES)
    trial.cold = sandbox.reset(files) > COLD_BYTES
    remove_tree(folder)
    trial.elapsed_s = time.monotonic() - started
    return trial


def _keep(folder: Path, deadline: float, tick: Callable[[], None]) -> int | None:
    """The trial runner's exit status, or None if the deadline came first."""
    with open(folder / "stdout", "ab") as output, open(folder / "stderr", "ab") as errors:
        process = subprocess.Popen(
            trial_runner.start_command(folder / "orders"),
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
    try:
        while time.monotonic() < deadline:
            tick()
            try:
                return process.wait(min(0.25, max(0.0, deadline - time.monotonic())))
            except subprocess.TimeoutExpired:
                continue
        return None
    finally:
        process.communicate()  # closes its input, which tells it to end the job


def _read(folder: Path, trial: Trial) -> None:
    status = int((folder / "status").read_text())
    was_cut = any(folder.glob("*.stopped"))
    if status and not was_cut:
        trial.failure = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        if _NO_MEMORY.search(last_line(trial.errors)):
            trial.failure = OUT_OF_MEMORY
        return
    trainers = read_processes(folder)
    run = read_recording(folder / "recording")
    if was_cut:
        run.exit_code, run.signal = 0, None
        trial.cut_at = max((trainer.passes for trainer in trainers if trainer.cut_s), default=None)
        run.wall_s = max((trainer.cut_s for trainer in trainers if trainer.cut_s), default=run.wall_s)
    trial.seconds = run.wall_s - (0.0 if was_cut else max((trainer.overhead_s for trainer in trainers), default=0.0))
    trial.diagnosis = diagnose(run)
    readings = (process.gauges.series.get("memory_bytes") for process in run.processes[:256])
    sampled = [float(series[1].max()) for series in readings if series]
    trial.memory_bytes = max([*sampled, *(trainer.memory_bytes for trainer in trainers)], default=0.0)
    loaders = [loader for process in run.processes for loader in process.events(Loader)]
    trial.kept_loaders = sum(bool(loader.persistent) for loader in loaders)
    checkpoints = sum(int(process.spans_of(Kind.CHECKPOINT)["count"].sum()) for process in run.processes)
    output = _read_end(folder / "stdout", KEPT_OUTPUT_BYTES)
    trial.training = Training(trainers, output, trial.diagnosis.report.steps, checkpoints)
    if trial.training.trainers:
        trial.marks = _without_deep_steps(trial.training.trainers[0].marks, trial)


def _without_deep_steps(marks: list[Mark], trial: Trial) -> list[Mark]:
    """Takes the probe's closer looks out of the trial's times."""
    assert trial.diagnosis is not None
    looks = trial.diagnosis.job.path.costs.of(Phase.PROBE)
    trial.seconds -= looks.seconds
    before = seconds_before(looks.samples, np.array([mark.seconds for mark in marks])).tolist()
    return [replace(mark, seconds=mark.seconds - seconds) for mark, seconds in zip(marks, before, strict=True)]


def _read_end(path: Path, most: int) -> str:
    with open(path, "rb") as file:
        file.seek(max(0, path.stat().st_size - most))
        return file.read().decode(errors="replace")


def last_line(errors: str) -> str:
    """The exception, if a launcher's own summary follows it."""
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    raised = [line for line in lines if "Error: " in line and "ChildFailedError" not in line]
    return hide_secrets((raised or lines or ["it printed no error"])[-1])[:300]
