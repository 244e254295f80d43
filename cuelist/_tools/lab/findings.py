"""What the measured figures show. A claim is made only where its cells ran and passed."""

from collections.abc import Iterator, Sequence
from math import log, prod

from cuelist._tools.lab.cell import Cell, time_text

# Closer times than this can change places from one run to the next.
NOISE = 1.1

Seconds = dict[str, float]  # by label


def findings(cells: Sequence[Cell]) -> list[str]:
    """From cells of square products."""
    by_size: dict[int, Seconds] = {}
    for cell in sorted(cells, key=lambda cell: prod(cell.shape)):
        if cell.seconds:
            by_size.setdefault(cell.shape[1], {})[cell.label] = cell.seconds
    if not by_size:
        return []
    n = max(by_size)
    largest = by_size[n]
    return [
        _extremes(n, largest),
        *_levels(n, largest, "CPU"),
        *_levels(n, largest, "GPU"),
        *_growth(by_size),
        *_devices(by_size),
        *_libraries(n, largest),
    ]


def _extremes(n: int, seconds: Seconds) -> str:
    ranked = sorted(seconds, key=seconds.__getitem__)
    fastest, slowest = (f"{name} ({time_text(seconds[name])})" for name in (ranked[0], ranked[-1]))
    return f"At N = {n} the fastest is {fastest} and the slowest is {slowest}."


def _levels(n: int, seconds: Seconds, processor: str) -> Iterator[str]:
    ddot, daxpy, dgemm = (seconds.get(f"{processor} {name}") for name in ("ddot", "daxpy", "dgemm"))
    if not (ddot and daxpy and dgemm):
        return
    text = (
        f"On the {processor}, dgemm is {_against(dgemm, ddot)} ddot and {_against(dgemm, daxpy)} "
        f"daxpy. Those make {n * n:,} calls, at {time_text(ddot / n**2)} and "
        f"{time_text(daxpy / n**2)} each."
    )
    if min(ddot, daxpy) > NOISE * dgemm:
        text += {
            "CPU": " A call uses each value that it loads once; dgemm reuses blocks in the cache.",
            "GPU": " A call pays for a kernel launch, and one vector cannot keep a GPU busy.",
        }[processor]
    yield text


def _growth(by_size: dict[int, Seconds]) -> Iterator[str]:
    for label in ("CPU naive", "GPU daxpy"):
        points = [(n, seconds[label]) for n, seconds in by_size.items() if label in seconds]
        if len(points) < 2:
            continue
        (small, short), (large, long) = points[0], points[-1]
        power = log(long / short) / log(large / small)
        text = f"From N = {small} to {large}, the time of {label} grows as N^{power:.1f}."
        if power > 3.1:
            text += " The arithmetic grows as N^3: each step gets slower as the caches overflow."
        elif power < 2.5:
            text += " The arithmetic grows as N^3, so it is the calls that cost the time."
        yield text


def _devices(by_size: dict[int, Seconds]) -> Iterator[str]:
    both = [n for n, seconds in by_size.items() if {"CPU dgemm", "GPU dgemm"} <= seconds.keys()]
    if both:
        verdicts = (
            f"{_against(by_size[n]['GPU dgemm'], by_size[n]['CPU dgemm'])} the CPU's at N = {n}"
            for n in sorted({both[0], both[-1]})
        )
        yield f"The GPU's dgemm is {', and '.join(verdicts)}. Copies to the GPU are not counted."


def _libraries(n: int, seconds: Seconds) -> Iterator[str]:
    for processor in ("CPU", "GPU"):
        dgemm = seconds.get(f"{processor} dgemm")
        verdicts = [
            f"{subject} is {_against(seconds[label], dgemm)} dgemm"
            for name, subject in (("naive", "the naive method"), ("cuelist", "cuelist's product"))
            if dgemm and (label := f"{processor} {name}") in seconds
        ]
        if verdicts:
            yield f"On the {processor} at N = {n}, {', and '.join(verdicts)}."


def _against(seconds: float, other: float) -> str:
    ratio = max(seconds, other) / min(seconds, other)
    if ratio < NOISE:
        return "about as fast as"
    times = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.1f}"
    return f"{times} times {'faster' if seconds < other else 'slower'} than"
