"""Convolution by Fourier transforms must be as trustworthy as direct sums, on hard data too."""

import re

import numpy as np
import pytest

import cuelist as cl
from cuelist._functions import convolution
from cuelist.engine.ir.launch import KernelCall
from cuelist.ops.reduce import correlation, fourier_correlation
from tests.support.checks import EPSILON, assert_same, whole_numbers
from tests.support.offline import H100, TARGETS, assert_fits, launches_on

LENGTH, TAPS = 9000, 250
FLOATS = pytest.mark.parametrize("dtype", [cl.float32, cl.float64], ids=str)


@pytest.fixture
def rng():
    return np.random.default_rng(28)


@pytest.fixture
def by_fourier(engine, monkeypatch):
    """Lets short operands take the transforms, in two rounds."""
    if engine._runtime.device.target.is_cpu:
        pytest.skip("the CPU takes no transforms")
    for name in "MANY_TAPS", "LEAST_PRODUCT_WORK", "LEAST_FOURIER_TAPS", "LEAST_FOURIER_WORK":
        monkeypatch.setattr(convolution, name, 1)
    monkeypatch.setattr(fourier_correlation, "MOST_RESULTS_PER_ROUND", 5000)


def hard_operands(rng, dtype):
    noise, taps, places = rng.normal(size=LENGTH), rng.normal(size=TAPS), np.arange(LENGTH)
    bell, tiny = np.exp(-(np.linspace(-5, 5, TAPS) ** 2)), float(np.finfo(dtype).smallest_normal)
    yield "noise", noise, taps
    yield "step", noise * np.where(places < 4000, 1e6, 1e-6), taps
    yield "tail", np.exp(-places / 300), bell
    yield "spike", np.where(places == 5000, 1e7, noise), taps
    yield "silence", np.where(abs(places - 4000) < 2900, 0, noise), taps
    yield "interleaved zeros", noise * (places % 2), taps * (places[:TAPS] % 2)
    yield "subnormal", noise * tiny / 1000, taps * 1e20
    yield "huge", noise * (float(np.finfo(dtype).max) / 1000), taps


@pytest.mark.emulated
@FLOATS
def test_each_error_is_small_beside_the_terms_of_its_own_sum(by_fourier, rng, dtype):
    for name, *operands in hard_operands(rng, dtype):
        signal, taps = (x.astype(dtype) for x in operands)
        wide = signal.astype(np.longdouble)
        error = abs(cl.convolve(signal, taps).numpy() - np.convolve(wide, taps))
        assert np.all(error <= 32 * EPSILON[dtype] * np.convolve(abs(wide), abs(taps))), name


@pytest.mark.emulated
@FLOATS
def test_what_direct_sums_give_exactly_stays_exact(by_fourier, rng, dtype):
    whole, taps = whole_numbers(rng, 2 * LENGTH, dtype), whole_numbers(rng, TAPS, dtype)
    impulse = (np.arange(TAPS) == 7).astype(dtype)
    large = np.rint(rng.random(LENGTH) * 2.0 ** (np.finfo(dtype).nmant - 8)).astype(dtype)
    for signal, v in [
        (whole[:LENGTH], taps / 8),
        (large, np.ones(TAPS, dtype)),
        (rng.uniform(2, 3, LENGTH).astype(dtype), impulse * 0.3),
        (whole[:LENGTH], 0 * taps),
    ]:
        assert_same(cl.convolve(signal, v, "same"), np.convolve(signal, v, "same"))
    strided = cl.asarray(whole)[::-2]
    assert_same(cl.correlate(strided, taps), np.correlate(whole[::-2], taps))


@pytest.mark.emulated
def test_nan_and_inf_stay_in_their_windows(by_fourier, rng):
    signal, taps = whole_numbers(rng, LENGTH), whole_numbers(rng, TAPS)
    signal[[300, 7000]] = np.nan, np.inf
    assert_same(cl.convolve(signal, taps), np.convolve(signal, taps))
    taps[100] = np.nan
    assert_same(cl.convolve(signal[400:4000], taps), np.convolve(signal[400:4000], taps))


@pytest.mark.emulated
def test_ordinary_data_is_not_computed_again(by_fourier, rng, monkeypatch):
    launch = correlation.Launcher.launch

    def all_but_direct_sums(self, file, *arguments, **options):
        if file != "signal/correlate.cu":
            launch(self, file, *arguments, **options)

    monkeypatch.setattr(correlation.Launcher, "launch", all_but_direct_sums)
    monkeypatch.setattr("cuelist.engine.runtime.program_cache.ProgramCache.uses_disk", False)
    for draw in rng.normal, rng.random, rng.laplace, lambda size: rng.integers(0, 2, size):
        signal, taps = (draw(size=n).astype(np.float32) for n in (LENGTH + 1, TAPS))
        assert np.isfinite(cl.convolve(signal, taps, "valid").numpy()).all()


@pytest.mark.gpu
@FLOATS
@pytest.mark.parametrize("tap_count", [4095, 100_000])
def test_at_full_size(rng, dtype, tap_count):
    signal, taps = rng.random(5_000_000).astype(dtype), rng.random(tap_count).astype(dtype)
    signal[3_000_000:] *= 1e-9
    with cl.Engine("cuda"):
        got = cl.convolve(signal, taps, "valid").numpy()[::24_989]
    windows = np.lib.stride_tricks.sliding_window_view(signal, tap_count)[::24_989]
    expected = [(window.astype(np.longdouble) * taps[::-1]).sum() for window in windows]
    assert np.abs(got / expected - 1).max() <= 32 * EPSILON[dtype]


def launches_of_long_convolution(target, dtype, work_bytes):
    with cl.Engine("cpu") as engine:
        signal, taps = cl.empty(10**7, dtype), cl.empty(4095, dtype)
        engine._runtime.device.target, engine._runtime.device.work_bytes = target, work_bytes
        return launches_on(engine, target, lambda: cl.convolve(signal, taps))


def test_without_cufft_it_is_a_matrix_product():
    def missing(key):
        raise cl.DeviceError("Fourier transforms need cuFFT on a GPU.")

    names = [launch.name for launch in launches_of_long_convolution(H100, cl.float32, missing)]
    assert "fft" not in names and any(name.startswith("gemm") for name in names)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "dtype"), [(TARGETS[0], cl.float32), (H100, cl.float64)])
def test_the_kernels_compile_without_spills(target, dtype):
    compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")
    launches = launches_of_long_convolution(target, dtype, lambda key: 0)
    assert "fft" in [launch.name for launch in launches]
    for call in [launch.work for launch in launches if isinstance(launch.work, KernelCall)]:
        assert_fits(call, target)
        result = compiler.compile_source(call.source, target.architecture, ["--ptxas-options=-v"])
        assert "warning" not in result.log and "ld.global.nc" not in result.ptx
        assert not re.search(r"[1-9]\d* bytes spill", result.log)
