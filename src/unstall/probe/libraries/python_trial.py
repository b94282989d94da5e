"""Loads what a trial of `unstall fix` or `unstall prove` adds, and only in a trial."""

from __future__ import annotations

import os

from .. import trial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(_: Any) -> None:
    trial.install(os.environ["UNSTALL_TRIAL"])
