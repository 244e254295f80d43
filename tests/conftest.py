"""One behavioural suite for both devices: a test that takes `engine` or `device` runs on each.

One that takes `engine` and is marked `emulated` runs twice there: as users' plain work does, and
with all of it sent to the full planner. That planner's CUDA kernels also run in the emulator, and
with `quick=True` so do the generic ones.
"""

import gc
import os
import random
from functools import cache

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.devices.cpu import executable
from cuelist.engine.runtime.program_cache import ProgramCache
from cuelist.ops.loop import resident
from tests.support import slow
from tests.support.checks import open_engine
from tests.support.routes import forced  # noqa: F401 (a fixture)

SEED = 2024
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@cache
def why_no_gpu():
    try:
        cl.Engine("cuda").close()
    except cl.DeviceError as error:
        if error.code != "DEVICE_NOT_FOUND":
            raise  # a GPU that is there but fails must not pass as skipped tests
        return str(error)
    return None


def pytest_configure(config):
    # The workers already take every core. More threads in NumPy or PyTorch would only spin.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    """Keeps the garbage collector from walking the imported libraries again and again."""
    gc.freeze()


def pytest_ignore_collect(collection_path, config):
    """A run without the slow tests does not even import their files."""
    return (config.option.markexpr == "not slow" and slow.is_slow_file(collection_path)) or None


def pytest_itemcollected(item):
    if slow.is_slow(item):
        item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(autouse=True)
def scrambled_cpu(monkeypatch):
    """The CPU runs launches in any order that their edges allow, and poisons dead temporaries."""
    monkeypatch.setattr(executable, "scrambler", random.Random(SEED))


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    if "device" not in metafunc.fixturenames:
        return
    if any("device" in mark.args[0] for mark in test.iter_markers("parametrize")):
        return
    mark = test.get_closest_marker("emulated")
    if not mark or "engine" not in metafunc.fixturenames:
        metafunc.parametrize("device", DEVICES)
        return
    cases = [(device, planner) for device in ("cpu", "cuda") for planner in ("tiers", "full")]
    if mark.args != (False,):
        cases += [("emulator", "full")] + [("emulator", "tiers")] * ("quick" in mark.kwargs)
    metafunc.parametrize(
        ("device", "planner"),
        [pytest.param(*case, marks=[pytest.mark.gpu] * (case[0] == "cuda")) for case in cases],
    )


@pytest.fixture
def planner():
    return "tiers"


@pytest.fixture
def engine(device, planner):
    """The current engine for the length of the test."""
    with open_engine(device, seed=SEED) as opened:
        opened._runtime.tiers.always_plans_fully = planner == "full"
        yield opened


@pytest.fixture(autouse=True)
def no_stored_schedules(monkeypatch):
    monkeypatch.setattr(ProgramCache, "uses_disk", False)


@pytest.fixture
def no_resident_loops(monkeypatch):
    """Even a small loop launches its body, as a large one does."""
    monkeypatch.setattr(resident, "MAX_COMMANDS", -1)


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)
