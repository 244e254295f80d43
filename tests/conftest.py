"""One behavioural suite for both devices: a test that takes `engine` or `device` runs on each."""

import random
from functools import cache

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.devices.cpu import executable as steps

SEED = 2024


@cache
def why_no_gpu():
    try:
        cl.Engine("cuda").close()
    except cl.DeviceError as error:
        if error.code != "DEVICE_NOT_FOUND":
            raise  # a GPU that is there but fails must not pass as skipped tests
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(autouse=True)
def scrambled_cpu(monkeypatch):
    """The CPU runs launches in any order that their edges allow, and poisons dead temporaries."""
    monkeypatch.setattr(steps, "scrambler", random.Random(SEED))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def engine(device):
    """The current engine for the length of the test."""
    with cl.Engine(device, seed=SEED) as opened:
        yield opened


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)
