"""Captures stacks, tells the user's code from libraries, and numbers each distinct stack once."""

from __future__ import annotations

import os
import sys
import zlib
from _frozen_importlib_external import decode_source
from itertools import islice

from .events import guarded, note, reraise_if_the_jobs
from .secrets import HIDDEN, find_secrets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType

    from .format import RawStack

MAX_DEPTH = 400
MAX_NODES = 40_000
MAX_TEXT = 240
MAX_SOURCE_BYTES = 2_000_000
MAX_SOURCES = 200

_PROBE = os.path.dirname(os.path.abspath(__file__)) + os.sep
_STDLIB = os.path.dirname(os.__file__) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_SCRIPTS = os.path.dirname(sys.executable or os.devnull) + os.sep
_claimed = [folder + os.sep for folder in os.environ.get("UNSTALL_SOURCES", "").split(os.pathsep) if folder]
# Lines and checksum. Looking for secrets in a file takes tens of milliseconds, so forked workers inherit them.
_sources: dict[str, tuple[list[bytes], int]] = {}


class _UserFiles(dict):  # type: ignore[type-arg]
    def __missing__(self, file: str) -> bool:
        if len(self) > 20_000:
            self.clear()  # generated code brings ever new names
        verdict = self[file] = _is_user_file(file)
        return verdict


def _is_user_file(file: str) -> bool:
    if file.startswith("<"):
        return file.startswith(("<ipython-input", "<stdin"))
    if file.startswith(tuple(_claimed)):
        return True
    if file.startswith((_PROBE, _STDLIB, _SCRIPTS)) or any(folder in file for folder in _INSTALLED):
        return False
    # Compiled extensions name sources that are not there; Inductor and AutoGraph generate their own.
    generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or os.devnull
    if "__autograph_generated_file" in file:
        return False
    return not file.endswith((".pyx", ".pxi", ".pxd")) and "torchinductor_" not in file and generated not in file


is_user = _UserFiles()
# Set by `deep.operations`, which is loaded with a framework: names what an instruction of the user's runs.
name_operation: list[Callable[[CodeType, int], str]] = []


def is_probe(file: str) -> bool:
    return file.startswith(_PROBE)


def claim(folder: str) -> None:
    """From now on the files in it count as the user's."""
    _claimed.append(folder)
    is_user.clear()


def installed_package(file: str) -> tuple[str, str] | None:
    """The name and the folder of the installed package that a file belongs to."""
    for folder in _INSTALLED:
        home, _, inside = file.rpartition(folder)
        if home and os.sep in inside:
            name = inside.partition(os.sep)[0]
            return name, home + folder + name + os.sep
    return None


def capture(frame: FrameType | None) -> RawStack:
    """Keeps no frame: that would delay the freeing of its tensors."""
    positions = []
    while frame is not None:
        positions.append((frame.f_code, frame.f_lasti, frame.f_lineno))
        frame = frame.f_back
    return sift(positions)


def sift(positions: list[tuple[CodeType, int, int]]) -> RawStack:
    """Only the user's frames keep their place in the code."""
    stack = [
        (code, offset, line or code.co_firstlineno) if is_user[code.co_filename] else (code, 0, 0)
        for code, offset, line in positions[-MAX_DEPTH:]
    ]
    if stack and stack[-1][0].co_filename == "<string>" and _is_dash_c():
        code, offset, line = positions[-1]
        stack[-1] = code, offset, line or 1
    return tuple(stack)


def _is_dash_c() -> bool:
    return getattr(sys, "argv", [])[:1] == ["-c"] and "multiprocessing" not in sys.modules


def here() -> RawStack:
    return capture(sys._getframe(1))


def short_name(file: str) -> str:
    for folder in _INSTALLED:
        if folder in file:
            return file.rpartition(folder)[2]
    return file[len(_STDLIB) :] if file.startswith(_STDLIB) else os.path.basename(file)


class StackTable:
    """A tree of frames. A stack is the number of its innermost frame; 0 is the empty stack."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[int, str, str, int, int], int] = {}
        self._noted: set[str] = set()
        self.unwritten: list[tuple[int, int, str, str, int, str, str, str]] = []

    def number(self, stack: RawStack) -> int:
        node = 0
        innermost_user = next((depth for depth, entry in enumerate(stack) if entry[2]), len(stack))
        importing = False
        for depth in range(len(stack) - 1, -1, -1):
            code, offset, line = stack[depth]
            file = code.co_filename
            if not line and (file.startswith(_PROBE) or file.startswith("<unstall")):
                continue
            if file.startswith("<frozen importlib"):
                if importing:
                    continue
                importing = True
            # A library's frame has no line, and several classes of one file may have a method of this name.
            key = (node, file, code.co_name, offset, line or -code.co_firstlineno)
            known = self._nodes.get(key)
            if known is None:
                if len(self._nodes) >= MAX_NODES:
                    break
                known = self._nodes[key] = len(self._nodes) + 1
                self._describe(known, node, code, offset, line)
            node = known
            if importing and code.co_name == "<module>":
                if not line and depth < innermost_user:
                    break  # the inside of a library's import is deep, varied and of no use
                importing = False
        return node

    def _describe(self, node: int, parent: int, code: CodeType, offset: int, line: int) -> None:
        file, function = code.co_filename, getattr(code, "co_qualname", code.co_name)
        if not line:
            self.unwritten.append((node, parent, short_name(file), function, 0, "", "", ""))
            return
        lines = self.source(file)
        text = lines[line - 1] if line <= len(lines) else b""
        operation = "".join(guarded(name, code, offset) or "" for name in name_operation)
        self.unwritten.append(
            (node, parent, file, function, line, _decode(text), _expression(code, offset, lines), operation)
        )

    def source(self, file: str) -> list[bytes]:
        known = _sources.get(file)
        if known is None:
            if len(_sources) > MAX_SOURCES:
                _sources.clear()
            content = read_source(file)
            known = _sources[file] = _blank_secrets(_as_utf8(content)).splitlines(), zlib.crc32(content)
        if file not in self._noted:
            self._noted.add(file)
            note("source", file=file, checksum=known[1])
        return known[0]


def read_source(file: str) -> bytes:
    try:
        if os.path.isfile(file):
            descriptor = os.open(file, os.O_RDONLY)
            try:
                return os.read(descriptor, MAX_SOURCE_BYTES)
            finally:
                os.close(descriptor)
    except OSError as error:
        reraise_if_the_jobs(error)
    cell = getattr(sys.modules.get("linecache"), "cache", {}).get(file, ())  # notebooks keep their cells there
    return "".join(cell[2]).encode("utf-8", "replace") if len(cell) == 4 else b""


def _as_utf8(content: bytes) -> bytes:
    """Python counts columns in UTF-8, whatever encoding the file declares."""
    try:
        return content if content.isascii() else decode_source(content).encode()
    except (SyntaxError, ValueError):  # no longer what Python ran
        return content


def _blank_secrets(content: bytes) -> bytes:
    """With zero bytes, which no source holds: the columns must stay, since an expression is cut out by them."""
    blanked = bytearray(content)
    for start, end in find_secrets(content.decode("latin-1")):
        blanked[start:end] = bytes(end - start)
    return bytes(blanked)


def _expression(code: CodeType, offset: int, lines: list[bytes]) -> str:
    """The part of the line that was running. C functions have no frame, so only this can name them."""
    if not hasattr(code, "co_positions"):
        return ""
    first, last, start, end = next(islice(code.co_positions(), max(offset, 0) // 2, None), (None,) * 4)
    if not first or not last or start is None or end is None or last > len(lines):
        return ""
    return _decode(lines[first - 1][start:end] if first == last else lines[first - 1][start:])


def _decode(text: bytes) -> str:
    pieces = f" {text.decode('utf-8', 'replace')} ".split("\0")
    return HIDDEN.join(filter(None, pieces)).strip()[:MAX_TEXT]
