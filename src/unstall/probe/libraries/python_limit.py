"""Under `--steps` or `--seconds`, lets the launcher stop the job between two steps."""

from __future__ import annotations

import os

from .. import stopping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(system: Any) -> None:
    recording = os.environ.get("UNSTALL_RECORDING")
    if recording:
        stopping.install(recording)
