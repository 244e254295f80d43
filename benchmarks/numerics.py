"""Convolution, interpolation, percentiles and the nan reductions, against CuPy. It needs a GPU.

    python -m benchmarks.numerics [--only PATTERN]

Both libraries are called plainly on 10**7 elements, and the time ends when the result is on the
device. A ratio is CuPy's time over cuelist's.
"""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import cupy

import cuelist as cl
from benchmarks.primitives import plain_calls
from cuelist._tools.tutorial.timing import Budget, alternate

BUDGET = Budget(seconds=0.03, min_samples=3, max_seconds=0.2)
SIZE = 10**7
TAPS = (3, 31, 255, 1023, 4095, 10**5)
TABLES = (100, 10**6)
REDUCTIONS = ("nansum", "nanmean", "nanstd", "nanmax", "nanargmax")


class Work(NamedTuple):
    """A call of the function `name` of either library. `operands` makes CuPy arrays of a type."""

    name: str
    detail: str
    operands: Callable[[str], tuple[Any, ...]]
    options: dict[str, Any]


def noise(shape: Any, dtype: str) -> Any:
    return cupy.random.standard_normal(shape, dtype=dtype)


def signal_and_taps(taps: int, dtype: str) -> tuple[Any, ...]:
    return noise(SIZE, dtype), noise(taps, dtype)


def points_and_table(length: int, is_even: bool, dtype: str) -> tuple[Any, ...]:
    knots = cupy.linspace(0, 1, length) if is_even else cupy.sort(cupy.random.random(length))
    return (
        cupy.random.random(SIZE).astype(dtype),
        knots.astype(dtype),
        cupy.sin(9 * knots).astype(dtype),
    )


def values(shape: tuple[int, ...], share_of_nan: float, dtype: str) -> tuple[Any, ...]:
    result = noise(shape, dtype) + 1
    result[cupy.random.random(shape) < share_of_nan] = cupy.nan
    return (result,)


def cases() -> Iterator[Work]:
    for taps in TAPS:
        yield Work("convolve", f"{taps} taps", partial(signal_and_taps, taps), {})
    for length in TABLES:
        for spacing in ("even", "uneven"):
            operands = partial(points_and_table, length, spacing == "even")
            yield Work("interp", f"{length} {spacing} knots", operands, {})
    rows = (1000, SIZE // 1000)
    yield Work("percentile", "one", partial(values, (SIZE,), 0), {"q": 90})
    yield Work("percentile", "three", partial(values, (SIZE,), 0), {"q": [25, 50, 75]})
    yield Work("percentile", "rows", partial(values, rows, 0), {"q": 90, "axis": 1})
    for name in REDUCTIONS:
        yield Work(name, "all", partial(values, (SIZE,), 0.1), {})
    for name, axis in (("nanmean", 0), ("nanmean", 1), ("nanmedian", 1)):
        yield Work(name, f"axis {axis}", partial(values, rows, 0.1), {"axis": axis})


def compare(engine: cl.Engine, label: str, work: Work, dtype: str) -> float | None:
    """Print one row, and return its ratio, or None if the results differ."""
    arrays = work.operands(dtype)
    theirs = partial(getattr(cupy, work.name), *arrays, **work.options)
    ours = partial(getattr(cl, work.name), *map(cl.from_dlpack, arrays), **work.options)
    expected, got = theirs().get(), ours().numpy()
    error = abs(got - expected).max() / abs(expected).max()
    if not error <= (1e-3 if dtype == "float32" else 1e-9):
        print(f"{label:40} WRONG: the results differ by {error:.1e}", flush=True)
        return None
    samplers = [
        plain_calls(theirs, cupy.cuda.get_current_stream().synchronize, 1),
        plain_calls(ours, lambda: engine.wait(engine.submit()), 1),
    ]
    for sampler in samplers:
        sampler(2)
    of_cupy, of_ours = (each.p50_ms * 1e3 for each in alternate(samplers, BUDGET))
    print(f"{label:40} {of_cupy:8.0f} {of_ours:8.0f} {of_cupy / of_ours:6.2f}", flush=True)
    return float(of_cupy / of_ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    pattern = parser.parse_args().only
    cupy.random.seed(0)
    print("microseconds of CuPy and cuelist")
    ratios: dict[str, list[float | None]] = {}
    with cl.Engine("cuda") as engine:
        for dtype in ("float32", "float64"):
            for work in cases():
                label = f"{dtype} {work.name} {work.detail}"
                if re.search(pattern, label):
                    ratios.setdefault(dtype, []).append(compare(engine, label, work, dtype))
    if any(None in found for found in ratios.values()):
        raise SystemExit("Some results differ.")
    for dtype, found in ratios.items():
        known = [ratio for ratio in found if ratio]
        print(f"{dtype}: mean {geometric_mean(known):.2f}, worst {min(known):.2f}")


if __name__ == "__main__":
    main()
