"""Kernels as people write them: templates, headers and options."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, raises

compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")
user_headers = pytest.importorskip("cuelist.engine.devices.cuda.user_headers")

TEMPLATE = """
#include <cstdint>
#include <math.h>
#include <float.h>
#include "twice.cuh"
namespace ours {
template <typename T, int N, class Count = std::int64_t>
__global__ void __launch_bounds__(32) scale(const T* from, T* to, Count count) {
  constexpr float lowest = -INFINITY;
  if (threadIdx.x < count && lowest < -FLT_MAX)
    to[threadIdx.x] = twice(from[threadIdx.x]) * N + EXTRA;
}
}
"""
HEADERS = {"twice.cuh": "template <class T> __device__ T twice(T x) { return x + x; }"}
WITH_NVIDIAS = """
#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
extern "C" __global__ void total(const __half* from, __nv_bfloat16* to) {
  const uint32_t rank = cooperative_groups::this_thread_block().thread_rank();
  const float sum = cub::BlockReduce<float, 32>().Sum(__half2float(from[rank]));
  if (rank == 0) *to = __float2bfloat16(sum);
}
"""


def compiles(kernel):
    return compiler.compile_source(kernel._definition.source, "sm_90a").binary.cubin


@pytest.mark.parametrize(("spelling", "dtype"), [("float", cl.float32), ("uint16_t", cl.uint16)])
def test_an_instance_of_a_template(engine, spelling, dtype):
    def reference(source, target, count):
        target[:] = source * 8 + 1

    options = {"reference": reference, "headers": HEADERS, "options": ["-DEXTRA=1", "--std=c++17"]}
    kernel = cl.Kernel(TEMPLATE, f"ours::scale<{spelling}, 4>", **options)
    assert compiles(kernel)
    kernel(1, 32, cl.arange(5, dtype=dtype), result := cl.empty(5, dtype), 5)
    assert_same(result, np.arange(5, dtype=dtype) * 8 + 1)
    with raises(cl.DTypeError, "float64"):
        kernel(1, 32, cl.empty(5, cl.float64), result, 5)
    with raises(cl.ArgumentError, "template"):
        cl.Kernel(TEMPLATE, "scale")


def test_a_source_may_define_the_standard_names_itself():
    own = "typedef long int64_t;\nconstexpr float FLT_MAX = 1;\n#define INFINITY 2\n"
    source = own + "__global__ void f(int64_t* x, uint8_t y) { *x = FLT_MAX + INFINITY + y; }"
    assert compiles(cl.Kernel(source, "f"))


@pytest.mark.slow
def test_nvidias_headers_come_with_the_extra(engine, monkeypatch):
    kernel = cl.Kernel(WITH_NVIDIAS, "total", reference=lambda x, to: to.fill(x.sum()))
    if len(user_headers._folders()) < 2:
        pytest.skip("needs the headers extra")
    assert compiles(kernel)
    kernel(1, 32, cl.ones(32, cl.float16), result := cl.empty(1, cl.bfloat16))
    assert float(result[0]) == 32
    monkeypatch.setattr(user_headers, "_folders", list)
    with raises(cl.CompileError, "cuelist[headers]"):
        compiles(kernel)
