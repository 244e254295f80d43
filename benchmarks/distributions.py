"""Random distributions on 10**7 elements, against CuPy. It needs a GPU.

    python -m benchmarks.distributions [--only PATTERN]

Each library is called plainly, and the time ends when the result is on the device. Both give the
same type. CuPy's time is that of its Generator. For the methods that this lacks, marked with a
star, it is that of its RandomState. A ratio is CuPy's time over cuelist's.
"""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import cupy
import numpy as np

import cuelist as cl
from benchmarks.primitives import plain_calls
from cuelist._tools.tutorial.timing import Budget, alternate

BUDGET = Budget(seconds=0.04, min_samples=5, max_seconds=0.5)
COUNT = 10**7
OF_FLOATS = (
    ("random", ()),
    ("standard_normal", ()),
    ("uniform", (-1.0, 3.0)),
    ("normal", (1.0, 2.0)),
    ("lognormal", (0.0, 0.5)),
    ("exponential", (2.0,)),
    ("gamma", (0.5, 2.0)),
    ("gamma", (5.0, 2.0)),
    ("beta", (0.5, 0.5)),
    ("beta", (2.0, 5.0)),
)
OF_INTEGERS = (
    ("integers", (0, 1000)),
    ("poisson", (4.0,)),
    ("poisson", (1000.0,)),
    ("binomial", (20, 0.3)),
    ("binomial", (1000, 0.3)),
    ("choice", (1000,)),
)


class Case(NamedTuple):
    """`call` takes a library's method, and then the `arrays` as that library's own."""

    label: str
    method: str
    dtype: Any
    call: Callable[..., Any]
    arrays: tuple[Any, ...] = ()


def with_numbers(method: str, numbers: tuple[float, ...], dtype: Any) -> Case:
    label = f"{method}({', '.join(map(str, numbers))})"
    return Case(label, method, dtype, lambda draw: draw(*numbers, size=COUNT))


def for_each(draw: Callable[..., Any], parameter: Any) -> Any:
    return draw(parameter, size=COUNT)


def shuffled(shuffle: Callable[[Any], None], x: Any) -> Any:
    shuffle(x)
    return x


def cases() -> Iterator[Case]:
    for dtype in (cl.float32, cl.float64):
        yield from (with_numbers(method, numbers, dtype) for method, numbers in OF_FLOATS)
    yield from (with_numbers(method, numbers, cl.int64) for method, numbers in OF_INTEGERS)
    rng = np.random.default_rng(0)
    means, values = rng.uniform(0.5, 50, COUNT), np.linspace(0, 1, COUNT, dtype=np.float32)
    yield Case("gamma(matrix)", "gamma", cl.float64, for_each, (means,))
    yield Case("poisson(matrix)", "poisson", cl.int64, for_each, (means,))
    # CuPy's choice takes memory for each pair of a draw and an entry, so the entries are few.
    yield Case(
        "choice(10, p)",
        "choice",
        cl.int64,
        lambda draw, p: draw(10, COUNT, p=p),
        (rng.dirichlet(np.ones(10)),),
    )
    yield Case("choice(matrix)", "choice", cl.float32, lambda draw, x: draw(x, COUNT), (values,))
    yield Case("permutation(n)", "permutation", cl.int64, lambda draw: draw(COUNT))
    yield Case("shuffle(matrix)", "shuffle", cl.float32, shuffled, (values,))


def call_of_cupy(case: Case) -> tuple[Callable[[], Any], bool]:
    """Return a call that gives the case's type, and whether it is the Generator's.

    The method is asked for that type if it takes one. Otherwise its result is converted.
    """
    generator = cupy.random.default_rng(0)
    is_generators = hasattr(generator, case.method)
    method = getattr(generator if is_generators else cupy.random.RandomState(0), case.method)
    arrays = [cupy.asarray(x) for x in case.arrays]
    call = partial(case.call, partial(method, dtype=case.dtype.type), *arrays)
    try:
        call()
    except TypeError:
        call = partial(case.call, method, *arrays)
    if call().dtype == case.dtype:
        return call, is_generators
    return lambda: call().astype(case.dtype), is_generators


def compare(engine: cl.Engine, label: str, case: Case) -> float:
    method = getattr(cl.random.default_rng(0), case.method)
    ours = partial(case.call, method, *map(cl.asarray, case.arrays))
    theirs, is_generators = call_of_cupy(case)
    got, expected = ours().numpy(), theirs().get()
    # The values differ, so their moments are compared. Chance moves those by about 0.1%.
    moments = [(x.mean(dtype=float), x.std(dtype=float)) for x in (got, expected)]
    is_alike = np.allclose(moments[0], moments[1], rtol=0, atol=0.01 * moments[1][1])
    if not is_alike or (got.dtype, got.shape) != (expected.dtype, expected.shape):
        print(f"{label}: WRONG. The means and deviations of cuelist and CuPy are {moments}.")
        return np.nan
    samplers = [
        plain_calls(theirs, cupy.cuda.get_current_stream().synchronize, 1),
        plain_calls(ours, lambda: engine.wait(engine.submit()), 1),
    ]
    for sampler in samplers:
        sampler(3)
    peer, own = (times.p50_ms * 1e3 for times in alternate(samplers, BUDGET))
    print(f"{label:34} {peer:8.0f}{' ' if is_generators else '*'} {own:8.0f} {peer / own:7.2f}")
    return peer / own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    pattern = parser.parse_args().only
    print("Microseconds of CuPy and cuelist, and their ratio")
    ratios = []
    for case in cases():
        if re.search(pattern, label := f"{case.dtype} {case.label}"):
            real = cl.float32 if case.dtype == cl.float32 else cl.float64
            with cl.Engine("cuda", default_float=real) as engine:
                ratios.append(compare(engine, label, case))
    if np.isnan(ratios).any():
        raise SystemExit("Some results differ.")
    if ratios:
        print(f"mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
