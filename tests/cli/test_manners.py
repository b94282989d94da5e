"""Help, completion, the manual's page of commands, and the files that a report is written to."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import click
import pytest

import unstall
from support.running import UNSTALL, Project, environment
from unstall.cli._group import cli

MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"


def commands(group=cli, path="unstall"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield f"{path} {name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")


def options(command):
    return [option for option in command.params if isinstance(option, click.Option) and not option.hidden]


COMMANDS = dict(commands())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("outputs"))
    project.write("import time\ntime.sleep(0.1)\nprint('the job')")
    flags = ["--json", "a.json", "--html", "a.html", "--markdown", "a.md", "--perfetto", "a.pftrace.gz"]
    done = project.unstall("run", *flags, "train.py")
    assert (done.returncode, done.stdout) == (0, "the job\n"), done.stderr
    return project


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_and_every_flag_its_help(name):
    command = COMMANDS[name]
    assert name.count(" ") > 1 or name in command.help.partition("Example")[2]
    assert [option.name for option in options(command) if not option.help] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_command_with_exactly_its_flags(name):
    sections = dict(re.findall(r"^#+ `(unstall [a-z ]*[a-z]).*\n((?:(?!#+ ).*\n)*)", MANUAL.read_text(), re.MULTILINE))
    cells = " ".join(re.findall(r"^\| (`-.*?) \|", sections[name], re.MULTILINE))
    flags = {flag for option in options(COMMANDS[name]) for flag in option.opts + option.secondary_opts}
    assert set(re.findall(r"`(-[\w-]+)", cells)) | {"--json"} == flags | {"--json"}  # said once for all


def test_help_imports_nothing_heavy(project):
    done = project.bare("python", "-X", "importtime", "-m", "unstall", "--help")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "Examples:" in done.stdout and "click" in imported
    assert imported.isdisjoint({"numpy", "rich", "msgspec", "jinja2", "psutil", "libcst", "scipy", "torch"})


def test_the_version(project):
    assert project.unstall("--version").stdout == f"unstall, version {unstall.__version__}\n"


def test_a_mistyped_command_gets_a_suggestion(project):
    done = project.unstall("reprot")
    assert done.returncode == 2 and "Did you mean `unstall report`?" in done.stderr
    assert "unstall run -- python train.py" in project.unstall("python", "train.py").stderr


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(unstall completion bash)"; COMP_WORDS=(unstall report --h); COMP_CWORD=2; '
            '_unstall_completion unstall; echo "${COMPREPLY[@]}"',
        ),
        ("fish", "unstall completion fish | source; complete -C 'unstall report --h'"),
    ],
)
def test_completion_in_a_real_shell(project, shell, script):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    assert "--html" in project.bare(shell, "-c", script, env={"HOME": str(project.folder)}).stdout.split()


def test_a_run_writes_every_form_at_once(recorded):
    starts = {"a.json": b"{", "a.html": b"<!doctype", "a.md": b"### unstall", "a.pftrace.gz": b"\x1f\x8b"}
    assert all((recorded.folder / name).read_bytes().startswith(start) for name, start in starts.items())


def test_standard_output_holds_only_what_was_sent_there(recorded):
    done = recorded.unstall("report", "--json", "-")
    assert json.loads(done.stdout)["command"][-1] == "train.py"
    assert "unstall:" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--html", "absent/a.html", "train.py"], "Cannot write absent/a.html."),
        (["run", "--html", "a.json/a.html", "train.py"], "Cannot write a.json/a.html."),
        (["run", "--html", "train.py", "python"], "would overwrite the script train.py"),
        (["run", "--json", "-", "--markdown", "-", "train.py"], "would write to standard output"),
        (["report", "--json", "b", "--html", "./b"], "Give each a file of its own."),
        (["report", "a.json", "--json", "a.json"], "would be overwritten"),
    ],
)
def test_a_bad_output_is_refused_before_anything_runs(recorded, arguments, message):
    done = recorded.unstall(*arguments)
    assert done.returncode == 2 and message in done.stderr
    assert message in json.loads(done.stdout)["error"]["message"] if "-" in arguments else not done.stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_costs_only_that_file(recorded):
    done = recorded.unstall("report", "--json", "/dev/full", "--markdown", "kept.md")
    assert done.returncode == 2 and "No space left" in done.stderr
    assert "unstall:" in done.stdout and (recorded.folder / "kept.md").exists()


def test_a_closed_pipe_ends_it_quietly(recorded):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*UNSTALL, "report"], cwd=recorded.folder, env=environment(), **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(600)) == (b"", 141)


@pytest.mark.parametrize(
    ("flag", "value"), [("--seconds", "nan"), ("--seconds", "inf"), ("--steps", "0"), ("--steps", "1.5")]
)
def test_a_number_that_makes_no_sense_is_refused_before_the_job_starts(project, flag, value):
    project.write("print('the job')")
    done = project.unstall("run", flag, value, "train.py")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"'{value}' is not a" in done.stderr
