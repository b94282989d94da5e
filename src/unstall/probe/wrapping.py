"""Wraps the job's functions so that torch.compile, pickles, warnings and tracebacks do not notice."""

from __future__ import annotations

import sys

from . import likeness
from .events import broken, get_ident, guarded, marks, note, now, switch_off
from .progress import announce

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any, Optional, Union

    from .format import RawStack

    # Gets (args, kwargs); may return (kind, site) to have the call recorded as a span.
    Before = Callable[[tuple[Any, ...], dict[str, Any]], Optional[tuple[int, Union[int, RawStack]]]]
    # Gets (args, kwargs, result), unless the call raised.
    After = Callable[[tuple[Any, ...], dict[str, Any], Any], None]

# `warnings` and `logging` step over frames whose file name has these two words, so a `stacklevel` still
# reaches the job's own line.
HIDDEN_FILE = "<unstall probe, hidden like importlib._bootstrap>"
_COPIED = ("__module__", "__name__", "__qualname__", "__doc__", "__annotations__")

# Get (the original, its replacement): for libraries that know functions by identity.
on_replace: list[Callable[[Any, Any], None]] = []

_patches: list[tuple[Any, str, Any, Any]] = []
_skip_in_dynamo: Callable[[CodeType, bool], None] | None = None
_probe_code: dict[CodeType, bool] = dict.fromkeys((guarded.__code__, switch_off.__code__, announce.__code__), True)
_swept: set[str] = set()
_hidden: dict[tuple[CodeType, str], CodeType] = {}
is_dynamo_compiling: Callable[[], bool] = bool


def keep_from_dynamo(code: CodeType, with_callees: bool = True) -> None:
    """Inside a compiled region, dynamo compiles every Python frame that it is not told to skip."""
    _probe_code[code] = with_callees
    if _skip_in_dynamo is not None:
        guarded(_skip_in_dynamo, code, with_callees)


def meet_dynamo(is_compiling: Callable[[], bool], skip: Callable[[CodeType, bool], None]) -> None:
    global is_dynamo_compiling, _skip_in_dynamo
    is_dynamo_compiling, _skip_in_dynamo = is_compiling, skip
    for code, with_callees in _probe_code.items():
        guarded(skip, code, with_callees)


def keep_modules_from_dynamo() -> None:
    """Older versions of torch cannot skip a function together with its callees, so each one is named."""
    if _skip_in_dynamo is None:
        return
    package = __name__.rpartition(".")[0]
    for name, module in list(sys.modules.items()):
        if name.startswith(package) and name not in _swept:
            _swept.add(name)
            found = [value for value in vars(module).values() if getattr(value, "__module__", None) == name]
            found += [member for value in found if isinstance(value, type) for member in vars(value).values()]
            codes = [value.__code__ for value in found if isinstance(value, type(hide))]
            for code in codes:
                codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
                if code not in _probe_code:
                    guarded(_skip_in_dynamo, code, False)


def torch_is_old() -> bool:
    """Before 2.4, dynamo needs some care that no feature test can reveal."""
    return str(getattr(sys.modules.get("torch"), "__version__", "")).startswith(("1.", "2.0.", "2.1.", "2.2.", "2.3."))


def hide(function: Any, name: str = "") -> None:
    code = function.__code__
    if (code, name) not in _hidden:
        _hidden[code, name] = code.replace(co_filename=HIDDEN_FILE, co_name=name or code.co_name)
        keep_from_dynamo(_hidden[code, name], with_callees=False)
    function.__code__ = _hidden[code, name]


def wrap(original: Any, before: Before | None = None, after: After | None = None, failed: After | None = None) -> Any:
    """`failed` is called instead of `after` if the call raises, with None for the result.

    However the job wrote its call of a Python function, the callbacks find the required parameters in `args`, and
    those with a default in `kwargs` (in `args` too, if the function also takes `*args`).
    """

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return original(*args, **kwargs)
        span = None
        # Some of these run in every step, so `guarded` is spelled out.
        if before and before not in broken:
            try:
                span = before(args, kwargs)
            except Exception as error:
                if not switch_off(before, error):
                    raise
        try:
            # Both marks are in here, so that a Ctrl-C between two lines leaves no span open.
            if span:
                thread, (kind, site) = get_ident(), span
                marks.append((now(), thread, kind, site))
                result = original(*args, **kwargs)
                marks.append((now(), thread, -kind, False))
            else:
                result = original(*args, **kwargs)
        except BaseException as error:
            if span:
                marks.append((now(), get_ident(), -span[0], True))
            if failed:
                guarded(failed, args, kwargs, None)
            drop_frame(error)
            raise
        if after and after not in broken:
            try:
                after(args, kwargs, result)
            except Exception as error:
                if not switch_off(after, error):
                    raise
        return result

    for callback in (before, after):
        if hasattr(callback, "__code__"):
            keep_from_dynamo(callback.__code__)  # type: ignore[union-attr]
    hide(wrapper)
    return resemble(wrapper, original)


def drop_frame(error: BaseException) -> None:
    """The caller's, from the traceback. Before Python 3.11 the bare `raise` that follows may put it back."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next


def resemble(wrapper: Any, original: Any) -> Any:
    """What to put in the original's place. It calls `wrapper`, which takes any arguments."""
    if likeness.is_native(original):
        wrapper = likeness.as_native(original, wrapper)
    elif type(original) is likeness.Function and not likeness.declares_the_same(original, wrapper):
        wrapper = likeness.with_parameters_of(original, wrapper)
        hide(wrapper, original.__code__.co_name)
    for name in _COPIED:
        if hasattr(original, name):
            setattr(wrapper, name, getattr(original, name))
    wrapper.__dict__.update(getattr(original, "__dict__", {}))
    wrapper.__wrapped__ = original
    return wrapper


def replace(owner: Any, name: str, value: Any) -> None:
    """Set an attribute in a way that `restore_all` can undo."""
    original = vars(owner).get(name)
    for listener in on_replace:
        guarded(listener, original, value)
    _patches.append((owner, name, original, value))
    setattr(owner, name, value)


def patch(
    owner: Any,
    name: str,
    before: Before | None = None,
    after: After | None = None,
    aliases: tuple[Any, ...] = (),
    failed: After | None = None,
) -> bool:
    """Wrap `owner.name`. A missing one is reported as not measured.

    `aliases` are the other modules that offer the function: pickling it fails unless all hold the same object.
    """
    if _has(owner, name):
        replace_everywhere(owner, name, wrap(getattr(owner, name), before, after, failed), aliases)
        return True
    return False


def patch_directly(owner: Any, name: str, make_wrapper: Callable[[Any], Any]) -> None:
    """For the calls that every step makes. They run from cold caches, where `wrap`'s callbacks cost 10 µs a call.

    The wrapper must test `is_dynamo_compiling` first, guard whatever it calls, and drop its frame from tracebacks.
    """
    if _has(owner, name):
        original = getattr(owner, name)
        wrapper = make_wrapper(original)
        hide(wrapper, getattr(getattr(original, "__code__", None), "co_name", ""))
        replace_everywhere(owner, name, resemble(wrapper, original))


def _has(owner: Any, name: str) -> bool:
    if getattr(owner, name, None) is None:
        note("missing", api=f"{getattr(owner, '__name__', 'module')}.{name}")
    return getattr(owner, name, None) is not None


def replace_everywhere(owner: Any, name: str, value: Any, aliases: tuple[Any, ...] = ()) -> None:
    original = getattr(owner, name)
    home = sys.modules.get(getattr(original, "__module__", None) or "")
    for holder in {owner, home, *aliases}:
        if holder is owner or getattr(holder, "__dict__", {}).get(name) is original:
            replace(holder, name, value)


def restore_all() -> None:
    on_replace.clear()
    while _patches:
        owner, name, original, value = _patches.pop()
        if vars(owner).get(name) is not value:
            continue  # the job has put its own on top
        if original is None:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
