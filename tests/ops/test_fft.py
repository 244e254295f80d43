"""Fourier transforms: their layouts and launches, and each way in which work can be started.

In the emulator, a stand-in for cuFFT checks the calls. tests/array/test_differential_fft.py covers
the arguments, and tests/engine/test_library_calls.py what the driver is asked to do.
"""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.ir.launch import LibraryCall
from cuelist.engine.runtime.program_cache import ProgramCache
from tests.support.checks import assert_close, open_engine, raises
from tests.support.offline import H100, T4, launches_for, sources_for

BOUND = 5e-6


def noise(rng, shape, dtype=np.complex64):
    real, imaginary = rng.standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def exact(values):
    return values.astype(np.result_type(values, np.float64))


def filtered(xp, x):
    """Has each kind of call: one that keeps its operand, one in place, and one that destroys it."""
    spectrum = xp.fft.ifft(xp.fft.rfft2(x) * 1j, axis=0)
    return xp.fft.irfft2(spectrum, x.shape) + x


# The function, the operand's shape and whether it is real, the view of it, and the keywords.
LAYOUTS = {
    "rows": ("fft", (3, 10), False, np.s_[:], {}),
    "columns": ("fft", (10, 3), False, np.s_[:], {"axis": 0}),
    "columns in place": ("ifft", (10, 3), False, np.s_[:], {"axis": 0}),
    "planes side by side": ("fft2", (4, 6, 3), False, np.s_[:], {"axes": (0, 1)}),
    "middle axis": ("fft", (2, 5, 3), False, np.s_[:], {"axis": 1}),
    "cropped rows": ("fft", (3, 10), False, np.s_[1:], {"n": 7}),
    "every other element": ("fft", (3, 10), False, np.s_[:, ::2], {}),
    "reversed": ("fft2", (3, 10), False, np.s_[::-1], {}),
    "padded": ("ifft2", (3, 5), False, np.s_[:], {"s": (4, 6)}),
    "five axes": ("fftn", (2, 3, 2, 3, 2), False, np.s_[:], {}),
    "a large prime": ("fft", (2, 131), False, np.s_[:], {}),
    "real rows of odd length": ("rfft", (3, 7), True, np.s_[:], {}),
    "real rows an odd distance apart": ("rfft", (3, 9), True, np.s_[:, :8], {}),
    "every other real element": ("rfft2", (4, 12), True, np.s_[:, ::2], {}),
    "real and misaligned": ("rfft", (3, 7), True, np.s_[1:], {}),
    "real columns": ("rfft", (8, 3), True, np.s_[:], {"axis": 0}),
    "real volume": ("rfftn", (3, 4, 6), True, np.s_[:], {"norm": "ortho"}),
    "whole spectra of real rows": ("fft", (3, 8), True, np.s_[:], {}),
    "whole spectra of real volumes": ("fftn", (2, 3, 4, 5), True, np.s_[:], {"axes": (1, 2, 3)}),
    "asymmetric rows": ("irfft", (3, 5), False, np.s_[:], {}),
    "asymmetric rows of odd length": ("irfft", (3, 5), False, np.s_[:], {"n": 9}),
    "asymmetric planes": ("irfft2", (2, 6, 5), False, np.s_[:], {}),
    "asymmetric volumes": ("irfftn", (2, 3, 4, 2), False, np.s_[:], {"axes": (2, 1, 3)}),
    "asymmetric and unscaled": ("irfft2", (5, 4), False, np.s_[:], {"norm": "forward"}),
}


def check_layout(rng, name, real_type, bound):
    function, shape, is_real, part, keywords = LAYOUTS[name]
    values = noise(rng, shape, real_type if is_real else np.result_type(real_type, 1j))
    x = cl.asarray(values)
    expected = getattr(np.fft, function)(exact(values)[part], **keywords)
    assert_close(getattr(cl.fft, function)(x[part], **keywords), expected, bound)
    np.testing.assert_array_equal(x.numpy(), values)


@pytest.mark.emulated
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_transform_is_numpys_and_leaves_its_operand(engine, rng, name):
    check_layout(rng, name, np.float32, BOUND)


@pytest.mark.emulated
@pytest.mark.parametrize("name", ["rows", "whole spectra of real rows", "asymmetric planes"])
def test_double_precision(engine, rng, name):
    check_layout(rng, name, np.float64, 1e-14)


def test_large_transforms(engine, rng):
    """cuFFT has other kernels for these, most of which need a work area."""
    for shape in ((2, 1 << 16), (3, 10007), (384, 250)):
        values, spectrum = noise(rng, shape, np.float32), noise(rng, shape)
        for name, given in (("rfft", values), ("fft2", values), ("irfft2", spectrum)):
            x = cl.asarray(given)
            assert_close(getattr(cl.fft, name)(x), getattr(np.fft, name)(exact(given)), BOUND)
            np.testing.assert_array_equal(x.numpy(), given)


def test_irfft_ignores_imaginary_parts_that_are_not_finite(engine):
    spectrum = cl.asarray([complex(4, np.nan), 0, complex(4, np.inf)])
    assert cl.fft.irfft(spectrum).tolist() == [2, 0, 2, 0]


def test_empty_operands(engine):
    assert cl.fft.rfft(cl.empty((0, 6))).shape == (0, 4)
    assert cl.fft.irfft2(cl.empty((0, 2, 3), cl.complex64)).shape == (0, 2, 4)
    assert cl.fft.fft(cl.empty(0), 2).tolist() == [0, 0]


def test_out_may_be_the_operand(engine, rng):
    x = cl.asarray(values := noise(rng, (3, 8)))
    assert cl.fft.fft(x, out=x) is x
    assert_close(x, np.fft.fft(exact(values)), BOUND)


def test_refusals(engine):
    x = cl.ones((2, 4), cl.complex64)
    with raises(cl.DTypeError, "complex64", ".real"):
        cl.fft.rfft2(x)
    with raises(cl.ShapeError, "(2, 4)", "(2, 6)"):
        cl.fft.irfft(x, out=x)
    with raises(cl.ShapeError, "Give its length"):
        cl.fft.irfft(x[:, :1])
    with raises(cl.ArgumentError, "cannot be 0"):
        cl.fft.fftfreq(4, 0)


def test_frequencies_go_to_the_engine_that_is_named(engine):
    with cl.Engine("cpu") as other:
        spacing = cl.asarray(0.5, engine=engine)
        assert cl.fft.fftfreq(4, engine=engine).engine is engine
        assert cl.fft.rfftfreq(4, device=engine).engine is engine
        assert cl.fft.fftfreq(4, spacing).engine is engine
        assert cl.fft.fftfreq(4, spacing, device=other).engine is other


@pytest.mark.parametrize(
    ("function", "dtype", "names"),
    [
        (cl.fft.fft2, cl.complex64, "fft"),
        (cl.fft.rfft2, cl.float32, "fft"),
        (lambda x: cl.fft.fft(x, axis=0), cl.complex64, "fft"),
        (lambda x: cl.fft.fft(x.T), cl.complex64, "fft"),
        (cl.fft.fft2, cl.float32, "fft fft_complete_spectrum"),
        (lambda x: cl.fft.ifft2(cl.fft.fft2(x) * x), cl.complex64, "fft map_multiply_scale ifft"),
        (
            lambda x: cl.fft.irfft2(x * x),
            cl.complex64,
            "map_multiply_scale fft_make_hermitian ifft",
        ),
    ],
)
def test_nothing_is_copied_needlessly(function, dtype, names):
    launches = launches_for(H100, function, ((512, 512), dtype))
    assert [launch.name for launch in launches] == names.split()
    assert all(isinstance(x.work, LibraryCall) for x in launches if x.name in ("fft", "ifft"))


@pytest.mark.emulated(quick=True)
def test_plain_work_that_recurs_gives_the_same_bits(engine, device, rng):
    """On a GPU it starts directly at first, and then as a graph."""
    x = cl.asarray(values := noise(rng, (6, 10), np.float32))
    first = filtered(cl, x).numpy()
    assert_close(first, filtered(np, exact(values)), BOUND)
    for _ in range(30 if device == "cuda" else 1):
        np.testing.assert_array_equal(filtered(cl, x).numpy(), first)


@pytest.mark.emulated
def test_a_plan_reads_its_operand_at_each_replay(engine, rng):
    x = cl.zeros((6, 10))
    plan = engine.capture(lambda: filtered(cl, x))
    for start in (lambda: engine.submit(plan), plan.profile, lambda: engine.submit(plan)):
        x[...] = values = noise(rng, x.shape, np.float32)
        start()
        assert_close(plan.outputs, filtered(np, exact(values)), BOUND)
    assert [x.name for x in plan.launches if x.route] == ["fft", "ifft", "ifft"]
    assert ("NumPy" if engine._runtime.device.target.is_cpu else "cuFFT C2R 6x10") in plan.explain()


def test_parallel_calls_of_one_library_plan_have_their_own_work_areas(engine, rng):
    values = noise(rng, (4, 8, 10007))
    xs = [cl.asarray(each) for each in values]
    plan = engine.capture(lambda: [cl.fft.fft(x) for x in xs])
    engine.submit(plan, repeat=3)
    assert_close(cl.stack(plan.outputs), np.fft.fft(exact(values)), BOUND)


def test_many_replays_in_one_submission(engine, rng):
    """On a GPU they are a loop in one graph. Four of these transforms change nothing."""
    x = cl.asarray(values := noise(rng, (12,), np.complex128))
    plan = engine.capture(lambda: cl.fft.fft(x, norm="ortho", out=x))
    engine.submit(plan, repeat=301)
    assert_close(x, np.fft.fft(values, norm="ortho"), 1e-12)


def test_jit_takes_new_addresses_at_each_call(engine, rng):
    compiled, values = cl.jit(lambda x: filtered(cl, x)), noise(rng, (12, 6, 10), np.float32)
    xs = [cl.asarray(each) for each in values]
    for result, given in zip([compiled(x) for x in xs], values, strict=True):
        assert_close(result, filtered(np, exact(given)), BOUND)
    for _ in range(6):  # the same addresses recur, so these become graphs
        assert_close(compiled(xs[0]), filtered(np, exact(values[0])), BOUND)


def test_jit_copies_a_real_argument_only_if_it_is_misaligned(engine, rng):
    compiled, x = cl.jit(cl.fft.rfft), cl.asarray(values := noise(rng, (12,), np.float32))
    for start in (0, 1, 2, 3):
        expected = np.fft.rfft(exact(values[start : start + 8]))
        assert_close(compiled(x[start : start + 8]), expected, BOUND)


@pytest.mark.emulated
def test_a_loop_on_the_device(engine, rng):
    start = cl.asarray(values := noise(rng, (6, 10), np.float32))
    (x,), _ = cl.while_loop(
        lambda x: x[0, 0] < np.inf, lambda x: (filtered(cl, x),), (start,), max_steps=3
    )
    assert_close(x, filtered(np, filtered(np, filtered(np, exact(values)))), BOUND)


def test_a_stored_schedule_is_found_only_for_its_own_work_area(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(ProgramCache, "uses_disk", True)
    monkeypatch.setenv("CUELIST_CACHE_DIR", str(tmp_path))
    found = []
    for work_bytes in (1024, 1024, 4096):
        with open_engine("emulator") as engine, caplog.at_level("DEBUG", "cuelist"):
            engine._runtime.device.work_bytes = lambda key, size=work_bytes: size
            x = cl.empty(10, cl.complex64)
            caplog.clear()
            plan = engine.capture(lambda x=x: cl.fft.fft(x))
            found.append(("stored schedule" in caplog.text, plan.memory_bytes))
    assert found == [(False, 1024), (True, 1024), (False, 4096)]


@pytest.mark.parametrize("shares_engine", [True, False])
def test_threads(engine, device, rng, shares_engine):
    def work(values):
        own = engine if shares_engine else cl.Engine(device)
        x, expected = cl.asarray(values, engine=own), filtered(np, exact(values))
        for _ in range(4):
            plan = own.capture(lambda: filtered(cl, x))
            own.submit(plan)
            assert_close(plan.outputs, expected, BOUND)
            assert_close(filtered(cl, x), expected, BOUND)
        if not shares_engine:
            own.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, noise(rng, (3, 6, 10), np.float32)))


@pytest.mark.gpu
def test_evicted_plans_stay_while_they_are_needed(rng, monkeypatch):
    from cuelist.engine.devices.cuda import library_plans

    monkeypatch.setattr(library_plans, "MAX_PLANS", 2)
    with cl.Engine("cuda") as engine:
        x = cl.asarray(values := noise(rng, (4, 150)))
        plan, lengths = engine.capture(lambda: cl.fft.fft(x, 149)), range(131, 139)
        for _ in range(2):
            results = [cl.fft.fft(x, n) for n in lengths]  # one batch, with more plans than fit
            for n, result in zip(lengths, results, strict=True):
                assert_close(result, np.fft.fft(exact(values), n), BOUND)
            for _ in range(20):  # this becomes a graph, which the next round drops
                assert_close(cl.fft.fft(x), np.fft.fft(exact(values)), BOUND)
        for _ in range(3):
            gc.collect()
            engine.wait(engine.submit(plan))
        assert len(engine._runtime.device.stream.library_plans._destroyers) == 3
        assert_close(plan.outputs, np.fft.fft(exact(values), 149), BOUND)


@pytest.mark.gpu
def test_a_plan_joins_pytorchs_graph(rng):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    with cl.Engine("cuda") as engine:
        tensor, graph = torch.zeros((6, 10), device="cuda"), torch.cuda.CUDAGraph()
        x = cl.from_dlpack(tensor)
        plan = engine.capture(lambda: filtered(cl, x))
        with torch.cuda.graph(graph):
            tensor *= 2
            engine.submit(plan, stream=torch.cuda.current_stream())
        for values in noise(rng, (2, 6, 10), np.float32):
            tensor.copy_(torch.from_numpy(values))
            graph.replay()
            torch.cuda.synchronize()
            assert_close(plan.outputs, filtered(np, 2 * exact(values)), BOUND)
        del graph


@pytest.mark.parametrize("target", [T4, H100], ids=lambda target: target.architecture)
def test_the_kernels_compile(target):
    compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")
    for source in sources_for(target, lambda x: cl.fft.irfft(cl.fft.fft(x)), ((8, 8), cl.float32)):
        result = compiler.compile_source(source, target.architecture, ["--ptxas-options=-v"])
        assert "warning" not in result.log and " 0 bytes spill stores" in result.log, result.log
