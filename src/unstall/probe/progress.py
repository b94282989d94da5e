"""Tells the parts of the probe where the training loop stands. Listeners run on the training thread."""

from __future__ import annotations

from .events import broken, switch_off

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Get (how many passes came before, the tensors that this one starts from). Nested passes are left out.
before_backward: list[Callable[[int, Any], None]] = []
# Get the number of passes so far.
after_backward: list[Callable[[int], None]] = []
# Get the same, but only for the first passes and then for every 32nd at most, so that few steps pay for it.
periodic_listeners: list[Callable[[int], None]] = []
# Around `autograd.grad()`. The first get the tensors that it starts from.
before_grad: list[Callable[[Any], None]] = []
after_grad: list[Callable[[], None]] = []
# Get the optimizer. A subclass that calls its parent's `step` is announced once.
after_update: list[Callable[[Any], None]] = []
# Get (how many have been announced, the batch).
after_batch: list[Callable[[int, Any], None]] = []
# Get nothing. For loops whose steps torch does not announce: `unstall.step()`, JAX and MXNet.
between_steps: list[Callable[[], None]] = []
# Get nothing, and run on whichever thread is about to write a checkpoint.
before_saving: list[Callable[[], None]] = []
# Get nothing, when a profiler of torch's is about to be made. A thread can run only one, and the job's comes first.
before_profiler: list[Callable[[], None]] = []


def listen(listeners: list[Any], listener: Callable[..., None]) -> None:
    if listener not in listeners and listener not in broken:
        listeners.append(listener)


def stop_listening(listeners: list[Any], listener: Callable[..., None]) -> None:
    """Not from within a listener of the same list."""
    if listener in listeners:
        listeners.remove(listener)


def forget_listeners() -> None:
    of_the_loop = before_backward, after_backward, periodic_listeners, after_update, after_batch, between_steps
    for listeners in (*of_the_loop, before_grad, after_grad, before_saving, before_profiler):
        listeners.clear()


def announce(listeners: list[Any], *args: Any) -> None:
    for listener in listeners:
        try:  # `guarded`, without the cost of calling it
            listener(*args)
        except Exception as error:
            if not switch_off(listener, error):
                raise
            listeners[listeners.index(listener)] = _ignore


def _ignore(*args: Any) -> None:
    pass


def is_power_of_two(count: int) -> bool:
    """Closer looks come at such counts: early enough for a short run, ever rarer in a long one."""
    return count > 0 and count & (count - 1) == 0
