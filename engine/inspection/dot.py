"""A plan in Graphviz's language."""

from collections.abc import Iterator, Sequence

from cuelist.engine.inspection.report import PlanNode, ends_of, predecessors, walk
from cuelist.engine.inspection.text import MAX_SOURCE_WIDTH, caption, shortened

# Graphviz reads HTML entities even in a plain label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def as_dot(nodes: Sequence[PlanNode]) -> str:
    edges = (
        f'"{earlier}" -> "{label}";'
        for label, after in predecessors(nodes).items()
        for earlier in after
    )
    turns = (
        f'"{end}" -> "{loop.label}" [style=dashed, constraint=false];'
        for loop in walk(nodes)
        if loop.body
        for end in ends_of(loop)
    )
    style = 'node [shape=box, style=rounded, fontname="monospace", fontsize=10];'
    statements = "".join(f"  {line}\n" for line in (style, *_boxes(nodes), *edges, *turns))
    return f"digraph plan {{\n{statements}}}\n"


def _boxes(nodes: Sequence[PlanNode]) -> Iterator[str]:
    for node in nodes:
        name, cost, source = caption(node)
        lines = (name, cost, shortened(source, MAX_SOURCE_WIDTH))
        label = "".join(line.translate(_ESCAPES) + "\\l" for line in lines)
        box = f'"{node.label}" [label="{label}"];'
        if node.body:
            yield f'subgraph "cluster_{node.label}" {{'
            yield from (f"  {line}" for line in ("style=dashed;", box, *_boxes(node.body)))
            yield "}"
        else:
            yield box
