"""Times `unstall report` on very wide and very long recordings, written by the probe's journal on a fake clock.

    python benchmarks/scale.py [--keep DIR] [--only wide|long] [--write-only]

Exits with 1 if a limit is missed or the injected cause is not found. docs/overhead.md has the figures.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.writing import EXTRA, Writer, write_launcher
from unstall.probe.format import HEADER

HOUR_S, WEEK_S = 3600, 7 * 86_400
RANKS_PER_HOST = 8
# Writing a rank takes a second. The others are copies of these behind a first block of their own.
DISTINCT_RANKS = 16
STRAGGLER = 77
LONG_STEPS = 10_000_000
MODEL = {"layers": 120, "depth": 12}


def write_wide(folder: Path, ranks: int) -> None:
    """An hour of 0.25 s steps, in which one rank spends 50 ms a step at a line of its own."""
    noise = random.Random(0)
    originals = [Writer(folder / "originals", 0, ranks, flush_s=2.0, **MODEL) for _ in range(DISTINCT_RANKS)]
    for _ in range(int(HOUR_S / 0.25)):
        works = [0.18 + noise.uniform(0, 0.004) for _ in originals]
        for number, (writer, work) in enumerate(zip(originals, works, strict=True)):
            extra = 0.05 * (number == 0)
            writer.step(work / 3, work * 2 / 3, wait=0.245 - work - extra, update=0.005, extra=extra)
    bodies = []
    for writer in originals:
        end = writer.exit()
        data = writer.path.read_bytes()
        bodies.append(data[HEADER.size + HEADER.unpack_from(data)[-1] :])
        writer.path.unlink()
    for rank in range(ranks):
        host = f"node{rank // RANKS_PER_HOST}"
        if rank % RANKS_PER_HOST == 0:
            write_launcher(folder / f"launch-{host}", host, end=end)
        with Writer(folder / f"launch-{host}", rank, ranks, host).path.open("ab") as file:
            file.write(bodies[0 if rank == STRAGGLER else 1 + rank % (DISTINCT_RANKS - 1)])


def write_long(folder: Path) -> None:
    """A week of steps, which a line makes half as long again after six million."""
    writer = Writer(folder, flush_s=10.0, **MODEL)
    work = WEEK_S / LONG_STEPS / 1.2
    for step in range(LONG_STEPS):
        writer.step(0.3 * work, 0.6 * work, update=0.1 * work, extra=0.5 * work * (step >= 0.6 * LONG_STEPS))
    write_launcher(folder, end=writer.exit())


def measure(folder: Path, rule: str) -> tuple[float, float, dict | None]:
    """Seconds, peak bytes, and the finding of that rule at the injected line."""
    output = folder.with_suffix(".json")
    began = time.perf_counter()
    command = [sys.executable, "-m", "unstall", "report", str(folder), "--json", str(output)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    findings = json.loads(output.read_text())["findings"]
    found = [f for f in findings if f["rule"] == rule and f["where"] and f["where"][0]["line"] == EXTRA]
    return seconds, usage.ru_maxrss * 1024, next(iter(found), None)


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def check(name: str, value: float, limit: float, unit: str) -> bool:
    print(f"{name:<44}{value:>9.2f} {unit:<3} limit {limit:g}{'' if value <= limit else '  MISSED'}", flush=True)
    return value <= limit


def names_cause(finding: dict | None, words: str) -> bool:
    print(f"  {finding['title'] if finding else 'The injected cause was not found.'}", flush=True)
    return finding is not None and words in finding["title"]


def judge_wide(home: Path) -> list[bool]:
    seconds, peak, finding = measure(home / "1024-ranks", "straggler-rank")
    print(f"1,024 ranks: {size(home / '1024-ranks') / 1e6:.0f} MB.")
    return [
        check("1,024 ranks of one hour: time", seconds, 10, "s"),
        check("1,024 ranks of one hour: memory", peak / 1e9, 1, "GB"),
        names_cause(finding, f"Rank {STRAGGLER} "),
    ]


def judge_long(home: Path) -> list[bool]:
    seconds, _, finding = measure(home / "week", "sudden-slowdown")
    return [
        check("10 million steps: time", seconds, 5, "s"),
        check("10 million steps, a week: size", size(home / "week") / 1e6, 50, "MB"),
        names_cause(finding, "1.5 times"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the recordings here, and use them again")
    parser.add_argument("--only", choices=("wide", "long"))
    parser.add_argument("--write-only", action="store_true")
    options = parser.parse_args()
    writers = {
        "1024-ranks": ("wide", lambda folder: write_wide(folder, 1024)),
        "week": ("long", write_long),
    }
    with tempfile.TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch)
        for name, (part, write) in writers.items():
            if options.only in (None, part) and not (home / name).exists():
                print(f"Writing {name}...", flush=True)
                home.mkdir(parents=True, exist_ok=True)
                unfinished = Path(tempfile.mkdtemp(dir=home))
                write(unfinished)
                unfinished.rename(home / name)
        judges = [judge for part, judge in (("wide", judge_wide), ("long", judge_long)) if options.only in (None, part)]
        verdicts = [] if options.write_only else [ok for judge in judges for ok in judge(home)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
