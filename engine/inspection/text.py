"""A plan in words. Names of files and kernels are the user's, so they pass through `printable`."""

from collections.abc import Container, Sequence

from cuelist.engine.inspection.report import LaunchInfo, PlanNode, kernels_of, walk
from cuelist.engine.runtime.pool import format_bytes

MAX_LISTED_EDGES = 4
MAX_SOURCE_WIDTH = 72


def printable(text: str) -> str:
    """Spells out what would break a line, steer a terminal, or be no legal XML."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str, width: int) -> str:
    text = printable(text)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def launch_count(count: int, kind: str = "") -> str:
    return f"{count:,} {kind}launch{'' if count == 1 else 'es'}"


def format_flops(count: int) -> str:
    for prefix, power in (("T", 12), ("G", 9), ("M", 6), ("k", 3)):
        if count >= 10**power:
            return f"{count / 10**power:,.1f} {prefix}FLOP"
    return f"{count} FLOP"


def work_of(launch: LaunchInfo) -> tuple[str, str]:
    """Its arithmetic and its traffic, each empty where there is none to count."""
    flops, moved = launch.flops, launch.bytes
    return format_flops(flops) if flops else "", format_bytes(moved) if moved else ""


def caption(node: PlanNode) -> list[str]:
    """The lines in a node's box: what it is, what it costs, and where it comes from."""
    launch = node.launch
    cost = ", ".join(filter(None, (launch.route, *work_of(launch))))
    if node.body:
        cost = f"{launch_count(len(kernels_of(node.body)))} in each turn"
    return [printable(line) for line in (f"{node.label}  {launch.name}", cost, launch.source)]


def summary(nodes: Sequence[PlanNode], device: str, scratch_bytes: int) -> str:
    kernels = kernels_of(nodes)
    flops, moved = sum(k.flops for k in kernels), sum(k.bytes for k in kernels)
    return (
        f"{launch_count(len(kernels))} on {device}: {format_flops(flops)}, "
        f"{format_bytes(moved)} read and written, {format_bytes(scratch_bytes)} of scratch"
        + " (one turn of each loop)"
        * any(node.body for node in nodes)
    )


def explanation(heading: str, nodes: Sequence[PlanNode]) -> str:
    every = list(walk(nodes))
    header = ("#", "launch", "after", "work", "bytes", "route", "source")
    first, *rows = aligned([header, *map(_row, every)], numeric=(3, 4))
    lines = [heading, "", first]
    indent = " " * (first.index("launch") + 2)
    for node, row in zip(every, rows, strict=True):
        lines.append(row)
        lines += [indent + printable(note) for note in node.notes]
    return "\n".join(lines)


def aligned(rows: Sequence[Sequence[str]], numeric: Container[int]) -> list[str]:
    """The lines of a table. Columns whose numbers are in `numeric` are set flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if number in numeric else str.ljust for number in range(len(widths))]
    return [
        "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def _row(node: PlanNode) -> tuple[str, ...]:
    launch = node.launch
    after = ",".join(node.after)
    if len(node.after) > MAX_LISTED_EDGES:
        after = launch_count(len(node.after))
    name = "  " * node.label.count(".") + printable(launch.name)
    source = shortened(launch.source, MAX_SOURCE_WIDTH)
    return node.label, name, after, *work_of(launch), launch.route, source
