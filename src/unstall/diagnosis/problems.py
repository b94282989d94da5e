"""What a report cannot show, and why."""

import re

from ..analysis.job import Job
from ..analysis.time.ledger import excess
from ..analysis.time.phases import Phase
from ..analysis.units import duration
from ..recording import events
from ..recording.model import Run

NEVER_LOADED = "The probe never loaded:"
DISK_FULL = (
    "The recording's disk was full, so part of the run may be missing. Free some space, or use -o DIR elsewhere."
)
NOT_LINUX = (
    "Not measured, since that needs Linux: each process's memory, waits for a core, a container's limits, kills for "
    "lack of memory, and in a hang the state of threads and processes."
)

_IGNORES_PYTHONPATH = re.compile(r"-[A-Za-z]*[IES][A-Za-z]*")
_LEAVES_THE_MACHINE = ("docker", "podman", "ssh", "sbatch", "kubectl", "sudo", "env")


def find_problems(job: Job) -> list[str]:
    run = job.run
    problems = list(run.problems)
    if over := excess(job.path.costs, job.wall_s):
        problems.append(
            f"The recorded times add up to {duration(over)} more than the wall clock, so some figures are too high. "
            "The recording is damaged, or this is a fault in unstall."
        )
    if run.origin != "recording":
        return problems
    if DISK_FULL in problems or any(launcher.events(events.DiskFull) for launcher in run.launchers):
        problems.append(DISK_FULL)
    elif not run.processes:
        problems.append(f"{NEVER_LOADED} {_why_not_loaded(run)}")
    elif job.ledger[Phase.UNATTRIBUTED] > max(2.0, 0.05 * run.wall_s):
        problems.append(
            f"{duration(job.ledger[Phase.UNATTRIBUTED])} were not recorded: a program other than Python ran, "
            "or the recording could not be written (a full disk, a removed folder)."
        )
    if run.launchers and run.exit_code is None:
        problems.append(
            "The end was not recorded: the job is still running, unstall itself was killed, or the disk is full."
        )
    if any(not machine.linux for launcher in run.launchers for machine in launcher.events(events.Machine)):
        problems.append(NOT_LINUX)
    for process in run.processes + run.launchers:
        problems += [
            f"Not measured: unstall's part '{fault.part}' failed and was switched off ({fault.error})."
            for fault in process.events(events.Fault)
        ]
        problems += [f"Not measured: this version has no {gap.api}." for gap in process.events(events.MissingApi)]
    return list(dict.fromkeys(problems))


def _why_not_loaded(run: Run) -> str:
    program, *arguments = run.command or [""]
    name = program.rpartition("/")[2]
    flag = next((word for word in arguments[:3] if _IGNORES_PYTHONPATH.fullmatch(word)), None)
    if name.startswith("python") and flag:
        return f"Python's {flag} keeps it out. Run without that flag."
    if name in _LEAVES_THE_MACHINE:
        return f"{name} may start the job without this environment. Put `unstall run --` after it, next to Python."
    return (
        "the command started no Python 3.9 or later, or it reset PYTHONPATH, used -I, -E or -S, or put a "
        "sitecustomize of its own first. Put `unstall run --` directly before the Python command."
    )
