"""A DataLoader's workers and its iterator."""

import ast
from collections.abc import Iterator, Sequence

from ...source.candidate import Candidate
from ...source.codebase import Codebase
from ...source.file import Edit, Function, Source, called, dotted, keyword, mentions, walk
from ._common import (
    Place,
    define_before,
    is_harmless,
    number,
    operand,
    outermost_invariant_loop,
    substituted,
    values_read,
)

ORDER = ("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers")
NEED_WORKERS = ("persistent_workers", "prefetch_factor", "multiprocessing_context")
_TRAINER_ARGUMENTS = ("TrainingArguments", "Seq2SeqTrainingArguments")

# The user's lines that led to the making of one loader, outermost first.
Built = Sequence[Place]


def find_loader(code: Codebase, built: Built) -> tuple[Source, ast.Call] | None:
    for place in reversed(built[-2:]):
        source = code.file(place[0])
        if source is None:
            return None
        calls = source.calls_at(place[1])
        loaders = [call for call in calls if source.qualified(call.func).endswith("Loader")]
        loaders = [call for call in loaders if len(loaders) == 1 or call.lineno == place[1]]
        if len(loaders) == 1 or not any(called(call) == "__init__" for call in calls):
            return (source, loaders[0]) if len(loaders) == 1 else None
    return None


def _trainer_arguments(code: Codebase, values: dict[str, str]) -> list[Edit]:
    """The Hugging Face Trainer builds its loaders itself."""
    calls = [(s, call) for s in code.sources for call in walk(s.tree, ast.Call) if called(call) in _TRAINER_ARGUMENTS]
    renamed = {f"dataloader_{name}": text for name, text in values.items()}
    return code.set_arguments(*calls[0], renamed) if len(calls) == 1 else []


def has_workers(code: Codebase, source: Source, call: ast.Call) -> str | None:
    """A test for it, since torch refuses these options without workers. Empty if it always has some."""
    workers = code.argument(source, call, "num_workers", ORDER)
    spread = [argument.value for argument in call.keywords if argument.arg is None]
    if workers is not None:
        return "" if number(workers) else f"{operand(source, workers)} > 0" if is_harmless(workers) else None
    if len(spread) == 1 and is_harmless(spread[0]):
        return f'{operand(source, spread[0])}.get("num_workers", 0) > 0'
    return ""


def _set_option(code: Codebase, loaders: Sequence[Built], name: str, always: str, guarded: str) -> list[Edit]:
    edits = []
    for source, call in dict.fromkeys(filter(None, (find_loader(code, built) for built in loaders))):
        test = has_workers(code, source, call)
        if test is not None:
            edits += code.set_arguments(source, call, {name: guarded.format(test) if test else always})
    return edits


def fork_workers(code: Codebase, loaders: Sequence[Built]) -> Iterator[Candidate]:
    if edits := _set_option(code, loaders, "multiprocessing_context", '"fork"', '"fork" if {} else None'):
        yield Candidate("Start the workers with fork", edits)


def keep_workers(code: Codebase, loaders: Sequence[Built]) -> Iterator[Candidate]:
    edits = _set_option(code, loaders, "persistent_workers", "True", "{}")
    if edits := edits or _trainer_arguments(code, {"persistent_workers": "True"}):
        yield Candidate("Keep the workers from one epoch to the next", edits)


def set_workers(code: Codebase, loaders: Sequence[Built], count: int, keep: bool = False) -> Iterator[Candidate]:
    edits: list[Edit] = []
    values = {"num_workers": str(count)} | ({"persistent_workers": "True"} if keep else {})
    for source, call in dict.fromkeys(filter(None, (find_loader(code, built) for built in loaders))):
        written = code.argument(source, call, "num_workers", ORDER)
        origin = code.origin(source, written) if written else None
        own = dict(values)
        if written and origin and origin[1] is not written:
            # The option or constant that sets the count goes on doing so.
            edits.append(origin[0].replace(origin[1], own.pop("num_workers")))
            own = {name: f"{operand(source, written)} > 0" for name in own}
        edits += code.set_arguments(source, call, own, ORDER)
        edits += [source.set_keyword(call, name, None) for name in NEED_WORKERS if not count and keyword(call, name)]
    if edits := edits or _trainer_arguments(code, values):
        workers = f"{count} worker{'s' * (count > 1)}"
        summary = f"Use {workers}{', and keep them' * keep}" if count else "Make the batches without workers"
        yield Candidate(summary, edits)


def keep_iterator(code: Codebase, place: Place, shuffles: bool) -> Iterator[Candidate]:
    found = code.statement(place)
    if found is None:
        return
    source, statement = found
    calls = [call for call in source.calls_at(place[1]) if called(call) in ("iter", "__iter__")]
    counting = [call for call in source.calls_at(place[1]) if called(call) == "enumerate" and call.args]
    if len(calls) == 1:
        start: ast.expr = calls[0]
        loader = calls[0].args[0] if calls[0].args else getattr(calls[0].func, "value", None)
    elif len(counting) == 1:
        start = loader = counting[0].args[0]
    elif isinstance(statement, ast.For) and isinstance(statement.body[-1], ast.Break | ast.Return):
        start = loader = statement.iter
    else:
        return
    if loader is None:
        return
    loader, dropping = _without_its_variable(source, statement, loader)
    loop = outermost_invariant_loop(source, loader)
    taking = source.parent(start)
    if not shuffles:
        # Every new iterator gave the same first batch, and so must the patch.
        if loop is not None and not dropping and isinstance(taking, ast.Call) and called(taking) == "next":
            name = source.fresh_name("first_batch")
            edits = [source.insert_before(loop, f"{name} = {source.code(taking)}"), source.replace(taking, name)]
            yield Candidate("Take the loader's first batch once", edits, skips=True)
        return
    tools, edits = source.module("itertools")
    endless = f"{tools}.chain.from_iterable({tools}.repeat({{}}))"
    if loop is not None:
        name = source.fresh_name("batches")
        edits += [source.insert_before(loop, f"{name} = {endless.format(source.code(loader))}")]
        edits += [source.replace(start, name)]
    elif isinstance(source.scope_of(start), Function):
        made = [each.value for each in source.assignments(dotted(loader), start)] if "." not in dotted(loader) else []
        if any(walk(each, ast.Call) for each in made if each and source.scope_of(each) is source.scope_of(start)):
            return
        # One iterator for each set of values that a loader is built from, or for each loader that comes here.
        if walk(loader, ast.Call):
            parameters = {value: value.replace(".", "_") for value in sorted(values_read(source, [loader]))}
            inner = substituted(loader, parameters)
        else:
            parameters, inner = {source.code(loader): "loader"}, "loader"
        name, (caching, more) = source.fresh_name("endless_batches"), source.module("functools")
        helper = f"@{caching}.lru_cache(maxsize=8)\ndef {name}({', '.join(parameters.values())}):\n    return "
        edits += [*more, define_before(source, start, helper + endless.format(inner))]
        edits += [source.replace(start, f"{name}({', '.join(parameters)})")]
    else:
        return
    yield Candidate("Keep one iterator, and start a new one only when it runs out", edits + dropping)


def _without_its_variable(source: Source, statement: ast.stmt, loader: ast.expr) -> tuple[ast.expr, list[Edit]]:
    """A loader that is built on the line above, only for this batch: the call that builds it."""
    block = source.block_of(statement)
    above = block[block.index(statement) - 1] if block.index(statement) else None
    if not isinstance(above, ast.Assign) or list(map(dotted, above.targets)) != [dotted(loader)]:
        return loader, []
    builds = isinstance(above.value, ast.Call) and source.qualified(above.value.func).endswith("Loader")
    alone = isinstance(loader, ast.Name) and len(mentions(source.scope_of(statement), loader.id)) == 2
    return (above.value, [source.remove(above)]) if builds and alone else (loader, [])
