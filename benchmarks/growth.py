"""How the time and memory of the commands that read a run grow at ten times its usual size.

    python benchmarks/growth.py [--keep DIR] [WHAT...]

Figures are net of the smallest input, and times are CPU seconds. Exits with 1 if one grows faster than its input.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

sys.path.extend(str(Path(__file__).parents[1] / name) for name in ("tests", "tests/gpu"))

from scale import write_wide
from tracing import Trace

from support.writing import FILE, FORWARD, Writer, write_launcher
from unstall.recording.layers import LayerRow, OperatorRow

# Ten times, and what two runs of one command differ by.
MOST_GROWTH = 13
# Less than this is lost in the noise.
LEAST_S, LEAST_BYTES = 0.1, 5e6


def write_run(folder, steps=400, stacks=13, layers=0, operators=0):
    writer = Writer(folder, layers=max(1, stacks // 13), depth=12)
    for _ in range(steps):
        writer.step(0.02, 0.03)
    if layers:
        writer.note("timed_steps", steps=2, compiled=False, **msgspec.to_builtins(timed_rows(layers, operators)))
    write_launcher(folder, end=writer.exit())


def timed_rows(layers, operators):
    """A tree in which each layer calls four others."""

    def path(number):
        return (FILE, FORWARD), ("/project/model.py", 1 + number % 200)

    usual = [[32, 8]], [[32, 8]], "float32", "cpu", 1000, True, False, 0, 0, 0, (), (), 0, 0
    tree = [LayerRow(n, (n + 2) // 4, f"part{n}", "Block", path(n), 2, 0.04 / n, *usual) for n in range(1, layers + 1)]
    each = [32, 8], "float32", "cpu", 2, 0.03 / operators, 1e6, 2, 0.06 / operators, 2e6, "Node"
    calls = [OperatorRow(layers - n % layers, path(n), f"aten::op{n % 97}", [[n, 8]], *each) for n in range(operators)]
    return {"layers": tree, "operators": calls}


def write_trace(folder, kernels):
    trace = Trace()
    for step in range(10):
        with trace.step(step), trace.python("train.py(9): train"):
            for number in range(kernels // 10):
                trace.kernel(0.1, operator=f"aten::op{number % 500}", name=f"kernel{number % 500}")
            trace.wait()
    folder.mkdir(parents=True)
    (folder / "trace.json").write_bytes(msgspec.json.encode({**trace.header, "traceEvents": trace.events}))


# What: its usual size, and how to write that many.
INPUTS = {
    "steps": (100_000, lambda folder, n: write_run(folder, steps=n)),
    "ranks": (102, write_wide),
    "stacks": (3_900, lambda folder, n: write_run(folder, steps=4000, stacks=n)),
    "layers": (300, lambda folder, n: write_run(folder, layers=n, operators=600)),
    "operators": (600, lambda folder, n: write_run(folder, layers=300, operators=n)),
    "kernels": (10_000, write_trace),
}
OUTPUTS = ["--lines", "--json", "out.json", "--html", "out.html", "--markdown", "out.md", "--perfetto", "out.trace"]
COMMANDS = {"report": lambda run: ["report", run, *OUTPUTS], "compare": lambda run: ["compare", run, run]}


def measure(arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "unstall", *map(str, arguments)]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def written(folder, write, *size):
    """In a child, since a command's peak memory starts from that of the process that starts it."""
    if not folder.exists():
        if not os.fork():
            write(folder, *size)
            os._exit(0)
        os.wait()
    return folder / "trace.json" if (folder / "trace.json").exists() else folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs here, and use them again")
    parser.add_argument("inputs", nargs="*", metavar="WHAT", help=", ".join(INPUTS))
    options, too_fast = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        home = (options.keep or Path(scratch)).resolve()
        smallest = written(home / "smallest", write_run)
        for what in options.inputs or INPUTS:
            usual, write = INPUTS[what]
            few, many = [written(home / f"{size}-{what}", write, size) for size in (usual, 10 * usual)]
            for name, command in COMMANDS.items():
                # The smaller runs stand on both sides of the large one, since a machine drifts.
                figures = [measure(command(run)) for run in (smallest, few, many, few, smallest)]
                floor, small = ([(a + b) / 2 for a, b in zip(figures[i], figures[4 - i], strict=True)] for i in (0, 1))
                (few_s, few_bytes), (many_s, many_bytes) = (
                    (s - floor[0], b - floor[1]) for s, b in (small, figures[2])
                )
                missed = max(many_s / max(few_s, LEAST_S), many_bytes / max(few_bytes, LEAST_BYTES)) > MOST_GROWTH
                too_fast |= missed
                print(
                    f"{name:<8}{usual:>8,} to {10 * usual:>9,} {what:<10}{few_s:>6.2f} to {many_s:>5.2f} s"
                    f"{few_bytes / 1e6:>6.0f} to {many_bytes / 1e6:>4.0f} MB{'  MISSED' * missed}",
                    flush=True,
                )
    return int(too_fast)


if __name__ == "__main__":
    sys.exit(main())
