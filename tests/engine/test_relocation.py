"""Work on another library's stream runs with each call's addresses, whichever way it starts."""

# ruff: noqa: N802 (the stand-in's methods have the driver's names)

import ctypes
import itertools
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from cuda.bindings import driver as cu

from cuelist.engine import dtypes
from cuelist.engine.devices.cuda import arguments, relocation
from cuelist.engine.devices.cuda.executable import CudaExecutable, KernelLaunch
from cuelist.engine.finalizers import Releases
from cuelist.engine.ir.launch import TensorMap
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import contiguous

SUCCESS, KERNELS, STREAM, OFFSET = 0, 12, 7, 32
WEIGHTS = [(n + 1) << 20 for n in range(KERNELS)]


def first_word(table):
    return ctypes.c_int64.from_address(ctypes.c_int64.from_address(table).value).value


class Driver:
    """Runs nothing. It notes each kernel's address, and copies that when the real driver does."""

    def __init__(self, monkeypatch):
        self.started, self.calls, self.graphs = [], Counter(), {}
        self._numbers = itertools.count(1)
        for name in dir(self):
            if name.startswith("cu"):
                monkeypatch.setattr(cu, name, self._counting(name))
        for name in ("cuGraphAddDependencies", "cuGraphAddDependencies_v2", "cuGraphExecDestroy"):
            monkeypatch.setattr(cu, name, lambda *_: (SUCCESS,), raising=False)
        monkeypatch.setattr(cu, "cuThreadExchangeStreamCaptureMode", lambda mode: (SUCCESS, mode))
        monkeypatch.setattr(cu, "CUDA_KERNEL_NODE_PARAMS", SimpleNamespace)
        monkeypatch.setattr(arguments, "_encode", lambda address, *_: [address, *[0] * 15])

    def _counting(self, name):
        def call(*given):
            self.calls[name] += 1
            result = getattr(self, name)(*given)
            return (SUCCESS,) if result is None else (SUCCESS, result)

        return call

    def cuLaunchKernelEx(self, stream, function, table, extra):
        self.started.append((stream, first_word(table)))

    def cuGraphCreate(self, flags):
        self.graphs[graph := next(self._numbers)] = {}
        return graph

    def cuGraphAddKernelNode(self, graph, after, count, parameters):
        self.graphs[graph][node := next(self._numbers)] = first_word(parameters.kernelParams)
        return node

    def cuGraphInstantiate(self, graph, flags):
        return SimpleNamespace(origin=graph, nodes=dict(self.graphs[graph]))

    def cuGraphDestroy(self, graph):
        del self.graphs[graph]

    def cuGraphExecKernelNodeSetParams(self, instance, node, parameters):
        assert node in self.graphs[instance.origin]
        instance.nodes[node] = first_word(parameters.kernelParams)

    def cuGraphLaunch(self, instance, stream):
        self.started += [(stream, address) for address in instance.nodes.values()]

    def cuTensorMapReplaceAddress(self, tensor_map, address):
        ctypes.c_int64.from_address(tensor_map.getPtr()).value = address


class Caller:
    """Kernel n takes address n: every second one in a tensor map, and the others as a pointer."""

    def __init__(self, driver):
        self._driver, self.releases = driver, Releases()
        parameters, places = arguments.Parameters(), {n: (n, 0) for n in range(KERNELS)}
        for number in range(KERNELS):
            region = Region(number, contiguous(dtypes.float32, (8, 8)).shifted(OFFSET))
            parameters.first_parameters.append(len(parameters.starts))
            parameters.starts.append(len(parameters.words))
            parameters._add(TensorMap(region, (8, 8), 32) if number % 2 else region, places, 0)
        stream = SimpleNamespace(
            context=SimpleNamespace(enter=lambda: None, checked=lambda result: result[-1]),
            releases=self.releases,
            launch_config=lambda stream, *_: stream,
            own_graph=lambda *_: lambda: None,
        )
        launch = KernelLaunch(SimpleNamespace(function=None), (1, 1, 1), (1, 1, 1), 0, True)
        flags = dict.fromkeys(("has_dependent_launch", "may_fail", "is_brief"), False)
        template = arguments.Template(parameters)
        self.executable = relocation.RelocatableExecutable(
            CudaExecutable(stream, [launch] * KERNELS, None, template, direct_starts=2, **flags)
        )

    def start(self, addresses, stream=STREAM):
        """Returns how often each function of the driver was called."""
        self._driver.started.clear()
        self._driver.calls.clear()
        self.executable.bind([*addresses, 0], b"").start_on(stream)
        assert self._driver.started == [(stream, address + OFFSET) for address in addresses]
        return dict(self._driver.calls)


@pytest.fixture
def driver(monkeypatch):
    return Driver(monkeypatch)


def with_input(number):
    return [number << 8, *WEIGHTS[1:]]


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_addresses_reaches_the_kernels(driver, seed, monkeypatch):
    monkeypatch.setattr(relocation, "MAX_REFILLED", 3)
    caller, draw, addresses, calls = Caller(driver), random.Random(seed), WEIGHTS.copy(), Counter()
    for _ in range(40):
        moving = draw.sample(range(KERNELS), draw.choice([0, 1, 2, 4, 5, KERNELS]))
        choices, stream = draw.choice([2, 3, 1000]), draw.choice([0, STREAM])
        for _ in range(draw.choice([1, 3, 20])):
            for number in moving:
                addresses[number] = WEIGHTS[number] + 256 * draw.randrange(choices)
            calls.update(caller.start(addresses, stream))
    assert calls["cuGraphExecKernelNodeSetParams"] and calls["cuLaunchKernelEx"]
    assert calls["cuGraphInstantiate"] > 1


def test_a_move_that_is_cut_short_leaves_no_stale_address(driver, monkeypatch):
    caller = Caller(driver)
    for number in range(1, 12):
        caller.start(with_input(number))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cu, "cuTensorMapReplaceAddress", interrupt)
        caller.start([256, 512, *WEIGHTS[2:]])
    for _ in range(2):
        caller.start(with_input(11))


def test_a_new_input_updates_only_its_kernel(driver):
    caller = Caller(driver)
    calls = [caller.start(with_input(number)) for number in range(1, 30)]
    assert calls[0] == {"cuLaunchKernelEx": KERNELS}
    assert calls[10:] == [{"cuGraphExecKernelNodeSetParams": 1, "cuGraphLaunch": 1}] * 19


def test_a_short_cycle_of_addresses_needs_no_updates(driver):
    caller = Caller(driver)
    calls = [caller.start(with_input(1 + turn % 3)) for turn in range(30)]
    assert sum(turn.get("cuGraphInstantiate", 0) for turn in calls) == 3
    assert calls[9:] == [{"cuGraphLaunch": 1}] * 21


def test_addresses_that_all_move_get_no_graph(driver):
    caller = Caller(driver)
    for turn in range(30):
        assert "cuGraphCreate" not in caller.start([x + 256 * turn for x in WEIGHTS])


def test_the_shared_graph_is_released_with_its_owner(driver):
    caller = Caller(driver)
    for number in range(1, 12):
        caller.start(with_input(number))
    assert len(driver.graphs) == 1 and not caller.releases
    del caller.executable
    for release in caller.releases:
        release()
    assert not driver.graphs
