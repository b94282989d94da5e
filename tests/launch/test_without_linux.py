"""`run` and `report` with all that only Linux has switched off. No other system has run them."""

import ast
import re
import signal
import subprocess
from pathlib import Path

import pytest

import unstall
from support.running import UNSTALL, Project, environment
from unstall.diagnosis.problems import NOT_LINUX

SOURCE = Path(unstall.__file__).parent
# Every Python process of the test gets this. Apart from psutil, which has ways of its own, none may find Linux.
NOT_THERE = """
    import _signal, os, signal, sys, time
    import psutil

    for module, names in {
        os: "sched_getaffinity memfd_create pidfd_open unshare setns O_PATH O_TMPFILE",
        time: "pthread_getcpuclockid CLOCK_BOOTTIME",
        signal: "SIGRTMIN SIGRTMAX sigwaitinfo sigtimedwait",
        _signal: "SIGRTMIN SIGRTMAX",
    }.items():
        for name in names.split():
            vars(module).pop(name, None)

    def tell(event, arguments):
        if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(("/proc", "/sys")):
            frame = sys._getframe(1)
            while frame.f_globals["__name__"].startswith(("pathlib", "os", "glob")):
                frame = frame.f_back
            if "unstall" in frame.f_globals["__name__"]:
                os.write(2, f"LINUX: {arguments[0]}\\n".encode())

    sys.addaudithook(tell)
"""
JOB = """
    import os, subprocess, sys, time, unstall

    if not os.fork():
        os._exit(0)
    os.wait()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    for step in range(30):
        time.sleep(0.05)
        unstall.step()
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write(NOT_THERE, "elsewhere/sitecustomize.py")
    project.write(JOB)
    project.variables = {"UNSTALL_NO_LINUX": "1", "PYTHONPATH": str(tmp_path / "elsewhere")}
    return project


def test_run_and_report_work_and_say_what_is_missing(project):
    recorded = project.record(env=project.variables, flags=["--html", "page.html"])
    assert "LINUX" not in recorded.done.stderr
    assert (recorded.report["steps"], recorded.report["problems"]) == (30, [NOT_LINUX])
    assert next(iter(recorded.job.costs.in_loop.by_line())).line == project.line_of("time.sleep")
    again = project.unstall("report", recorded.folder, env=project.variables)
    assert again.returncode == 0 and "LINUX" not in again.stderr
    assert "needs Linux" in " ".join(again.stdout.split())


def test_the_test_notices_linux(project):
    project.write(
        NOT_THERE.partition("    for module")[0] + "    def tell" + NOT_THERE.partition("def tell")[2], "s.py"
    )
    program = "import s, unstall.probe.vitals as vitals; vitals.read()"
    assert "LINUX: /proc/self/statm" in project.bare("python", "-c", program).stderr


def test_a_limit_and_a_signal_still_end_the_job(project):
    project.write(
        JOB.replace("range(30)", "range(10**9)").replace("unstall.step()", "unstall.step(); print(flush=True)")
    )
    assert project.record(env=project.variables, flags=["--steps", "5"]).report["steps"] == 5
    options = {"cwd": project.folder, "env": environment(**project.variables), "stdin": subprocess.DEVNULL}
    with subprocess.Popen([*UNSTALL, "run", "train.py"], stdout=subprocess.PIPE, **options) as launcher:
        launcher.stdout.readline()
        launcher.terminate()
        launcher.stdout.read()
    assert launcher.returncode == -signal.SIGTERM


def test_trials_are_refused_with_the_next_step(project):
    done = project.unstall("fix", "--", "python", "train.py", env=project.variables)
    assert done.returncode and "Traceback" not in done.stderr
    assert re.search("only Linux has overlays.*--uncontained", " ".join(done.stderr.split()))


def test_no_other_file_names_what_only_linux_has():
    # The first runs alone, in the job's Python. The others name folders to keep away from, or need `linux.PRESENT`.
    allowed = {"probe/caches.py", "disk.py", "launch/watchers/_writing.py", "proof/overlay.py", "proof/kernel.py"}
    calls = {"sched_getaffinity", "memfd_create", "pthread_getcpuclockid", "SIGRTMAX", "SIGRTMIN"}
    found = {
        file.relative_to(SOURCE).as_posix()
        for file in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if getattr(node, "attr", None) in calls
        or (isinstance(node, ast.Constant) and str(node.value).startswith(("/proc", "/sys")))
    }
    assert found - allowed == {"probe/linux.py"}
