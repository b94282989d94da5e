"""Installed on its own, without torch, unstall diagnoses a job in another environment."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGED = ("src", "pyproject.toml", "README.md", "LICENSE")
JOB = """
    import gc, torch
    heap = [[number] for number in range(500_000)]
    weight = torch.ones(4, requires_grad=True)
    for step in range(30):
        weight.sum().backward()
        gc.collect()
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository, so that what is tested is not the last commit."""
    folder = tmp_path_factory.mktemp("clone")
    for name in PACKAGED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Test", cwd=folder)
    return folder


@pytest.mark.frameworks
def test_from_a_wheel_and_from_a_git_url(project, clone):
    tool = project.folder / "tool" / "bin"
    run(sys.executable, "-m", "venv", tool.parent)
    run(sys.executable, "-m", "build", "--wheel", "--outdir", project.folder / "dist", clone)
    project.write(JOB)
    for source in (*(project.folder / "dist").glob("*.whl"), f"git+{clone.as_uri()}"):
        run(tool / "pip", "install", "--no-compile", source)
        assert project.bare(tool / "python", "-c", "import torch").returncode == 1
        done = project.bare(tool / "unstall", "run", "--json", "-", "--", sys.executable, "train.py")
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert (report["steps"], report["problems"]) == (30, [])
        assert (report["findings"][0]["kind"], report["findings"][0]["where"][0]["line"]) == ("gc", 6)
        demo = project.bare(tool / "unstall", "demo")
        assert demo.returncode == 0 and "collect-in-loop" in demo.stderr, demo.stderr
        run(tool / "pip", "uninstall", "-y", "unstall")
