"""Waits and fences that are dropped or made too lax, each of which must show without a GPU.

A fault is a macro over one of the emulator's entry points, so it needs no change to a kernel.
"""

import pytest
from attrs import evolve

import cuelist as cl
from cuelist.engine.passes.lowering import Lowering
from tests.support.checks import assert_same, whole_numbers
from tests.support.emulator import build
from tests.support.routes import Route, case, exact

CP_ASYNC = Route("fma", tile=(64, 64, 96), device="emulator")
GEMV = Route("gemv", tile=(2, 64, 64), device="emulator")
TMA = Route("wgmma-f16 tiles 128x256x64, bulk", cl.float16, tile=(136, 520, 136), device="emulator")
SPLITS_B = Route("wgmma-x6 tiles 64x64x32, A and B", device="emulator")


def check_product(forced, route, rng):
    device = cl.current_engine()._runtime.device
    device.target = evolve(device.target, sm_count=2)
    m, n, k = route.tile
    a, b = (whole_numbers(rng, (rows, k), route.dtype) for rows in (m, n))
    x, w = cl.asarray(a), cl.asarray(b)
    assert_same(forced(lambda: cl.matmul_nt(x, -w)), -exact(a, b).astype(route.dtype))


@pytest.mark.parametrize("route", [case(route) for route in (CP_ASYNC, GEMV, TMA, SPLITS_B)])
def test_the_products_pass_as_they_are(forced, route, rng):
    check_product(forced, route, rng)


@pytest.mark.parametrize(
    ("route", "macro", "symptom"),
    [
        (CP_ASYNC, "emu_await_copies(n) emu_await_copies(n + 1)", "before a copy to it has landed"),
        (GEMV, "emu_await_previous_kernel()", "an earlier kernel may still use"),
        (TMA, "emu_mbarrier_arrive(a, b, bytes) emu_mbarrier_arrive(a, b, 0)", "before a copy"),
        (TMA, "emu_await_stores(n) emu_await_stores(n + 1)", "waited for its TMA stores"),
        (SPLITS_B, "emu_await_wgmma(n) emu_await_wgmma(n + 1)", "waited for its wgmma"),
        (SPLITS_B, "emu_proxy_fence()", "no proxy fence"),
    ],
    ids=lambda value: value.partition("(")[0] if str(value).startswith("emu_") else "",
)
def test_a_lax_wait_is_found(monkeypatch, forced, route, rng, macro, symptom):
    compiled = build.kernel

    def with_the_fault(source, rank):
        return compiled(evolve(source, text=f"#define {macro}\n{source.text}"), rank)

    monkeypatch.setattr(build, "kernel", with_the_fault)
    with pytest.raises(cl.DeviceError, match=symptom):
        check_product(forced, route, rng)


@pytest.mark.parametrize("route", [case(GEMV)])
def test_an_operand_that_is_wrongly_taken_for_constant_is_found(monkeypatch, forced, route, rng):
    monkeypatch.setattr(Lowering, "is_constant", lambda *_: True)
    with pytest.raises(cl.DeviceError, match="an earlier kernel may still use"):
        check_product(forced, route, rng)
