"""Draws time against size, on logarithmic axes."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from cuelist._tools.lab.cell import Cell

_COLOURS = {"naive": "C3", "ddot": "C1", "daxpy": "C2", "dgemm": "C0", "cuelist": "C4"}
_STYLES = {"CPU": ("--", "s"), "GPU": ("-", "o")}


def draw(cells: Sequence[Cell], title: str) -> Figure:
    """One line for each method and device. An extrapolated point is hollow."""
    figure = Figure(figsize=(8, 5.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    timed = [(cell, (cell.shape[1], cell.seconds)) for cell in cells if cell.seconds]
    for label, first in {cell.label: cell for cell, _ in timed}.items():
        colour, (line, marker) = _COLOURS[first.method], _STYLES[first.processor]
        points = [point for cell, point in timed if cell.label == label]
        hollow = [point for cell, point in timed if cell.label == label and cell.extrapolated]
        axes.plot(*zip(*points, strict=True), colour + line + marker, label=label)
        if hollow:
            axes.plot(*zip(*hollow, strict=True), colour + marker, markerfacecolor="white")
    if any(cell.extrapolated for cell, _ in timed):
        axes.plot([], [], "ko", markerfacecolor="white", label="hollow: extrapolated")
    axes.set(xscale="log", yscale="log", xlabel="N", ylabel="seconds for one product")
    sizes = sorted({cell.shape[1] for cell in cells})
    axes.set_xticks(sizes, list(map(str, sizes)))
    axes.set_xticks([], minor=True)
    axes.set_title(title, fontsize="medium")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    return figure
