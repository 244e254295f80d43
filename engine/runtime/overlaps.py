"""Finds which stretches of memory overlap."""

from collections.abc import Iterable
from operator import itemgetter
from typing import TypeVar

Item = TypeVar("Item")
_ENDS = itemgetter(0, 1)


def overlapping_runs(spans: Iterable[tuple[int, int, Item]]) -> list[tuple[int, list[Item]]]:
    """Joins items whose half-open ranges of bytes overlap, directly or through others.

    It gives the first byte of each run, with the run's items from the lowest. The spans (0, 8, a),
    (16, 24, b) and (4, 12, c) give [(0, [a, c]), (16, [b])].
    """
    runs: list[tuple[int, list[Item]]] = []
    end = 0
    for low, high, item in sorted(spans, key=_ENDS):
        if not runs or low >= end:
            runs.append((low, []))
            end = high
        runs[-1][1].append(item)
        end = max(end, high)
    return runs
