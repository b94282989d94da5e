"""Under `--cache`, points each system at its kept folder as the job imports it."""

from __future__ import annotations

import os

from .. import caches
from ..importing import when_imported
from . import _kept

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(system: Any) -> None:
    _keep("cuda")
    _keep("triton")
    when_imported("torch", _keep_torch)
    when_imported("jax", _keep_jax)
    _kept.install()


def _keep(system: str, version: str = "") -> dict[str, str]:
    """The variables that were set: none, if the user chose a folder."""
    root, name = os.environ["UNSTALL_CACHE"], caches.SYSTEMS[system][0]
    chosen = os.environ.get(name)
    # A parent's choice is no user's: this process may have other versions.
    if chosen and not os.access(os.path.join(chosen, caches.USED_FILE), os.F_OK):
        return {}
    wanted = caches.variables(root, system, version)
    changed = {key: value for key, value in wanted.items() if key == name or key not in os.environ}
    os.environ.update(changed)
    return changed


def _keep_torch(torch: Any) -> None:
    _keep("extensions", torch.version.__version__)
    _keep("inductor", torch.version.__version__)


def _keep_jax(jax: Any) -> None:
    """JAX has read its variables by now."""
    for name, value in _keep("jax", jax.__version__).items():
        jax.config.update(name.lower(), value if name.endswith("_DIR") else float(value))
