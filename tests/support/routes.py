"""Forces a product's route, on a GPU or in the emulator."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from tests.support.checks import EPSILON, open_engine

F32 = cl.float32
BOUNDS = {"fp32": 1e-6, "fast": 2e-5, "bf16": 3e-2}
SMALL_GPU_SHARED_BYTES = 99 * 1024
PLAIN = "[^:]*(?<!swapped)(:|$)"


class Route(NamedTuple):
    """`pattern` matches a route's name and variant. `tile` is the size to test around."""

    pattern: str
    dtype: np.dtype = F32
    precision: str = "fp32"
    tile: tuple = (64, 64, 64)
    device: str = "cuda"

    @property
    def bound(self):
        return BOUNDS[self.precision] if self.dtype == F32 else max(EPSILON[self.dtype], 1e-14)


def case(route, *more):
    marks = [pytest.mark.gpu] if route.device == "cuda" else []
    name = re.sub(r"\W+", "-", route.pattern.removesuffix(PLAIN))
    return pytest.param(route, *more, marks=marks, id=f"{route.device}-{name}-{route.dtype}")


def emulated(routes):
    return [route._replace(device="emulator") for route in routes if route.device == "cuda"]


def each(routes, emulate=True):
    routes = routes + emulated(routes) * emulate
    return pytest.mark.parametrize("route", [case(route) for route in routes])


@pytest.fixture
def forced(route):
    """Runs a function as a plan on the route, and checks that the route was really taken."""
    with open_engine(route.device, precision=route.precision, seed=1) as engine:
        device = engine._runtime.device
        capability = device.target.capability
        needs = {"wgmma": [90], "mma-f64": [80, 90, 100], "mma": range(80, 1000)}
        if capability not in next(
            (v for k, v in needs.items() if route.pattern.startswith(k)), [capability]
        ):
            pytest.skip(f"this GPU has no {route.pattern} route")
        device.target = evolve(device.target, forced_route=route.pattern)
        if re.match("mma-(?!f64)", route.pattern):
            device.target = evolve(device.target, shared_bytes=SMALL_GPU_SHARED_BYTES)

        def run(function, repeat=1):
            plan = engine.capture(function)
            taken = [f"{launch.route} {launch.reason}" for launch in plan.launches if launch.route]
            assert taken and all(re.match(route.pattern, name) for name in taken), taken
            engine.submit(plan, repeat=repeat)
            return plan.outputs

        yield run


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64).mT
