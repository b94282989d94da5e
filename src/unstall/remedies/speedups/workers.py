"""Makes batches in more workers or in none, keeps workers between epochs, and pins or prefetches their batches."""

import ast

from ...analysis.input.loaders import Loader
from ...analysis.job import Job
from ...analysis.time.cores import cores, local_ranks, queued_seconds
from ...analysis.time.phases import LOADER_KINDS, Phase
from ...findings.input._waiting import MAX_WORKERS_READ, training_loader
from ...recording.model import Kind
from ...source import Candidate, Codebase
from ...source.file import Function, dotted, keyword, stored, walk
from ...source.settings import Change
from .._measured import MOST_WORKERS, built
from ..edits import loaders
from ..edits._common import operand
from ._owners import owner_of, settings_of
from ._recorded import device, loop_costs, too_small
from .speedup import Offer

# Workers that share the training's cores take longer over a batch than the training would.
CROWDED_WORKER_FACTOR = 2.0

_READING = ("__init__", "__post_init__", "__getitem__", "__getitems__", "__len__", "__iter__")
_WORDS = {
    "num_workers": "use {} workers",
    "persistent_workers": "keep the workers between epochs",
    "pin_memory": "pin the batches",
    "prefetch_factor": "prefetch {} batches for each worker",
}


def offer(job: Job, code: Codebase) -> Offer:
    loader = training_loader(job)
    if loader is None:
        return Offer()
    more, none = _more_workers(job, code, loader), _no_workers(job, code, loader)
    if not none.candidates:
        return more
    return Offer([*none.candidates, *more.candidates], max(none.at_stake_s, more.at_stake_s))


def _no_workers(job: Job, code: Codebase, loader: Loader) -> Offer:
    """Handing a batch over, and sharing cores with its maker, may cost more than making it."""
    fetches = [view.process.spans_of(Kind.FETCH) for view in job.workers[:MAX_WORKERS_READ]]
    batches = sum(int(rows["count"].sum()) for rows in fetches)
    if not loader.workers or not batches:
        return Offer()
    making_s = sum(float(rows["seconds"].sum()) for rows in fetches) * loader.batches / batches
    lost_s = loop_costs(job).where(lambda cost: cost.kind in LOADER_KINDS).seconds + queued_seconds(job)
    if too_small(job, "workers", lost_s) or making_s > CROWDED_WORKER_FACTOR * lost_s:
        return Offer()
    values = {"num_workers": 0}
    change = _edit(job, code, loader, values)
    if found := loaders.find_loader(code, built([loader])[0]):
        source, call = found
        fixed = [name for name in loaders.NEED_WORKERS if isinstance(keyword(call, name), ast.Constant)]
        change += Change([source.set_keyword(call, name, None) for name in fixed])
    elif change and loader.settings.persistent:
        change += _edit(job, code, loader, {"persistent_workers": False})
    return Offer([_candidate("Make the batches without workers", change, values)], lost_s)


def _more_workers(job: Job, code: Codebase, loader: Loader) -> Offer:
    waiting = loop_costs(job).where(lambda cost: cost.kind in LOADER_KINDS)
    pins = device(job) == "cuda" and not loader.settings.pin_memory
    seconds = waiting.seconds + pins * loop_costs(job).of(Phase.DEVICE_WAIT).seconds
    if reason := too_small(job, "waiting for batches", seconds):
        return Offer(why_not=reason)
    room = min(MOST_WORKERS, int((cores(job) or 1) / local_ranks(job)))
    values: dict[str, int] = {}
    if not too_small(job, "waiting", waiting.seconds):
        if room > max(1, loader.workers) and not loader.would_repeat_samples:
            values["num_workers"] = room
        restarts = loader.passes > 1 or values
        if restarts and (values or loader.workers) and not loader.settings.persistent and _stays_the_same(code, loader):
            values["persistent_workers"] = True
        if not values and 0 < loader.workers <= room and not too_small(job, "waiting", loader.later_seconds):
            values["prefetch_factor"] = 8
    if pins:
        values["pin_memory"] = True
    if not values:
        why = "each worker would repeat the samples" if loader.would_repeat_samples else "no core is left for a worker"
        return Offer(why_not=why)
    summary = ", ".join(_WORDS[name].format(value) for name, value in values.items()).capitalize()
    return Offer([_candidate(summary, _edit(job, code, loader, values), values)], seconds)


def _candidate(summary: str, change: Change, values: dict[str, int]) -> Candidate:
    if change:
        return change.candidate(summary)
    imposed = {"loader": ",".join(f"{name}={int(value)}" for name, value in values.items())}
    by_hand = f"Give the training DataLoader {', '.join(f'{name}={value}' for name, value in values.items())}."
    return Candidate(summary, imposed=imposed, by_hand=by_hand)


def _stays_the_same(code: Codebase, loader: Loader) -> bool:
    """Kept workers would miss a change to the data set between epochs, which a short trial may not reach."""
    for source in code.sources:
        if any(".dataset." in name for name in stored(source.tree)):
            return False
        for owner in (each for each in walk(source.tree, ast.ClassDef) if each.name == loader.settings.dataset):
            methods = [each for each in owner.body if isinstance(each, Function) and each.name not in _READING]
            if any(name.startswith("self.") for name in stored(*methods)):
                return False
    return True


def _edit(job: Job, code: Codebase, loader: Loader, values: dict[str, int]) -> Change:
    found = loaders.find_loader(code, built([loader])[0])
    if found is None:
        owner = owner_of(job, code)
        if owner is None or owner.is_lightning:
            return Change()
        return sum((owner.set(f"dataloader_{name}", value) for name, value in values.items()), Change())
    source, call = found
    settings = settings_of(job, code)
    written = code.argument(source, call, "num_workers", loaders.ORDER)
    # torch refuses these options without workers, and the count may be set to 0 another day.
    is_fixed = isinstance(written, ast.Constant) or (written is None and all(each.arg for each in call.keywords))
    test = "" if is_fixed else f"{operand(source, written)} > 0" if dotted(written) and written else None
    test = loaders.has_workers(code, source, call) if test is None else test
    change = Change()
    for name, value in values.items():
        guarded = {"persistent_workers": test, "prefetch_factor": test and f"{value} if {test} else None"}.get(name, "")
        if guarded is not None:
            now = loader.workers if name == "num_workers" else None
            change += settings.argument(source, call, name, value, now, loaders.ORDER, guarded)
    return change
