"""Exchange with PyTorch, on each device. It is imported late, since that takes seconds."""

import gc
import operator

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import TYPES, assert_same, count_slowly, raises, whole_numbers

pytestmark = pytest.mark.slow  # importing PyTorch takes seconds

SLOW_CYCLES = 10**8


@pytest.fixture
def torch(device):
    module = pytest.importorskip("torch")
    if device == "cuda" and not module.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    return module


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_each_type_is_shared_both_ways(engine, device, torch, rng, dtype):
    values = whole_numbers(rng, (4, 6), dtype)
    tensor = torch.tensor(values.astype(np.float32), device=device).to(getattr(torch, dtype.name))
    shared = cl.from_dlpack(tensor)
    assert_same(shared, values)
    assert torch.from_dlpack(shared).data_ptr() == tensor.data_ptr()

    ours = cl.asarray(values)
    theirs = torch.from_dlpack(ours)
    assert theirs.dtype == tensor.dtype and torch.equal(theirs, tensor)
    theirs[1] = values[1] = 1
    assert_same(cl.from_dlpack(theirs), values)
    assert_same(ours, values)


def test_strided_views_are_shared_both_ways(engine, device, torch):
    tensor = torch.arange(24.0, device=device).reshape(4, 6)
    expected = np.arange(24, dtype=np.float32).reshape(4, 6)
    shared = cl.from_dlpack(tensor[1:, 1::2].T)
    shared += 100
    expected[1:, 1::2] += 100
    engine.wait(engine.submit())
    assert tensor.tolist() == expected.tolist()
    for view in (lambda x: x.T[1::2], lambda x: x[2, 3], lambda x: x[:0], lambda x: x[:, None, 1]):
        theirs = torch.from_dlpack(view(cl.asarray(expected)))
        assert (theirs.shape, theirs.tolist()) == (view(expected).shape, view(expected).tolist())
        assert_same(cl.from_dlpack(view(tensor)), view(expected))


def test_an_expanded_tensor_is_read_only(engine, device, torch):
    shared = cl.from_dlpack(torch.arange(3.0, device=device).expand(2, 3))
    assert_same(shared, [[0, 1, 2]] * 2)
    with raises(cl.ArgumentError, "read-only"):
        shared += 1


def test_asarray_takes_a_snapshot_of_any_tensor(engine, device, torch):
    for place in {"cpu", device}:
        plain = torch.arange(6.0, device=place).reshape(2, 3)
        tensors = [plain, plain.T, plain[0].expand(2, 3), plain[1, 1], plain[:0], plain > 2]
        tensors += [plain.bfloat16(), torch.nn.Parameter(plain) * 2, (plain * 1j).conj().imag]
        expected = [tensor.tolist() for tensor in tensors]
        matrices = [cl.asarray(tensor) for tensor in tensors]
        plain.zero_()
        assert [matrix.tolist() for matrix in matrices] == expected
        assert [f"torch.{x.dtype}" for x in matrices] == [str(x.dtype) for x in tensors]


def test_a_tensor_is_an_operand_and_a_value_to_assign(engine, device, torch):
    tensor, x = torch.arange(3.0, device=device), cl.zeros(3)
    x[...] = tensor
    plan = engine.capture(lambda: x + tensor)
    tensor.zero_()
    engine.submit(plan)
    assert_same(plan.outputs, [0, 2, 4])


def test_a_type_that_we_lack_is_named_with_its_cast(engine, device, torch):
    plain = torch.arange(3.0, device=device)
    for name, cast in (("float8_e5m2", "float32"), ("float8_e4m3fn", "float32")):
        tensor = plain.to(getattr(torch, name))
        for take in (cl.asarray, cl.from_dlpack):
            with raises(cl.DTypeError, name, f".to(torch.{cast})"):
                take(tensor)
        assert_same(cl.asarray(tensor, cast), np.arange(3, dtype=cast))
    assert_same(cl.asarray((plain * 1j).conj()), np.complex64([0, -1j, -2j]))
    with raises(cl.ArgumentError, "resolve_conj"):
        cl.from_dlpack((plain * 1j).conj())


def test_what_sharing_would_lose_is_refused(engine, device, torch):
    plain = torch.ones(3, device=device)
    with raises(cl.ArgumentError, "detach"):
        cl.from_dlpack(torch.nn.Parameter(plain))
    with raises(cl.ArgumentError, "resolve_neg"):
        cl.from_dlpack((plain * 1j).conj().imag)


def test_a_reversed_view_is_refused_before_pytorch_aborts_on_it(engine, torch):
    x = cl.arange(4)
    with pytest.raises(BufferError, match="copy"):
        torch.from_dlpack(x[::-1])
    assert torch.from_dlpack(x[::-1].copy()).tolist() == [3, 2, 1, 0]
    assert torch.from_dlpack(x[:1][::-1]).tolist() == [0]


def test_an_import_survives_its_tensor_and_is_released_after_the_work(engine, device, torch):
    tensor, counter = torch.full((1 << 16,), 2.0, device=device), cl.asarray(np.int32(0))
    storage = torch.multiprocessing.reductions.StorageWeakRef(tensor.untyped_storage())
    count_slowly(counter, 0.05)
    result = cl.from_dlpack(tensor) + counter
    del tensor
    for step in (gc.collect, engine.submit):
        step()
        assert not storage.expired()
        churn = [torch.full((1 << 16,), -1.0, device=device) for _ in range(8)]
        del churn
    assert (result.numpy() == 3).all()
    engine.wait()
    assert storage.expired()


def test_memory_imported_twice_keeps_program_order(engine, device, torch):
    tensor, expected = torch.arange(100.0, device=device), np.arange(100.0)
    pairs = (cl.from_dlpack(tensor[:-1]), cl.from_dlpack(tensor[1:])), (expected[:-1], expected[1:])
    for first, second in pairs:
        first[...] += 1
        second[...] += first
        first[...] *= 2
    engine.wait(engine.submit())
    assert tensor.tolist() == expected.tolist()


def test_an_export_outlives_its_engine(device, torch):
    with cl.Engine(device):
        tensor = torch.from_dlpack(cl.full(1000, 3.0))
    with cl.Engine(device):
        assert (cl.full(1000, 4.0).numpy() == 4).all()
    assert tensor.tolist() == [3] * 1000


# These go round three times: a first use loads kernels and allocates, and either may synchronise.
@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
class TestStreams:
    @pytest.fixture(params=["default", "side"])
    def stream(self, request, torch):
        chosen = torch.cuda.Stream() if request.param == "side" else torch.cuda.default_stream()
        with torch.cuda.stream(chosen):
            yield chosen

    @pytest.mark.parametrize("take", [cl.from_dlpack, cl.asarray])
    def test_an_import_waits_for_slow_work(self, engine, torch, stream, take):
        tensor = torch.zeros(4, device="cuda")
        for turn in (1, 2, 3):
            torch.cuda._sleep(SLOW_CYCLES)
            tensor += 1
            assert_same(take(tensor), [turn] * 4)

    def test_a_consumer_waits_for_a_pending_result(self, engine, torch, stream):
        counter = cl.asarray(np.int32(0))
        for turn in (1, 2, 3):
            count_slowly(counter, 0.05)
            assert torch.from_dlpack(counter).item() == turn

    def test_an_export_is_not_reused_while_the_consumer_reads_it(self, engine, torch, stream):
        for _ in range(3):
            tensor = torch.from_dlpack(cl.full(1000, 3.0))
            torch.cuda._sleep(SLOW_CYCLES)
            late = tensor + 1
            del tensor
            engine.wait()
            assert (cl.full(1000, -1.0).numpy() == -1).all()
            assert late.tolist() == [4] * 1000


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize(
    "sizes",
    [(256, 256, 2**20), (1024, 1024, 2**17), (512, 512, 8192), (4, 64, 2**20), (128, 128, 4096)],
    ids=str,
)
def test_fp32_errs_at_most_twice_as_much_as_cublas(torch, device, sizes):
    m, n, k = sizes
    with cl.Engine(device, seed=0):
        for draw in (cl.randn, cl.rand):
            a, b = draw((m, k)), draw((n, k))
            x, y, ours = map(torch.from_dlpack, (a, b, cl.matmul_nt(a, b)))
            reference = x.double() @ y.double().T
            error, theirs = ((z - reference).abs().max().item() for z in (ours, x @ y.T))
            assert error <= max(2 * theirs, 1e-6 * reference.abs().max().item())


@pytest.mark.parametrize("update", [operator.iadd, operator.imul, operator.ipow, operator.ior])
def test_updating_a_tensor_with_a_matrix_is_refused_rather_than_lost(engine, device, torch, update):
    tensor, matrix = torch.full((2,), 3, device=device), cl.asarray([1, 2])
    with raises(cl.ArgumentError, "torch.from_dlpack"):
        update(tensor, matrix)
    with raises(cl.DTypeError, "torch.from_dlpack"):
        torch.maximum(tensor, matrix)
    assert (tensor + matrix).tolist() == [4, 5]
    assert (tensor**matrix).tolist() == [3, 9]
    assert torch.as_tensor(matrix, device=device).tolist() == [1, 2]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("spelling", [lambda s: s, lambda s: s.cuda_stream])
def test_a_plan_runs_in_order_with_a_stream_and_inside_its_capture(torch, device, spelling):
    tensor, stream = torch.zeros(4, device="cuda"), torch.cuda.Stream()
    with cl.Engine("cuda") as engine:
        x = cl.from_dlpack(tensor)

        def triple():
            x[...] = cl.while_loop(cl.any, lambda v: (v * 3,), (x,), max_steps=1)[0][0]

        plan = engine.capture(triple)
        with torch.cuda.stream(stream):
            tensor += 0  # the first use of a kernel waits for the device
            torch.cuda._sleep(SLOW_CYCLES)
            tensor += 1
            engine.submit(plan, stream=spelling(stream))
            assert (tensor + 1).tolist() == [4] * 4
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            tensor += 1
            engine.submit(plan, stream=spelling(stream), repeat=2)
            tensor -= 6
        graph.replay()
        assert tensor.tolist() == [30] * 4


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_a_dropped_export_leaves_a_capture_valid(engine, torch):
    x, stream = cl.zeros(4), torch.cuda.Stream()
    plan = engine.capture(lambda: x + 1)
    torch.from_dlpack(x).fill_(2)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        engine.submit(plan, stream=stream)
    graph.replay()
    torch.cuda.synchronize()
    assert_same(plan.outputs, [3] * 4)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_a_first_build_and_a_wait_leave_a_capture_valid(engine, torch):
    x, stream = cl.zeros(4), torch.cuda.Stream()
    torch.from_dlpack(x).fill_(2)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        plan = engine.capture(lambda: cl.floor(x * 1.75) + 1)
        engine.wait()
        engine.submit(plan, stream=stream)
    graph.replay()
    torch.cuda.synchronize()
    assert_same(plan.outputs, [4] * 4)
