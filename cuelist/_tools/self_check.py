"""A small program for each family of kernels, with what NumPy says that it should give."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve

import cuelist as cl

BOUNDS = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
PIECES = {"fp32": 2e-6, "fast": 5e-5, "bf16": 3e-2}
PRODUCT_ROUTES = {
    "fma": (150, 136, 200),
    "short-k": (150, 137, 50),
    "tiny": (150, 24, 32),
    "gemv": (2, 300, 1024),
    "mma[^,]* by ": (150, 136, 200),
    "mma.*in registers": (150, 136, 200),
    "mma.*split-K": (64, 64, 4096),
    "wgmma.* tiles 64": (150, 136, 200),
    "wgmma.* tiles 128": (300, 264, 200),
    "wgmma.*clusters": (1400, 1032, 200),
    "wgmma-x6": (300, 264, 200),
    "wgmma.*and B": (300, 264, 200),
    "wgmma.*K across": (150, 136, 1000),
    "wgmma-scaled": (300, 264, 200),
}
ATTENTION_ROUTES = {"fma": 150, "mma": 150, "wgmma": 150, "decode": 1}

# Each takes the module, NumPy or cuelist, and float32 operands of these shapes.
PROGRAMS: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
    "element-wise": (lambda xp, x, y: xp.tanh(x * y + 1) / xp.exp(y), [(300, 1001), (1001,)]),
    "transpose": (lambda xp, x: x + x.T, [(1024, 1024)]),
    "rows": (lambda xp, x: x / xp.abs(x).sum(1, keepdims=True), [(300, 1000)]),
    "long rows": (lambda xp, x: x - x.max(1, keepdims=True), [(200, 60_000)]),
    "columns": (lambda xp, x: x.std(0), [(5000, 300)]),
    "split reduction": (lambda xp, x: xp.abs(x).sum() + x.argmax(), [(3_000_000,)]),
    "small products": (lambda xp, x: x @ x, [(10_000, 4, 4)]),
    "Gram matrix": (lambda xp, x: x.T @ x, [(100_000, 64)]),
    "gather": (lambda xp, x: x[x[:, 0].argmax(), x.argmin(1)], [(200, 300)]),
    "scan": (lambda xp, x: xp.cumsum(x > 0), [(1_000_003,)]),
    "scan of columns": (lambda xp, x: x.cumsum(0), [(100, 300)]),
    "short sorts": (lambda xp, x: xp.sort(x), [(300, 50)]),
    "sorts in a block": (lambda xp, x: xp.argsort(x, stable=True), [(30, 3000)]),
    "long sort": (lambda xp, x: xp.argsort(x, stable=True), [(300_000,)]),
    "search": (lambda xp, x: xp.searchsorted(xp.sort(x), x), [(5000,)]),
    "histogram": (lambda xp, x: xp.histogram(x, 16, (-4, 4))[0], [(100_000,)]),
    "scatter-add": (lambda xp, x: xp.histogram(x, 16, (-4, 4), weights=x)[0], [(100_000,)]),
    "solve": (lambda xp, x: xp.linalg.inv(x @ x.mT + xp.eye(6)), [(500, 6, 6)]),
    "Cholesky": (lambda xp, x: xp.linalg.cholesky(x @ x.mT + xp.eye(6)), [(500, 6, 6)]),
}


class SelfCheck(NamedTuple):
    """One computation, as cuelist and NumPy do it, and the bound on their difference.

    One that names a `route` is skipped if the device cannot take that route.
    """

    name: str
    ours: Callable[..., Any]
    numpy: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    dtype: str = "float32"
    bound: float = BOUNDS["float32"]
    route: str = ""


def outcomes(engine: cl.Engine) -> Iterator[tuple[str, bool, str]]:
    """The name of each check, whether it passed, and its error."""
    device, rng = engine._runtime.device, np.random.default_rng(0)
    target = device.target
    for check in _checks(target.is_cpu):
        try:
            arrays = [rng.normal(size=shape).astype(check.dtype) for shape in check.shapes]
            engine._runtime.programs.clear()
            device.target = evolve(target, forced_route=check.route)
            with engine.capture(partial(check.ours, *map(cl.asarray, arrays))) as plan:
                if not any(re.match(check.route, f"{x.route} {x.reason}") for x in plan.launches):
                    continue
                engine.submit(plan, repeat=2)
                got = plan.outputs.numpy().astype(np.float64)
            expected = check.numpy(*[array.astype(np.float64) for array in arrays])
            error = np.abs(got - expected).max() / np.abs(expected).max()
            yield check.name, bool(error <= check.bound), f"{error:.1e} of {check.bound:.0e}"
        except cl.Error as failure:
            yield check.name, False, f"{type(failure).__name__}: {failure}"
        finally:
            device.target = target


def _checks(is_cpu: bool) -> Iterator[SelfCheck]:
    kinds = [("float32", name, bound) for name, bound in PIECES.items()]
    kinds += [(dtype, "fp32", bound) for dtype, bound in BOUNDS.items() if dtype != "float32"]
    for dtype, precision, bound in kinds:
        label = dtype if precision == "fp32" else f"{dtype} as {precision}"
        products = {"": PRODUCT_ROUTES["fma"]} if is_cpu else PRODUCT_ROUTES
        for route, (m, n, k) in products.items():
            if precision == "fp32" or "mma" in route:
                layer = partial(cl.linear, activation="relu", precision=precision)
                operands = [(m, k), (n, k), (n,)]
                yield SelfCheck(
                    f"product, {label} {route}", layer, _layer, operands, dtype, bound, route
                )
        for route, queries in ({"": 150} if is_cpu else ATTENTION_ROUTES).items():
            if precision == "fp32" or "mma" in route:
                attend = partial(cl.attention, causal=True, precision=precision)
                operands = [(2, 2, queries, 64), (2, 1, 700, 64), (2, 1, 700, 64)]
                yield SelfCheck(
                    f"attention, {label} {route}",
                    attend,
                    _attention,
                    operands,
                    dtype,
                    2 * bound,
                    route,
                )
    yield SelfCheck(
        "product, float32 that falls back",
        partial(_graded, cl),
        partial(_graded, np),
        [(300, 200), (264, 200)],
        bound=PIECES["fp32"],
        route="wgmma-scaled",
    )
    for name, (program, shapes) in PROGRAMS.items():
        yield SelfCheck(name, partial(program, cl), partial(program, np), shapes)
    yield SelfCheck(
        "compaction",
        lambda x: cl.nonzero(x > 0, size=9000)[0],
        lambda x: np.flatnonzero(x > 0)[:9000],
        [(50_000,)],
    )
    for name, size in (("small loop", 100), ("large loop", 3_000_000)):
        yield SelfCheck(name, _doubled_in_a_loop, lambda x: x * 32, [(size,)])
    yield SelfCheck("random values", lambda: cl.rand(10**6).mean(), lambda: 0.5, [], bound=1e-2)


def _graded(xp: Any, a: Any, b: Any) -> Any:
    grades = xp.asarray(2.0 ** (np.arange(a.shape[1]) % 80 - 40), a.dtype)
    return (a * grades) @ (b / grades).T


def _layer(x: Any, weight: Any, bias: Any) -> Any:
    return np.maximum(x @ weight.T + bias, 0)


def _attention(q: Any, k: Any, v: Any) -> Any:
    queries, keys = q.shape[-2], k.shape[-2]
    weights = np.exp(q @ k.mT / 8) * np.tri(queries, keys, keys - queries)
    return weights @ v / weights.sum(-1, keepdims=True)


def _doubled_in_a_loop(x: cl.Matrix) -> cl.Matrix:
    return cl.while_loop(cl.any, lambda v: (v * 2,), (x,), max_steps=5)[0][0]
