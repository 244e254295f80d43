"""Arranges a plan's graph in rows, from top to bottom, few and short enough to draw."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from cuelist.engine.inspection.report import PlanNode, predecessors, walk

MAX_COLUMNS = 4
ROWS_AT_EACH_END = 8


class RowItem:
    """One position in a row of the picture.

    It holds one node, or several that are drawn as one box, or none if a long edge passes there.
    """

    def __init__(self, row: int, nodes: Sequence[PlanNode] = ()) -> None:
        self.row = row
        self.nodes = nodes
        self.above: dict[RowItem, None] = {}  # a set that keeps its order


def arrange(nodes: Sequence[PlanNode]) -> list[list[RowItem]]:
    """Returns the rows of items. Long edges get empty items, so each joins neighbouring rows."""
    edges = predecessors(nodes)
    rows = [
        [RowItem(number, group) for group in groups]
        for number, groups in enumerate(_folded(_levels(nodes, edges)))
    ]
    item_of = {node.label: item for row in rows for item in row for node in item.nodes}
    trails = {item: [item] for row in rows for item in row}
    for label, after in edges.items():
        target = item_of[label]
        for source in {item_of[earlier]: None for earlier in after}:
            if source is not target:
                target.above[_follow(trails[source], target.row - 1, rows)] = None
    _untangle(rows)
    return rows


def _levels(nodes: Sequence[PlanNode], edges: dict[str, tuple[str, ...]]) -> list[list[PlanNode]]:
    depths: dict[str, int] = {}
    levels = defaultdict(list)
    for node in walk(nodes):
        depths[node.label] = max((depths[label] + 1 for label in edges[node.label]), default=0)
        levels[depths[node.label]].append(node)
    return list(levels.values())


def _folded(levels: list[list[PlanNode]]) -> list[list[list[PlanNode]]]:
    """The middle of a long plan becomes one group, as does the end of a wide level."""
    kept = ROWS_AT_EACH_END
    if len(levels) > 3 * kept:
        middle = [node for level in levels[kept:-kept] for node in level]
        return [*_folded(levels[:kept]), [middle], *_folded(levels[-kept:])]
    last = MAX_COLUMNS - 1
    groups = ([*([node] for node in level[:last]), level[last:]] for level in levels)
    return [[group for group in row if group] for row in groups]


def _follow(trail: list[RowItem], row: int, rows: list[list[RowItem]]) -> RowItem:
    """Where the edges from the first item of `trail` are in `row`. They all share the trail."""
    while trail[-1].row < row:
        gap = RowItem(trail[-1].row + 1)
        gap.above[trail[-1]] = None
        rows[gap.row].append(gap)
        trail.append(gap)
    return trail[row - trail[0].row]


def _untangle(rows: list[list[RowItem]]) -> None:
    """Moves each item under the middle of those above it."""
    columns: dict[RowItem, int] = {}
    for number, row in enumerate(rows):
        if number:
            row.sort(key=lambda item: fmean(columns[above] for above in item.above))
        columns.update((item, column) for column, item in enumerate(row))
