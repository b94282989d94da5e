"""The layers and operators whose time in a step moved."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from ...diagnosis.model_report import LayerCost, ModelCosts, OperatorCost
from ...diagnosis.report import Report
from ...probe.sampling_rate import SHORTEST_INTERVAL_S
from ..comparison import Moved
from .attribution import Amount, attribute

# Their shares of the step come from a few timed steps, so they vary more than sampled time does.
DRIFT = 0.3


class _Row(NamedTuple):
    path: tuple[str, ...]
    name: str
    kind: str  # what it is and works on, which may be why it moved
    seconds: float  # without the rows under it


def moved_layers(before: Sequence[Report], after: Sequence[Report]) -> list[Moved]:
    return _moved(before, after, _layers)


def moved_operators(before: Sequence[Report], after: Sequence[Report]) -> list[Moved]:
    return _moved(before, after, _operators)


def _moved(
    before: Sequence[Report], after: Sequence[Report], rows: Callable[[ModelCosts], Iterator[_Row]]
) -> list[Moved]:
    paths: dict[tuple[str, ...], Amount] = defaultdict(Amount)
    described: tuple[dict[str, _Row], dict[str, _Row]] = {}, {}
    for is_after, reports in enumerate((before, after)):
        for report in reports:
            found = list(rows(report.model)) if report.model else []
            if not report.steps or not any(row.seconds for row in found):
                return []  # what one side did not time has not appeared or vanished
            for row in found:
                share = 1 / report.steps / len(reports)
                variance = row.seconds * SHORTEST_INTERVAL_S  # they share out sampled time
                paths[row.path].add_to_side(bool(is_after), row.seconds * share, variance * share**2)
                described[is_after][row.path[-1]] = row
    moved = []
    for key, part in attribute(paths, DRIFT):
        sides = [side[key] for side in described if key in side]
        kinds = ", then ".join(dict.fromkeys(row.kind for row in sides))
        moved.append(Moved(sides[-1].name, round(part.amount.before, 7), round(part.amount.after, 7), kinds))
    return sorted(moved, key=lambda row: -abs(row.after_s - row.before_s))


def _layers(model: ModelCosts) -> Iterator[_Row]:
    rows: list[_Row] = []
    above: list[int] = []
    for layer in model.layers:
        del above[layer.depth :]
        parent = rows[above[-1]] if above else _Row((), "", "", 0.0)
        if above:
            rows[above[-1]] = parent._replace(seconds=max(0.0, parent.seconds - _seconds(layer)))
        key = f"{parent.path[-1] if parent.path else ''}/{layer.name}"
        above.append(len(rows))
        name = layer.name or layer.type
        rows.append(_Row((*parent.path, key), name, _kind(layer, layer.type * (layer.type != name)), _seconds(layer)))
    return iter(rows)


def _operators(model: ModelCosts) -> Iterator[_Row]:
    """Each under its name alone, so that one that grew in many layers is one row."""
    for operator in model.operators:
        owner = operator.layer or PurePath(operator.file or "").name  # its folder may differ between the runs
        name = f"{operator.name} in {owner}" if owner else operator.name
        yield _Row((operator.name,), operator.name, "in all layers", 0.0)
        yield _Row((operator.name, f"{name}/"), name, _kind(operator), _seconds(operator))


def _seconds(cost: LayerCost | OperatorCost) -> float:
    return (cost.forward_s or 0.0) + (cost.backward_s or 0.0)


def _kind(cost: LayerCost | OperatorCost, type_name: str = "") -> str:
    calls = "" if cost.calls_per_step == 1 else f"{cost.calls_per_step:,g} calls"
    return " ".join(filter(None, (type_name, cost.dtype, *map(str, cost.input_shapes[:2]), calls)))
