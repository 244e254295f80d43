"""Each route of attention, forced, against the ways in which attention goes wrong."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from tests.support.attention import reference
from tests.support.checks import EPSILON, open_engine

F64, F32, F16, BF16 = cl.float64, cl.float32, cl.float16, cl.bfloat16
BOUNDS = {"fp32": 2e-6, "fast": 5e-5, "bf16": 3e-2}


class Route(NamedTuple):
    """`pattern` matches a route's name and variant, and the sizes reach past its tiles."""

    pattern: str
    dtype: np.dtype = F32
    precision: str = "fp32"
    queries: int = 70
    keys: int = 150
    dim: int = 32

    @property
    def bound(self):
        return BOUNDS[self.precision] if self.dtype == F32 else max(EPSILON[self.dtype], 1e-14)

    def __str__(self):
        return f"{self.pattern} {self.dtype}"


FAMILIES = [
    Route("wgmma-bf16 tiles 128", BF16, queries=140, keys=290),
    Route("wgmma-x6 tiles 128", queries=140),
    Route("mma-f16", F16),
    Route("fma"),
    Route("decode . splits in a cluster", BF16, queries=2, keys=700),
]
VARIANTS = [
    Route("wgmma-f16 tiles 64", F16, dim=128),
    Route("wgmma-bf16 tiles 192", BF16, queries=200, keys=200, dim=64),
    Route("wgmma-x3 tiles 64", precision="fast"),
    Route("wgmma-bf16 tiles 128", precision="bf16"),
    Route("mma-x6"),
    Route("mma-x3", precision="fast"),
    Route("fma", F64),
    Route("decode whole", F64, queries=3),
    Route("decode .* joined apart", queries=1, keys=900),
]
ON_CPU = [Route("numpy"), Route("numpy", BF16)]


def on_each_device(routes, only_on_gpu=()):
    cases = [pytest.param(route, "cpu", id=f"cpu {route}") for route in ON_CPU]
    cases += [pytest.param(route, "emulator", id=f"emulator {route}") for route in routes]
    for route in (*routes, *only_on_gpu):
        cases.append(pytest.param(route, "cuda", id=f"cuda {route}", marks=pytest.mark.gpu))
    return pytest.mark.parametrize(("route", "device"), cases)


@pytest.fixture
def engine(route, device):
    with open_engine(device, seed=7, precision=route.precision) as opened:
        if device != "cpu":
            gpu = opened._runtime.device
            needed = {"wgmma": (90,), "mma": range(80, 999)}.get(route.pattern.split("-")[0])
            if "cluster" in route.pattern:
                needed = range(90, 999)
            if needed and gpu.target.capability not in needed:
                pytest.skip("this GPU lacks the route")
            gpu.target = evolve(gpu.target, forced_route=route.pattern)
        yield opened


def operands(route, batch=2, heads=2, key_heads=1, dim=None, value_dim=None):
    dim = dim or route.dim
    q = cl.randn((batch, heads, route.queries, dim), route.dtype)
    k = cl.randn((batch, key_heads, route.keys, dim), route.dtype)
    return q, k, cl.randn((batch, key_heads, route.keys, value_dim or dim), route.dtype)


def assert_agrees(got, expected, bound):
    """NaN and Inf are in the same places, and the rest is close."""
    got, is_finite = got.numpy().astype(np.float64), np.isfinite(expected)
    np.testing.assert_array_equal(got[~is_finite], expected[~is_finite])
    assert (
        np.abs(got[is_finite] - expected[is_finite]).max()
        <= bound * np.abs(expected[is_finite]).max()
    )


def check(engine, route, q, k, v, is_forced=True, **options):
    plan = engine.capture(lambda: cl.attention(q, k, v, **options))
    last = plan.launches[-1]
    if is_forced and route not in ON_CPU:
        assert re.match(route.pattern, f"{last.route} {last.reason}")
    engine.submit(plan)
    assert_agrees(plan.outputs, reference(q, k, v, **options), route.bound)
    return plan


@on_each_device(FAMILIES[:2])
def test_one_block_goes_round_its_rings_many_times(engine, route, device):
    """Only a stage that is filled again shows whether it was released too soon."""
    if device != "cpu":
        gpu = engine._runtime.device
        gpu.target = evolve(gpu.target, sm_count=1)
    check(engine, route, *operands(route, batch=1))


@on_each_device(FAMILIES + VARIANTS)
def test_full_and_causal(engine, route):
    q, k, v = operands(route, batch=1)
    check(engine, route, q, k, v)
    check(engine, route, q, k, v, causal=True)


@on_each_device(FAMILIES, VARIANTS)
def test_lengths_change_between_replays_and_hide_what_lies_past_them(engine, route):
    q, k, v = operands(route, batch=3, heads=1)
    length = cl.asarray([route.keys] * 3, cl.int32)
    plan = check(engine, route, q, k, v, causal=True, length=length)
    for counts in ([route.keys - 1, 129, 64], [0, 65, 1]):
        length[...] = counts
        for sequence, count in enumerate(counts):
            k[sequence, :, count:] = v[sequence, :, count:] = np.nan
        engine.submit(plan)
        assert_agrees(plan.outputs, reference(q, k, v, causal=True, length=length), route.bound)


@on_each_device(FAMILIES, VARIANTS)
def test_windows(engine, route):
    q, k, v = operands(route, heads=1)
    for window in (1, 37, route.keys - 5):
        options = {"causal": True, "window": window, "length": cl.asarray([route.keys, 100])}
        check(engine, route, q, k, v, is_forced=window > 37, **options)


@on_each_device(FAMILIES, VARIANTS)
def test_bool_masks(engine, route, rng):
    q, k, v = operands(route)
    query, key = np.ogrid[: route.queries, : route.keys]
    scattered = rng.random((2, route.queries, route.keys)) < 0.5
    scattered[0, 0] = False
    mask = cl.empty((2, 2, route.queries, route.keys), cl.bool)
    padding = key >= np.array([0, 70])[:, None, None, None]
    for values in (scattered, padding, abs(key - 2 * query) < 9):
        mask[...] = values
        check(engine, route, q, k, v, is_forced="192" not in route.pattern, mask=mask)
    check(engine, route, q, k, v, is_forced=False, mask=cl.asarray(padding), causal=True)


@on_each_device(FAMILIES, VARIANTS)
def test_added_masks(engine, route, rng):
    q, k, v = operands(route, batch=1)
    bias = rng.normal(size=(route.keys, route.queries))
    hidden = np.where(rng.random(bias.shape) < 0.3, -np.inf, bias)
    padding = np.where(np.indices(bias.shape)[0] < 100, 0, -np.inf)
    lowest = np.where(padding, -65504, 0)  # as transformers hides keys
    for values in (bias, hidden, padding, lowest):
        mask = cl.asarray(values).astype(route.dtype).T
        check(engine, route, q, k, v, is_forced="192" not in route.pattern, mask=mask)


@on_each_device(FAMILIES, VARIANTS)
def test_nan_and_inf_reach_only_the_queries_that_see_them(engine, route):
    q, k, v = operands(route, batch=3, heads=1)
    k[0, 0, -1, 3], v[1, 0, -1, 5], v[2, 0, -1, 7] = np.nan, np.nan, np.inf
    k[..., 20, :] = v[..., 20, :] = np.nan
    mask = cl.arange(route.keys) != 20
    check(engine, route, q, k, v, is_forced="192" not in route.pattern, causal=True, mask=mask)


@on_each_device(FAMILIES, VARIANTS)
def test_scales_of_any_sign_and_size(engine, route):
    q, k, v = operands(route, batch=1, heads=1)
    q, k = (cl.round(x * 4) for x in (q, k))  # so that the products are exact
    for scale in (0.0, -(2.0**-6), 2.0**24):
        check(engine, route, q, k, v, scale=scale)


SPLITTING = [route for route in FAMILIES + VARIANTS if "-x" in route.pattern]


@on_each_device(SPLITTING[:1], SPLITTING[1:])
def test_tiny_and_huge_values_lose_nothing(engine, route):
    q, k, v = operands(route, batch=1, heads=1)
    for scale in (1e-36, 1e35):
        check(engine, route, q, k, v * scale)


@on_each_device(FAMILIES, VARIANTS)
def test_strided_and_unaligned_operands(engine, route):
    fused = cl.randn((route.keys, 4, route.dim + 8), route.dtype).transpose(1, 0, 2)
    for columns in (np.s_[8:], np.s_[1:20]):
        q, k, v = fused[:2, : route.queries, columns], fused[2:3, :, columns], fused[3:, :, columns]
        check(engine, route, q, k, v, is_forced=columns.start == 8, causal=True)
    check(engine, route, fused[:1, : route.queries], fused[1:2, ::-1], fused[2:3, ::-1], False)


@on_each_device(FAMILIES, VARIANTS)
def test_element_wise_work_joins_the_launch(engine, route):
    q, k, v = operands(route)
    alone = len(engine.capture(lambda: cl.attention(q, k, v)).launches)
    residual = cl.randn((2, route.queries, 2, route.dim), route.dtype)
    plan = engine.capture(lambda: cl.attention(q, k, v).transpose(0, 2, 1, 3) * 8 + residual)
    engine.submit(plan)
    expected = reference(q, k, v).transpose(0, 2, 1, 3) * 8 + residual.numpy().astype(F64)
    assert_agrees(plan.outputs, expected, 2 * route.bound)
    assert len(plan.launches) == alone


@on_each_device(FAMILIES[:2], FAMILIES[2:] + VARIANTS)
@pytest.mark.parametrize("dims", [(16, 16), (72, 88), (128, 24), (192, 128), (256, 256)], ids=str)
def test_head_sizes(engine, route, dims):
    q, k, v = operands(route, 1, 1, 1, *dims)
    check(engine, route, q, k, v, is_forced=False, causal=True)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("route", FAMILIES[:2] + VARIANTS[:2], ids=str)
@pytest.mark.parametrize("causal", [False, True])
def test_blocks_take_many_tiles_in_turn(engine, route, causal):
    q, k, v = operands(route._replace(queries=600, keys=650), batch=20, heads=6, key_heads=2)
    got = cl.attention(q, k, v, causal=causal)
    wide = cl.attention(*(x.astype(F64) for x in (q, k, v)), causal=causal)
    assert_agrees(got, wide.numpy(), route.bound)
    assert_agrees(wide[-1], reference(q[-1], k[-1], v[-1], causal=causal), 1e-14)
