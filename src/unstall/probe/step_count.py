"""Counts steps as their rows go by. Every rank counts alike, so a number names the same step on all of them."""

from __future__ import annotations

from _collections import _count_elements  # type: ignore[import-not-found]
from _operator import itemgetter

from .format import Kind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .timeline import SpanRow

# Of the kinds that a process has shown, the one with the highest value ends its steps.
_PRECEDENCE = {Kind.BACKWARD: 1, Kind.OPTIMIZER: 2, Kind.STEP: 3}
MAX_SITES = 512
_sort_of_span = itemgetter(3, 4, 5, 6)


class StepCount:
    def __init__(self, limit: int = 0) -> None:
        self.done = 0
        self.limit_reached_at: float | None = None
        self._limit = limit
        self._precedence = 0
        self._by_site: dict[int, int] = {}
        self._done_at_first: dict[int, int] = {}  # for each site that has ended one step only

    def add(self, spans: Sequence[SpanRow]) -> None:
        if not self._add_usual(spans):
            self._add_each(spans)

    def _add_usual(self, spans: Sequence[SpanRow]) -> bool:
        """Without a Python instruction for each row, if all of them are like earlier ones."""
        alike: dict[tuple[int, int, int, int], int] = {}
        _count_elements(alike, map(_sort_of_span, spans))
        totals = self._by_site.copy()
        for (count, site, kind, parent), rows in alike.items():
            precedence = 0 if parent in (kind, Kind.BACKWARD) else _PRECEDENCE.get(kind, 0)
            if precedence and precedence >= self._precedence:
                if precedence > self._precedence or site not in totals or site in self._done_at_first:
                    return False
                totals[site] += count * rows
        done = max([self.done, *totals.values()])
        if self.limit_reached_at is None and done >= self._limit > 0:
            return False
        self._by_site, self.done = totals, done
        return True

    def _add_each(self, spans: Sequence[SpanRow]) -> None:
        ends = [row for row in spans if row[5] in _PRECEDENCE and row[6] not in (row[5], Kind.BACKWARD)]
        precedence = max([_PRECEDENCE[row[5]] for row in ends], default=0)
        if precedence > self._precedence:
            self._precedence, self._by_site, self._done_at_first, self.done = precedence, {}, {}, 0
        for _, end, _, count, site, kind, _, _ in ends:
            if _PRECEDENCE[kind] == self._precedence:
                site = min(site, MAX_SITES)
                if site not in self._by_site:
                    self._done_at_first[site] = self.done
                elif self._done_at_first.pop(site, None) == self.done:
                    # Nothing else has counted between its first two steps: it has taken over, as in the next fold.
                    self._by_site[site] += self.done
                total = self._by_site[site] = self._by_site.get(site, 0) + count
                self.done = max(self.done, total)
                if self.limit_reached_at is None and self.done >= self._limit > 0:
                    self.limit_reached_at = end
