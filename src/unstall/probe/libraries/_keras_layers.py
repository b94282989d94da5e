"""Keras's layers on TensorFlow and JAX: the arithmetic of the first step, and their times in eager steps."""

from __future__ import annotations

import sys
from math import prod
from time import perf_counter

from .. import linux
from ..events import get_ident, note
from ..stacks import here
from ..untouched import stored
from ..wrapping import patch, replace, wrap
from . import _keras_calls, _passes
from ._inspect import inspector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Args = tuple[Any, ...]
    Kwargs = dict[str, Any]

MAX_LAYERS = 2_000
# After the first deep steps, which slow Python down.
TIMED_AFTER, TIMED_STEPS = 6, 4
_INSTRUCTIONS = {
    "float16": {b"avx512_fp16", b"amx_fp16", b"asimdhp"},
    "bfloat16": {b"avx512_bf16", b"amx_bf16", b"bf16"},
}

_layer_class: Any = ()
_backend = ""
_work: dict[int, tuple[int, int, int, str]] | None = None  # by layer: FLOPs and values a sample, the batch, the dtype
_timed_thread: int | None = None
_rows: dict[object, list[Any]] = {}  # as `recording.layers.LayerRow`
_open: list[tuple[list[Any], float]] = []


def install(keras: Any, backend: str) -> None:
    global _layer_class, _backend, _work
    _layer_class, _backend, _work = keras.Layer, backend, {}
    # Not `Layer.__call__`, which AutoGraph has to convert for `tf.function(model)`.
    patch(keras.Operation, "__call__", _before_call, _after_call, failed=_after_call)
    _watch_policy(keras.config.set_dtype_policy)


def _watch_policy(original: Any) -> None:
    """It is offered under several names, in several modules."""
    watched = wrap(original, lambda args, kwargs: note("configured", here(), what="keras.policy"))
    for name, module in list(sys.modules.items()):
        if name.startswith("keras.") and name.endswith((".config", ".mixed_precision", ".dtype_policy")):
            for alias in [alias for alias, value in vars(module).items() if value is original]:
                replace(module, alias, watched)


def at_pass(is_timed: bool) -> None:
    """Before the pass is counted. `is_timed` if its layers ran one by one, each to its end."""
    global _work, _timed_thread
    if _work is not None:
        work, _work = _work, None
        _note_work(list(work.values()))
    if _passes.count == TIMED_AFTER and is_timed and _layer_class and not _uses_device():
        _timed_thread = get_ident()
    elif _passes.count == TIMED_AFTER + TIMED_STEPS and _timed_thread is not None:
        _timed_thread = None
        if _rows:
            note("timed_steps", steps=TIMED_STEPS, compiled=False, layers=list(_rows.values()), operators=[])


def _uses_device() -> bool:
    if _backend == "jax":
        return bool(sys.modules["jax"].default_backend() != "cpu")
    return any(device.device_type != "CPU" for device in sys.modules["tensorflow"].config.get_visible_devices())


def _note_work(layers: list[tuple[int, int, int, str]]) -> None:
    flop, call = sum(layer[0] for layer in layers), _keras_calls.current()
    batch = max((layer[2] for layer in layers), default=0) or (call and call.batch_size)
    if flop and batch:
        note(
            "layer_work",
            flop=3 * flop * batch,  # the backward pass has two products for each of the forward pass
            values=sum(layer[1] for layer in layers) * batch,
            dtype=max(layers)[3],
            on_device=_uses_device(),
            emulated=_is_emulated(max(layers)[3]),
        )


def _is_emulated(dtype: str) -> bool:
    listed = linux.read("cpuinfo", 8192).split() if dtype in _INSTRUCTIONS else []
    return (b"flags" in listed or b"Features" in listed) and _INSTRUCTIONS[dtype].isdisjoint(listed)


def _shapes(value: Any) -> list[list[Any]]:
    parts = list(value.values()) if type(value) is dict else value if type(value) in (list, tuple) else [value]
    shapes = (getattr(part, "shape", None) for part in parts[:8])
    return [list(shape) for shape in shapes if shape is not None and getattr(shape, "rank", 0) is not None]


def _before_call(args: Args, kwargs: Kwargs) -> None:
    if not issubclass(type(args[0]), _layer_class):
        return
    inspector.mark()
    if _timed_thread != get_ident():
        return
    layer, parent = args[0], _open[-1][0] if _open else None
    path = parent[4] if parent else tuple((code.co_filename, line) for code, _, line in reversed(here()) if line)
    key = id(layer), parent[0] if parent else path
    row = _rows.get(key)
    if row is None:
        name, inputs = str(stored(layer, "name", "")), _known(_shapes(args[1] if len(args) > 1 else None))
        row = [len(_rows) + 1, parent[0] if parent else 0, name, type(layer).__name__, path, 0, 0.0, inputs, []]
        row += [str(layer.compute_dtype), "cpu", None, True, False, 0, 0, 0, (), (), 0, 0]
        if len(_rows) < MAX_LAYERS:
            _rows[key] = row
    _open.append((row, perf_counter()))


def _known(shapes: list[list[Any]]) -> list[list[int]]:
    return [shape for shape in shapes if all(type(size) is int for size in shape)]


def _after_call(args: Args, kwargs: Kwargs, result: Any) -> None:
    if (_work is None and not _open) or not issubclass(type(args[0]), _layer_class):
        return
    if _open and _timed_thread == get_ident():
        row, began = _open.pop()
        row[5:7] = row[5] + 1, row[6] + perf_counter() - began
        row[8] = row[8] or _known(_shapes(result))
    if _work is not None and len(_work) < MAX_LAYERS and type(result).__name__ != "KerasTensor":
        _count_work(_work, args[0], _shapes(args[1] if len(args) > 1 else None), _shapes(result))


def _count_work(work: dict[int, Any], layer: Any, inputs: list[list[Any]], outputs: list[list[Any]]) -> None:
    """A kernel is applied at each position of the output, and a recurrent layer's at each of the input."""
    cell = stored(layer, "cell")
    shape = next(iter(outputs if cell is None else inputs), [])
    if len(shape) < 2 or not _known([shape[1:]]):
        return
    own = stored(layer if cell is None else cell, "_trainable_variables", ())
    kernels = sum(prod(weight.shape) for weight in own if len(weight.shape) > 1 and "kernel" in weight.name)
    batch = shape[0] if type(shape[0]) is int else 0
    work[id(layer)] = 2 * kernels * prod(shape[1:-1]), prod(shape[1:]), batch, str(layer.compute_dtype)
