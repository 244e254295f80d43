"""Every kernel family compiles for every supported architecture, with no include path."""

import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from cuelist.engine import dtypes
from cuelist.engine.devices.cpu.executable import HostChain
from cuelist.engine.ir.chain import Chain
from cuelist.kernels_cu import sources
from cuelist.ops.elementwise.record import apply
from cuelist.ops.elementwise.table import FUNCTIONS, TAKES_COMPLEX
from tests.support import sass
from tests.support.offline import H100, TARGETS, assert_fits, launches_for, sources_for

compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")
control = pytest.importorskip("cuelist.engine.devices.cuda.control")

F64, F32, F16, BF16 = cl.float64, cl.float32, cl.float16, cl.bfloat16
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.architecture)


def compile_all(kernels, target):
    def compile_one(source):
        return compiler.compile_source(source, target.architecture, ["--ptxas-options=-v"])

    kernels = list(dict.fromkeys(kernels))
    assert kernels
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(compile_one, kernels))
    for source, result in zip(kernels, results, strict=True):
        assert result.binary.cubin.startswith(b"\x7fELF")
        assert "warning" not in result.log, result.log
        # Such a load could move above the wait for the previous kernel.
        assert "ld.global.nc" not in result.ptx, source.name
        if target.has_dependent_launch and source is not control.COLLECT_FAILURE:
            assert "griddepcontrol.wait" in result.ptx, source.name
    return dict(zip(kernels, results, strict=True))


def put(table, index, value):
    table[index] = value


@each_target
def test_generic_kernels(target):
    with cl.Engine("cpu") as engine:
        device, calls = engine._runtime.device, []
        device.target = target
        device.load_chain = lambda chain: calls.extend(chain.calls) or nothing
        nothing = HostChain(Chain([], [], {}), device._worker)
        x, vast = cl.empty((40, 50)), cl.broadcast_to(cl.empty((), cl.uint8), (2**15, 2**15))
        index, half = cl.empty(1, cl.int32), cl.empty((3, 4, 5, 6, 7), BF16)
        x[index] = cl.concat([x[0, :9], cl.arange(41) * x[index[0], 9:]])
        _held = [
            x @ x.T,
            x.astype(F64).T @ x,
            x @ x[0],
            cl.argmax(half * 2, 2),
            cl.mean(half.T * 2),
        ]
        _held.append(cl.sum(vast))
        engine.submit()
    kernels = [call.schedule.launches[0].work.source for call in calls]
    assert any("Index = i64" in source.text for source in kernels)
    for result in compile_all(kernels, target).values():
        assert " 0 bytes stack frame, 0 bytes spill stores" in result.log, result.log


@each_target
def test_general_kernels(target):
    rows = ((300, 1000), F32)
    programs = [
        (lambda x: cl.gelu(x).astype(BF16) + x.astype(F16)[0], rows),
        (lambda x: cl.sum(x * x), rows),
        (lambda x: cl.argmax(x, 0), ((300, 1000), BF16)),
        (cl.softmax, rows),
        (lambda x: cl.layer_norm(x, x[0], x[1]) + x, ((300, 1000), BF16)),
        (lambda: (cl.arange(9), cl.randn(99), cl.randint(0, 9, 5), cl.rand(7, F64)),),
        (lambda x: cl.layer_norm(x, None, None), ((300, 70_001), F32)),
        (
            lambda q, k, n: cl.attention(q, k, k, length=n),
            ((4, 1, 64), BF16),
            ((2, 9000, 64), BF16),
            ((), cl.int64),
        ),
        (lambda q: cl.attention(q, q, q, causal=True), ((4, 200, 64), F32)),
        (lambda x: cl.concat([x[:300, 5:300], -x[:300, :5]], 1) + x[:, :300].T, rows),
        (lambda x: ((x[:, None, :3] - x[:, 3:6]) ** 2).sum(-1).argmin(1), rows),
        (lambda x: cl.while_loop(cl.any, lambda v: (v / v.sum(),), (x[0],), max_steps=3), rows),
        (lambda x: (cl.cumsum(x, 1), cl.cumprod(x[:9], 0), cl.cumsum(x > 0)), rows),
        (lambda x: (cl.argsort(x), cl.sort(x, None), cl.topk(x, 3)), rows),
        (lambda x: (cl.nonzero(x, size=9), cl.histogram(x), cl.searchsorted(x[0], x)), rows),
        (lambda x, i: cl.add_at(x, i, 1), rows, ((50,), cl.int32)),
        (lambda x: (cl.linalg.inv(x), cl.linalg.cholesky(x), cl.linalg.det(x)), ((9, 6, 6), F64)),
        (cl.linalg.inv, ((9, 17, 17), F64)),
        (
            lambda x: (cl.linalg.inv(x), cl.linalg.cho_solve((cl.linalg.cholesky(x), True), x[0])),
            ((99, 99), F64),
        ),
        (
            lambda x: (
                cl.linalg.qr(x[:40, :9]),
                cl.linalg.svd(x[:9, :9]),
                cl.linalg.eigh(x[:9, :9]),
                cl.linalg.lu_factor(x),
            ),
            ((9000, 20), F32),
        ),
        (lambda x, i: put(x, i, x[i] + 1), rows, ((5,), cl.int32)),
    ]
    kernels = [source for program in programs for source in sources_for(target, *program)]
    kernels += [control.SET_CONDITION, control.COUNT_DOWN, control.COLLECT_FAILURE]
    compile_all(kernels, target)


@pytest.fixture(scope="module")
def compile_quickly():
    """In a process of its own: after -Ofc, NVRTC makes other code for every later kernel too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda source: pool.submit(
            compiler.compile_source, source, "compute_90", ["-Ofc=max"]
        ).result()


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_element_wise_function(dtype, compile_quickly):
    def everything(x, y):
        results = []
        for name, function in FUNCTIONS.items():
            arity = len(set(re.findall(r"\{\d\}", function.cuda)))
            try:
                results.append(apply(name, *[x._view, y._view, x._view][:arity]))
            except cl.DTypeError:
                continue
        # At most the seven functions of bits, and the two of complex numbers only, are refused.
        assert len(results) >= (len(TAKES_COMPLEX) if dtype.kind == "c" else len(FUNCTIONS) - 9)
        return results

    kernels = sources_for(H100, everything, ((64,), dtype), ((64,), dtype))
    for source in kernels:
        # The front end finds what can go wrong here, in a fraction of a whole compile's time.
        assert compile_quickly(source).ptx


@pytest.mark.parametrize("dtype", dtypes.COMPLEXES, ids=str)
def test_complex_kernels(dtype):
    def families(z, rows):
        cl.add_at(z, rows, 1j)
        scans = z.cumsum(), z[:99].cumprod(0), cl.searchsorted(z[0], z[1])
        return scans, z.sum(), z / z.max(1, keepdims=True), z @ z[0], cl.sqrt(z[:99] @ z[:64].T)

    compile_all(sources_for(H100, families, ((512, 16384), dtype), ((9,), cl.int32)), H100)


def layer(precision):
    return lambda x, w, b, r: cl.linear(x, w, b, activation="gelu", precision=precision) + r


def plain(a, b, *_):
    return cl.matmul(a, b, precision="fast")


def mn_major(a, b, *_):
    return a.reshape(a.shape[::-1]).T @ b.reshape(b.shape[::-1])


# The forced route, the first capability that has it, the sizes, the type and the program.
PRODUCTS = [
    ("fma", 75, (300, 200, 101), F32, layer("fp32")),
    ("fma", 75, (300, 200, 96), F16, mn_major),
    ("short-k tiles 64x128", 75, (1285, 3147, 35), F32, layer("fp32")),
    ("short-k", 75, (300, 200, 96), F32, mn_major),
    ("tiny", 75, (1024, 32, 32), F32, layer("fp32")),
    ("gemv", 75, (1, 2304, 768), BF16, lambda x, w, *_: cl.linear(cl.rms_norm(x, w[0]), w)),
    ("gemv.*across.*split-K", 75, (2, 512, 4096), F64, mn_major),
    ("mma-x6", 80, (2048, 2048, 2048), F32, layer("fp32")),
    ("mma-x3 tiles 128x64 by 64", 80, (2048, 2048, 2048), F32, layer("fast")),
    ("mma-x3 tiles 128x64 by 128", 80, (2048, 2048, 2048), F32, layer("fast")),
    ("mma-x6 tiles 64x64x48, split in registers", 80, (64, 64, 2**20), F32, mn_major),
    ("mma-x6 tiles 64x64x16, split in registers", 80, (1285, 3147, 35), F32, layer("fp32")),
    ("mma-x6 tiles 32x64x96, split in registers", 80, (512, 512, 2048), F32, layer("fp32")),
    ("mma-f16 tiles 128x128", 75, (2048, 2048, 2048), F16, layer(None)),
    ("mma-f64 tiles 128x128", 80, (2048, 2048, 2048), F64, mn_major),
    ("wgmma-x6 tiles 128x128x32, A split", 90, (2048, 2048, 2048), F32, layer("fp32")),
    ("wgmma-scaled-x3 tiles 128x128x64, A split.*bulk", 90, (2048, 2048, 2048), F32, mn_major),
    ("wgmma-scaled-x3 tiles 128x128x64, clusters.*bulk", 90, (8192, 8192, 4096), F32, mn_major),
    ("wgmma-scaled-x3 tiles 128x128x64, A split.*clus", 90, (2048, 2048, 2047), F32, layer("fp32")),
    ("wgmma-x6 tiles 128x128x32, A and B", 90, (1285, 3147, 35), F32, layer("fp32")),
    ("wgmma-x6 tiles 64x64x64, A and B.*K across", 90, (512, 512, 512), F32, layer("fp32")),
    ("wgmma-x6 tiles 64x32x64.*split-K", 90, (256, 256, 65536), F32, layer("fp32")),
    ("wgmma-x3 tiles 128x128x64, A split.*clusters", 90, (2048, 2048, 2048), F32, layer("fast")),
    ("wgmma-x3 tiles 64x128x64.*swapped", 90, (1023, 1025, 1027), F32, layer("fast")),
    ("wgmma-bf16 tiles 128x256x64, A split", 90, (2048, 2048, 2048), F32, layer("bf16")),
    ("wgmma-bf16 tiles 128x256x64, clusters", 90, (4096, 4096, 4096), BF16, layer(None)),
    ("wgmma-bf16 tiles 128x256x64.*bulk stores by 2", 90, (4096, 4096, 4096), BF16, mn_major),
    ("wgmma-bf16 tiles 128x192x64.*bulk stores", 90, (4096, 3072, 768), BF16, layer(None)),
    ("wgmma-x6 tiles 128x128x32, A split.*bulk stores by 4", 90, (2048, 2048, 2048), F32, mn_major),
    ("wgmma-x3 tiles 128x128x64, A split.*bulk.*swapped", 90, (2048, 2048, 2048), F32, plain),
    ("wgmma-x3 tiles 128x128x64, A split", 90, (2048, 2048, 2047), F32, layer("fast")),
    ("wgmma-bf16 tiles 128x256x64", 90, (4096, 4095, 4096), BF16, layer(None)),
    ("wgmma-f16 tiles 64x64", 90, (512, 512, 512), F16, mn_major),
]


def is_legal(route, first_capability, target):
    if route.startswith("wgmma"):
        return target.capability == 90
    has_weak_float64 = target.capability == 120 and "f64" in route
    return target.capability >= first_capability and not has_weak_float64


@each_target
def test_products_compile_and_tensor_core_kernels_do_not_spill(target):
    kernels = []
    for route, first_capability, (m, n, k), dtype, program in PRODUCTS:
        if is_legal(route, first_capability, target):
            operands = [(shape, dtype) for shape in ((m, k), (n, k), (n,), (m, n))]
            launches = launches_for(evolve(target, forced_route=route), program, *operands)
            for launch in launches:
                assert re.match(route, f"{launch.route} {launch.reason}")
                assert_fits(launch.work, target)
            kernels += [launch.work.source for launch in launches]
    for source, result in compile_all(kernels, target).items():
        if "mma" in source.name:
            assert " 0 bytes stack frame, 0 bytes spill stores" in result.log, result.log
            assert "serializ" not in result.log, result.log
            assert "setmaxnreg" not in result.log, result.log
        if "setmaxnreg" in result.ptx:  # with fewer, the consumers would wait for ever for theirs
            registers = 128 if "THREADS = 512" in source.text else 168
            assert f"Used {registers} registers" in result.log, result.log
        if "SPLITS_A = true" in source.text:
            assert not sass.overwritten_while_multiplied(sass.disassemble(result.binary.cubin))


@pytest.mark.parametrize(("dtype", "k"), [(F32, 768), (BF16, 1536), (F64, 1024)], ids=str)
def test_a_gemv_has_the_registers_for_its_layer_norm(dtype, k):
    def program(x, weight, norm):
        return cl.linear(cl.layer_norm(x, norm[0], norm[1]), weight, activation="gelu")

    operands = [(shape, dtype) for shape in ((k,), (3 * k, k), (2, k))]
    (result,) = compile_all(sources_for(H100, program, *operands), H100).values()
    assert " 0 bytes spill stores" in result.log, result.log


@each_target
def test_attention_compiles_and_tensor_core_kernels_do_not_spill(target):
    def masked(q, mask, length):
        return cl.attention(q, q, q, causal=True, mask=mask, length=length, window=999)

    kernels = []
    for dim, dtype, mask in ((64, BF16, None), (128, F16, cl.bool), (128, F32, F32)):
        operands = [((8, 16, 2048, dim), dtype), ((2048, 2048), mask or F32), ((8,), cl.int32)]
        program = masked if mask else lambda q, *_: cl.attention(q, q, q)
        kernels += sources_for(target, program, *operands)
    for source, result in compile_all(kernels, target).items():
        if "mma" in source.name:
            assert " 0 bytes spill stores" in result.log, result.log
            assert "serializ" not in result.log, result.log
        if "setmaxnreg" in result.ptx:
            registers = 128 if "TILE_M = 192" in source.text else 168
            assert f"Used {registers} registers" in result.log, result.log
            assert not sass.overwritten_while_multiplied(sass.disassemble(result.binary.cubin))


def test_a_write_to_the_operand_of_a_running_product_is_found():
    product, wait = "HGMMA.64x32x16.F32.BF16 R24, R88, gdesc[UR4], R24", "WARPGROUP.DEPBAR.LE gsb0"
    early, beside = "@P0 LDS.64 R91, [R4]", "FADD R92, R88, R89"
    assert sass.overwritten_while_multiplied([product, early, beside, wait]) == [early]
    assert not sass.overwritten_while_multiplied([product, wait, early])


def test_python_without_asserts_writes_the_same_kernels():
    script = (
        "import cuelist as cl; from tests.support.offline import H100, sources_for; "
        "program = lambda x: cl.sort(cl.softmax(cl.relu(x @ x + 1))); "
        "print(sources_for(H100, program, ((512, 512), cl.float32)))"
    )
    usual, optimised = (
        subprocess.check_output([sys.executable, *flags, "-c", script], text=True)
        for flags in ((), ("-O",))
    )
    assert "struct Parameters" in usual
    assert optimised == usual


def test_kernels_include_only_our_own_headers():
    included = {name for text in sources().values() for name in re.findall(r"#include (\S+)", text)}
    assert included
    assert included <= {f'"{path}"' for path in sources()}


def test_scalars_and_nearby_sizes_share_a_kernel():
    def kernels(size, factor):
        operands = [((size, 1000), F32)] * 2
        return sources_for(H100, lambda x, y: cl.softmax(cl.exp(x * factor) + y), *operands)

    assert kernels(100_000, 2.0) == kernels(77_777, -0.5) == kernels(160_385, 3)


@pytest.mark.parametrize(
    ("program", "most"),
    [(lambda x: x * 2 + 1, 12), (lambda x: cl.sum(x, 1), 100), (cl.softmax, 100)],
)
def test_all_row_lengths_need_a_bounded_number_of_kernels(program, most):
    kernels = set()
    for length in np.geomspace(100, 100_000, 300).astype(int).tolist():
        kernels.update(sources_for(H100, program, ((4096, length), F32)))
    assert len(kernels) <= most
