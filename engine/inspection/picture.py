"""Draws a plan as SVG. It has no ids and no style sheet, so a page may hold many of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from cuelist.engine.inspection.report import PlanNode
from cuelist.engine.inspection.rows import RowItem, arrange
from cuelist.engine.inspection.text import caption, launch_count, printable, shortened

FONT_SIZE = 11
CHARACTER_WIDTH = 0.61 * FONT_SIZE
LINE_HEIGHT = 14
CHARACTERS = 38
PADDING = 8
BOX_WIDTH = round(CHARACTERS * CHARACTER_WIDTH) + 2 * PADDING
BOX_HEIGHT = 3 * LINE_HEIGHT + PADDING
MARGIN = 12
ROW_GAP = 26
TOP = 2 * MARGIN + LINE_HEIGHT

INK, FAINT_INK = "#1f2328", "#59636e"
PLAIN_FILL, PRODUCT_FILL, LOOP_FILL = "#f6f8fa", "#dbeafe", "#fdf0c8"
LOOP_OUTLINE = "#b7791f"


def as_svg(heading: str, nodes: Sequence[PlanNode]) -> str:
    rows = arrange(nodes)
    widest = max(map(_row_width, rows), default=0)
    width = round(max(widest, len(heading) * CHARACTER_WIDTH)) + 2 * MARGIN
    height = TOP + len(rows) * (BOX_HEIGHT + ROW_GAP) - (ROW_GAP - MARGIN) * bool(rows)
    centres = {item: x for row in rows for item, x in _centres(row, width)}
    edges = [edge for item in centres for edge in _edges_to(item, centres)]
    boxes = [_box(item, x) for item, x in centres.items() if item.nodes]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="{FONT_SIZE}">'
        f'<rect width="{width}" height="{height}" rx="6" fill="white"/>'
        f'<text x="{width / 2}" y="{MARGIN + FONT_SIZE}" text-anchor="middle" fill="{INK}">'
        f"{escape(heading)}</text>"
        f'<g fill="none" stroke="{FAINT_INK}">{"".join(edges)}</g>{"".join(boxes)}</svg>'
    )


def _width(item: RowItem) -> int:
    return BOX_WIDTH if item.nodes else 0


def _row_width(row: Sequence[RowItem]) -> int:
    return sum(_width(item) + MARGIN for item in row) - MARGIN


def _centres(row: Sequence[RowItem], page_width: int) -> Iterator[tuple[RowItem, int]]:
    left = (page_width - _row_width(row)) // 2
    for item in row:
        yield item, left + _width(item) // 2
        left += _width(item) + MARGIN


def _top(item: RowItem) -> int:
    return TOP + item.row * (BOX_HEIGHT + ROW_GAP)


def _edges_to(item: RowItem, centres: dict[RowItem, int]) -> Iterator[str]:
    x, top = centres[item], _top(item)
    start, bend, end = top - ROW_GAP, top - ROW_GAP // 2 - 3, top - 6
    for above in item.above:
        origin = centres[above]
        yield f'<path d="M{origin} {start}C{origin} {bend} {x} {bend} {x} {end}V{top}"/>'
    if not item.nodes:
        yield f'<path d="M{x} {top}v{BOX_HEIGHT}"/>'
    elif item.above:
        yield f'<path d="M{x} {top - 1}l-3 -5h6z" fill="{FAINT_INK}"/>'


def _box(item: RowItem, centre: int) -> str:
    if len(item.nodes) == 1:
        (node,) = item.nodes
        lines = caption(node)
        tooltip = [*lines, *map(printable, node.notes)]
        fill = LOOP_FILL if node.body else PRODUCT_FILL if node.launch.route else PLAIN_FILL
        in_loop = node.body or "." in node.label
        outline = (
            f'stroke="{LOOP_OUTLINE}" stroke-width="2"' if in_loop else f'stroke="{FAINT_INK}"'
        )
    else:
        names = Counter(node.launch.name for node in item.nodes if not node.body)
        lines = [launch_count(names.total(), "more ")]
        lines += [f"{count:,} x {printable(name)}" for name, count in names.most_common(2)]
        tooltip = [*lines, "plan.explain() lists them all"]
        fill, outline = "white", f'stroke="{FAINT_INK}" stroke-dasharray="4 3"'
    left, top = centre - BOX_WIDTH // 2, _top(item)
    texts = (
        f'<text x="{left + PADDING}" y="{top + (number + 1) * LINE_HEIGHT + 1}" '
        + (f'fill="{FAINT_INK}">' if number else f'fill="{INK}" font-weight="bold">')
        + f"{escape(shortened(line, CHARACTERS))}</text>"
        for number, line in enumerate(lines)
    )
    title = escape("\n".join(filter(None, tooltip)))
    return (
        f'<g><title>{title}</title><rect x="{left}" y="{top}" width="{BOX_WIDTH}" '
        f'height="{BOX_HEIGHT}" rx="5" fill="{fill}" {outline}/>{"".join(texts)}</g>'
    )
