"""Draws the throughput of each shape."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from cuelist._tools.tutorial.sections import Timing

_STYLES = {"fp32": "C0o", "fast": "C1."}  # where they coincide, the dot lies on the disc
_PANELS_PER_ROW = 4


def draw(timings: Sequence[Timing], device_name: str, peer_name: str | None) -> Figure:
    """One panel for each section, and in it one row of dots for each shape."""
    sections = list(dict.fromkeys(timing.section for timing in timings))
    names = list(dict.fromkeys(timing.case.name for timing in timings))
    rows = -(-len(sections) // _PANELS_PER_ROW)
    columns = -(-len(sections) // rows)
    size = 3 + 3.4 * columns, 0.8 + rows * (0.9 + 0.23 * len(names))
    figure = Figure(figsize=size, dpi=130, layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    panels = list(grid.flat)
    for panel, section in zip(panels, sections, strict=False):
        _draw_panel(panel, [t for t in timings if t.section == section], names, peer_name)
        panel.set_title(section.label, fontsize="medium")
    for panel in panels[len(sections) :]:
        panel.remove()
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    low, high = np.log10(panels[0].get_xlim())
    panels[0].set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    figure.suptitle(f"Float32 products on {device_name}")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _draw_panel(
    panel: Axes, timings: Sequence[Timing], names: list[str], peer_name: str | None
) -> None:
    for precision in dict.fromkeys(timing.check.precision for timing in timings):
        chosen = [timing for timing in timings if timing.check.precision == precision]
        speeds = [timing.gflops(timing.ours) for timing in chosen]
        places = [names.index(timing.case.name) for timing in chosen]
        panel.plot(speeds, places, _STYLES[precision], markersize=8, label=f'cuelist "{precision}"')
    # The peer is timed beside each precision, doing the same work: show it once.
    peer = {names.index(t.case.name): t.gflops(t.peer) for t in reversed(timings) if t.peer}
    if peer:
        panel.plot(list(peer.values()), list(peer), "kx", label=peer_name)
    panel.set_xscale("log")
    panel.xaxis.set_major_formatter(lambda gflops, _: EngFormatter()(gflops * 1e9))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.set_xlabel("FLOP/s, from the median wall time")
    panel.tick_params(labelbottom=True)
    panel.grid(alpha=0.3)
