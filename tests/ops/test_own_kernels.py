"""Users' own CUDA kernels."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, assert_works, raises

SOURCE = r"""
// __global__ void commented_out(int* x) {}
extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

__global__ void __launch_bounds__(256) number_cells(long long *cells) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  cells[(z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x] = 100 * z + 10 * y + x;
}

typedef unsigned char byte;
extern "C" __global__ void echo(double out[], bool a, byte b, short c, unsigned d,
                                long long e, float f, const double g) {
  out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e; out[5] = f; out[6] = g;
}

extern "C" __global__ void reverse(float* x, int n) {
  extern __shared__ float staged[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = staged[n - 1 - i];
}
"""


def saxpy_on_host(a, x, y, n):
    y[:n] += a * x[:n]


def number_cells_on_host(cells):
    cells[...] = np.tensordot([100, 10, 1], np.indices(cells.shape), 1)


saxpy = cl.Kernel(SOURCE, "saxpy", reference=saxpy_on_host)
number_cells = cl.Kernel(SOURCE, "number_cells", reference=number_cells_on_host)
echo = cl.Kernel(SOURCE, "echo", reference=lambda out, *numbers: np.copyto(out, numbers))
reverse = cl.Kernel(SOURCE, "reverse", reference=lambda x, n: np.copyto(x, x[::-1]))


def test_a_kernel_runs_in_program_order_on_temporaries_and_views(engine):
    values = np.arange(1000, dtype=np.float32)
    x, y = cl.asarray(values), cl.ones((2, 1000))
    before = y + 0
    saxpy(4, 256, 2, x + 1, y[1], 1000)
    saxpy(4, 256, 0.5, x, y[0], 1000)
    x[...] = 0
    assert_same(y * before, np.stack([1 + values / 2, 2 * values + 3]))


def test_a_kernel_is_captured_and_looped_like_any_operation(engine):
    x, y = cl.ones(4), cl.zeros(4)
    plan = engine.capture(lambda: saxpy(1, 32, 2.0, x, y, 3))
    engine.submit(plan, repeat=5)
    assert [launch.name for launch in plan.launches] == ["saxpy"]
    assert_same(y, [10, 10, 10, 0])

    def body(total):
        saxpy(1, 32, 1.0, y, total, 4)
        return (total,)

    (total,), _ = cl.while_loop(lambda total: total[0] < 25, body, (x,), max_steps=9)
    assert_same(total, [31, 31, 31, 1])


def test_three_dimensions_and_a_mangled_name(engine):
    cells, expected = cl.empty((4, 6, 8), cl.int64), np.empty((4, 6, 8), np.int64)
    number_cells((2, 3, 2), (4, 2, 2), cells)
    number_cells_on_host(expected)
    assert_same(cells, expected)


def test_each_type_of_number_arrives_whole(engine):
    out = cl.empty(7, cl.float64)
    for numbers in ([True, 255, -3, 2**32 - 1, -(2**40), 0.5, 0.1], [0, 1, 2, np.int8(3), 4, 5, 6]):
        echo(1, 1, out, *numbers)
        assert out.tolist() == numbers


@pytest.mark.parametrize("length", [100, 15_000])
def test_dynamic_shared_memory(engine, length):
    values = np.arange(length, dtype=np.float32)
    x = cl.asarray(values)
    reverse(1, 128, x, length, shared_bytes=4 * length)
    assert_same(x, values[::-1])


def test_only_a_const_pointer_takes_a_read_only_matrix(engine):
    x, y = cl.broadcast_to(cl.ones(4), (4,)), cl.zeros(4)
    saxpy(1, 4, 1.0, x, y, 4)
    with raises(cl.ArgumentError, "read-only"):
        saxpy(1, 4, 1.0, y, x, 4)
    assert_same(y, [1] * 4)


def test_arguments_are_checked_against_the_signature(engine):
    x, y = cl.ones(4), cl.zeros(4)
    for kind, mention, arguments in (
        (cl.ArgumentError, "4 arguments", (1.0, x, y)),
        (cl.DTypeError, "float64", (1.0, x.astype(cl.float64), y, 4)),
        (cl.DTypeError, "float* y", (1.0, x, 0, 4)),
        (cl.DTypeError, "float a", (x, x, y, 4)),
        (cl.DTypeError, "int n", (1.0, x, y, 4.0)),
        (cl.DTypeError, "ndarray", (1.0, np.ones(4, np.float32), y, 4)),
        (cl.ArgumentError, 2**31, (1.0, x, y, 2**31)),
        (cl.ArgumentError, "contiguous", (1.0, x[::2], y, 2)),
    ):
        with raises(kind, mention):
            saxpy(1, 4, *arguments)
    assert_same(y, [0] * 4)


def test_the_grid_and_the_block_are_checked_against_the_device(engine):
    x, y = cl.ones(4), cl.zeros(4)
    grids = [(grid, 4) for grid in (0, -1, 1.0, (), (1, 1, 1, 1), (1, 65536), 2**31)]
    for grid, block in [*grids, (1, 1025), (1, (64, 32)), (1, (1, 1, 65))]:
        with raises(cl.ArgumentError):
            saxpy(grid, block, 1.0, x, y, 4)
    for shared_bytes in (-1, 1 << 20, 1.5):
        with raises(cl.ArgumentError, shared_bytes):
            saxpy(1, 4, 1.0, x, y, 4, shared_bytes=shared_bytes)
    assert_same(y, [0] * 4)


def test_a_source_that_cannot_be_checked_is_refused():
    with raises(cl.ArgumentError, "commented_out", "saxpy, number_cells"):
        cl.Kernel(SOURCE, "commented_out")
    for parameter in ("Point p", "float** rows", "int& n"):
        with raises(cl.ArgumentError, parameter):
            cl.Kernel(f"__global__ void k({parameter}) {{}}", "k")


def test_the_cpu_needs_a_reference_and_reports_what_it_raises():
    with cl.Engine("cpu") as engine:
        x, y = cl.ones(4), cl.zeros(4)
        with raises(cl.ArgumentError, "reference"):
            cl.Kernel(SOURCE, "saxpy")(1, 4, 1.0, x, y, 4)
        cl.Kernel(SOURCE, "saxpy", reference=lambda a, x, y, n: x.fill(0))(1, 4, 1.0, x, y, 4)
        with pytest.raises(cl.DeviceError, match="read-only"):
            y.numpy()
        assert_works(engine)


@pytest.mark.gpu
def test_a_compile_error_has_the_log_and_loses_no_other_work():
    with cl.Engine("cuda") as engine:
        x = cl.asarray([1.0, 2.0]) + 1
        with raises(cl.CompileError, "undefined_name"):
            cl.Kernel("__global__ void broken(float* x) { *x = undefined_name; }", "broken")(
                1, 1, x
            )
            engine.submit()
        assert_same(x, [2, 3])
        assert_works(engine)


@pytest.mark.gpu
def test_launch_bounds_limit_the_block():
    with cl.Engine("cuda"), raises(cl.ArgumentError, 256):
        number_cells(1, 512, cl.empty((1, 1, 512), cl.int64))
