"""One file per place where the probe meets a library.

A file's name begins with the package that it serves (`torch_data.py`, `jax.py`), and its `install(package)` runs
once the job has imported that package. Files named `python_*` get the `sys` module, and most are installed at once.
"""

from __future__ import annotations

import os
import sys

from .. import load
from ..events import guarded
from ..importing import when_imported
from ..journal import STEP_LIMIT_VARIABLE, TIME_LIMIT_VARIABLE
from ..wrapping import keep_modules_from_dynamo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PACKAGES = {"lightning": ("lightning.pytorch", "pytorch_lightning")}
# Every Python process of the job pays for each file that is loaded. So these wait for a variable or a module.
_VARIABLES = {
    "python_cache": ("UNSTALL_CACHE",),
    "python_limit": (STEP_LIMIT_VARIABLE, TIME_LIMIT_VARIABLE),
    "python_trial": ("UNSTALL_TRIAL",),
}
_MODULES = {
    "python_folders": ("tempfile", "shutil"),
    "python_length": ("unstall", "jax", "keras", "mxnet", "tensorflow", "torch"),
    "python_marks": ("unstall",),
    "python_tracemalloc": ("tracemalloc",),
}


def install() -> None:
    for file in sorted(os.listdir(os.path.dirname(__file__))):
        part, prefix = file[:-3], file[:-3].partition("_")[0]
        if not file.endswith(".py") or not prefix:
            continue
        if prefix != "python":
            for package in _PACKAGES.get(prefix, (prefix,)):
                when_imported(package, _installer(part))
        elif part not in _VARIABLES or any(map(os.environ.get, _VARIABLES[part])):
            install_once = _python_installer(part)
            for module in _MODULES.get(part, ("sys",)):
                when_imported(module, install_once)


def _installer(part: str) -> Callable[[Any], None]:
    def install_patches(package: Any) -> None:
        load("deep.operations")
        _install(part, package)

    install_patches.__module__ = part  # names the part if it cannot be imported
    return install_patches


def _python_installer(part: str) -> Callable[[Any], None]:
    waiting = [part]

    def install_once(module: Any) -> None:
        if waiting:
            _install(waiting.pop(), sys)

    install_once.__module__ = part
    return install_once


def _install(part: str, package: Any) -> None:
    load(f"libraries.{part}")
    guarded(sys.modules[f"{__name__}.{part}"].install, package)
    keep_modules_from_dynamo()
