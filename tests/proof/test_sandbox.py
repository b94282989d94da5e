"""Real trials of small programs."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from support.running import UNSTALL, Project, environment
from unstall.errors import UnstallError
from unstall.proof import copying, fixing, sandbox, scratch
from unstall.proof.patches import Patch
from unstall.proof.trial import run_trial
from unstall.proof.trials import Options, Trials

JOB = [sys.executable, "train.py"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "job").mkdir()
    monkeypatch.chdir(tmp_path / "job")
    return Project(tmp_path / "job")


@pytest.fixture
def enter(project, monkeypatch, request):
    with ExitStack() as opened:

        def enter(isolation, **options):
            if isolation == "overlay":
                request.getfixturevalue("overlay")
            else:
                monkeypatch.setenv("UNSTALL_NO_OVERLAY", "1")
            box = opened.enter_context(sandbox.open_sandbox(JOB, uncontained=isolation == "copy", **options))
            assert box.isolation == isolation
            return box

        yield enter


def trial(box, patch=None):
    return run_trial(box, patch or Patch(), {}, 300, list)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("isolation", ["overlay", "copy"])
def test_files_named_by_a_relative_path_survive(project, enter, isolation):
    project.write("old", "runs/last.pt")
    project.write("old", "log.txt")
    for name in ("large.pt", "large.log"):
        project.write("x" * (copying.LARGEST_FILE + 1), name)
    script = project.write("""
        import os, shutil
        print(open("runs/last.pt").read(), os.path.exists("new.pt"), os.environ["WANDB_MODE"], "first")
        shutil.rmtree("runs")
        for name, mode in ("new.pt", "w"), ("large.pt", "wb"), ("log.txt", "a"), ("large.log", "a"):
            open(name, mode).truncate(1)
    """)
    before, box = contents(project.folder), enter(isolation)
    patch = Patch({script: (before[script], before[script].replace(b"first", b"other"))})
    outputs = [trial(box, each).training.output for each in (patch, None)]
    assert outputs == ["old False disabled other\n", "old False disabled first\n"]
    assert contents(project.folder) == before


def test_files_named_by_an_absolute_path_keep_their_content_and_mode(project, enter):
    checkpoint = project.write("old", "../elsewhere/last.pt").resolve()
    before = checkpoint.stat().st_mode
    project.write(f"""
        import os
        os.chmod({str(checkpoint)!r}, 0o600)
        open({str(checkpoint)!r}, "w").write("new")
        os.remove({str(checkpoint)!r})
    """)
    assert not trial(enter("overlay")).failure
    assert (checkpoint.read_text(), checkpoint.stat().st_mode) == ("old", before)


@pytest.mark.parametrize("isolation", ["overlay", "copy"])
def test_a_job_finds_its_surroundings_and_the_patched_package(project, enter, isolation):
    project.write("rows", "../data/rows.txt")
    model = project.write("SIDE = 'original'", "src/model.py")
    project.write("raise ImportError('this hides the standard module')", "src/statistics.py")
    project.write(f"""
        import statistics, sys
        sys.path.insert(0, {str(model.parent)!r})
        import model
        print(open("../data/rows.txt").read(), model.SIDE)
    """)
    patch = Patch({model: (model.read_bytes(), b"SIDE = 'patched'")})
    assert trial(enter(isolation), patch).training.output == "rows patched\n"


@pytest.mark.parametrize("isolation", ["overlay", "copy"])
def test_what_a_trial_wrote_and_removed_is_collected(project, enter, isolation):
    project.write("old", "stale.txt")
    project.write("old", "untouched.txt")
    project.write("import os\nos.remove('stale.txt')\nopen('score.txt', 'w').write('accuracy 0.5')")
    found = [each for group in trial(enter(isolation)).training.contents.values() for each in group][3:]
    assert [each.name for each in found] == ["score.txt", "the removal of stale.txt"]
    assert [lines.values.tolist() for lines in found[0].lines.values()] == [[[0.5]]]


@pytest.mark.parametrize("online", [False, True])
def test_a_server_on_this_machine_is_reached_only_with_permission(project, enter, online):
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.write(f"import socket\nsocket.create_connection({server.getsockname()}).close()")
        done = trial(enter("overlay", online=online))
        server.setblocking(False)
        reached = False
        with suppress(BlockingIOError):
            server.accept()[0].close()
            reached = True
    assert (reached, bool(done.failure), done.missed_network) == (online, not online, not online)


def test_an_upload_that_fails_in_silence_counts_as_not_compared(project, enter):
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.write(f"import socket\nsocket.socket().connect_ex({server.getsockname()})")
        assert trial(enter("overlay")).training.not_compared == ["what it tries to send over the network"]


def test_a_socket_in_the_file_system_is_out_of_reach(project, enter, tmp_path_factory, monkeypatch):
    path = str(tmp_path_factory.mktemp("s") / "db")
    # As for one under /run, which no overlay hides.
    monkeypatch.setattr(sandbox.overlay, "likely_written", lambda folder, *_: [folder])
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        project.write(f"import socket\nsocket.socket(socket.AF_UNIX).connect({path!r})")
        assert "ConnectionRefusedError" in trial(enter("overlay")).errors
        assert not trial(enter("overlay", online=True)).failure


def test_a_trials_processes_reach_each_other_by_the_machines_name_and_addresses(project, enter):
    own = [each.address for found in psutil.net_if_addrs().values() for each in found if each.family == socket.AF_INET]
    project.write(f"""
        import socket
        server = socket.create_server(("", 0))
        for host in ["localhost", socket.gethostname(), *{own}]:
            socket.create_connection((host, server.getsockname()[1]))
        print([name for _, name in socket.if_nameindex() if name.startswith(("e", "w", "ib"))])
    """)
    assert trial(enter("overlay")).training.output == "[]\n"


@pytest.mark.parametrize("writes", [False, True])
def test_a_large_mapped_file_is_copied_only_if_the_job_writes_to_it(project, enter, writes):
    with open("features.bin", "wb") as file:
        file.truncate(60_000_000)
    os.utime("features.bin", (0, 0))
    project.write(f"import numpy\nrows = numpy.memmap('features.bin')\n{'rows[0] = 7' * writes}\nprint(rows[0])")
    proof = fixing.fix(Trials(enter("overlay"), Options(), lambda *_: None), JOB).proof
    assert ["copy features.bin (60" in note for note in proof.notes] == [True] * writes
    with open("features.bin", "rb") as file:
        assert file.read(1) == b"\0"


def test_abandoned_scratch_goes_and_that_of_a_running_proof_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch.tempfile, "tempdir", str(tmp_path))
    dying = "import os; from unstall.proof.scratch import *; kept = scratch_folder(); kept.__enter__(); os._exit(0)"
    subprocess.run([sys.executable, "-c", dying], env=environment(TMPDIR=str(tmp_path)), check=True)
    (abandoned,) = tmp_path.iterdir()
    with scratch.scratch_folder() as running, scratch.scratch_folder():
        assert (abandoned.exists(), running.exists()) == (False, True)
    assert not list(tmp_path.iterdir())


def test_only_compile_caches_outlast_a_trial(project, enter):
    project.write("""
        import os
        print(os.path.exists(".cache/kernel"), os.path.exists("last.pt"))
        os.makedirs(".cache", exist_ok=True)
        for name in ".cache/kernel", "last.pt":
            open(name, "w").write("x" * 50_000)
    """)
    box = enter("overlay")
    runs = [trial(box), trial(box)]
    assert [(run.training.output, run.cold) for run in runs] == [("False False\n", True), ("True False\n", False)]
    assert os.listdir() == ["train.py"]


def test_of_a_cache_only_saved_tensors_are_results(project, enter):
    project.write("""
        import numpy, os
        os.makedirs(".cache")
        open(".cache/kernel", "w").write("x")
        numpy.save(".cache/model.npy", [1.0])
    """)
    found = [each.name for group in trial(enter("overlay")).training.contents.values() for each in group]
    assert found[3:] == [".cache/model.npy"]


def test_large_data_are_linked_and_not_copied(project, tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "MOST_ENTRIES", 3)
    for name in ("a", "b", "c", "d"):
        project.write("pixels", f"images/{name}.jpg")
    project.write("x" * (copying.LARGEST_FILE + 1), "data.npy")
    project.write("pass")
    copy = tmp_path / "copy" / project.folder.relative_to("/")
    copying.copy_project(project.folder, copy)
    links = {path.name: path.is_symlink() for path in copy.iterdir()}
    assert links == {"images": True, "data.npy": True, "train.py": False}


def test_work_that_leaves_the_machine_needs_the_flag(project):
    with pytest.raises(UnstallError, match="--uncontained"), sandbox.open_sandbox(["ssh", "node", *JOB]):
        pass


def test_without_an_overlay_the_flag_is_required(project, monkeypatch):
    monkeypatch.setenv("UNSTALL_NO_OVERLAY", "1")
    with pytest.raises(UnstallError, match=r"UNSTALL_NO_OVERLAY.*--uncontained"), sandbox.open_sandbox(JOB):
        pass


def test_generators_are_seeded_from_outside(project, enter):
    project.write(
        "import random, numpy as np\nprint(random.random(), np.random.rand(), np.random.default_rng().random())"
    )
    box = enter("copy")
    assert trial(box).training.output == trial(box).training.output != ""


@pytest.mark.slow
def test_a_first_call_from_several_threads_rounds_alike_in_every_process(project, enter):
    project.write("""
        import os, torch, zlib
        values = torch.rand(262144)
        for _ in range(300):
            if not os.fork():
                (values.view(512, 512) @ values.view(512, 512)).relu()
                print(zlib.crc32(values.sqrt().numpy()), flush=True)
                os._exit(0)
            os.wait()
    """)
    results = trial(enter("copy")).training.output.split()
    assert (len(results), len(set(results))) == (300, 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_file(project, tmp_path, number):
    project.write("""
        import subprocess, time
        subprocess.run("setsid sleep 601 &", shell=True)
        subprocess.Popen(["sleep", "602"], start_new_session=True)
        time.sleep(600)
    """)
    (tmp_path / "scratch").mkdir()
    command = [*UNSTALL, "fix", "--uncontained", "--", *JOB]
    options = {"env": environment(TMPDIR=str(tmp_path / "scratch")), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        deadline, started = time.monotonic() + 240, []
        while not {("sleep", "601"), ("sleep", "602")} <= {words for _, words in started}:
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.2)
            started = list(_descendants(process.pid))
        process.send_signal(number)
        errors = process.communicate(timeout=240)[1]
    assert (process.returncode, "Traceback" in errors) == (128 + number, False)
    assert not [words for each, words in started if _is_alive(each)]
    assert (os.listdir(tmp_path / "scratch"), os.listdir()) == ([], ["train.py"])


def _descendants(pid):
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            yield process, tuple(process.cmdline())


def _is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_a_linked_folder_that_goes_during_a_trial_is_none_of_its_writes(tmp_path):
    (tmp_path / "copy").mkdir()
    (tmp_path / "neighbour").mkdir()
    (tmp_path / "copy/neighbour").symlink_to(tmp_path / "neighbour")
    before = copying.stamps(tmp_path / "copy")
    (tmp_path / "neighbour").rmdir()
    assert copying.stamps(tmp_path / "copy") == before
