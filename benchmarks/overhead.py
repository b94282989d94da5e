"""What unstall costs a job, beside other tools. docs/overhead.md has the method and the figures.

Whole runs differ by far more than any of these costs. So the jobs stay alive, one bare and the others under a tool, and
take turns at short blocks of steps.
"""

import argparse
import atexit
import json
import os
import random
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

JOB = Path(__file__).with_name("overhead_job.py").resolve()
PROGRAMS = ("train-doctor", "traceml", "py-spy")
RELEASE = "b9a4161"
OURS = ("unstall", RELEASE)
TOOLS = ("none", *OURS, *PROGRAMS, "torch.profiler")
# unstall samples fastest in the first seconds of training. The steady state is measured after so many, for so many.
SETTLED_S, STEADY_S = 60, 120
STEADY_LAUNCHES = 4
# Loop: (steps in a block, rounds of blocks).
BLOCKS = {"short": (100, 60), "long": (2, 150)}
# Deep steps crowd into a job's first steps, and deep_steps.py measures them.
WARM_UP_STEPS = 4200
# Whether malloc hands tensors back to the kernel at each step is luck, and worth a fifth of the step.
STEADY_HEAP = {"MALLOC_TRIM_THRESHOLD_": "1000000000", "MALLOC_MMAP_THRESHOLD_": "30000000"}
ENVIRONMENT = {**os.environ, **STEADY_HEAP, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "LONG_STEP_ROWS": "128"}
LONG_STEP_S = 0.01
# For each line of its input, it times a child that does nothing.
PARENT = """
import os, subprocess, sys, time
for kind in sys.stdin:
    began = time.perf_counter()
    if kind == "subprocess\\n":
        subprocess.run([sys.executable, "-c", "pass"], check=True)
    elif child := os.fork():
        os.waitpid(child, 0)
    else:
        os._exit(0)
    print(time.perf_counter() - began, flush=True)
"""


@cache
def source_of(tool):
    """A folder with that version's package."""
    repository = Path(__file__).resolve().parents[1]
    if tool == "unstall":
        return repository / "src"
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["git", "archive", "--output", f"{folder}/src.tar", tool, "src"], cwd=repository, check=True)
    shutil.unpack_archive(f"{folder}/src.tar", folder)
    return Path(folder) / "src"


def under_unstall(tool):
    program = f"import sys; sys.path.insert(0, {str(source_of(tool))!r}); from unstall.cli import main; main()"
    return [sys.executable, "-c", program, "run", "--json", "report.json", "--"]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def command_for(tool, python, pipes):
    plain = [python, JOB, tool, *pipes]
    program = Path(python).with_name(tool)
    if tool in OURS:
        return [*under_unstall(tool), *plain]
    if tool == "train-doctor":
        return [program, "profile", "--steps", "100000000", "--profiler-steps", "0", "--", *plain]
    if tool == "traceml":
        ports = ["--aggregator-port", free_port(), "--master-port", free_port()]
        return [program, "run", *ports, JOB, "--args", *plain[2:]]
    if tool == "py-spy":
        return [program, "record", "--output", "profile.svg", "--", *plain]
    return plain


class Job:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self._orders = None
        while self._orders is None:
            with suppress(OSError):  # until the job has opened its end
                self._orders = os.open(folder / "orders", os.O_WRONLY | os.O_NONBLOCK)
            if process.poll() is not None:
                sys.exit(f"{process.args[0]} ended early:\n{(folder / 'output').read_text()}")
            time.sleep(0.05)
        self._answers = (folder / "answers").open()

    def run(self, loop, steps):
        """Seconds, and bytes of memory afterwards."""
        os.write(self._orders, f"{loop} {steps}\n".encode())
        return tuple(map(float, self._answers.readline().split()))

    def end(self):
        os.close(self._orders)
        self._answers.close()


@contextmanager
def started(tool, python):
    with tempfile.TemporaryDirectory() as name, open(Path(name) / "output", "w") as output:
        pipes = [Path(name) / "orders", Path(name) / "answers"]
        for pipe in pipes:
            os.mkfifo(pipe)
        options = {"cwd": name, "env": ENVIRONMENT, "stdout": output, "stderr": output, "start_new_session": True}
        with subprocess.Popen(command_for(tool, python, pipes), **options) as process:
            try:
                job = Job(process, Path(name))
                yield job
                with suppress(OSError):
                    job.end()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0 if tool == "torch.profiler" else 20)  # which would now digest every event
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def in_turn(timers, rounds=None, seconds=None):
    """By name, the results of each round. Their order is drawn anew each time."""
    rng, results, began = random.Random(0), {name: [] for name in timers}, time.monotonic()
    for _ in range(rounds or sys.maxsize):
        for name in rng.sample(list(timers), len(timers)):
            results[name].append(timers[name]())
        if seconds and time.monotonic() - began > seconds:
            break
    return results


def added(results, name, scale):
    return [(own - bare) * scale for own, bare in zip(results[name], results["bare"], strict=True)]


def trimmed_mean(values):
    """Without the 5% at each end, where the machine stalled."""
    cut = len(values) // 20
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def summarise(launches, unit, digits):
    """The mean and a 95% interval. Launches are resampled too: two bare processes differ for as long as they live."""
    rng = random.Random(0)

    def resampled():
        chosen = rng.choices(launches, k=len(launches))
        return statistics.fmean(trimmed_mean(rng.choices(values, k=len(values))) for values in chosen)

    means = sorted(resampled() for _ in range(1000))
    middle = statistics.fmean(map(trimmed_mean, launches))
    return f"{middle:.{digits}f}{unit} ({means[25]:.{digits}f} to {means[974]:.{digits}f})"


def time_blocks(jobs, loop, seconds=None):
    steps, rounds = BLOCKS[loop]
    for job in jobs.values():
        job.run(loop, 3 * steps)
    timers = {name: lambda job=job: job.run(loop, steps)[0] / steps for name, job in jobs.items()}
    return in_turn(timers, None if seconds else rounds, seconds)


def size_long_step(options):
    """Machines differ twofold, so the batch is fitted to this one. Part of a step is fixed, hence several rounds."""
    for _ in range(3):
        with started("none", options.python) as job:
            seconds = statistics.median(job.run("long", 5)[0] / 5 for _ in range(30))
        ENVIRONMENT["LONG_STEP_ROWS"] = str(max(1, round(int(ENVIRONMENT["LONG_STEP_ROWS"]) * LONG_STEP_S / seconds)))


def measure_steps(options):
    size_long_step(options)
    tools = [tool for tool in options.tools if tool not in PROGRAMS or has(options, tool)]
    timings = {tool: {loop: [] for loop in BLOCKS} for tool in tools}
    for _ in range(options.launches):
        with started("none", options.python) as bare:
            for tool in tools:
                with started(tool, options.python) as tooled:
                    tooled.run("short", WARM_UP_STEPS)
                    for loop in BLOCKS:
                        timings[tool][loop].append(time_blocks({"bare": bare, tool: tooled}, loop))
    short, long = (usual([run for loops in timings.values() for run in loops[loop]]) for loop in BLOCKS)
    print(f"| First seconds | Added to a step of {short * 1e6:.0f} µs | Slowdown of a step of {long * 1e3:.1f} ms |")
    print("|---|---|---|")
    for tool, loops in timings.items():
        per_step = summarise([added(run, tool, 1e6) for run in loops["short"]], " µs", 1)
        print(f"| {tool} | {per_step} | {summarise([added(run, tool, 100 / long) for run in loops['long']], '%', 1)} |")


def measure_steady(options):
    """Several launches of each live at once, so that one wait for the steady state serves all."""
    size_long_step(options)
    with ExitStack() as stack:
        names = [(tool, launch) for tool in ("none", *OURS) for launch in range(STEADY_LAUNCHES)]
        jobs = {name: stack.enter_context(started(name[0], options.python)) for name in names}
        for job in jobs.values():
            job.run("short", WARM_UP_STEPS)
        time_blocks(jobs, "long", SETTLED_S)
        results = time_blocks(jobs, "long", STEADY_S)
    runs = [{"bare": results["none", n]} | {tool: results[tool, n] for tool in OURS} for n in range(STEADY_LAUNCHES)]
    for tool in OURS:
        slowdown = summarise([added(run, tool, 100 / usual(runs)) for run in runs], "%", 2)
        print(f"Slowdown of steps of {usual(runs) * 1e3:.1f} ms after {SETTLED_S} s, {tool}: {slowdown}")


def usual(runs):
    return statistics.median(seconds for run in runs for seconds in run["bare"])


def has(options, tool):
    found = shutil.which(Path(options.python).with_name(tool))
    if not found:
        print(f"{tool} is not installed beside {options.python}, and is left out.", file=sys.stderr)
    return found


def measure_start(options):
    commands = {"bare": []} | {tool: under_unstall(tool) for tool in OURS}
    with ExitStack() as stack:
        parents = {}
        for name, prefix in commands.items():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            parent = subprocess.Popen([*prefix, options.python, "-c", PARENT], cwd=folder, env=ENVIRONMENT, **pipes)
            parents[name] = stack.enter_context(parent)

        def time_child(parent, kind):
            print(kind, file=parent.stdin, flush=True)
            return float(parent.stdout.readline())

        for kind in ("subprocess", "fork"):
            timers = {name: partial(time_child, parent, kind) for name, parent in parents.items()}
            in_turn(timers, seconds=3)  # the launchers load what they need meanwhile
            results = in_turn(timers, 100)
            for tool in OURS:
                extra = summarise([added(results, tool, 1e3)], " ms", 1)
                print(f"Added to a {kind} of {usual([results]) * 1e3:.1f} ms, {tool}: {extra}")
        for parent in parents.values():
            parent.communicate()


def measure_report(options):
    began = time.monotonic()
    with started("unstall", options.python) as job:
        while time.monotonic() - began < 60:
            job.run("long", 50)
        job.end()
        job.process.wait()
        whole = time.monotonic() - began
        report = json.loads((job.folder / "report.json").read_text())
    print(f"Launch plus report, for a job of {report['wall_s']:.0f} s: {whole - report['wall_s']:.2f} s")
    print(f"The probe's own CPU time in it: {report['probe_s'] / report['wall_s']:.2%}")


def measure_memory(options):
    with started("none", options.python) as job:
        bare = job.run("short", 100_000)[1]
    with started("unstall", options.python) as job:
        for steps, total in ((100_000, "100,000"), (900_000, "1,000,000")):
            print(f"Memory added after {total} steps: {(job.run('short', steps)[1] - bare) / 1e6:.1f} MB")


def measure_size(options):
    """With the bytecode that pip compiles, and without pip itself."""
    with tempfile.TemporaryDirectory() as folder:
        install = ["-m", "pip", "install", "--quiet", "--compile", "--target", folder, source_of("unstall").parent]
        subprocess.run([sys.executable, *install], check=True)
        size = sum(file.stat().st_blocks * 512 for file in Path(folder).rglob("*"))
    print(f"Installed size without extras: {size / 1e6:.0f} MB")


MEASURES = {
    "steps": measure_steps,
    "steady": measure_steady,
    "start": measure_start,
    "report": measure_report,
    "memory": measure_memory,
    "size": measure_size,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--python", default=sys.executable, type=os.path.abspath, help="has torch and the other tools")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS, help="`none` shows the method's own error")
    parser.add_argument("--launches", type=int, default=2)
    arguments = parser.parse_args()
    for measure in arguments.only:
        MEASURES[measure](arguments)
