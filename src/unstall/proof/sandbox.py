"""Where trials run, so that they lose nothing of the user's."""

import os
import pickle
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import UnstallError
from ..launch.supervise import resolve
from ..probe import linux
from . import copying, network, overlay, trial_runner
from .report import Isolation
from .scratch import remove_tree, scratch_folder

TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "COMET_AUTO_LOG_DISABLE": "1",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "MLFLOW_ALLOW_FILE_STORE": "true",  # a database would need SQLAlchemy, which mlflow-skinny lacks
    "DVC_STUDIO_OFFLINE": "true",
}
# A table or a progress bar wraps where its timings make it, and a plot's file holds the date.
_SAME_OUTPUT = {"COLUMNS": "300", "SOURCE_DATE_EPOCH": "946684800"}
_ELSEWHERE = ("docker", "podman", "ssh", "sbatch", "srun", "qsub", "kubectl", "sudo", "ray")
FLAG = "--uncontained"


class Sandbox:
    """Every trial starts from the user's files as they are, and from the compile caches that earlier trials left."""

    def __init__(
        self, project: Path, command: Sequence[str], scratch: Path, isolation: Isolation, online: bool
    ) -> None:
        self.project, self.scratch, self.isolation, self.online = project, scratch, isolation, online
        self._command = list(command)
        self._wanted = overlay.likely_written(project, command, os.environ) if isolation == "overlay" else []
        self._layers: dict[Path, Path] = {}
        self._numbers: dict[Path, int] = {}
        self._cached_bytes = 0
        self._copied: dict[Path, copying.Stamp] = {}
        self.copy = None if isolation == "overlay" else scratch / "copy" / project.relative_to(project.anchor)
        self.allow([])

    def allow(self, paths: Iterable[Path]) -> bool:
        """Let trials write their own version of these paths too. Returns whether that is new."""
        if self.copy:
            return False
        self._wanted += paths
        before = set(self._layers)
        self._layers = {
            folder: self.scratch / "layers" / str(self._numbers.setdefault(folder, len(self._numbers)))
            for folder in overlay.folders_to_overlay(self._wanted)
            if not folder.is_relative_to(self.scratch)
        }
        return set(self._layers) != before

    def can_patch(self, path: Path) -> bool:
        self.allow([path])
        return any(path.is_relative_to(folder) for folder in self._layers or [self.project])

    def obstacle(self) -> str | None:
        """Why the system does not allow this sandbox."""
        if not any(self.project.is_relative_to(folder) for folder in self._layers):
            return "this folder is read-only, a system folder, or has other file systems mounted inside it"
        file = self.scratch / "test.orders"
        file.write_bytes(pickle.dumps(self._bare_orders()))
        done = subprocess.run(
            trial_runner.start_command(file), cwd="/", capture_output=True, text=True, errors="replace"
        )
        return done.stderr.strip().rpartition("\n")[2] if done.returncode else None

    def orders(
        self, files: Mapping[Path, bytes | None], environment: Mapping[str, str], command: Sequence[str] | None = None
    ) -> trial_runner.Orders:
        orders = self._bare_orders()
        orders.environment = {**TRACKERS_OFF, "MLFLOW_TRACKING_URI": (self.scratch / "temporary/mlruns").as_uri()}
        orders.environment |= _SAME_OUTPUT | ({} if self.online else network.OFFLINE)
        (self.scratch / "temporary").mkdir(exist_ok=True)
        if self.copy:
            copying.copy_project(self.project, self.copy, files)
            self._copied = copying.stamps(self.scratch / "copy")
            orders.environment |= {
                "UNSTALL_TRIAL_PROJECT": str(self.project),
                "UNSTALL_TRIAL_COPY": str(self.copy),
                "TMPDIR": str(self.scratch / "temporary"),
                **{name: str(self.scratch / "caches" / name) for name in (*overlay.CACHE_VARIABLES, "MPLCONFIGDIR")},
            }
        orders.cwd = orders.environment["PWD"] = self._moved(str(self.project))
        orders.command = [self._moved(word) for word in (resolve(command) if command else self._command)]
        orders.files = {self._moved(str(path)): content for path, content in files.items()}
        orders.environment |= environment
        return orders

    def written(self, since_ns: int) -> dict[Path, Path | None]:
        """By the path that the job meant, where a trial's version of it is; None for what it removed."""
        if not self.copy:
            return {
                real: own
                for folder, layer in self._layers.items()
                for real, own in overlay.written(layer / "upper", folder)
                # What earlier trials added to a cache is still there.
                if not overlay.is_cache(real, self.project) or (own and own.lstat().st_mtime_ns >= since_ns)
            }
        root = self.scratch / "copy"
        now = copying.stamps(root)
        changed = [path for path in {**self._copied, **now} if self._copied.get(path) != now.get(path)]
        return {Path("/", path.relative_to(root)): path if path in now else None for path in changed}

    def reset(self, patched: Iterable[Path]) -> int:
        """Forget what a trial wrote. Returns the bytes that it added to compile caches."""
        remove_tree(self.scratch / "temporary")
        if self.copy:
            remove_tree(self.scratch / "copy")
            files = [path for path in (self.scratch / "caches").rglob("*") if path.is_file()]
            cached = sum(path.stat().st_size for path in files)
        else:
            cached = 0
            for folder, layer in self._layers.items():
                for path in (path for path in patched if path.is_relative_to(folder)):
                    (layer / "upper" / path.relative_to(folder)).unlink(missing_ok=True)
                cached += overlay.keep_only_caches(layer / "upper", folder, self.project)
                remove_tree(layer / "work")
        added, self._cached_bytes = cached - self._cached_bytes, cached
        return added

    def _bare_orders(self) -> trial_runner.Orders:
        layers = {str(folder): str(layer) for folder, layer in self._layers.items()}
        return trial_runner.Orders(scratch=str(self.scratch), layers=layers, online=self.online)

    def _moved(self, text: str) -> str:
        if self.copy is None:
            return text
        return re.sub(rf"(?<![\w/.-]){re.escape(str(self.project))}(?![\w.-])", lambda _: str(self.copy), text)


@contextmanager
def open_sandbox(command: Sequence[str], uncontained: bool = False, online: bool = False) -> Iterator[Sandbox]:
    """An overlay over the current folder. If `uncontained`, with the network, and a plain copy where need be."""
    program = os.path.basename(command[0])
    if program in _ELSEWHERE and not uncontained:
        raise UnstallError(
            f"{program} starts the job outside unstall's sandbox, where its writes cannot be contained.",
            f"Put `unstall` after {program}, next to Python; or add {FLAG}.",
        )
    project = Path(os.path.realpath(os.getcwd()))
    with scratch_folder() as scratch:
        if os.environ.get("UNSTALL_NO_OVERLAY"):
            obstacle: str | None = "UNSTALL_NO_OVERLAY is set"
        elif not linux.exists("self/mountinfo"):
            obstacle = "only Linux has overlays"
        else:
            sandbox = Sandbox(project, command, scratch, "overlay", online or uncontained)
            obstacle = sandbox.obstacle()
            if obstacle and not sandbox.online and not Sandbox(project, command, scratch, "overlay", True).obstacle():
                raise UnstallError(
                    f"Trials cannot be kept from the network here ({obstacle}).",
                    "Switch the job's uploads off, then add --allow network.",
                )
        if obstacle is not None and not uncontained:
            raise UnstallError(
                f"Trials cannot be contained here ({obstacle}), so they could change your files and reach the network.",
                "Use Linux with mount or user namespaces (in Docker: --privileged). Or point the job's absolute "
                f"paths and uploads somewhere harmless, then add {FLAG} to run trials in a copy of this folder.",
            )
        yield sandbox if obstacle is None else Sandbox(project, command, scratch, "copy", online=True)
