"""The backend's kernels start on PyTorch's own streams, wherever PyTorch has put the tensors."""

import gc

import pytest
import torch
from torch.testing import assert_close

from cuelist._torch import graph
from cuelist.engine.devices.cuda.device import CudaDevice
from cuelist.engine.devices.cuda.graph import UpdatableGraph
from tests.support.torch_backend import compiled

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore")]  # those of PyTorch


@pytest.fixture(autouse=True)
def fresh():
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def updates(monkeypatch):
    """The number of kernels in each update of a graph."""
    counts, update = [], UpdatableGraph.update

    def counting(self, numbers, tables):
        counts.append(len(numbers))
        update(self, numbers, tables)

    monkeypatch.setattr(UpdatableGraph, "update", counting)
    return counts


def deep_model(dtype=torch.float32):
    """Each layer keeps the size of its input's values, so a stale address would show."""
    layers = [(torch.nn.Linear(256, 256), torch.nn.LayerNorm(256)) for _ in range(8)]
    return torch.nn.Sequential(*[part for layer in layers for part in layer]).to("cuda", dtype)


def test_it_runs_on_the_current_stream_and_inside_a_graph():
    x, ours = torch.zeros(1 << 20, device="cuda"), compiled(lambda x: (x + 1).cumsum(0))
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(4):  # the first use of a kernel or of memory waits for the device
            y = ours(x.add_(0))
        torch.cuda._sleep(10**8)
        y = ours(x.add_(1))
        assert not torch.cuda.current_stream().query()
        assert y[-1] == 2 << 20
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        y = ours(x * 2) + 1
    x.fill_(3)
    captured.replay()
    assert y[-1] == (7 << 20) + 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rows", [1, 256])  # the larger products read through tensor maps
def test_a_graph_is_updated_while_its_earlier_launches_are_queued(dtype, rows, updates):
    model = deep_model(dtype)
    ours, inputs = compiled(model), torch.randn(40, rows, 256, device="cuda", dtype=dtype)
    place = torch.empty_like(inputs[0])
    expected = [ours(place.copy_(x)).cpu() for x in inputs]
    assert_close(expected[0], model(inputs[0]).cpu(), atol=0.1, rtol=0)
    updates.clear()
    torch.cuda._sleep(10**8)
    results = [ours(x) for x in inputs]
    assert len(updates) > 20 and 0 < max(updates[1:]) <= 5
    assert_close([y.cpu() for y in results], expected, atol=0, rtol=0)

    for parameter in model.parameters():  # now all kernels get new addresses
        parameter.data = parameter.data.flip(0)
    results = [ours(x) for x in inputs]
    assert_close(results, [ours(place.copy_(x)) for x in inputs], atol=0, rtol=0)
    assert_close(results[-1], model(inputs[-1]), atol=0.1, rtol=0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_two_streams_run_one_plan_at_the_same_time(dynamic):
    model = deep_model()
    ours, inputs = compiled(model, dynamic=dynamic), torch.randn(40, 50, 256, device="cuda")
    expected, streams, results = model(inputs), [torch.cuda.Stream() for _ in range(2)], []
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            ours(inputs[0])
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8)
    for number, x in enumerate(inputs):
        with torch.cuda.stream(streams[number % 2]):
            results.append(ours(x))
    torch.cuda.synchronize()
    assert_close(torch.stack(results), expected, atol=1e-4, rtol=0)


def test_a_capture_keeps_its_addresses_while_other_calls_go_on():
    model = deep_model()
    ours, inputs = compiled(model), torch.randn(30, 50, 256, device="cuda")
    results = [ours(x) for x in inputs[:15]]
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        results.append(ours(inputs[15]))
    results += [ours(x) for x in inputs[16:]]
    captured.replay()
    assert_close(torch.stack(results), model(inputs), atol=1e-4, rtol=0)


def test_a_plan_that_needs_the_engines_stream_keeps_the_order(monkeypatch):
    monkeypatch.setattr(CudaDevice, "relocatable", lambda *_: None)
    x, ours = torch.zeros(1 << 20, device="cuda"), compiled(lambda x: (x + 1).cumsum(0))
    for turn in range(1, 6):
        torch.cuda._sleep(10**7)
        assert ours(x.add_(1))[-1] == (turn + 1) << 20


def test_graphs_that_are_no_longer_used_are_destroyed():
    ours, inputs = compiled(deep_model()), torch.randn(30, 50, 256, device="cuda")
    stream = graph._engine_on(str(inputs.device))._runtime.device.stream
    ours(inputs[0])
    gc.collect()
    before, first_key = len(stream._graphs), next(stream._graph_keys)
    for x in inputs:
        for _ in range(20):
            ours(x).sum().item()
    assert next(stream._graph_keys) - first_key > 20
    assert len(stream._graphs) - before <= 11
