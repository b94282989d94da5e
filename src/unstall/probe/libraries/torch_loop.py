"""Backward passes and optimizer steps."""

from __future__ import annotations

import sys
import weakref

from .. import opens, progress, session, wrapping
from ..events import enter, get_ident, guarded, leave, marks, note, now
from ..format import Kind
from ..importing import when_imported
from ..installed_loop import follow_installed_loop
from ..progress import after_backward, after_update, announce, before_backward
from ..stacks import here
from ..untouched import Known
from ..wrapping import HIDDEN_FILE, drop_frame, patch, patch_directly, torch_is_old, wrap
from ._torch_unseen import unseen
from ._torch_update_parts import part_of_update

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_OPTIMIZERS = 256
# After so many passes, periodic listeners are not called more often than this, except at powers of two.
EARLY_PASSES, SHORTEST_PERIOD_S = 1024, 0.1
# An optimizer that has updated its weights all at once so often goes on doing so.
UPDATES_TO_SETTLE = 8
_BACKWARD, _OPTIMIZER = Kind.BACKWARD, Kind.OPTIMIZER

optimizers = Known()

_passes = 0
_announced = 0.0
_numbers = Known()
_whole_updates = Known()
_settled = Known()  # with their numbers
# By the addresses and sizes of a set of weights: its number, and how often it had been written to when last adopted.
_adopted: dict[int, tuple[int, int]] = {}
_numbers_given = 0
_wrapped_classes: weakref.WeakSet[type] = weakref.WeakSet()
# The thread of the outermost call under way. A Ctrl-C may leave one standing.
_backward = _update = 0
# torch's thread-local, which `TracingContext.try_get` reads. That raises an exception in every step, and 2.1 lacks it.
_tracing: Any = type("NotYetImported", (), {})()


class Captured:
    """The training that a CUDA graph holds. None of it runs during the capture, and all of it in each replay."""

    def __init__(self) -> None:
        self.passes = self.replays = 0
        self.optimizer: int | None = None

    def __bool__(self) -> bool:
        return bool(self.passes) or self.optimizer is not None

    def replay(self) -> tuple[int, int]:
        """Gives the span of the replay itself."""
        self.replays += 1
        if progress.is_power_of_two(self.replays):
            note("graph_replay", here(), replays=self.replays, passes=self.passes)
            if self.passes:
                note("backward", here())
        for _ in range(self.passes - (self.optimizer is None)):
            enter(Kind.BACKWARD, 1)
            leave(Kind.BACKWARD)
        return (Kind.BACKWARD, 1) if self.optimizer is None else (Kind.OPTIMIZER, self.optimizer)


captured: Captured | None = None  # during a capture


def install(torch: Any) -> None:
    _reset()
    _wrapped_classes.clear()
    session.on_fork.append(_reset)
    when_imported("torch._guards", _find_tracing)
    name = "_engine_run_backward" if hasattr(torch.autograd, "_engine_run_backward") else "backward"
    patch_directly(torch.autograd, name, _time_backward)
    # torch wraps each optimizer class's `step` on first use. Its global hooks would miss compiled steps.
    patch(torch.optim.Optimizer, "_patch_step_function", after=_adopt_optimizer)
    classes = [torch.optim.Optimizer]
    for optimizer_class in classes:
        classes += optimizer_class.__subclasses__()
        _wrap_step(optimizer_class)
    if torch_is_old():
        when_imported("torch._dynamo.eval_frame", _outlast_dynamo)


def _outlast_dynamo(frames: Any) -> None:
    """An old dynamo takes the outermost wrapper off each `step`, meaning torch's own. Ours steps aside for that."""

    def unwrap(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for optimizer_class in _wrapped_classes:
            step = vars(optimizer_class)["step"]
            if step.__code__.co_filename == HIDDEN_FILE:
                optimizer_class.step = step.__wrapped__  # type: ignore[attr-defined]

    def wrap_again(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        frames.TorchPatcher.patch = original  # it does its work only once
        classes = list(_wrapped_classes)
        _wrapped_classes.clear()
        for optimizer_class in classes:
            _wrap_step(optimizer_class)

    original = frames.TorchPatcher.patch
    patch(frames.TorchPatcher, "patch", unwrap, wrap_again)


def _reset() -> None:
    global _passes, _numbers_given, _backward, _update
    _passes, _numbers_given, _backward, _update = 0, 0, 0, 0
    for known in (_numbers, _whole_updates, _settled):
        known.clear()
    _adopted.clear()


def _find_tracing(guards: Any) -> None:
    global _tracing
    _tracing = getattr(guards, "_TLS", _tracing)


def is_compiling() -> bool:
    return _tracing.__dict__.get("tracing_context") is not None


def _is_nested(outer_thread: int) -> bool:
    """Whether the wrapper that asks, through `guarded`, runs within another call of itself."""
    if outer_thread != get_ident():
        return True  # on a device, reentrant passes run on autograd's own thread
    frame = wrapper = sys._getframe(2)
    while frame.f_back is not None:
        frame = frame.f_back
        if frame.f_code is wrapper.f_code:
            return True
    return False


def _time_backward(original: Any) -> Any:
    is_dynamo_compiling = wrapping.is_dynamo_compiling
    uncounted = wrap(original, _before_uncounted_pass, _after_uncounted_pass)

    def backward(t_outputs: Any, *args: Any, **kwargs: Any) -> Any:
        global _backward, _passes
        if is_dynamo_compiling():
            return original(t_outputs, *args, **kwargs)
        thread = 0
        try:
            if (
                not kwargs.get("accumulate_grad", True)
                or captured is not None
                or _tracing.__dict__.get("tracing_context") is not None
                or (_backward and guarded(_is_nested, _backward))
            ):
                return uncounted(t_outputs, *args, **kwargs)
            _backward = thread = get_ident()
            if before_backward:
                announce(before_backward, _passes, t_outputs)
            marks.append((now(), thread, _BACKWARD, True))
            result = original(t_outputs, *args, **kwargs)
            marks.append((now(), thread, -_BACKWARD, False))
        except BaseException as error:
            if thread:
                _backward = 0
                marks.append((now(), thread, -_BACKWARD, True))
            drop_frame(error)
            raise
        _backward = 0
        _passes += 1
        if after_backward:
            announce(after_backward, _passes)
        if _passes < 32 or not _passes % 32:
            guarded(_periodically)
        return result

    return backward


def _before_uncounted_pass(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, int] | None:
    """One that is nested, captured or compiled, or is a call of `autograd.grad`."""
    if is_compiling():
        return None  # compilation runs backward passes of its own
    accumulates = bool(kwargs.get("accumulate_grad", True))
    if accumulates and captured is not None:
        captured.passes += sys.modules["torch"]._C._current_graph_task_id() == -1
        return None
    if not accumulates and progress.before_grad:
        announce(progress.before_grad, args[0])
    return Kind.BACKWARD, accumulates


def _after_uncounted_pass(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    if progress.after_grad and not kwargs.get("accumulate_grad", True):
        announce(progress.after_grad)


def _periodically() -> None:
    global _announced
    if _passes > EARLY_PASSES and _passes & (_passes - 1) and now() - _announced < SHORTEST_PERIOD_S:
        return
    _announced = now()
    if _passes == 1:
        guarded(follow_installed_loop, sys._getframe(1))
    if _passes <= 8 or progress.is_power_of_two(_passes):
        note("backward", here())
        opens.watch()
    opens.stop_if_due()
    announce(progress.periodic_listeners, _passes)


def _adopt_optimizer(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    optimizers.add(args[0])
    _wrap_step(type(args[0]))


def _wrap_step(optimizer_class: type) -> None:
    if optimizer_class not in _wrapped_classes and getattr(vars(optimizer_class).get("step"), "hooked", False):
        _wrapped_classes.add(optimizer_class)
        patch_directly(optimizer_class, "step", _time_updates)


def _time_updates(original: Any) -> Any:
    is_dynamo_compiling, settled = wrapping.is_dynamo_compiling, _settled.entries

    def step(*args: Any, **kwargs: Any) -> Any:
        global _update
        if is_dynamo_compiling() or not args:
            return original(*args, **kwargs)
        entry = settled.get(id(args[0]))
        site = entry[1] if entry and captured is None else guarded(_site_of_update, args[0])
        is_outermost = site is not None and not (_update and guarded(_is_nested, _update))
        thread = get_ident()
        try:
            if site is None:
                return original(*args, **kwargs)
            if is_outermost:
                _update = thread
            marks.append((now(), thread, _OPTIMIZER, site))
            result = original(*args, **kwargs)
            marks.append((now(), thread, -_OPTIMIZER, False))
        except BaseException as error:
            if is_outermost:
                _update = 0
            if site is not None:
                marks.append((now(), thread, -_OPTIMIZER, True))
            drop_frame(error)
            raise
        if is_outermost:
            _update = 0
            if after_update:
                announce(after_update, args[0])
        return result

    return step


def _site_of_update(optimizer: Any) -> int | None:
    """None during a capture, in which nothing runs."""
    number: int | None = _numbers.get(optimizer)
    if number is None:
        with unseen():
            number = _number_for(optimizer)
        _numbers.add(optimizer, number)
    if captured is not None:
        captured.optimizer = number
        return None
    part = part_of_update(optimizer, number, _passes)
    in_a_row = 0 if part or not _passes else _whole_updates.get(optimizer, 0) + 1
    _whole_updates.add(optimizer, in_a_row)
    if in_a_row >= UPDATES_TO_SETTLE:
        _settled.add(optimizer, number)
    return MAX_OPTIMIZERS + part if part else number


def _number_for(optimizer: Any) -> int:
    """An optimizer that is built anew for the same weights keeps their number.

    A weak reference to a weight would break `torch.utils.swap_tensors`, and an address alone may be that of a model
    which was freed. Weights that have been trained since have also been written to more often.
    """
    global _numbers_given
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    key = hash(tuple((id(weight), weight.numel()) for weight in weights))
    writes = sum(weight._version for weight in weights if not weight.is_inference())
    number, earlier_writes = _adopted.get(key, (0, writes))
    if writes <= earlier_writes:
        if _numbers_given == MAX_OPTIMIZERS:
            return MAX_OPTIMIZERS
        number, _numbers_given = _numbers_given, _numbers_given + 1
        elements = sum(weight.numel() for weight in weights)
        note("optimizer", here(), number=number, name=type(optimizer).__name__, elements=elements)
    optimizers.add(optimizer)
    _adopted[key] = number, writes
    return number
