"""Measurements that show that a cost could be much smaller, whatever it is for."""

from math import prod

from ... import frameworks
from ...probe.format import Effect
from ..time.costs import Cost
from .sites import Purpose, Site, own_frames

MANY_TURNS = 24
# A statement this brief is mostly the interpreter's and the library's overhead. A layer or a graph node has more.
BRIEF_US = 60.0
BRIEF_WITH_GRAPH_US = 250.0
# For each Python call of a statement that runs many layers. On one tiny sample a slow machine takes 8 to 12.
MODEL_CALL_US = 15.0
# Array operations take a few nanoseconds an element, transforms and sorts some tens.
SLOW_NS_PER_ELEMENT = 100.0
COPY_NS_PER_ELEMENT = 10.0  # a conversion has only to copy
LONG_RUN_US = 200.0
# Reading this many times more than it gives is a search, and what it reads is no measure of the work needed.
SEARCH_RATIO = 50
MIN_REPEATS = 2
MIN_TELLING_VALUES = 8
MAX_SHARE_USED = 0.1
MODEL = Effect.BUILDS_GRAPH | Effect.CALLS_MODEL


def leaf(cost: Cost) -> Site | None:
    """The statement that was running, if deep steps timed it. Their times say nothing of a device's."""
    sites = () if cost.on_device else cost.branch.sites
    return sites[-1] if sites and len(sites) == len(own_frames(cost.frames)) and sites[-1].row.microseconds else None


def item_loop(cost: Cost) -> Site | None:
    """The outermost loop of many independent turns whose time goes to brief statements."""
    site = leaf(cost)
    loops = independent_loops(cost)
    if site is None or prod(loop.row.turns for loop in loops) < MANY_TURNS:
        return None
    turns_itself = site.row.turns > 1 and site.row.extent is not None and site.row.extent.loop_end < 0
    microseconds = site.row.turn_microseconds if turns_itself else site.row.microseconds
    calls = site.row.calls / (site.row.turns if turns_itself else 1)
    brief = max(BRIEF_WITH_GRAPH_US, MODEL_CALL_US * calls) if site.has(MODEL) else BRIEF_US
    return loops[0] if microseconds < brief else None


def independent_loops(cost: Cost) -> list[Site]:
    loops = (loop for site in cost.branch.sites for loop in site.loops)
    return [loop for loop in loops if loop.row.turns > 1 and not loop.has(Effect.RECURRENT)]


def converts_items(cost: Cost) -> bool:
    """Builds an array from Python objects, or takes one apart."""
    return cost.line is cost.frames[-1] and frameworks.CONVERTING.includes(cost.line.operation) if cost.line else False


def searches(site: Site) -> bool:
    return site.row.reads > SEARCH_RATIO * site.row.gives > 0


def ns_per_element(cost: Cost) -> float:
    """Of one long statement outside the model; else 0."""
    site = leaf(cost)
    if site is None or site.has(MODEL) or site.row.microseconds < LONG_RUN_US:
        return 0.0
    return 1000 * site.row.microseconds / (site.row.gives if searches(site) else max(site.row.gives, site.row.reads, 1))


def is_far_below_rate(cost: Cost) -> bool:
    """One long statement that gives little for its time. A simulation may, since each moment needs the last."""
    if ns_per_element(cost) <= (COPY_NS_PER_ELEMENT if converts_items(cost) else SLOW_NS_PER_ELEMENT):
        return False
    site = cost.branch.sites[-1]
    in_recurrence = any(loop.has(Effect.RECURRENT) for each in cost.branch.sites for loop in each.loops)
    return not in_recurrence and not (site.carries_state and site.row.gives)


def repeated_at(cost: Cost) -> Site | None:
    """The outermost statement or call that mostly gave the same result from the same inputs, and never another."""
    for site in (each for statement in cost.branch.sites for each in (statement.parent, statement) if each):
        row = site.row
        if row.varied or row.repeats < max(MIN_REPEATS, row.compared / 2):
            continue
        # A function reads more than its arguments, and a verdict or an early score stays the same by chance.
        trivial = row.gives < MIN_TELLING_VALUES and (site.children or site.has(Effect.CALLS_MODEL))
        if not trivial and not site.holds(Effect.BACKWARD | Effect.BUILDS_GRAPH | Effect.SETS_WEIGHTS):
            return site
    return None


def mostly_unused_at(cost: Cost) -> Site | None:
    """A statement of whose large result little is read. A model's rows may need each other, so not a model.

    One whose result is always the same is better computed once.
    """
    return next(
        (
            site
            for site in cost.branch.sites
            if site.row.used and site.row.used <= MAX_SHARE_USED and not 0 < site.row.repeats == site.row.compared - 1
            if site.purpose is Purpose.FEEDS and not site.holds(MODEL | Effect.BACKWARD)
        ),
        None,
    )
